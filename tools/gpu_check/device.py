"""Arrays on the first GPU, by way of its driver alone."""

import ctypes
from ctypes import byref, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np

CU_STREAM_NON_BLOCKING = 1


class Device:
    def __init__(self) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        context, name = c_void_p(), ctypes.create_string_buffer(256)
        self.call("cuInit", 0)
        self.call("cuDeviceGetName", name, len(name), 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxPushCurrent_v2", context)
        self.name = name.value.decode()

    def call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._driver, function)(*arguments):
            raise OSError(f"{function} failed with status {status}")

    def write_late(self, arrays: list["DeviceArray"]) -> None:
        """Spoils the arrays, and has a busy stream put their values back."""
        ballast = DeviceArray(self, np.empty(2**24, np.uint8))
        copies = [DeviceArray(self, array.read()) for array in arrays]
        for array in arrays:
            array.spoil()
        stream = c_void_p()
        self.call("cuStreamCreate", byref(stream), CU_STREAM_NON_BLOCKING)
        for _ in range(200):
            self.call("cuMemsetD8Async", ballast.address, 0, ballast.size, stream)
        for array, copy in zip(arrays, copies, strict=True):
            self.call("cuMemcpyDtoDAsync_v2", array.address, copy.address, array.size, stream)
            array.__cuda_array_interface__["stream"] = stream.value


class DeviceArray:
    """It lasts as long as the process."""

    def __init__(self, device: Device, array: "np.ndarray[Any, Any]") -> None:
        self._device, self._shape, self._dtype = device, array.shape, array.dtype
        self.address, self.size = c_uint64(), c_size_t(array.nbytes)
        device.call("cuMemAlloc_v2", byref(self.address), self.size)
        device.call("cuMemcpyHtoD_v2", self.address, c_void_p(array.ctypes.data), self.size)
        device.call("cuStreamSynchronize", None)
        self.__cuda_array_interface__: dict[str, Any] = {
            "shape": array.shape,
            "typestr": array.dtype.str,
            "data": (self.address.value, False),
        }

    def spoil(self) -> None:
        """Sets every bit, which makes floats NaN."""
        self._device.call("cuMemsetD8Async", self.address, 0xFF, self.size, None)
        self._device.call("cuStreamSynchronize", None)

    def read(self) -> "np.ndarray[Any, Any]":
        result = np.empty(self._shape, self._dtype)
        self._device.call("cuMemcpyDtoH_v2", c_void_p(result.ctypes.data), self.address, self.size)
        return result

"""Arrays on the first GPU, by way of its driver alone."""

import ctypes
from ctypes import byref, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np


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


class DeviceArray:
    """It lasts as long as the process."""

    def __init__(self, device: Device, array: "np.ndarray[Any, Any]") -> None:
        self._device, self._array, self._address = device, array, c_uint64()
        self._host, self._size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        device.call("cuMemAlloc_v2", byref(self._address), self._size)
        self._upload()
        self.__cuda_array_interface__ = {
            "shape": array.shape,
            "typestr": array.dtype.str,
            "data": (self._address.value, False),
        }

    def _upload(self) -> None:
        self._device.call("cuMemcpyHtoD_v2", self._address, self._host, self._size)
        self._device.call("cuStreamSynchronize", None)

    def fill(self, value: float) -> None:
        self._array.fill(value)
        self._upload()

    def read(self) -> "np.ndarray[Any, Any]":
        self._device.call("cuMemcpyDtoH_v2", self._host, self._address, self._size)
        return self._array

"""cuBLAS's product of square matrices in f16, with sums in f32."""

import contextlib
import ctypes
from collections.abc import Callable
from ctypes import byref, c_float, c_void_p

import numpy as np
from device import Device, DeviceArray

CUDA_R_16F, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT = 2, 68, -1


def load() -> ctypes.CDLL | None:
    for version in 13, 12:
        with contextlib.suppress(OSError):
            return ctypes.CDLL(f"libcublas.so.{version}")
    return None


def prepare(library: ctypes.CDLL, device: Device, *operands: DeviceArray) -> Callable[[], None]:
    """Like a run of onnxc, a call returns when the GPU is done."""

    def call(function: str, *arguments: object) -> None:
        if status := getattr(library, function)(*arguments):
            raise OSError(f"{function} failed with status {status}")

    a, b = operands
    c, handle, size = DeviceArray(device, np.empty_like(a.read())), c_void_p(), len(a.read())
    call("cublasCreate_v2", byref(handle))
    # Its matrices are column-major, so it multiplies the transposes.
    arguments = [handle, 0, 0, size, size, size, byref(c_float(1))]
    arguments += [b.address, CUDA_R_16F, size, a.address, CUDA_R_16F, size, byref(c_float(0))]
    arguments += [c.address, CUDA_R_16F, size, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT]

    def run() -> None:
        call("cublasGemmEx", *arguments)
        device.call("cuStreamSynchronize", None)

    return run

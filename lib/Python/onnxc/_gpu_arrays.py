"""Arrays of other libraries on a GPU: where they lie, and when they are ready."""

import ctypes
from collections.abc import Mapping
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any

from onnxc._errors import InvalidError

DEFAULT_STREAM = 1
"""In both protocols. Every run waits for it."""
_DLPACK_CUDA = 2
_DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("kind", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


_open_capsule = ctypes.PYFUNCTYPE(POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _has_dlpack(array: Any) -> bool:
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] == _DLPACK_CUDA


def _is_contiguous(shape: list[int], strides: list[int]) -> bool:
    expected = 1
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if size != 1 and stride != expected:
            return 0 in shape
        expected *= size
    return True


def interface_of(array: Any) -> Mapping[str, Any] | None:
    """In the form of `__cuda_array_interface__`, or None for an array on the host."""
    face: Mapping[str, Any] | None = getattr(array, "__cuda_array_interface__", None)
    if face or not _has_dlpack(array):
        return face
    # The capsule is not consumed, so it releases the tensor. The array keeps the memory.
    capsule = array.__dlpack__(stream=DEFAULT_STREAM)
    tensor = _open_capsule(capsule, b"dltensor").contents
    if tensor.kind not in _DLPACK_KINDS or tensor.lanes != 1:
        raise InvalidError(f"an array of DLPack's type {tensor.kind} cannot be bound")
    shape = tensor.shape[: tensor.rank]
    strides = tensor.strides[: tensor.rank] if tensor.strides else None
    return {
        "shape": tuple(shape),
        "strides": None if strides is None or _is_contiguous(shape, strides) else strides,
        "typestr": f"<{_DLPACK_KINDS[tensor.kind]}{tensor.bits // 8}",
        "data": ((tensor.data or 0) + tensor.byte_offset, False),
    }


def stream_of(array: Any) -> int:
    """The stream that has all pending work on an array of the GPU, as of now."""
    if stream := getattr(array, "__cuda_array_interface__", {}).get("stream"):
        return int(stream)
    if _has_dlpack(array):
        array.__dlpack__(stream=DEFAULT_STREAM)  # Its library makes that stream wait.
    return DEFAULT_STREAM

"""Converts between Python's values and those of the C interface.

A tensor is a numpy array, a sequence a list, a map a dict, and an optional its item or None.
"""

import ctypes
import functools
import importlib
import itertools
import math
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from onnxc import _abi, _gpu_arrays
from onnxc._errors import InvalidError

Array = npt.NDArray[Any]

_STRING = struct.Struct("PN")  # onnxc_string
_Pair = _abi.Value * 2
_VALUE = np.dtype(
    {
        "names": ["shape", "data"],
        "formats": [np.uintp, np.uintp],
        "offsets": [_abi.Value.shape.offset, _abi.Value.data.offset],
        "itemsize": ctypes.sizeof(_abi.Value),
    }
)
_POINTERS = {
    code: ctypes.POINTER(np.ctypeslib.as_ctypes_type(kind))
    for code, (name, kind) in _abi.TYPES.items()
    if name in ("int64", "float", "double")
}
_FEW_MAPS = 8
_CACHE_LINE = 64
_as_byte: Callable[[Any], ctypes.c_char] = ctypes.c_char.from_buffer


def address(array: Array) -> int:
    try:
        return ctypes.addressof(_as_byte(array))
    except (TypeError, ValueError):  # Read-only or empty. This way always works, but slowly.
        return int(array.ctypes.data)


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Like np.empty, on a cache line's boundary, so that no vector is stored across two lines."""
    memory = np.empty(math.prod(shape) * dtype.itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -address(memory) % _CACHE_LINE)


@functools.cache
def dtype_of(code: int) -> np.dtype[Any]:
    """The dtype of an ONNX type. One that numpy lacks is from ml_dtypes, or else raw bits."""
    name, kind = _abi.TYPES[code]
    if isinstance(kind, str):
        try:
            kind = getattr(importlib.import_module("ml_dtypes"), kind)
        except (ImportError, AttributeError):
            kind = np.uint16 if name == "bfloat16" else np.uint8
    dtype: np.dtype[Any] = np.dtype(kind)
    return dtype


def type_name(port: _abi.Port) -> str:
    """The port's type as ONNX Runtime spells it, such as seq(tensor(float))."""
    if port.kind == _abi.TENSOR:
        return f"tensor({_abi.TYPES[port.type][0]})"
    item = type_name(port.item.contents)
    if port.kind == _abi.MAP:
        return f"map({_abi.TYPES[port.keys.contents.type][0]},{item})"
    return f"seq({item})" if port.kind == _abi.SEQUENCE else f"optional({item})"


def as_array(name: str, given: Any, dtype: np.dtype[Any]) -> Array:
    """Makes an input dense and aligned. Lists take the model's type; arrays must have it."""
    array = np.asarray(given)
    if hasattr(given, "dtype"):
        fits = np.can_cast(array.dtype, dtype, "equiv")
    elif array.dtype.kind in "iu" and dtype.kind in "iu":
        if not np.array_equal(array.astype(dtype), array):
            raise InvalidError(f"input '{name}' has a number that {dtype} cannot hold")
        fits = True
    else:
        fits = array.size == 0 or np.can_cast(array.dtype, dtype, "same_kind")
    if not fits:
        raise InvalidError(f"input '{name}' is {array.dtype}, expected {dtype}")
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def interface_of(array: Any) -> Mapping[str, Any]:
    face: Mapping[str, Any] | None = _gpu_arrays.interface_of(array) or getattr(
        array, "__array_interface__", None
    )
    if not face or face.get("strides") is not None:
        raise InvalidError("only contiguous arrays can be bound")
    return face


def refer(array: Any, expected: int = 0) -> _abi.Value:
    """Points to a numeric array on either device, without a copy, as an input or an output.

    Without ml_dtypes several ONNX types share a dtype; `expected` chooses among those.
    """
    on_gpu, face = _gpu_arrays.interface_of(array) is not None, interface_of(array)
    dtype, shape = np.dtype(face["typestr"]) if on_gpu else array.dtype, face["shape"]
    codes = [code for code in _abi.TYPES if code != _abi.STRING and dtype_of(code) == dtype]
    if not codes:
        raise InvalidError(f"an array of {dtype} cannot be bound")
    return _abi.Value(
        device=_abi.CUDA if on_gpu else _abi.CPU,
        type=expected if expected in codes else codes[0],
        rank=len(shape),
        shape=(ctypes.c_int64 * len(shape))(*shape),
        data=face["data"][0],
        buffer=face["data"][0],
        capacity=math.prod(shape) * dtype.itemsize,
    )


def _encode_strings(name: str, texts: Array, alive: list[object]) -> int:
    """Encodes strings: all text goes into one buffer, and the elements point into it."""
    try:
        encoded = [t if isinstance(t, bytes) else str.encode(t) for t in texts.ravel().tolist()]
    except (TypeError, UnicodeError):
        raise InvalidError(f"input '{name}' must hold strings") from None
    joined = np.frombuffer(b"".join(encoded), np.uint8)
    elements = np.empty((len(encoded), 2), np.uintp)
    elements[:, 1] = list(map(len, encoded))
    elements[:, 0] = elements[:, 1].cumsum() - elements[:, 1] + address(joined)
    alive += (joined, elements)
    return address(elements)


def _items(name: str, port: _abi.Port, given: Any) -> list[tuple[_abi.Port, Any]]:
    if port.kind == _abi.OPTIONAL:
        return [] if given is None else [(port.item.contents, given)]
    if port.kind == _abi.MAP and isinstance(given, Mapping):
        return [(port.keys.contents, list(given)), (port.item.contents, list(given.values()))]
    if port.kind == _abi.SEQUENCE and isinstance(given, list | tuple):
        return [(port.item.contents, item) for item in given]
    raise InvalidError(f"input '{name}' is {type(given).__name__}, expected {type_name(port)}")


def encode(name: str, port: _abi.Port, given: Any, alive: list[object]) -> _abi.Value:
    """Converts a Python value. The buffers that the result points to are added to `alive`."""
    value = _abi.Value(kind=port.kind, type=port.type)
    if port.kind != _abi.TENSOR:
        items = [encode(name, *item, alive) for item in _items(name, port, given)]
        block = (_abi.Value * len(items))(*items)
        value.data, value.count = ctypes.addressof(block), len(items)
        alive.append(block)
        return value
    if port.type == _abi.STRING:
        array = np.asarray(given, object)
        value.data = _encode_strings(name, array, alive)
    else:
        array = as_array(name, given, dtype_of(port.type))
        value.data = address(array)
    value.rank = array.ndim
    value.shape = shape = (ctypes.c_int64 * array.ndim)(*array.shape)
    alive += (array, shape)
    return value


def _bytes(start: int | None, count: int) -> ctypes.Array[ctypes.c_char]:
    return (ctypes.c_char * count).from_address(start or 0)


def _decode_tensor(value: _abi.Value) -> Array:
    shape = value.shape[: value.rank]
    if value.type != _abi.STRING:
        dtype = dtype_of(value.type)
        data = bytearray(_bytes(value.data, math.prod(shape) * dtype.itemsize))
        return np.ndarray(shape, dtype, data)
    elements = list(_STRING.iter_unpack(_bytes(value.data, math.prod(shape) * _STRING.size)))
    texts = {at: ctypes.string_at(*at).decode(errors="replace") for at in set(elements)}
    return np.array([texts[at] for at in elements], object).reshape(shape)


def _decode_vector(value: _abi.Value) -> Sequence[Any]:
    if pointer := _POINTERS.get(value.type):
        return pointer.from_buffer(value, _abi.Value.data.offset)[: value.shape[0]]
    elements: list[Any] = _decode_tensor(value).tolist()
    return elements


def _decode_map(value: _abi.Value) -> dict[Any, Any]:
    keys, values = _Pair.from_address(value.data)
    return dict(zip(_decode_vector(keys), _decode_vector(values), strict=True))


def _gather(addresses: Array, dtype: npt.DTypeLike, count: int) -> Array:
    """Copies `count` elements from each of the addresses into a row."""
    first, size = int(addresses.min()), count * np.dtype(dtype).itemsize
    offsets = addresses - first
    places = int(offsets.max()) + 1
    memory = memoryview(_bytes(first, places + size - 1))
    anywhere = np.ndarray(places, f"V{size}", memory, strides=1)
    rows: Array = anywhere[offsets].view(dtype).reshape(-1, count)
    return rows


def _dicts_like(first: dict[Any, Any], rows: Array) -> list[dict[Any, Any]]:
    """Copying a dict and overwriting its values is faster than growing a new one."""
    dicts = list(map(dict.copy, itertools.repeat(first, len(rows))))
    for key, column in zip(first, rows.T.tolist(), strict=True):
        for own, value in zip(dicts, column, strict=True):
            own[key] = value
    return dicts


def _decode_maps(maps: ctypes.Array[_abi.Value]) -> list[dict[Any, Any]]:
    """Decodes a classifier's scores, whose maps all have the same keys, at once."""
    first = _decode_map(maps[0])
    keys, values = _Pair.from_address(maps[0].data)
    pairs = _gather(np.frombuffer(memoryview(maps), _VALUE)["data"], _VALUE, 2)
    count = len(first)
    if count and values.type != _abi.STRING:
        width = _STRING.size if keys.type == _abi.STRING else dtype_of(keys.type).itemsize
        if (_gather(pairs["shape"][:, 0], np.int64, 1) == count).all():
            spelled = _gather(pairs["data"][:, 0], np.uint8, count * width)
            if (spelled == spelled[0]).all():
                rows = _gather(pairs["data"][:, 1], dtype_of(values.type), count)
                return _dicts_like(first, rows)
    return list(map(_decode_map, maps))


def decode(value: _abi.Value) -> Any:
    """Copies a value out of the context."""
    if value.kind == _abi.TENSOR:
        return _decode_tensor(value)
    if value.kind == _abi.MAP:
        return _decode_map(value)
    items = (_abi.Value * value.count).from_address(value.data or 0)
    are_many_maps = len(items) > _FEW_MAPS and items[0].kind == _abi.MAP
    decoded = _decode_maps(items) if are_many_maps else list(map(decode, items))
    return decoded if value.kind == _abi.SEQUENCE else next(iter(decoded), None)

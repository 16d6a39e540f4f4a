"""include/onnxc/runtime.h for ctypes, and the loading of an artifact."""

import _ctypes
import ctypes
import os
import struct
import weakref
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np

from onnxc._errors import (
    CancelledError,
    Error,
    InvalidError,
    OverBudgetError,
    StateFullError,
    UnsupportedError,
)

ABI_VERSION = 1
SEED_ZERO = 1 << 63

ERRORS: dict[int, type[Error]] = {
    1: InvalidError,
    2: InvalidError,
    3: UnsupportedError,
    4: OverBudgetError,
    6: CancelledError,
    8: StateFullError,
}

TENSOR, SEQUENCE, OPTIONAL, MAP = range(4)
FLOAT, STRING = 1, 8
CPU, CUDA = range(2)
GIVEN, TOKENS, DERIVED, FIRST_RUN = range(4)

# By ONNX's number: its name, and numpy's type or else the name of that in ml_dtypes.
TYPES: dict[int, tuple[str, type | str]] = {
    1: ("float", np.float32),
    2: ("uint8", np.uint8),
    3: ("int8", np.int8),
    4: ("uint16", np.uint16),
    5: ("int16", np.int16),
    6: ("int32", np.int32),
    7: ("int64", np.int64),
    8: ("string", object),
    9: ("bool", np.bool_),
    10: ("float16", np.float16),
    11: ("double", np.float64),
    12: ("uint32", np.uint32),
    13: ("uint64", np.uint64),
    16: ("bfloat16", "bfloat16"),
    17: ("float8e4m3fn", "float8_e4m3fn"),
    18: ("float8e4m3fnuz", "float8_e4m3fnuz"),
    19: ("float8e5m2", "float8_e5m2"),
    20: ("float8e5m2fnuz", "float8_e5m2fnuz"),
    21: ("uint4", "uint4"),
    22: ("int4", "int4"),
    23: ("float4e2m1", "float4_e2m1fn"),
    24: ("float8e8m0", "float8_e8m0fnu"),
    25: ("uint2", "uint2"),
    26: ("int2", "int2"),
}


class Value(ctypes.Structure):
    _fields_ = (
        ("kind", c_int32),
        ("device", c_int32),
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
        ("count", c_size_t),
        ("buffer", c_void_p),
        ("capacity", c_size_t),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("threads", c_int32),
        ("keep_denormals", c_int32),
        ("executor", c_void_p),
        ("memory_budget", c_uint64),
        ("arena", c_void_p),
        ("arena_bytes", c_size_t),
        ("allocator", c_void_p),
        ("weights_path", c_char_p),
        ("weights", c_void_p),
        ("weights_bytes", c_size_t),
        ("message", c_void_p),
        ("message_capacity", c_size_t),
        ("seed", c_uint64),
        ("cuda_memory_budget", c_uint64),
        ("cuda_stream", c_void_p),
        ("cuda_device", c_int32),
        ("flush_denormals", c_int64),
    )


class Dim(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("min", c_int64), ("max", c_int64), ("index", c_int64))


class Port(ctypes.Structure):
    """The struct refers to its own type, so its fields are set after the class."""


Port._fields_ = (
    ("name", c_char_p),
    ("kind", c_int32),
    ("type", c_int32),
    ("rank", c_int32),
    ("shape", POINTER(Dim)),
    ("item", POINTER(Port)),
    ("keys", POINTER(Port)),
)


TokenCallback = CFUNCTYPE(ctypes.c_int, c_void_p, c_int64)


class Request(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("prompt", c_void_p),
        ("prompt_length", c_size_t),
        ("max_tokens", c_size_t),
        ("stop_tokens", c_void_p),
        ("stop_count", c_size_t),
        ("inputs", POINTER(Value)),
        ("on_token", TokenCallback),
        ("user", c_void_p),
        ("tokens", c_void_p),
        ("seed", c_uint64),
        ("temperature", ctypes.c_float),
        ("top_p", ctypes.c_float),
        ("top_k", c_int32),
        ("sequence", c_int32),
        ("token_count", c_size_t),
        ("finish", c_int32),
    )


class Functions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("create", CFUNCTYPE(c_int32, POINTER(Options), POINTER(c_void_p))),
        ("destroy", CFUNCTYPE(None, c_void_p)),
        ("run", CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p)),
        ("measure", CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p, c_void_p)),
        ("message", CFUNCTYPE(c_char_p, c_void_p)),
        ("cancel", CFUNCTYPE(None, c_void_p)),
        ("profile", c_void_p),
        ("create_pool", c_void_p),
        ("destroy_pool", c_void_p),
        ("memory_needed", CFUNCTYPE(c_int32, c_void_p, c_void_p, POINTER(c_uint64))),
        ("profile_memory", c_void_p),
        ("trace", c_void_p),
        ("state_length", CFUNCTYPE(c_int64, c_void_p)),
        ("rewind", CFUNCTYPE(c_int32, c_void_p, c_int64)),
        ("save_state", CFUNCTYPE(c_int32, c_void_p, c_void_p, c_size_t, POINTER(c_size_t))),
        ("restore_state", CFUNCTYPE(c_int32, c_void_p, c_char_p, c_size_t)),
        ("cpu", CFUNCTYPE(c_char_p, c_void_p)),
        ("select", CFUNCTYPE(c_int32, c_void_p, POINTER(c_int32), c_int32)),
        ("copy_sequence", CFUNCTYPE(c_int32, c_void_p, c_int32, c_int32)),
        ("sequence_length", CFUNCTYPE(c_int64, c_void_p, c_int32)),
        ("generate", CFUNCTYPE(c_int32, c_void_p, POINTER(Request), c_int32)),
        ("wait_for_stream", CFUNCTYPE(c_int32, c_void_p, c_void_p)),
    )


class String(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t))


class Property(ctypes.Structure):
    _fields_ = (("key", String), ("value", String))


class Metadata(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("producer_name", String),
        ("producer_version", String),
        ("domain", String),
        ("description", String),
        ("graph_name", String),
        ("graph_description", String),
        ("version", c_int64),
        ("property_count", c_size_t),
        ("properties", POINTER(Property)),
    )


class Model(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("abi_version", c_int32),
        ("functions", POINTER(Functions)),
        ("name", c_char_p),
        ("compiler_version", c_char_p),
        ("triple", c_char_p),
        ("cpu", c_char_p),
        ("input_count", c_int32),
        ("output_count", c_int32),
        ("dim_count", c_int32),
        ("launch_count", c_int32),
        ("inputs", POINTER(POINTER(Port))),
        ("outputs", POINTER(POINTER(Port))),
        ("dims", POINTER(Dim)),
        ("launches", c_void_p),
        ("weights_bytes", c_uint64),
        ("activation_bytes", c_uint64),
        ("workspace_bytes", c_uint64),
        ("arena_alignment", c_uint64),
        ("memory_budget", c_uint64),
        ("fixed_bytes", c_uint64),
        ("thread_bytes", c_uint64),
        ("weights_file", c_char_p),
        ("gpu", c_char_p),
        ("cuda_memory_budget", c_uint64),
        ("cuda_fixed_bytes", c_uint64),
        ("cuda_arena_bytes", c_uint64),
        ("state_count", c_int32),
        ("state", POINTER(POINTER(Port))),
        ("state_bytes", c_uint64),
        ("metadata", POINTER(Metadata)),
        ("sequence_count", c_int32),
        ("input_roles", POINTER(ctypes.c_uint8)),
    )


def sequence_count(model: Model) -> int:
    """Zero for a model with no state, and for an artifact of onnxc 0.1.0."""
    return int(model.sequence_count) if model.struct_size > Model.sequence_count.offset else 0


def roles_of(model: Model) -> list[int]:
    has_roles = sequence_count(model) > 0
    return [model.input_roles[i] if has_roles else GIVEN for i in range(model.input_count)]


def _check_whole(path: Path) -> None:
    """Refuses a truncated library, which the dynamic loader would map and then crash on."""
    with path.open("rb") as file:
        start = file.read(4096)
    if not start.startswith(b"\x7fELF"):
        raise InvalidError(f"'{path}' is not a shared library; onnxc.compile makes one")
    try:
        table, entry_size, count = struct.unpack_from("<32xQ14xHH", start)
        segments = [
            struct.unpack_from("<8xQ16xQ", start, table + i * entry_size) for i in range(count)
        ]
    except struct.error:
        raise InvalidError(f"'{path}' is cut off or damaged") from None
    if any(offset + size > path.stat().st_size for offset, size in segments):
        raise InvalidError(f"'{path}' is cut off")


# For each path, the files that have been there.
_generations: dict[Path, list[tuple[int, int]]] = {}


def _fresh_spelling(path: Path) -> str:
    """A new spelling of a recompiled file's path, since dlopen caches libraries by path."""
    status = path.stat()
    identity = (status.st_ino, status.st_mtime_ns)
    known = _generations.setdefault(path, [])
    if identity not in known:
        known.append(identity)
    spelling = "".join("/." if bit == "1" else "//" for bit in f"{known.index(identity):b}")
    return f"{path.parent}{spelling}/{path.name}"


def when_collected(owner: object, release: Callable[..., object], *arguments: object) -> None:
    """Registers a finalizer that is skipped at exit, when a daemon thread may be in a run."""
    weakref.finalize(owner, release, *arguments).atexit = False  # type: ignore[misc]


class Artifact:
    """A library that stays loaded as long as this object lives."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        file = Path(path).absolute()
        try:
            _check_whole(file)
            library = ctypes.CDLL(_fresh_spelling(file))
        except OSError as error:
            raise InvalidError(f"cannot load '{file}': {error.strerror or error}") from None
        when_collected(self, _ctypes.dlclose, library._handle)
        if not hasattr(library, "onnxc_entry"):
            raise InvalidError(f"'{file}' was not made by onnxc")
        library.onnxc_entry.restype = POINTER(Model)
        self.model: Model = library.onnxc_entry().contents
        if self.model.abi_version > ABI_VERSION:
            raise UnsupportedError(
                f"'{file}' has ABI version {self.model.abi_version}, "
                f"and this package knows up to {ABI_VERSION}"
            )
        self.functions: Functions = self.model.functions.contents

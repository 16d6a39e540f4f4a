"""Compiles through the cache of models, which lib/OnDemand/ForPython.cpp gives access to."""

import ctypes
import functools
import json
import os
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from onnxc import _abi
from onnxc._compile import ERRORS, library
from onnxc._errors import Error


class _Answer(ctypes.Structure):
    _fields_ = (("status", c_int), ("text", c_char_p), ("weights", c_char_p))


@functools.cache
def _functions() -> ctypes.CDLL:
    functions = ctypes.CDLL(library("libonnxc_cache.so"))
    functions.onnxc_cache_open.argtypes = c_char_p, c_char_p, c_size_t
    functions.onnxc_cache_compile.argtypes = c_void_p, c_void_p, c_size_t
    functions.onnxc_cache_open.restype = functions.onnxc_cache_compile.restype = POINTER(_Answer)
    return functions


def _keep(owner: object, pointer: Any) -> _Answer:
    """Gives the answer the lifetime of `owner`, and raises it if it is an error."""
    _abi.when_collected(owner, _functions().onnxc_cache_release, pointer)
    answer: _Answer = pointer.contents
    if answer.status:
        raise ERRORS.get(answer.status, Error)(answer.text.decode(errors="replace"))
    return answer


class CachedModel:
    """A model's file or bytes. `description` is what `onnxc inspect --json` says of it."""

    def __init__(self, model: str | bytes) -> None:
        self._model = model
        if isinstance(model, bytes):
            self.handle = _functions().onnxc_cache_open(None, model, len(model))
        else:
            path = os.fsencode(os.path.join(os.getcwd(), model))
            self.handle = _functions().onnxc_cache_open(path, None, 0)
        self.description: dict[str, Any] = json.loads(_keep(self, self.handle).text)


class CachedArtifact:
    """The files of a compiled model, which the cache keeps as long as this lives."""

    def __init__(self, model: CachedModel, flags: Sequence[str]) -> None:
        words = (c_char_p * len(flags))(*map(str.encode, flags))
        answer = _keep(self, _functions().onnxc_cache_compile(model.handle, words, len(flags)))
        self.library = os.fsdecode(answer.text)
        self.weights = os.fsdecode(answer.weights) or None

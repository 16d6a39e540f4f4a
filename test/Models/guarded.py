"""Runs an artifact with each block of memory against a page that cannot be touched."""

import ctypes
import mmap
from ctypes import CFUNCTYPE, c_size_t, c_void_p

import numpy as np

import onnxc
from onnxc import _abi, _values

mprotect = ctypes.CDLL(None).mprotect


class Allocator(ctypes.Structure):
    _fields_ = (
        ("allocate", CFUNCTYPE(c_void_p, c_void_p, c_size_t, c_size_t)),
        ("release", CFUNCTYPE(None, c_void_p, c_void_p)),
        ("user", c_void_p),
    )


class Pages:
    """Blocks that end at a guard, or else start at one. New memory holds NaN or -1."""

    def __init__(self, at_end):
        self.at_end, self.mappings = at_end, []

    def allocate(self, size, alignment):
        page = mmap.PAGESIZE
        room = -(-size // page) * page
        self.mappings.append(mmap.mmap(-1, room + 2 * page))
        start = ctypes.addressof(ctypes.c_char.from_buffer(self.mappings[-1])) + page
        ctypes.memset(start, 0xFF, room)
        for guard in start - page, start + room:
            assert mprotect(c_void_p(guard), c_size_t(page), 0) == 0
        return start + (room - size) // alignment * alignment if self.at_end else start

    def place(self, content, alignment):
        return ctypes.memmove(self.allocate(len(content), alignment), content, len(content))


class GuardedSession:
    """The inputs, the outputs, the arena and external weights lie in such pages.

    A kernel that goes beyond them kills the process, and one that reads what nothing has written
    gives a wrong result.
    """

    def __init__(self, path, threads, at_end):
        self.pages, self.artifact = Pages(at_end), _abi.Artifact(path)
        self.functions, self.context = self.artifact.functions, c_void_p()
        allocate, release, _ = (kind for _, kind in Allocator._fields_)
        self.allocator = Allocator(
            allocate(lambda _, size, alignment: self.pages.allocate(size, alignment)),
            release(lambda _, memory: None),
        )
        message = ctypes.create_string_buffer(512)
        options = _abi.Options(
            struct_size=ctypes.sizeof(_abi.Options),
            threads=threads,
            memory_budget=2**40,
            allocator=ctypes.addressof(self.allocator),
            message=ctypes.addressof(message),
            message_capacity=len(message),
        )
        if (file := path.with_suffix(".weights")).exists():
            weights = file.read_bytes()
            options.weights, options.weights_bytes = self.pages.place(weights, 8), len(weights)
        if self.functions.create(options, self.context):
            raise onnxc.Error(message.value.decode())

    def check(self, status):
        if status:
            raise onnxc.Error(self.functions.message(self.context).decode())

    def run(self, arrays):
        """Takes and gives tensors of numbers, in the model's order."""
        inputs = (_abi.Value * len(arrays))(*map(_values.refer, arrays))
        for value, array in zip(inputs, arrays, strict=True):
            value.data = self.pages.place(array.tobytes(), array.itemsize)
        outputs = (_abi.Value * self.artifact.model.output_count)()
        self.check(self.functions.measure(self.context, inputs, outputs, None))
        for value in outputs:
            shape, width = value.shape[: value.rank], _values.dtype_of(value.type).itemsize
            if -1 not in shape:
                value.capacity = int(np.prod(shape)) * width
                value.buffer = self.pages.allocate(value.capacity, width)
        self.check(self.functions.run(self.context, inputs, outputs))
        for value, array in zip(inputs, arrays, strict=True):
            assert ctypes.string_at(value.data, array.nbytes) == array.tobytes(), "an input changed"
        return list(map(_values.decode, outputs))

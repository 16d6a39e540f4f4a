"""Runs an artifact on numpy arrays."""

import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxc import _abi, _generation, _gpu_arrays, _values
from onnxc._errors import Error, InvalidError, UnsupportedError
from onnxc._generation import Request
from onnxc._metadata import ModelMetadata, metadata_of
from onnxc._values import Array, address


@dataclass(frozen=True)
class Port:
    """Describes an input or an output, like ONNX Runtime's NodeArg."""

    name: str
    shape: list[int | str]
    type: str


def _describe(port: _abi.Port) -> Port:
    shape = [
        dim.name.decode(errors="replace") if dim.name else dim.min
        for dim in (port.shape[axis] for axis in range(port.rank))
    ]
    name = port.name.decode(errors="replace")
    return Port(name, shape if port.kind == _abi.TENSOR else [], _values.type_name(port))


def _is_plain(port: _abi.Port) -> bool:
    """Whether the port is a numeric tensor whose shape is known before a run."""
    sized = all(port.shape[axis].name != b"?" for axis in range(port.rank))
    return sized and port.rank >= 0 and port.kind == _abi.TENSOR and port.type != _abi.STRING


def _destroy(artifact: _abi.Artifact, context: int) -> None:
    artifact.functions.destroy(context)


_sessions: "weakref.WeakSet[Session]" = weakref.WeakSet()


def _renew_locks() -> None:
    """Replaces the locks in a forked child, where a thread that held one does not exist."""
    for session in _sessions:
        session._lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_locks)


class _Stage:
    """Fixed buffers for small runs: copying a small array is faster than taking its address."""

    MOST_BYTES = 8192

    def __init__(
        self, inputs: Mapping[str, Array], outputs: Sequence[Array], values: Sequence[Any]
    ) -> None:
        """Copies the arrays and the `onnxc_value`s of a finished run."""
        self._inputs = [(name, array.copy()) for name, array in inputs.items()]
        self.outputs = [array.copy() for array in outputs]
        self._values = [type(some).from_buffer_copy(some) for some in values]
        for value, (_, array) in zip(self._values[0], self._inputs, strict=True):
            value.data = address(array)
        for value, array in zip(self._values[1], self.outputs, strict=True):
            value.buffer = address(array)
        self.input_values, self.output_values = map(ctypes.addressof, self._values)

    def take(self, feed: Mapping[str, Any]) -> bool:
        """Copies the feed into the buffers. Returns False if its shapes or types differ."""
        for name, own in self._inputs:
            array = feed.get(name)
            if type(array) is not np.ndarray or array.dtype != own.dtype:
                return False
            if array.shape != own.shape:
                return False
            own[...] = array
        return len(feed) == len(self._inputs)


class Session:
    """A compiled model, ready to run. Threads that share one take turns.

    Args:
        path: The artifact, which must be a .so file.
        threads: The threads for a run; by default, the CPUs that the process may use.
        memory_budget: A limit in bytes. A run that would need more raises OverBudgetError. The
            arrays that `run` returns do not count.
        seed: Sessions with the same seed draw the same random numbers. By default each differs.
        weights: The file of external weights, if it is not beside the artifact.
        flush_denormals: Whether denormal floats count as zero; by default, as it was compiled.
        cuda_device: The index of the GPU, for an artifact that uses one.
        cuda_stream: A CUstream to run on; by default the session creates one.
        cuda_memory_budget: A limit in bytes on GPU memory.

    Strings are arrays of objects, a sequence is a list, a map a dict, and an empty optional None.

    A pickled session holds the paths of its files, its options except the stream, and its state.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        threads: int | None = None,
        memory_budget: int | None = None,
        seed: int | None = None,
        weights: str | os.PathLike[str] | None = None,
        *,
        flush_denormals: bool | None = None,
        cuda_device: int = 0,
        cuda_stream: int | None = None,
        cuda_memory_budget: int | None = None,
    ) -> None:
        for name, value, limit in (
            ("threads", threads, 2**31),
            ("memory_budget", memory_budget, 2**63),
            ("cuda_memory_budget", cuda_memory_budget, 2**63),
        ):
            if value is not None and not 0 < value < limit:
                raise InvalidError(f"{name} cannot be {value}")
        artifact = _abi.Artifact(path)
        self._reopen = functools.partial(
            type(self),
            os.path.abspath(path),
            threads,
            memory_budget,
            seed,
            weights and os.path.abspath(weights),
            flush_denormals=flush_denormals,
            cuda_device=cuda_device,
            cuda_memory_budget=cuda_memory_budget,
        )
        model = self._model = artifact.model
        self._functions = artifact.functions
        self._run = artifact.functions.run

        message = ctypes.create_string_buffer(512)
        options = _abi.Options(
            struct_size=ctypes.sizeof(_abi.Options),
            threads=threads or 0,
            memory_budget=memory_budget or 0,
            message=ctypes.addressof(message),
            message_capacity=len(message),
            seed=0 if seed is None else seed or _abi.SEED_ZERO,
            keep_denormals=flush_denormals is not None and not flush_denormals,
            flush_denormals=bool(flush_denormals),
            cuda_device=cuda_device,
            cuda_stream=cuda_stream,
            cuda_memory_budget=cuda_memory_budget or 0,
            weights_path=None if weights is None else os.fsencode(weights),
        )
        context = ctypes.c_void_p()
        if status := self._functions.create(options, context):
            raise _abi.ERRORS.get(status, Error)(message.value.decode(errors="replace"))
        self._context = context.value or 0
        _abi.when_collected(self, _destroy, artifact, self._context)

        inputs = [model.inputs[i].contents for i in range(model.input_count)]
        outputs = [model.outputs[i].contents for i in range(model.output_count)]
        self._inputs = [_describe(port) for port in inputs]
        self._outputs = [_describe(port) for port in outputs]
        self._positions = {port.name: index for index, port in enumerate(self._outputs)}
        self._types = [[port.type for port in ports] for ports in (inputs, outputs)]
        self._input_values = (_abi.Value * len(inputs))(*(_abi.Value(type=p.type) for p in inputs))
        self._output_values = (_abi.Value * len(outputs))()
        self._input_slots = [
            (described.name, _values.dtype_of(port.type), value)
            for described, port, value in zip(self._inputs, inputs, self._input_values, strict=True)
        ]
        self._has_other_inputs = not all(map(_is_plain, inputs))
        self._writes_arrays = all(map(_is_plain, inputs + outputs))
        # The shapes of the last inputs, and for those the arrays that the model writes. If it
        # has other outputs, the context holds them all, and they are copied.
        self._shapes: list[tuple[int, ...] | None] | None = None
        self._output_slots: list[tuple[tuple[int, ...], np.dtype[Any], _abi.Value]] = []
        self._stage: _Stage | None = None
        self._lock = threading.Lock()
        _sessions.add(self)
        self._has_state = model.state_count > 0
        self._input_ports = {p.name: port for p, port in zip(self._inputs, inputs, strict=True)}
        self._roles = dict(zip(self._input_ports, _abi.roles_of(model), strict=True))
        self._optional = {name for name, role in self._roles.items() if role >= _abi.DERIVED}

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, (), self.save_state() if self._has_state else None

    def __setstate__(self, saved: bytes) -> None:
        self.restore_state(saved)

    @property
    def cpu(self) -> str:
        """The CPU, among those that the artifact was compiled for, whose kernels are in use."""
        return bytes(self._functions.cpu(self._context)).decode()

    def get_inputs(self) -> list[Port]:
        return list(self._inputs)

    def get_outputs(self) -> list[Port]:
        return list(self._outputs)

    def get_modelmeta(self) -> ModelMetadata:
        return metadata_of(self._model)

    def memory_needed(self, input_feed: Mapping[str, Any]) -> int:
        """The smallest budget for inputs of these shapes, without memory that depends on data."""
        needed = ctypes.c_uint64()
        with self._lock:
            alive: list[object] = []
            self._bind(input_feed, alive)
            self._check(self._functions.memory_needed(self._context, self._input_values, needed))
        return needed.value

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        *,
        sequences: Sequence[int] | None = None,
    ) -> list[Any]:
        """Runs the model without the GIL, and returns the named outputs, or all for None.

        With a state, row i of the batch continues `sequences[i]`, or by default sequence i.
        """
        positions = list(map(self._position, output_names)) if output_names else None
        with self._lock if sequences is None else self._selecting(sequences):
            stage = self._stage
            if stage is None or not stage.take(input_feed):
                results = self._run_in_place(input_feed)
            elif status := self._run(self._context, stage.input_values, stage.output_values):
                raise self._failure(status)
            else:
                results = list(map(np.ndarray.copy, stage.outputs))
        return [results[position] for position in positions] if positions else results

    def generate(
        self, prompt: Iterable[int], max_tokens: int | None = None, **options: Any
    ) -> list[int]:
        """Returns the tokens that follow a prompt. `Request` has the options.

        The sequence then has the prompt and all tokens but the last, so the prompt that continues
        it starts with that one.
        """
        return self.generate_batch([Request(prompt, max_tokens, **options)])[0]

    def generate_batch(self, requests: Sequence[Request]) -> list[list[int]]:
        """Generates for several sequences at once, which is much faster than one by one."""
        self._require_sequences()
        call = _generation.Call(requests, self._encode_other_inputs, self.cancel)
        with self._lock:
            status = self._functions.generate(self._context, call.array, len(requests))
            call.collect()
            if call.error:
                raise call.error
            self._check(status)
        return [request.tokens for request in requests]

    def cancel(self) -> None:
        """Makes the run or the generation that another thread is in raise CancelledError."""
        self._functions.cancel(self._context)

    @property
    def state_length(self) -> int:
        """The number of tokens in the longest sequence of a model that has a state."""
        with self._state():
            return int(self._functions.state_length(self._context))

    @property
    def sequence_lengths(self) -> list[int]:
        """The number of tokens in each sequence that the artifact can keep."""
        count = self._require_sequences()
        return [self._functions.sequence_length(self._context, i) for i in range(count)]

    def copy_sequence(self, source: int, target: int) -> None:
        """Replaces one sequence with a copy of another."""
        self._require_sequences()
        pair = (_generation.checked("a sequence", index) for index in (source, target))
        with self._lock:
            self._check(self._functions.copy_sequence(self._context, *pair))

    def rewind(self, length: int = 0, *, sequence: int | None = None) -> None:
        """Keeps only the first `length` tokens of one sequence or all. Zero resets any state."""
        with self._state(sequence):
            self._check(self._functions.rewind(self._context, length))

    def save_state(self, *, sequence: int | None = None) -> bytes:
        """Serializes one sequence or all, for `restore_state`."""
        size = ctypes.c_size_t()
        with self._state(sequence):
            self._check(self._functions.save_state(self._context, None, 0, size))
            saved = ctypes.create_string_buffer(size.value)
            self._check(self._functions.save_state(self._context, saved, len(saved), size))
        return saved.raw

    def restore_state(self, saved: bytes, *, sequence: int | None = None) -> None:
        """Replaces one sequence or all with what an artifact of the same model has saved."""
        with self._state(sequence):
            self._check(self._functions.restore_state(self._context, saved, len(saved)))

    def bind(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Callable[[], None]:
        """Returns a function that runs the model on these arrays, without copying them.

        Both dicts map names to arrays, and each call overwrites those in `outputs`. An array is a
        contiguous numpy array, or a GPU array that has `__cuda_array_interface__` or DLPack. Each
        call waits for the work that is pending on such arrays.
        """
        if inputs.keys() != {port.name for port in self._inputs}:
            raise self._wrong_names(inputs)
        if outputs.keys() != (names := {port.name for port in self._outputs}):
            raise InvalidError(f"each output needs an array: {', '.join(sorted(names))}")
        arrays = [
            [given[port.name] for port in ports]
            for given, ports in ((inputs, self._inputs), (outputs, self._outputs))
        ]
        values = [
            (_abi.Value * len(some))(*map(_values.refer, some, types))
            for some, types in zip(arrays, self._types, strict=True)
        ]
        for port, array, value, code in zip(
            self._outputs, arrays[1], values[1], self._types[1], strict=True
        ):
            if value.type != code or _values.interface_of(array)["data"][1]:
                raise InvalidError(f"output '{port.name}' needs a writable {port.type}")

        pairs = zip([*arrays[0], *arrays[1]], [*values[0], *values[1]], strict=True)
        on_gpu = [array for array, value in pairs if value.device == _abi.CUDA]

        def run() -> None:
            with self._lock:
                if on_gpu:
                    self._wait_for(on_gpu)
                if status := self._run(self._context, *values):
                    raise self._failure(status)

        run.arrays = arrays  # type: ignore[attr-defined]  # The values point into them.
        return run

    def _wait_for(self, arrays: Sequence[Any]) -> None:
        for stream in set(map(_gpu_arrays.stream_of, arrays)) - {_gpu_arrays.DEFAULT_STREAM}:
            if self._functions.struct_size <= _abi.Functions.wait_for_stream.offset:
                raise UnsupportedError("the artifact is of onnxc 0.1.0; compile the model again")
            self._check(self._functions.wait_for_stream(self._context, stream))

    def _state(self, sequence: int | None = None) -> AbstractContextManager[object]:
        if not self._has_state:
            raise InvalidError("the model was compiled without --state")
        return self._lock if sequence is None else self._selecting([sequence])

    def _require_sequences(self) -> int:
        self._state()
        if count := _abi.sequence_count(self._model):
            return count
        raise UnsupportedError("the artifact is of onnxc 0.1.0; compile the model again")

    @contextmanager
    def _selecting(self, sequences: Sequence[int]) -> Iterator[None]:
        self._require_sequences()
        if len(sequences) == 0:
            raise InvalidError("the list of sequences is empty")
        indices = [_generation.checked("a sequence", index) for index in sequences]
        array = (ctypes.c_int32 * len(indices))(*indices)
        with self._lock:
            self._check(self._functions.select(self._context, array, len(array)))
            try:
                yield
            finally:
                self._functions.select(self._context, None, 0)

    def _encode_other_inputs(self, feed: Mapping[str, Any], alive: list[object]) -> Any:
        """Those of a request, which has its tokens apart."""
        others = [name for name, role in self._roles.items() if role != _abi.TOKENS]
        for name in feed.keys() - others:
            names = ", ".join(others) or "none"
            raise InvalidError(f"a request cannot have the input '{name}'; it can have: {names}")
        values = (_abi.Value * len(self._input_ports))()
        for position, (name, port) in enumerate(self._input_ports.items()):
            if name in feed:
                values[position] = _values.encode(name, port, feed[name], alive)
        alive.append(values)
        return values

    def _check(self, status: int) -> None:
        if status:
            raise self._failure(status)

    def _run_in_place(self, feed: Mapping[str, Any]) -> list[Any]:
        alive: list[object] = []  # What the inputs' values point to.
        earlier = self._shapes
        self._bind(feed, alive)
        results = []
        for shape, dtype, value in self._output_slots:
            result = _values.aligned_empty(shape, dtype)
            value.buffer = address(result)
            results.append(result)
        if status := self._run(self._context, self._input_values, self._output_values):
            raise self._failure(status)
        if not self._writes_arrays:
            return list(map(_values.decode, self._output_values))
        # The same shapes twice are likely to come again.
        if self._shapes is earlier and not alive and not self._has_state:
            inputs = {name: feed[name] for name, _, _ in self._input_slots}
            if sum(array.nbytes for array in (*inputs.values(), *results)) <= _Stage.MOST_BYTES:
                self._stage = _Stage(inputs, results, (self._input_values, self._output_values))
        return results

    def _bind(self, feed: Mapping[str, Any], alive: list[object]) -> None:
        if self._has_other_inputs:
            self._bind_values(feed, alive)
            return
        left_out = self._optional - feed.keys() if self._optional else ()
        if len(feed) + len(left_out) != len(self._input_slots):
            raise self._wrong_names(feed)
        shapes: list[tuple[int, ...] | None] = []
        for name, dtype, value in self._input_slots:
            if name in left_out:
                value.data = None
                shapes.append(None)
                continue
            array = feed.get(name)
            if type(array) is not np.ndarray or array.dtype != dtype or not array.flags.carray:
                if name not in feed:
                    raise self._wrong_names(feed)
                array = _values.as_array(name, array, dtype)
                alive.append(array)
            value.data = address(array)
            shapes.append(array.shape)
        if shapes != self._shapes or self._has_state:  # An output may be as long as the cache.
            self._measure(shapes)

    def _bind_values(self, feed: Mapping[str, Any], alive: list[object]) -> None:
        """Binds inputs of any kind. An optional input may be left out of the feed."""
        named = self._input_ports
        feed = {name: None for name in named if named[name].kind == _abi.OPTIONAL} | {**feed}
        if feed.keys() | self._optional != named.keys():
            raise self._wrong_names(feed)
        for position, (name, port) in enumerate(named.items()):
            self._input_values[position] = (
                _values.encode(name, port, feed[name], alive) if name in feed else _abi.Value()
            )

    def _measure(self, shapes: list[tuple[int, ...] | None]) -> None:
        self._shapes = self._stage = None
        for (_, _, value), shape in zip(self._input_slots, shapes, strict=True):
            value.rank = len(shape or ())
            value.shape = None if shape is None else (ctypes.c_int64 * len(shape))(*shape)
        if status := self._functions.measure(
            self._context, self._input_values, self._output_values, None
        ):
            raise self._failure(status)
        self._output_slots = []
        for value in self._output_values if self._writes_arrays else ():
            value.capacity = -1  # Each run makes an array of just this shape.
            dtype = _values.dtype_of(value.type)
            self._output_slots.append((tuple(value.shape[: value.rank]), dtype, value))
        self._shapes = shapes

    def _position(self, name: str) -> int:
        if name not in self._positions:
            names = ", ".join(self._positions)
            raise InvalidError(f"the model has no output '{name}'; it has: {names}")
        return self._positions[name]

    def _wrong_names(self, feed: Mapping[str, Any]) -> Error:
        names = [port.name for port in self._inputs]
        for name in feed:
            if name not in names:
                return InvalidError(f"the model has no input '{name}'; it has: {', '.join(names)}")
        missing = [name for name in names if name not in feed]
        missing.sort(key=self._optional.__contains__)
        return InvalidError(f"input '{missing[0]}' is missing")

    def _failure(self, status: int) -> Error:
        message = self._functions.message(self._context).decode(errors="replace")
        return _abi.ERRORS.get(status, Error)(message)

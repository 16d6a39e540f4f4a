"""ONNX Runtime's InferenceSession, which compiles its model through the cache."""

import contextlib
import functools
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnxc import _providers
from onnxc._binding import IOBinding, OrtValue
from onnxc._cache import CachedArtifact, CachedModel
from onnxc._errors import Error, InvalidError, UnsupportedError
from onnxc._metadata import ModelMetadata
from onnxc._options import RunOptions, SessionOptions, process
from onnxc._session import Port, Session
from onnxc.capi import onnxruntime_pybind11_state as errors

Names = Sequence[str] | None
Feed = Mapping[str, Any]


@dataclass(frozen=True)
class NodeArg:
    """An input or an output as the model declares it. A dimension with no name is None."""

    name: str
    shape: list[int | str | None]
    type: str


def _renamed(error: Error, invalid: type[Error]) -> Error:
    """The error as ONNX Runtime would name it. Which name stands for `invalid` depends on when."""
    if isinstance(error, UnsupportedError):
        return errors.NotImplemented(*error.args)
    return (invalid if isinstance(error, InvalidError) else errors.Fail)(*error.args)


@contextlib.contextmanager
def _renaming(invalid: type[Error]) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise _renamed(error, invalid) from None


class _Contexts:
    """The sessions of one artifact.

    The first has the threads. A caller that finds it busy runs on its own thread, in a further
    session, unless callers must take turns: a budget or a seed holds for one session.
    """

    def __init__(
        self, artifact: CachedArtifact, threads: int | None, takes_turns: bool, **options: Any
    ) -> None:
        self._artifact = artifact
        self._open = functools.partial(
            Session, artifact.library, weights=artifact.weights, **options
        )
        self.first = self._open(threads=threads)
        self._first_in_use = threading.Lock()
        self._takes_turns = takes_turns
        self._further: list[Session] = []

    def run(self, names: Names, feed: Feed, options: RunOptions | None) -> list[Any]:
        if is_first := self._first_in_use.acquire(self._takes_turns):
            session = self.first
        else:
            session = self._take_further()
        try:
            if options is None:
                return session.run(names, feed)
            with options.watching(session):
                return session.run(names, feed)
        finally:
            if is_first:
                self._first_in_use.release()
            else:
                self._further.append(session)

    def _take_further(self) -> Session:
        try:
            return self._further.pop()
        except IndexError:
            return self._open(threads=1)


class InferenceSession:
    """Runs an ONNX model, given as a path or as bytes. docs/onnxruntime.md has the differences."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: _providers.Providers | None = None,
        provider_options: Sequence[_providers.Options] | None = None,
        **unused: object,
    ) -> None:
        model = os.fspath(path_or_bytes)
        self._model_path = model if isinstance(model, str) else None  # Libraries read these two.
        self._model_bytes = model if isinstance(model, bytes) else None
        self._options = sess_options or SessionOptions()
        if self._options.enable_profiling or self._options.optimized_model_filepath:
            warnings.warn("onnxc writes no profile and no optimized model here", stacklevel=2)
        if isinstance(model, str) and not os.path.exists(model):
            raise errors.NoSuchFile(f"the model '{model}' does not exist")
        with _renaming(errors.InvalidProtobuf):
            self._model = CachedModel(model)
        declared = self._model.description
        self._overridable = frozenset(port["name"] for port in declared["overridable_initializers"])
        self._seed = process.seed
        self.set_providers(providers, provider_options)

    def set_providers(
        self,
        providers: _providers.Providers | None = None,
        provider_options: Sequence[_providers.Options] | None = None,
    ) -> None:
        chosen = _providers.choose(providers, provider_options)
        named = {dim for port in self._model.description["inputs"] for dim in port["shape"] or ()}
        dims = {name: size for name, size in self._options.dims.items() if name in named}
        flags = [*_providers.flags_of(chosen), *(f"--dim={name}={dims[name]}" for name in dims)]
        self._usual = self._compile(flags)
        self._providers, self._dims, self._flags = chosen, dims, flags
        self._overriding: dict[frozenset[str], _Contexts] = {}

    def _compile(self, flags: Sequence[str]) -> _Contexts:
        has_budget = any(flag.startswith("--memory-budget") for flag in flags)
        is_refused = bool(self._model.description["refused"])
        with _renaming(errors.InvalidGraph if is_refused else errors.InvalidArgument):
            return _Contexts(
                CachedArtifact(self._model, flags),
                self._options.intra_op_num_threads or None,
                takes_turns=has_budget or self._seed is not None,
                seed=self._seed,
                flush_denormals=self._options.entries.get("session.set_denormal_as_zero") == "1",
            )

    def _contexts_for(self, feed: Feed) -> _Contexts:
        """Initializers are constants, so each set that a run overrides has its own artifact."""
        if not (names := self._overridable.intersection(feed)):
            return self._usual
        if names not in self._overriding:
            kept = [f"--keep-input={name}" for name in sorted(names)]
            self._overriding[names] = self._compile([*self._flags, *kept])
        return self._overriding[names]

    def run(
        self, output_names: Names, input_feed: Feed, run_options: RunOptions | None = None
    ) -> list[Any]:
        contexts = self._contexts_for(input_feed) if self._overridable else self._usual
        try:
            return contexts.run(output_names, input_feed, run_options)
        except Error as error:
            raise _renamed(error, errors.InvalidArgument) from None

    def run_with_ort_values(
        self,
        output_names: Names,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        feed = {name: value.numpy() for name, value in input_dict_ort_values.items()}
        return list(map(OrtValue, self.run(output_names, feed, run_options)))

    def run_async(
        self,
        output_names: Names,
        input_feed: Feed,
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls back on another thread with the results, `user_data`, and an error or ""."""

        def work() -> None:
            try:
                results, message = self.run(output_names, input_feed, run_options), ""
            except Error as error:
                results, message = [], str(error)
            callback(results, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not iobinding.buffers:
            raise errors.InvalidArgument("no output is bound")
        iobinding.deliver(self.run(list(iobinding.buffers), iobinding.inputs, run_options))

    def _describe(self, kind: str, compiled: Sequence[Port] = ()) -> list[NodeArg]:
        """What the file leaves out is as the compiler has inferred it."""
        inferred = {port.name: port for port in compiled}
        described = []
        for port in self._model.description[kind]:
            name, shape, type_name = port["name"], port["shape"], port["type"]
            if own := inferred.get(name):
                type_name = type_name or own.type
                if shape is None:
                    shape = [size if isinstance(size, int) else None for size in own.shape]
            shape = [self._dims.get(size, size) for size in shape or ()]
            described.append(NodeArg(name, shape, type_name))
        return described

    def get_inputs(self) -> list[NodeArg]:
        return self._describe("inputs")

    def get_outputs(self) -> list[NodeArg]:
        return self._describe("outputs", self._usual.first.get_outputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._describe("overridable_initializers")

    def get_modelmeta(self) -> ModelMetadata:
        return self._usual.first.get_modelmeta()

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(options) for name, options in self._providers.items()}

    def get_session_options(self) -> SessionOptions:
        return self._options

    def end_profiling(self) -> str:
        """The name of the profile, which is empty as when ONNX Runtime has written none."""
        return ""

    def enable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

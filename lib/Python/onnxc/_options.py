"""ONNX Runtime's SessionOptions and RunOptions, and its settings for a whole process."""

import contextlib
import enum
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NoReturn

from onnxc._errors import CancelledError
from onnxc._session import Session
from onnxc.capi import onnxruntime_pybind11_state as errors


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def refuse(what: str, instead: str) -> NoReturn:
    raise errors.NotImplemented(f"onnxc does not implement {what}; {instead}")


USE_PROVIDER = "use ONNX Runtime with onnxc's provider, which onnxc.ort.register() adds"


@dataclass(slots=True)
class SessionOptions:
    """Of the attributes, only `intra_op_num_threads` changes how a model runs here."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    entries: dict[str, str] = field(default_factory=dict)
    dims: dict[str, int] = field(default_factory=dict)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if key == "session.model_external_initializers_file_folder_path":
            refuse(key, "open the model by its path")
        if (key, value) in (("session.load_model_format", "ORT"), ("ep.context_enable", "1")):
            refuse(f"{key}={value}", USE_PROVIDER)
        self.entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self.entries:
            raise RuntimeError(f"the session options have no entry '{key}'")
        return self.entries[key]

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self.dims[name] = value

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int) -> None:
        """The dimension stays free, and so takes that size too."""

    def add_initializer(self, name: str, value: object) -> NoReturn:
        refuse("add_initializer", USE_PROVIDER)

    def add_external_initializers(self, names: object, values: object) -> NoReturn:
        refuse("add_external_initializers", USE_PROVIDER)

    def add_external_initializers_from_files_in_memory(self, *files: object) -> NoReturn:
        refuse("add_external_initializers_from_files_in_memory", "open the model by its path")

    def register_custom_ops_library(self, path: object) -> NoReturn:
        refuse("register_custom_ops_library", USE_PROVIDER)


class RunOptions:
    """Setting `terminate` ends the runs that have these options, and fails later ones."""

    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._terminate = False
        self._running: set[Session] = set()
        self._lock = threading.RLock()

    @property
    def terminate(self) -> bool:
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = value
        if value and self._running:
            threading.Thread(target=self._cancel_all, daemon=True).start()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"the run options have no entry '{key}'")
        return self._entries[key]

    def add_active_adapter(self, adapter: object) -> NoReturn:
        refuse("LoRA adapters", "feed their weights as overridable initializers")

    def _cancel_all(self) -> None:
        """It repeats, since a session that is just about to run would miss the call."""
        while self._terminate and self._running:
            with self._lock:
                for session in self._running:
                    session.cancel()
            time.sleep(0.001)

    @contextlib.contextmanager
    def watching(self, session: Session) -> Iterator[None]:
        """For the length of a run of a session that the caller has to itself."""
        with self._lock:
            self._running.add(session)
        try:
            if self._terminate:
                raise CancelledError("the run options' terminate flag is set")
            yield
        finally:
            with self._lock:
                self._running.remove(session)


@dataclass
class _Process:
    seed: int | None = None


process = _Process()


def set_seed(seed: int) -> None:
    """Makes the sessions that are created from now on draw repeatable random numbers."""
    process.seed = seed


def set_default_logger_severity(level: int) -> None:
    """onnxc has no log."""


def set_default_logger_verbosity(level: int) -> None:
    """onnxc has no log."""


def disable_telemetry_events() -> None:
    """onnxc sends nothing anywhere."""


def enable_telemetry_events() -> None:
    """onnxc sends nothing anywhere."""

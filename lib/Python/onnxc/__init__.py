"""Compile ONNX models to native code, and run them.

>>> onnxc.compile("model.onnx", "model.so", dims={"batch": 1})
>>> session = onnxc.Session("model.so", threads=2)
>>> outputs = session.run(None, {"image": image})

A program for ONNX Runtime needs only `import onnxc as ort`.
"""

from onnxc import capi
from onnxc._binding import IOBinding, OrtValue
from onnxc._compile import compile, prefix
from onnxc._errors import (
    CancelledError,
    Error,
    InvalidError,
    OverBudgetError,
    StateFullError,
    UnsupportedError,
)
from onnxc._generation import Request
from onnxc._inference import InferenceSession, NodeArg
from onnxc._metadata import ModelMetadata
from onnxc._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    enable_telemetry_events,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from onnxc._providers import get_all_providers, get_available_providers, get_device
from onnxc._session import Port, Session

__version__ = "0.2.0"

__all__ = [
    "CancelledError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidError",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "OverBudgetError",
    "Port",
    "Request",
    "RunOptions",
    "Session",
    "SessionOptions",
    "StateFullError",
    "UnsupportedError",
    "capi",
    "compile",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "prefix",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]

"""Compile ONNX models to native code, and run them.

>>> onnxc.compile("model.onnx", "model.so", dims={"batch": 1})
>>> session = onnxc.Session("model.so", threads=2)
>>> outputs = session.run(None, {"image": image})
"""

from onnxc._compile import compile, prefix
from onnxc._errors import (
    CancelledError,
    Error,
    InvalidError,
    OverBudgetError,
    StateFullError,
    UnsupportedError,
)
from onnxc._metadata import ModelMetadata
from onnxc._session import Port, Session

__all__ = [
    "CancelledError",
    "Error",
    "InvalidError",
    "ModelMetadata",
    "OverBudgetError",
    "Port",
    "Session",
    "StateFullError",
    "UnsupportedError",
    "compile",
    "prefix",
]

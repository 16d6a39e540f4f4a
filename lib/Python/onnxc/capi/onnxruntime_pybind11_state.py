"""The exceptions of InferenceSession, by ONNX Runtime's names. Each is an onnxc.Error too."""

from onnxc._errors import Error, InvalidError, UnsupportedError

__all__ = [
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoaded",
    "NoModel",
    "NoSuchFile",
    "NotImplemented",
    "RuntimeException",
]


class Fail(Error):
    """A run was terminated, or memory, a disk or the compiler has failed."""


class InvalidArgument(InvalidError):
    """An input or an option is wrong."""


class NoSuchFile(InvalidError):
    """The model's file does not exist."""


class InvalidProtobuf(InvalidError):
    """The file cannot be read as a model."""


class InvalidGraph(InvalidError):
    """A node of the model breaks a rule."""


class NotImplemented(UnsupportedError):
    """onnxc lacks an op, or an option that would change a result."""


class RuntimeException(Error):
    """onnxc never raises this or the following ones, which programs may name in `except`."""


class EngineError(Error):
    pass


class EPFail(Error):
    pass


class ModelLoaded(Error):
    pass


class NoModel(Error):
    pass

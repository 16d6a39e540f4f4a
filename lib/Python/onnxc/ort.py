"""Puts onnxc into programs that import onnxruntime.

`python -m onnxc.ort script.py [argument...]` runs a script with onnxc in ONNX Runtime's place.
"""

import importlib
import importlib.util
import os
import runpy
import sys

import onnxc
from onnxc import _providers
from onnxc._compile import library
from onnxc.capi import onnxruntime_pybind11_state as errors

_REPLACED = (
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "set_seed",
)


def library_path() -> str:
    """The execution provider's library, for `register_execution_provider_library`."""
    return library("libonnxc_provider.so")


def register() -> None:
    """Adds OnnxcExecutionProvider to ONNX Runtime 1.23 or later, unless it is there."""
    import onnxruntime

    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 23):
        raise onnxc.UnsupportedError(
            f"the provider needs ONNX Runtime 1.23 or later, and this is {onnxruntime.__version__}"
        )
    if all(device.ep_name != _providers.OWN for device in onnxruntime.get_ep_devices()):
        onnxruntime.register_execution_provider_library(_providers.OWN, library_path())


def substitute() -> None:
    """Makes the name `onnxruntime` give onnxc's sessions. Call it before other imports.

    If ONNX Runtime is installed, its tools and helpers stay, since libraries import those too.
    """
    if importlib.util.find_spec("onnxruntime") is None:
        for module in onnxc, onnxc.capi, errors:
            sys.modules["onnxruntime" + module.__name__.removeprefix("onnxc")] = module
        return
    for name, own, replaced in (
        ("onnxruntime", onnxc, _REPLACED),
        ("onnxruntime.capi.onnxruntime_pybind11_state", errors, errors.__all__),
    ):
        vars(importlib.import_module(name)).update({key: vars(own)[key] for key in replaced})


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit("usage: python -m onnxc.ort script.py [argument...]")
    substitute()
    del sys.argv[0]
    sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()

"""ONNX's backend interface, which `onnx.backend.test` drives. This module needs the onnx package.

>>> outputs = onnxc.backend.prepare(model).run(inputs)
"""

import ctypes
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from onnxc._compile import compile
from onnxc._errors import InvalidError, UnsupportedError
from onnxc._session import Session


def _has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


class Prepared(base.BackendRep):  # type: ignore[misc]
    """A compiled model."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict by name, a list in the model's order, or a single array."""
        if not isinstance(inputs, Mapping):
            names = [port.name for port in self.session.get_inputs()]
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(names):
                raise InvalidError(f"the model has {len(names)} inputs, not {len(values)}")
            inputs = dict(zip(names, values, strict=True))
        names = [port.name for port in self.session.get_outputs()]
        outputs: tuple[Any, ...] = base.namedtupledict("Outputs", names)(
            *self.session.run(None, inputs)
        )
        return outputs


class Backend(base.Backend):  # type: ignore[misc]
    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind = device.partition(":")[0]
        return kind == "CPU" or (kind == "CUDA" and _has_driver())

    @classmethod
    def prepare(
        cls,
        model: onnx.ModelProto,
        device: str = "CPU",
        *,
        options: Sequence[str] = (),
        threads: int | None = None,
        **kwargs: Any,
    ) -> Prepared:
        """Compiles the model as it is given. `options` are flags of `onnxc compile`."""
        if not cls.supports_device(device):
            raise UnsupportedError(f"the device '{device}' is not supported")
        kind, _, number = device.partition(":")
        with tempfile.TemporaryDirectory() as name:
            source, artifact = Path(name, "model.onnx"), Path(name, "model.so")
            onnx.save(model, source)
            compile(source, artifact, options=[*["--ep=cuda"] * (kind == "CUDA"), *options])
            return Prepared(Session(artifact, threads=threads, cuda_device=int(number or 0)))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: object = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on tensors, in `opset_version` or else the newest of its domain."""
        helper = onnx.helper
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        graph = helper.make_graph(
            [node],
            "node",
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for n, x in feeds.items()
            ],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        newest = onnx.defs.C.schema_version_map().get(node.domain, (1, 1))[1]
        opset = helper.make_opsetid(node.domain, kwargs.pop("opset_version", newest))
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(
            feeds
        )


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device

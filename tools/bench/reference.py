"""What a model should compute, by ONNX Runtime with its optimizations off."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from models import Feeds

TOLERANCE = 1e-4
QUANTIZED_TOLERANCE = 1.25
"""Of a quantized model's error against its original, over that of ONNX Runtime."""


def as_array(output: Any) -> npt.NDArray[Any]:
    """A classifier gives a dict of probabilities for each sample."""
    return np.array([list(row.values()) for row in output]) if isinstance(output, list) else output


@dataclass(frozen=True)
class Reference:
    output: npt.NDArray[Any]
    flops: int
    """Those of the matrix products and convolutions, done directly."""

    def error(self, output: Any) -> float:
        """The relative L2 error; infinite for a wrong shape."""
        output = as_array(output)
        if output.shape != self.output.shape:
            return math.inf
        expected = self.output.astype(np.float64)
        return float(np.linalg.norm(output - expected) / np.linalg.norm(expected))


def compute(path: Path, feeds: Feeds, output: int = -1) -> Reference:
    import onnx
    import onnxruntime

    model = onnx.load(path)
    products = [node for node in model.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    names = {name for node in products for name in (*node.input[:2], node.output[0])}
    for name in names:
        model.graph.node.append(onnx.helper.make_node("Shape", [name], [f"shape of {name}"]))
        model.graph.output.append(onnx.ValueInfoProto(name=f"shape of {name}"))

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    own = len(results) - len(names)
    shapes = {name: shape.tolist() for name, shape in zip(names, results[own:], strict=True)}

    flops = 0
    for node in products:
        lhs, rhs, result = (shapes[name] for name in (*node.input[:2], node.output[0]))
        if node.op_type == "Conv":
            depth = math.prod(rhs[1:])
        else:
            depth = lhs[-1] if node.op_type == "MatMul" else math.prod(lhs) // result[0]
        flops += 2 * math.prod(result) * depth
    return Reference(as_array(results[:own][output]), flops)

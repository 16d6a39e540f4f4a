"""The four networks of MLPerf Tiny, from their published descriptions, with random weights.

They are quantized as TensorFlow Lite does it: int8 throughout, with a scale for each filter.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Pair = tuple[int, int]


class Network:
    """Builds a graph of floats layer by layer. Batch normalizations are folded in."""

    def __init__(self, channels: int, height: int, width: int) -> None:
        self.input_shape = 1, channels, height, width
        self.shapes = {"x": (channels, height, width)}
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def add(self, op: str, inputs: list[str], shape: tuple[int, int, int], **fields: Any) -> str:
        name = f"{op.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **fields))
        self.shapes[name] = shape
        return name

    def parameters(self, *shape: int) -> list[str]:
        """Weights that keep the size of the activations, and a bias."""
        spread = (2 / np.prod(shape[1:])) ** 0.5
        for array in self.random.normal(0, spread, shape), self.random.normal(0, 0.1, shape[0]):
            name = f"w{len(self.weights)}"
            self.weights.append(numpy_helper.from_array(array.astype(np.float32), name))
        return [tensor.name for tensor in self.weights[-2:]]

    def conv(
        self, x: str, filters: int | None, window: Pair, stride: int = 1, *, same: bool = True
    ) -> str:
        """With no number of filters it is depthwise."""
        channels, *sides = self.shapes[x]
        height, width = (
            -(-side // stride) if same else (side - taps) // stride + 1
            for side, taps in zip(sides, window, strict=True)
        )
        return self.add(
            "Conv",
            [x, *self.parameters(filters or channels, channels if filters else 1, *window)],
            (filters or channels, height, width),
            strides=[stride] * 2,
            group=1 if filters else channels,
            auto_pad="SAME_UPPER" if same else "VALID",
        )

    def relu(self, x: str) -> str:
        return self.add("Relu", [x], self.shapes[x])

    def separable(self, x: str, filters: int, stride: int = 1) -> str:
        return self.relu(self.conv(self.relu(self.conv(x, None, (3, 3), stride)), filters, (1, 1)))

    def classify(self, x: str, classes: int) -> onnx.ModelProto:
        channels, *sides = self.shapes[x]
        if sides != [1, 1]:
            x = self.add("AveragePool", [x], (channels, 1, 1), kernel_shape=sides)
        x = self.add("Flatten", [x], (channels, 1, 1))
        x = self.add("Gemm", [x, *self.parameters(classes, channels)], (classes, 1, 1), transB=1)
        self.nodes.append(helper.make_node("Softmax", [x], ["y"]))
        ports = [
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
            for name, shape in (("x", self.input_shape), ("y", (1, classes)))
        ]
        graph = helper.make_graph(self.nodes, "tiny", ports[0], ports[1], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)


def keyword_spotting() -> onnx.ModelProto:
    """DS-CNN, on 49 frames of 10 coefficients."""
    net = Network(1, 49, 10)
    x = net.relu(net.conv("x", 64, (10, 4), stride=2))
    for _ in range(4):
        x = net.separable(x, 64)
    return net.classify(x, 12)


def visual_wake_words() -> onnx.ModelProto:
    """MobileNetV1 at a quarter of its width."""
    net = Network(3, 96, 96)
    x = net.relu(net.conv("x", 8, (3, 3), stride=2))
    for filters, stride in [(16, 1), (32, 2), (32, 1), (64, 2), (64, 1), (128, 2)]:
        x = net.separable(x, filters, stride)
    for filters, stride in [*[(128, 1)] * 5, (256, 2), (256, 1)]:
        x = net.separable(x, filters, stride)
    return net.classify(x, 2)


def streaming_wake_word() -> onnx.ModelProto:
    """Separable convolutions along time, on 30 frames of 40 bands."""
    net, x = Network(40, 30, 1), "x"
    for taps, filters in [(3, 128), (5, 128), (10, 128), (15, 32)]:
        x = net.relu(net.conv(net.conv(x, None, (taps, 1), same=False), filters, (1, 1)))
    return net.classify(x, 3)


def resnet8() -> onnx.ModelProto:
    net = Network(3, 32, 32)
    x = net.relu(net.conv("x", 16, (3, 3)))
    for filters, stride in [(16, 1), (32, 2), (64, 2)]:
        y = net.conv(net.relu(net.conv(x, filters, (3, 3), stride)), filters, (3, 3))
        skip = net.conv(x, filters, (1, 1), stride) if stride > 1 else x
        x = net.relu(net.add("Add", [skip, y], net.shapes[y]))
    return net.classify(x, 10)


def sample(model: onnx.ModelProto, seed: int) -> NDArray[np.float32]:
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@dataclass(frozen=True)
class Tiny:
    name: str
    build: Callable[[], onnx.ModelProto]
    arena_to_beat: int
    """The bytes of activations in TensorFlow Lite Micro."""
    is_for_images: bool = False

    def write(self, path: Path) -> NDArray[np.float32]:
        """Writes the quantized model, and returns an input for it."""
        from onnxruntime import quantization

        model = self.build()

        class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
            feeds: Iterator[dict[str, Any]] = iter([{"x": sample(model, n)} for n in range(8)])

            def get_next(self) -> dict[str, Any] | None:
                return next(self.feeds, None)

        onnx.save(model, path)
        quantization.quantize_static(path, path, Samples(), per_channel=True)
        return sample(model, 8)


TINY = [
    Tiny("keyword-spotting", keyword_spotting, 16_000),
    Tiny("visual-wake-words", visual_wake_words, 73_728, is_for_images=True),
    Tiny("streaming-wake-word", streaming_wake_word, 6_656),
    Tiny("resnet8", resnet8, 49_152, is_for_images=True),
]

"""Models of one op each, at sizes from real networks. A scale changes the sizes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

from models import Feeds

Array = npt.NDArray[Any]


@dataclass(frozen=True)
class Fed:
    """An operand that is an input of the model. A plain array is a constant."""

    array: Array


class Case:
    def __init__(
        self, op: str, *operands: Fed | Array | None, outputs: int = 1, **attributes: Any
    ) -> None:
        names = ["" if x is None else f"x{k}" for k, x in enumerate(operands)]
        named = dict(zip(names, operands, strict=True))
        self.feeds: Feeds = {name: x.array for name, x in named.items() if isinstance(x, Fed)}
        self._constants = {name: x for name, x in named.items() if isinstance(x, np.ndarray)}
        self._node = helper.make_node(op, names, [f"y{k}" for k in range(outputs)], **attributes)

    def model(self) -> onnx.ModelProto:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self._node.output]
        constants = [numpy_helper.from_array(x, name) for name, x in self._constants.items()]
        graph = helper.make_graph([self._node], "single_op", inputs, outputs, constants)
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def reals(*values: float) -> Array:
    return np.array(values, np.float32)


def axis(value: int) -> Array:
    return np.array(value, np.int64)


class Operands:
    """Seeded random operands, and sizes at one scale."""

    def __init__(self, scale: float) -> None:
        self._scale = scale
        self.random = np.random.default_rng(0)

    def scaled(self, size: int) -> int:
        return max(1, round(size * self._scale))

    def weights(self, *shape: int, dtype: npt.DTypeLike = np.float32) -> Array:
        return (0.1 * self.random.standard_normal(shape)).astype(dtype)

    def normal(self, *shape: int, dtype: npt.DTypeLike = np.float32) -> Fed:
        return Fed(self.random.standard_normal(shape).astype(dtype))

    def uniform(self, low: float, *shape: int, power: int = 1) -> Fed:
        return Fed(self.random.uniform(low, 1, shape).astype(np.float32) ** power)

    def indices(self, bound: int, *shape: int, dtype: npt.DTypeLike = np.int64) -> Fed:
        return Fed(self.random.integers(0, bound, shape).astype(dtype))

    def mask(self, share: float, *shape: int) -> Fed:
        return Fed(self.random.uniform(0, 1, shape) < share)

    def boxes(self, extent: float, *shape: int) -> Fed:
        corner = self.random.uniform(0, 0.8 * extent, (*shape, 2))
        opposite = corner + self.random.uniform(8, 0.2 * extent, (*shape, 2))
        return Fed(np.concatenate([corner, opposite], -1).astype(np.float32))


def resampling(o: Operands) -> dict[str, Case]:
    n, x = o.scaled, o.normal
    square = ints(1, 3, 224, 224)
    return {
        "resize_nearest": Case("Resize", x(1, 128, n(80), n(80)), None, reals(1, 1, 2, 2)),
        "resize_nearest_by_size": Case(
            "Resize", x(1, 64, n(50), n(38)), None, None, ints(1, 64, n(99), n(75))
        ),
        "resize_linear": Case(
            "Resize", x(1, 21, n(64), n(64)), None, reals(1, 1, 8, 8), mode="linear"
        ),
        "resize_cubic": Case("Resize", x(1, 3, n(480), n(640)), None, None, square, mode="cubic"),
        "resize_antialias": Case(
            "Resize", x(1, 3, n(720), n(1280)), None, None, square, mode="linear", antialias=1
        ),
        "grid_sample": Case(
            "GridSample", x(1, 32, n(96), n(96)), o.uniform(-1, 1, n(96), n(96), 2)
        ),
        "roi_align": Case(
            "RoiAlign",
            x(1, 256, 50, 50),
            o.boxes(50, n(100)),
            o.indices(1, n(100)),
            output_height=7,
            output_width=7,
            sampling_ratio=2,
        ),
    }


def selection(o: Operands) -> dict[str, Case]:
    n, x = o.scaled, o.normal
    return {
        "nms": Case(
            "NonMaxSuppression",
            o.boxes(600, 1, n(8400)),
            o.uniform(0, 1, 20, n(8400), power=40),
            ints(100),
            reals(0.5),
            reals(0.25),
        ),
        "top_k_vocabulary": Case("TopK", x(1, n(50000)), ints(50), outputs=2),
        "top_k_rows": Case("TopK", x(n(1024), 1024), ints(16), outputs=2),
        "top_k_all": Case("TopK", x(4, n(20000)), ints(n(20000)), outputs=2),
        "arg_max_last": Case("ArgMax", x(n(64), 32000), axis=-1),
        "arg_max_channels": Case("ArgMax", x(1, 21, n(512), 512), axis=1),
        "non_zero": Case("NonZero", o.mask(0.05, n(1000), 1000)),
        "compress": Case("Compress", x(n(25000), 85), o.mask(0.1, n(25000)), axis=0),
        "unique": Case("Unique", o.indices(5000, n(100000)), outputs=4),
    }


def reductions(o: Operands) -> dict[str, Case]:
    n, x, w = o.scaled, o.normal, o.weights
    return {
        "softmax_channels": Case("Softmax", x(1, 16, 4, n(8400)), axis=1),
        "softmax_short_rows": Case("Softmax", x(n(20000), 21), axis=-1),
        "log_softmax": Case("LogSoftmax", x(n(200), 5000), axis=-1),
        "mean_of_tokens": Case("ReduceMean", x(8, n(256), 768), ints(1)),
        "sum_of_all": Case("ReduceSum", x(n(2048), 2048)),
        "max_of_short_rows": Case("ReduceMax", x(n(100000), 6), ints(1)),
        "norm_of_rows": Case("ReduceL2", x(n(2000), 384), ints(1)),
        "global_average_pool": Case("GlobalAveragePool", x(1, 1280, n(14), 14)),
        "cum_sum": Case("CumSum", x(9, n(100000)), axis(1)),
        "cum_sum_columns": Case("CumSum", x(1, n(800), 1200), axis(1)),
        "instance_norm": Case("InstanceNormalization", x(1, 64, n(128), 128), w(64), w(64)),
        "layer_norm": Case("LayerNormalization", x(n(1500), 384), w(384), w(384)),
        "lrn": Case("LRN", x(1, 96, n(55), 55), size=5),
        "max_pool": Case("MaxPool", x(1, 256, n(20), 20), kernel_shape=[13, 13], pads=[6] * 4),
        "max_pool_halving": Case(
            "MaxPool", x(1, 64, n(112), 112), kernel_shape=[2, 2], strides=[2, 2]
        ),
        "average_pool": Case(
            "AveragePool", x(1, 192, n(35), 35), kernel_shape=[3, 3], pads=[1] * 4
        ),
    }


def movement(o: Operands) -> dict[str, Case]:
    n, x = o.scaled, o.normal
    border = ints(0, 0, 3, 3, 0, 0, 3, 3)
    return {
        "transpose_to_nhwc": Case("Transpose", x(1, 64, n(112), 112), perm=[0, 2, 3, 1]),
        "transpose_image": Case("Transpose", x(1, n(640), 640, 3), perm=[0, 3, 1, 2]),
        "transpose_to_image": Case("Transpose", x(1, 3, n(640), 640), perm=[0, 2, 3, 1]),
        "depth_to_space": Case("DepthToSpace", x(1, 48, n(180), 320), blocksize=4, mode="CRD"),
        "space_to_depth": Case("SpaceToDepth", x(1, 3, 2 * n(320), 640), blocksize=2),
        "pad_reflect": Case("Pad", x(1, 64, n(128), 128), border, mode="reflect"),
        "pad_constant": Case("Pad", x(1, 64, n(128), 128), border),
        "tile": Case("Tile", x(1, 64, n(64), 16), ints(1, 2, 2, 4)),
        "slice_every_second": Case(
            "Slice", x(1, 3, n(640), 640), ints(0, 1), ints(9999, 9999), ints(2, 3), ints(2, 2)
        ),
        "concat_last": Case("Concat", x(n(50000), 4), x(n(50000), 1), x(n(50000), 80), axis=1),
        "gather_rows": Case("Gather", o.weights(30000, 256), o.indices(30000, n(4096))),
        "gather_columns": Case("Gather", x(n(512), 2048), o.indices(2048, 700), axis=1),
        "gather_elements": Case(
            "GatherElements", x(12, n(256), 512), o.indices(512, 12, n(256), 256), axis=2
        ),
        "gather_nd": Case("GatherND", x(200, 200, 64), o.indices(200, n(10000), 2)),
        "scatter_add": Case(
            "ScatterElements",
            x(n(2000), 64),
            o.indices(n(2000), n(10000), 64),
            x(n(10000), 64),
            reduction="add",
        ),
        "scatter_rows": Case(
            "ScatterND",
            x(n(20000), 64),
            Fed(o.random.permutation(n(20000))[: n(5000), None]),
            x(n(5000), 64),
        ),
        "one_hot": Case("OneHot", o.indices(1000, n(2000)), ints(1000), reals(0, 1)),
        "trilu": Case("Trilu", x(4, n(512), n(512))),
        "where": Case("Where", o.mask(0.5, n(1000), 1000), x(n(1000), 1000), reals(0)),
    }


def convolutions(o: Operands) -> dict[str, Case]:
    n, x, w = o.scaled, o.normal, o.weights
    return {
        "conv_transpose_1d": Case(
            "ConvTranspose", x(1, 256, n(400)), w(256, 128, 16), strides=[8], pads=[4, 4]
        ),
        "conv_transpose_2d": Case(
            "ConvTranspose", x(1, 128, n(32), 32), w(128, 64, 4, 4), strides=[2, 2], pads=[1] * 4
        ),
        "conv_1d_dilated": Case(
            "Conv", x(1, 128, n(4000)), w(128, 128, 7), dilations=[3], pads=[9, 9]
        ),
        "conv_1d_depthwise": Case(
            "Conv", x(1, 256, n(1000)), w(256, 1, 31), group=256, pads=[15, 15]
        ),
        "conv_3d": Case("Conv", x(1, 16, n(24), 32, 32), w(32, 16, 3, 3, 3), pads=[1] * 6),
        "conv_to_one_channel": Case("Conv", x(1, 32, n(256), 256), w(1, 32, 3, 3), pads=[1] * 4),
        "conv_to_three_channels": Case("Conv", x(1, 64, n(128), 128), w(3, 64, 3, 3), pads=[1] * 4),
        "conv_groups_of_four": Case(
            "Conv", x(1, 128, n(56), 56), w(128, 4, 3, 3), group=32, pads=[1] * 4
        ),
        "conv_depthwise_31": Case(
            "Conv", x(1, 64, n(56), 56), w(64, 1, 31, 31), group=64, pads=[15] * 4
        ),
        "conv_computed_weights": Case("Conv", x(1, 64, n(32), 32), x(64, 64, 3, 3), pads=[1] * 4),
    }


def products(o: Operands) -> dict[str, Case]:
    n, x, w = o.scaled, o.normal, o.weights
    return {
        "matmul_computed": Case("MatMul", x(n(1024), 1024), x(1024, 1024)),
        "matmul_transposed": Case("Gemm", x(n(32), 384), x(20000, 384), transB=1),
        "matmul_by_vector": Case("MatMul", x(n(20000), 384), x(384)),
        "matmul_small_batches": Case("MatMul", x(n(5000), 4, 4), x(n(5000), 4, 4)),
        "matmul_doubles": Case(
            "MatMul", x(n(256), 512, dtype=np.float64), w(512, 512, dtype=np.float64)
        ),
        "matmul_halves": Case(
            "MatMul", x(n(128), 768, dtype=np.float16), w(768, 768, dtype=np.float16)
        ),
        "einsum": Case("Einsum", x(1, n(100), 256), x(1, 256, 96, 96), equation="bqc,bchw->bqhw"),
        "lstm_both_ways": Case(
            "LSTM",
            x(n(100), 4, 256),
            w(2, 1024, 256),
            w(2, 1024, 256),
            hidden_size=256,
            direction="bidirectional",
        ),
        "gru": Case(
            "GRU",
            x(n(200), 1, 128),
            w(1, 384, 128),
            w(1, 384, 128),
            hidden_size=128,
            linear_before_reset=1,
        ),
    }


def signals(o: Operands) -> dict[str, Case]:
    n, x = o.scaled, o.normal

    def window(length: int) -> Array:
        return np.hanning(length).astype(np.float32)

    return {
        "dft_power_of_two": Case("DFT", x(n(32), 4096, 1), None, axis(1), onesided=1),
        "dft_prime": Case("DFT", x(n(64), 251, 2), None, axis(1)),
        "stft": Case("STFT", x(1, n(160000), 1), axis(160), window(512)),
        "stft_400": Case("STFT", x(1, n(160000), 1), axis(160), window(400)),
    }


def pointwise(o: Operands) -> dict[str, Case]:
    n, x = o.scaled, o.normal
    return {
        "power": Case("Pow", Fed(np.abs(o.weights(n(1000), 1000))), reals(0.3)),
        "sine": Case("Sin", x(n(1000), 1000)),
        "tanh": Case("Tanh", x(n(1000), 1000)),
        "sigmoid": Case("Sigmoid", x(n(1000), 1000)),
        "softplus": Case("Softplus", x(n(1000), 1000)),
        "add_per_pixel": Case("Add", x(1, n(640), 640, 3), reals(1, 2, 3)),
        "cast_image": Case("Cast", o.indices(256, n(1080), 1920, 3, dtype=np.uint8), to=1),
    }


def all_cases(scale: float) -> dict[str, Case]:
    cases: dict[str, Case] = {}
    for family in (
        resampling,
        selection,
        reductions,
        movement,
        convolutions,
        products,
        signals,
        pointwise,
    ):
        cases |= family(Operands(scale))
    return cases

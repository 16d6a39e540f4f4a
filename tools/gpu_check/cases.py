"""The models of the GPU check."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

import models

VOCABULARY = 2048


@dataclass(frozen=True)
class Case:
    name: str
    write: Callable[[Path], Path]
    """Makes the model in a folder."""
    tolerance: float
    flags: tuple[str, ...] = ()
    runs: tuple[Mapping[str, int], ...] = ({},)
    """The sizes of the free dimensions in each."""
    state: tuple[tuple[str, str], ...] = ()
    """Inputs that start empty, each with the output that the next run takes for it."""
    writes_late: bool = False
    """The inputs are still being written, on a stream of their own, when a run starts."""
    is_timed: bool = False
    flops: int = 0


def weight(*shape: int) -> Any:
    values = np.random.default_rng(shape).standard_normal(shape, np.float32)
    return values / np.float32(math.sqrt(math.prod(shape[1:])))


def codes(dtype: str, *shape: int) -> Any:
    return np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)


def from_text(text: str, folder: Path, **weights: Any) -> Path:
    header = '<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} {text}")
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def each_kernel(folder: Path) -> Path:
    text = """
        g (float[2, 16, 19, 17] image, float[1, 2, 70, 48] x, float[1, 48] row) => (
            float[2, 24, 19, 17] pooled, float[1, 2, 70, 33] odds, float[1, 33] scores,
            float[1, 2, 70, 48] running, float[1, 2, 1, 48] totals
        ) <int64 last = {3}, int64[1] rows = {2}> {
            c = Conv <pads = [1, 1, 1, 1]> (image, filter)
            r = Relu (c)
            d = Conv <group = 24, pads = [1, 1, 1, 1]> (r, stencil)
            pooled = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (d)
            n = LayerNormalization (x, gain)
            a = Attention (n, n, n)
            p = MatMul (a, matrix)
            odds = Softmax (p)
            scores = MatMul (row, matrix)
            running = CumSum (x, last)
            totals = ReduceSum (x, rows)
        }
    """
    weights = {"filter": weight(24, 16, 3, 3), "stencil": weight(24, 1, 3, 3)}
    return from_text(text, folder, gain=weight(48), matrix=weight(48, 33), **weights)


def integers(folder: Path) -> Path:
    text = """
        g (uint8[70, 336] x, uint8[2, 32, 7, 5] image, int8[64] a, int8[64] b) => (
            int32[70, 72] product, int32[2, 40, 7, 5] features, int8[64] least
        ) <uint8 zero = {3}> {
            product = MatMulInteger (x, matrix, zero)
            features = ConvInteger <pads = [1, 1, 1, 1]> (image, filter, zero)
            less = Less (a, b)
            difference = Sub (a, b)
            flag = Cast <to = 3> (less)
            least = Mul (flag, difference)
        }
    """
    return from_text(text, folder, matrix=codes("u1", 336, 72), filter=codes("u1", 40, 32, 3, 3))


def four_bits(folder: Path) -> Path:
    text = """
        g (float[rows, 1024] x) => (float[rows, 200] y) {
            y = com.microsoft.MatMulNBits <K = 1024, N = 200, bits = 4, block_size = 32> (x, w, s)
        }
    """
    return from_text(text, folder, w=codes("u1", 200, 32, 16), s=weight(200, 32))


def free_sizes(folder: Path) -> Path:
    text = """
        g (float[m, k] a, float[k, n] b, float[m, 256] x) => (float[m, n] y, float[m, 256] z) {
            y = MatMul (a, b)
            p = MatMul (x, w)
            z = Relu (p)
        }
    """
    return from_text(text, folder, w=weight(256, 256))


def decoder(folder: Path) -> Path:
    text = """
        g (float[1, seq, 256] x, float[1, 4, past, 64] keys, float[1, 4, past, 64] values) => (
            float[1, seq, 256] y, float[1, 4, all, 64] new_keys, float[1, 4, all, 64] new_values
        ) {
            k = MatMul (x, w)
            a, new_keys, new_values = Attention <q_num_heads = 4, kv_num_heads = 4, is_causal = 1>
                (x, k, x, "", keys, values)
            y = MatMul (a, w)
        }
    """
    return from_text(text, folder, w=weight(256, 256))


def one_op(op: str, inputs: str, shape: str, folder: Path) -> Path:
    ports = ", ".join(f"float16[{shape}] {name}" for name in inputs)
    text = f"g ({ports}) => (float16[{shape}] y) {{ y = {op} ({', '.join(inputs)}) }}"
    return from_text(text, folder)


def minilm(folder: Path) -> Path:
    import torch

    torch.manual_seed(0)
    feeds = {name: value % VOCABULARY for name, value in models.tokens().items()}
    encoder = models.randomize(models.bert(6, 384, vocab_size=VOCABULARY))
    models.export(encoder, feeds, folder / "model.onnx", {})
    return folder / "model.onnx"


HALF = ("--precision=f16",)
CASES = [
    *(
        Case(f"kernels-{precision}", each_kernel, tolerance, (f"--precision={precision}",))
        for precision, tolerance in {"f32": 1e-4, "tf32": 2e-3, "f16": 3e-3, "bf16": 2e-2}.items()
    ),
    Case("integers", integers, 0),
    Case("4-bit", four_bits, 1e-4, runs=({"rows": 1}, {"rows": 37})),
    Case(
        "free-sizes",
        free_sizes,
        3e-3,
        HALF,
        runs=tuple({"m": m, "k": k, "n": n} for m, k, n in [(1, 7, 9), (70, 64, 72), (900, 31, 8)]),
    ),
    Case("streams", each_kernel, 1e-4, writes_late=True),
    Case(
        "state",
        decoder,
        3e-3,
        (*HALF, "--dim=past=0..1024", "--dim=seq=1..512"),
        runs=tuple({"seq": count} for count in (300, 1, 1, 1, 1, 5, 1)),
        state=(("keys", "new_keys"), ("values", "new_values")),
    ),
    Case(
        "matmul",
        partial(one_op, "MatMul", "ab", "4096, 4096"),
        3e-3,
        is_timed=True,
        flops=2 * 4096**3,
    ),
    Case(
        "attention",
        partial(one_op, "Attention", "qkv", "4, 16, 1024, 64"),
        1e-2,
        is_timed=True,
        flops=2**34,
    ),
    Case("resnet18", lambda _: models.SUITE["resnet18"].file(), 1e-2, HALF, is_timed=True),
    Case("minilm", minilm, 1e-2, HALF, is_timed=True),
]

"""Where halves are rounded and where they are not, and how their weights are stored."""

import json

import ml_dtypes
import numpy as np
import pytest

import onnxc
from harness import assert_same, floats, graph, ints, noise, reference


def halves(*values):
    return np.array(values, np.float16)


LARGE = (noise(3, 40) * 500).astype(np.float16)
NORM = """p = Pow (x, two)  {between}  v = ReduceMean (q, last)  e = Add (v, epsilon)
          s = Sqrt (e)  y = Div (x, s)"""
NORM_CONSTANTS = {"two": np.float16(2), "last": ints(-1), "epsilon": np.float16(1e-6)}


def rms_norm(x):
    x = x.astype(float)
    return (x / np.sqrt((x * x).mean(-1, keepdims=True))).astype(np.float16)


@pytest.mark.one_quick_case
@pytest.mark.parametrize(
    "between",
    [
        "q = Identity (p)",
        "q = Cast <to = 10> (p)",
        "f = Cast <to = 1> (p)  q = Cast <to = 10> (f)",
        "t = Transpose (p)  u = Transpose (t)  a, b = Split <axis = 1, num_outputs = 2> (u)"
        "  q = Concat <axis = 1> (b, a)",
        "i = Constant <value_ints = [0, 1, 2]> ()  q = Gather (p, i)",
        "n = Less (p, two)  q = Where (n, two, p)",
    ],
)
def test_a_decomposed_norm_does_not_overflow(check, between):
    body = NORM.format(between=between)
    check(body, {"x": LARGE} | NORM_CONSTANTS, [rms_norm(LARGE)], tolerance=1e-3)


def test_a_decomposed_norm_is_fused(shop):
    model = graph(NORM.format(between="q = Identity (p)"), {"x": LARGE}, **NORM_CONSTANTS)
    assert shop.trace(model)["rms-norm"].startswith("1 match")


def test_on_the_gpu_a_norm_takes_a_product_that_is_past_the_range(gpu):
    feeds, w = {"a": LARGE}, (noise(40, 32) * 100).astype(np.float16)
    body = "x = MatMul (a, w)  " + NORM.format(between="q = Identity (p)")
    [y] = gpu.session(graph(body, feeds, w=w, **NORM_CONSTANTS)).run(None, feeds)
    assert_same([y], [rms_norm(LARGE.astype(float) @ w.astype(float))], 2e-3)


@pytest.mark.one_quick_case
@pytest.mark.parametrize(
    ("body", "x"),
    [
        ("m = Mul (x, x)  y = Cast <to = 1> (m)", halves(300, 1.001)),
        ("m = Mul (x, x)  y = Cast <to = 6> (m)", halves(300, 1.001)),
        ("m = Mul (x, x)  y = IsInf (m)", halves(300, 1.001)),
        ("y = Mul (x, x)", halves(300, 1.001)),
        ("h = Cast <to = 10> (x)  y = Cast <to = 1> (h)", floats(1 + 2**-12, 1e5)),
        ("h = Cast <to = 10> (x)  n = Neg (h)  y = Cast <to = 1> (n)", floats(1 + 2**-12, 1e5)),
        ("h = Cast <to = 10> (x)  n = Neg (h)  y = Cast <to = 1> (n)", ints(2049, 10**5)),
    ],
)
def test_halves_are_rounded_where_onnx_runtime_rounds_them(shop, body, x):
    shop.check(graph(body, {"x": x}), {"x": x}, tolerance=0)


def test_arithmetic_on_constants_is_not_rounded_either(shop):
    feeds = {"x": halves(1, 2)}
    model = graph("m = Mul (c, c)  d = Div (m, c)  y = Add (x, d)", feeds, c=np.float16(300))
    shop.check(model, feeds, expected=[halves(301, 302)], tolerance=0)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_mean_variance_normalization_in_every_float_type(shop, dtype):
    feeds = {"x": (noise(2, 3, 4, 5) * 300 + 900).astype(dtype)}
    x, axes = feeds["x"].astype(float), (0, 2, 3)
    [y] = shop.session(graph("y = MeanVarianceNormalization (x)", feeds)).run(None, feeds)
    expected = (x - x.mean(axes, keepdims=True)) / (x.std(axes, keepdims=True) + 1e-9)
    assert y.dtype == dtype
    assert_same([y.astype(float)], [expected], 2 * float(ml_dtypes.finfo(dtype).eps) + 1e-14)


@pytest.mark.parametrize(
    ("body", "operands"),
    [
        ("y = AffineGrid (t, size)", {"t": noise(2, 2, 3), "size": ints(2, 1, 3, 4)}),
        ("y = Attention <is_causal = 1> (q, q, q)", {"q": noise(1, 2, 3, 8)}),
        (
            "y = GroupNormalization <num_groups = 2> (x, g, g)",
            {"x": noise(2, 4, 3) * 500, "g": noise(4)},
        ),
        ("y = NegativeLogLikelihoodLoss (x, t)", {"x": noise(2, 4), "t": ints(1, 3)}),
        (
            "y = NegativeLogLikelihoodLoss <ignore_index = 1> (x, t)",
            {"x": noise(2, 4), "t": ints(1, 3)},
        ),
        (
            "y = SoftmaxCrossEntropyLoss <ignore_index = 1> (x, t, w)",
            {"x": noise(2, 4), "t": ints(1, 3), "w": noise(4)},
        ),
        ("y = RotaryEmbedding (x, c, c)", {"x": noise(1, 2, 3, 8), "c": noise(1, 3, 4)}),
    ],
)
def test_the_functions_of_the_standard_take_halves(shop, body, operands):
    def as_type(feeds, dtype):
        return {k: v.astype(dtype) if v.dtype.kind == "f" else v for k, v in feeds.items()}

    constants = {"size": operands["size"]} if "size" in operands else {}
    narrow = as_type({k: v for k, v in operands.items() if k not in constants}, np.float16)
    wide = as_type(narrow, np.float32)
    [expected] = reference(graph(body, wide, opset=23, **constants), wide)
    results = shop.session(graph(body, narrow, opset=23, **constants)).run(None, narrow)
    assert_same(results, [expected.astype(np.float16)], 2e-3)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("body", "x", "shapes"),
    [
        (
            "q = MatMul (x, a)  k = MatMul (x, b)  v = MatMul (x, c)  y = Sum (q, k, v)",
            (1, 5, 512),
            {"a": (512, 384), "b": (512, 384), "c": (512, 384)},
        ),
        (
            "p = Conv (x, w)  y = BatchNormalization (p, g, g, g, v)",
            (1, 512, 3, 3),
            {"w": (1152, 512, 1, 1), "g": (1152,), "v": (1152,)},
        ),
    ],
)
def test_rules_that_make_new_weights_leave_them_narrow(shop, body, x, shapes):
    feeds = {"x": noise(*x).astype(np.float16)}
    weights = {
        name: np.abs(noise(*shape, seed=seed) / 8 + 1).astype(np.float16)
        for seed, (name, shape) in enumerate(shapes.items())
    }
    model = graph(body, feeds, **weights)
    artifact = shop.compile(model, "--report=r.json")
    memory = json.loads((shop.folder / "r.json").read_text())["memory"]["cpu"]
    stored = sum(weight.nbytes for weight in weights.values())
    assert memory["weights"] < 1.1 * stored
    assert memory["activations"] < stored / 10
    assert_same(onnxc.Session(artifact).run(None, feeds), reference(model, feeds), 2e-3)

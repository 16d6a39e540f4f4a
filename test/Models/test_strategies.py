"""Each tuned kernel against the plain lowering and ONNX Runtime, over awkward sizes."""

import numpy as np
import pytest

import onnxc
from harness import assert_same, graph, noise, reference, runnable_cpus

pytestmark = pytest.mark.parametrize("cpu", runnable_cpus())


def check(shop, cpu, model, strategy, *feeds):
    tuned = shop.compile(model, "--cpu", cpu)
    plain = shop.session(model, "--cpu", cpu, "-O0")
    assert strategy in shop.strategies(tuned, feeds[0])
    serial, parallel = onnxc.Session(tuned, threads=1), onnxc.Session(tuned, threads=3)
    for feed in feeds:
        result = serial.run(None, feed)
        assert_same(result, plain.run(None, feed))
        assert_same(result, reference(model, feed))
        assert_same(parallel.run(None, feed), result, tolerance=0)


@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 1, 1), (1, 70, 10), (7, 3, 17), (49, 130, 65), (301, 33, 100), (5, 0, 9)]
)
def test_matmul_on_packed_weights_with_an_epilogue(shop, cpu, m, k, n):
    feeds = {"x": noise(m, k), "r": noise(m, n)}
    body = "p = Gemm <transB = 1> (x, w, b)  q = Relu (p)  y = Add (q, r)"
    check(shop, cpu, graph(body, feeds, w=noise(n, k), b=noise(n)), "matmul.tiles", feeds)


def test_matmul_with_any_number_of_rows(shop, cpu):
    feeds = [{"x": noise(b, s, 40)} for b, s in [(1, s) for s in range(1, 18)] + [(3, 131), (2, 0)]]
    model = graph("y = MatMul (x, w)", feeds[0], free={"x": "batch seq"}, w=noise(40, 75))
    check(shop, cpu, model, "matmul.tiles", *feeds)


def test_matmul_of_two_activations_with_all_sizes_free(shop, cpu):
    feeds = [
        {"a": noise(2, 3, m, k), "b": noise(3, n, k)}
        for m, k, n in [(1, 1, 1), (9, 5, 15), (16, 32, 16), (23, 7, 131), (4, 2, 64)]
    ]
    body = "t = Transpose <perm = [0, 2, 1]> (b)  y = MatMul (a, t)"
    model = graph(body, feeds[0], free={"a": ". . m k", "b": ". n k"})
    check(shop, cpu, model, "matmul.tiles", *feeds)


def test_matmul_on_a_batch_of_weights_and_a_transposed_input(shop, cpu):
    feeds = {"x": noise(2, 3, 11, 6)}
    body = "t = Transpose <perm = [0, 1, 3, 2]> (x)  y = MatMul (t, w)"
    check(shop, cpu, graph(body, feeds, w=noise(3, 11, 21)), "matmul.tiles", feeds)


CONVOLUTIONS = {
    "pointwise": ((2, 19, 7, 5), (33, 19, 1, 1), ""),
    "pointwise-strided": ((1, 8, 9, 9), (70, 8, 1, 1), "strides = [2, 2]"),
    "pointwise-padded": ((1, 8, 3, 4), (5, 8, 1, 1), "pads = [1, 0, 0, 2]"),
    "padded": ((2, 9, 7, 7), (20, 9, 3, 3), "pads = [1, 1, 1, 1]"),
    "lopsided": (
        (1, 6, 11, 8),
        (17, 6, 3, 2),
        "pads = [2, 0, 1, 3], strides = [2, 1], dilations = [1, 3]",
    ),
    "image": ((1, 3, 23, 21), (24, 3, 7, 7), "pads = [3, 3, 3, 3], strides = [2, 2]"),
    "same": ((1, 5, 8, 9), (4, 5, 4, 3), 'auto_pad = "SAME_LOWER", strides = [3, 2]'),
    "grouped": ((1, 12, 6, 6), (57, 4, 3, 3), "group = 3, pads = [1, 1, 1, 1]"),
    "multiplier": ((1, 6, 5, 5), (12, 1, 3, 3), "group = 6, pads = [1, 1, 1, 1]"),
    "1d": ((2, 7, 29), (18, 7, 5), "pads = [2, 2]"),
    "3d": ((1, 5, 4, 5, 6), (9, 5, 3, 2, 3), "pads = [1, 0, 1, 1, 1, 1]"),
}

DEPTHWISE = {
    "padded": ((2, 35, 7, 7), (35, 1, 3, 3), "pads = [1, 1, 1, 1]"),
    "strided": ((1, 16, 9, 75), (16, 1, 3, 3), "pads = [1, 1, 1, 1], strides = [2, 2]"),
    "wide": ((1, 5, 6, 53), (5, 1, 5, 5), "pads = [0, 4, 2, 1], dilations = [1, 2]"),
    "mostly-padding": ((1, 3, 1, 2), (3, 1, 3, 3), "pads = [2, 20, 2, 20]"),
    "1d": ((1, 20, 40), (20, 1, 4), "pads = [3, 0]"),
    "3d": ((1, 4, 3, 4, 5), (4, 1, 2, 3, 3), "pads = [1, 1, 1, 0, 1, 1]"),
}


def check_convolution(shop, cpu, strategy, x, w, attributes, mode):
    body = f"c = Conv <{attributes}> (x, w, b)  y = Relu (c)".replace("<>", "")
    weights = {"w": noise(*w), "b": noise(w[0])}
    feeds = [{"x": noise(*x)}]
    if mode == "fed":
        feeds[0] |= weights
        model = graph(body, feeds[0])
    elif mode == "free":
        feeds += [{"x": noise(3, x[1], *(size + grown for size in x[2:]))} for grown in (1, 18)]
        model = graph(body, feeds[0], free={"x": " ".join("n.dhw"[: len(x)])}, **weights)
    else:
        model = graph(body, feeds[0], **weights)
    check(shop, cpu, model, strategy, *feeds)


@pytest.mark.parametrize("mode", ["fixed", "free", "fed"])
@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolution(shop, cpu, case, mode):
    check_convolution(shop, cpu, "conv.tiles", *CONVOLUTIONS[case], mode)


@pytest.mark.parametrize("mode", ["fixed", "free", "fed"])
@pytest.mark.parametrize("case", DEPTHWISE)
def test_depthwise_convolution(shop, cpu, case, mode):
    x, w, attributes = DEPTHWISE[case]
    check_convolution(shop, cpu, "conv.depthwise", x, w, f"group = {w[0]}, {attributes}", mode)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_softmax_with_a_prologue_and_an_epilogue(shop, cpu, op):
    feeds = [{"x": 30 * noise(2, 3, n), "mask": noise(2, 1, n)} for n in (1, 3, 16, 37, 4000)]
    body = f"s = Add (x, mask)  p = {op} (s)  y = Mul (p, x)"
    model = graph(body, feeds[0], free={"x": ". . n", "mask": ". . n"})
    check(shop, cpu, model, "softmax.rows", *feeds)


@pytest.mark.parametrize("n", [2, 15, 64, 385])
def test_layer_normalization(shop, cpu, n):
    feeds = {"x": noise(2, 70, n) + 3 * np.arange(n, dtype=np.float32)}
    model = graph("y = LayerNormalization (x, g, b)", feeds, g=noise(n), b=noise(n, seed=1))
    check(shop, cpu, model, "normalize.rows", feeds)


@pytest.mark.parametrize(("heads", "size"), [(4, 8), (2, 37), (1, 64)])
def test_attention_with_shared_heads_and_rows_that_see_nothing(shop, cpu, heads, size):
    def feed(queries, keys):
        visible = noise(2, 1, queries, keys) > -0.5
        visible[1, 0, 0] = False
        shared = {"k": noise(2, heads, keys, 12), "v": noise(2, heads, keys, size, seed=1)}
        return {"q": noise(2, 4, queries, 12), **shared, "visible": visible}

    body = """
        lead = Shape <end = 2> (k)
        length = Shape <start = 2, end = 3> (k)
        repeated = Concat <axis = 0> (lead, copies, length, one)
        merged = Concat <axis = 0> (front, length, open)
        k1 = Unsqueeze (k, two)  k2 = Expand (k1, repeated)  k3 = Reshape (k2, merged)
        v1 = Unsqueeze (v, two)  v2 = Expand (v1, repeated)  v3 = Reshape (v2, merged)
        kt = Transpose <perm = [0, 1, 3, 2]> (k3)
        product = MatMul (q, kt)
        scaled = Mul (product, scale)
        masked = Where (visible, scaled, never)
        p = Softmax (masked)
        void = IsNaN (p)
        weights = Where (void, zero, p)
        y = MatMul (weights, v3)
    """
    numbers = {"scale": np.float32(0.3), "never": np.float32(-np.inf), "zero": np.float32(0)}
    lists = {"copies": [4 // heads], "one": [1], "two": [2], "front": [2, 4], "open": [-1]}
    feeds = [feed(*sizes) for sizes in [(1, 1), (1, 70), (13, 16), (300, 33), (530, 5)]]
    free = {"q": ". . s", "k": ". . t", "v": ". . t", "visible": ". . s t"}
    check(shop, cpu, graph(body, feeds[0], free=free, **numbers, **lists), "attention.rows", *feeds)


def test_rms_normalization(shop, cpu):
    feeds = {"x": noise(5, 77)}
    model = graph("y = RMSNormalization (x, g)", feeds, opset=23, g=noise(77))
    check(shop, cpu, model, "normalize.rows", feeds)

"""Each tuned kernel against the plain lowering and ONNX Runtime, over awkward sizes."""

import re

import ml_dtypes
import numpy as np
import pytest

from harness import assert_same, graph, ints, node, noise, reference
from tuned import ON_EACH_CPU, check, plan, session, target

pytestmark = ON_EACH_CPU


@pytest.mark.parametrize(
    ("m", "k", "n"),
    [(1, 1, 1), (1, 70, 10), (1, 131, 200), (7, 3, 17), (49, 130, 65), (301, 33, 100), (5, 0, 9)],
)
def test_matmul_on_packed_weights_with_an_epilogue(shop, cpu, m, k, n):
    feeds = {"x": noise(m, k), "r": noise(m, n)}
    body = "p = Gemm <transB = 1> (x, w, b)  q = Relu (p)  y = Add (q, r)"
    strategy = "matmul.vector" if m == 1 else "matmul.tiles"
    check(shop, cpu, graph(body, feeds, w=noise(n, k), b=noise(n)), strategy, feeds)


def test_a_constant_that_is_broadcast_to_a_free_number_of_columns(shop, cpu):
    feeds = [{"x": noise(5, 8), "like": noise(1, n)} for n in (40, 1)]
    body = "s = Shape (like)  e = Expand (w, s)  y = MatMul (x, e)"
    model = graph(body, feeds[0], free={"like": ". n"}, w=noise(8, 1))
    check(shop, cpu, model, "matmul.tiles", *feeds)


@pytest.mark.parametrize(
    ("op", "x", "w"),
    [
        ("MatMul", (75, 6000), (6000, 70)),
        ("Conv", (1, 6000, 5, 15), (70, 6000, 1, 1)),
        ("Conv", (1, 1200, 2, 19), (70, 1200, 1, 6)),
    ],
)
def test_a_long_k_is_cut_into_blocks(shop, cpu, op, x, w):
    feeds = {"x": noise(*x)}
    model = graph(f"p = {op} (x, w)  y = Relu (p)", feeds, w=noise(*w))
    direct = ["--disable=conv.winograd"]
    dump = shop.refusal(model, target(cpu), *direct, "--dump=strategies", status=0)
    assert int(re.findall(r"takes \w+.tiles\(.*k_blocks = (\d+)\)", dump)[0]) > 1
    check(shop, cpu, model, f"{op.lower()}.tiles", feeds, flags=direct)


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("op", "x", "w"),
    [
        ("MatMul", (1, 300), (300, 192)),
        ("MatMul", (20, 300), (300, 192)),
        ("MatMul", (300, 1024), (1024, 192)),
        ("Conv", (1, 32, 12, 12), (192, 32, 3, 3)),
    ],
)
def test_weights_in_half_precision_stay_so(shop, cpu, half, op, x, w):
    feeds, weights = {"x": noise(*x)}, noise(*w).astype(half)
    model = graph(f"w = Cast <to = 1> (h)  y = {op} (x, w)", feeds, h=weights)
    artifact, _, memory = plan(shop, cpu, model)
    expected = reference(node(op, feeds, constants={"w": weights.astype("f")}), feeds)
    # The last panel is padded, and the arena holds at most the input and the output, reordered.
    assert memory["weights"] < 1.3 * weights.nbytes
    assert memory["activations"] <= feeds["x"].nbytes + expected[0].nbytes
    assert_same(session(cpu, artifact).run(None, feeds), expected)


def test_matmul_with_any_number_of_rows(shop, cpu):
    feeds = [{"x": noise(b, s, 40)} for b, s in [(1, s) for s in range(1, 18)] + [(3, 131), (2, 0)]]
    model = graph("y = MatMul (x, w)", feeds[0], free={"x": "batch seq"}, w=noise(40, 75))
    dump = shop.refusal(model, target(cpu), "--dump=strategies", status=0)
    assert re.search(r"takes matmul.vector.* at run time if batch.*seq.* <= 1", dump)
    check(shop, cpu, model, "matmul.tiles", *feeds)


def test_matmul_of_two_activations_with_all_sizes_free(shop, cpu):
    feeds = [
        {"a": noise(2, 3, m, k), "b": noise(3, n, k)}
        for m, k, n in [(1, 1, 1), (9, 5, 15), (16, 32, 16), (23, 7, 131), (4, 2, 64)]
    ]
    body = "t = Transpose <perm = [0, 2, 1]> (b)  y = MatMul (a, t)"
    model = graph(body, feeds[0], free={"a": ". . m k", "b": ". n k"})
    check(shop, cpu, model, "matmul.tiles", *feeds)


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize(("m", "k", "n"), [(17, 300, 77), (530, 1536, 41)])
def test_matmul_packs_a_large_matrix_that_is_computed(shop, cpu, m, k, n, transposed):
    feeds = [
        {"a": noise(rows, k), "b": noise(columns, k) if transposed else noise(k, columns)}
        for rows, columns in ((m, n), (1, 5), (3, 50))
    ]
    body = f"p = Gemm <transB = {transposed}> (a, b)  y = Relu (p)"
    check(shop, cpu, graph(body, feeds[0]), "matmul.packing", feeds[0])
    free = {"a": "m", "b": "n" if transposed else ". n"}
    check(shop, cpu, graph(body, feeds[0], free=free), "matmul.packing", *feeds)


@pytest.mark.parametrize("m", [1, 33, 70])
def test_matmul_of_doubles(shop, cpu, m):
    feeds = {"x": noise(m, 90).astype(np.float64)}
    model = graph("y = MatMul (x, w)", feeds, w=noise(90, 53).astype(np.float64))
    artifact, strategies, _ = plan(shop, cpu, model)
    assert strategies == ["matmul.vector" if m == 1 else "matmul.tiles"]
    assert_same(session(cpu, artifact).run(None, feeds), reference(model, feeds), 1e-14)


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
    "far-apart": ((1, 20, 9, 11), (24, 20, 3, 3), "pads = [6, 6, 6, 6], dilations = [6, 6]"),
    "patches": ((2, 3, 16, 24), (20, 3, 4, 4), "strides = [4, 4]"),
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
    "31-taps": ((1, 24, 70), (24, 1, 31), "pads = [15, 15]"),
    "7x7": ((1, 18, 9, 30), (18, 1, 7, 7), "pads = [3, 3, 3, 3]"),
    "groups-of-2": ((1, 34, 6, 21), (34, 2, 3, 3), "pads = [1, 1, 1, 1]"),
    "groups-of-4": ((2, 36, 7, 12), (36, 4, 3, 3), "pads = [1, 1, 1, 1], strides = [2, 2]"),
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
    flags = [] if strategy == "conv.winograd" else ["--disable=conv.winograd"]
    check(shop, cpu, model, strategy, *feeds, flags=flags)


@pytest.mark.parametrize("mode", ["fixed", "free", "fed"])
@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolution(shop, cpu, case, mode):
    check_convolution(shop, cpu, "conv.tiles", *CONVOLUTIONS[case], mode)


@pytest.mark.parametrize("mode", ["fixed", "free", "fed"])
@pytest.mark.parametrize("case", DEPTHWISE)
def test_depthwise_convolution(shop, cpu, case, mode):
    x, w, attributes = DEPTHWISE[case]
    attributes += f", group = {w[0] // w[1]}"
    strategy = "conv.tiles" if mode == "fed" and w[1] > 1 else "conv.depthwise"
    check_convolution(shop, cpu, strategy, x, w, attributes, mode)


TRANSPOSED = {
    "doubling": ((1, 32, 5, 7), (32, 20, 2, 2), "strides = [2, 2]"),
    "overlapping": ((2, 24, 6, 5), (24, 17, 4, 4), "strides = [2, 2], pads = [1, 1, 1, 1]"),
    "uneven": (
        (1, 16, 4, 9),
        (16, 33, 3, 5),
        "strides = [2, 3], pads = [1, 0, 1, 2], output_padding = [1, 2]",
    ),
    "1d": ((1, 40, 23), (40, 24, 16), "strides = [8], pads = [4, 4]"),
    "3d": ((1, 16, 2, 3, 4), (16, 16, 2, 2, 2), "strides = [2, 2, 2]"),
}


@pytest.mark.parametrize("is_free", [False, True])
@pytest.mark.parametrize("case", TRANSPOSED)
def test_transposed_convolution(shop, cpu, case, is_free):
    x, w, attributes = TRANSPOSED[case]
    feeds = [{"x": noise(*x)}] + [{"x": noise(3, x[1], *[size] * len(x[2:]))} for size in (1, 10)]
    free = {"x": " ".join("n.dhw"[: len(x)])} if is_free else None
    body = f"c = ConvTranspose <{attributes}> (x, w, b)  y = Relu (c)"
    model = graph(body, feeds[0], free=free, w=noise(*w), b=noise(w[1]))
    check(shop, cpu, model, "conv_transpose.tiles", *feeds[: 3 if is_free else 1])


@pytest.mark.parametrize(
    ("x", "pool"),
    [
        ((2, 19, 13, 37), "MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 0, 1, 1]>"),
        ((1, 16, 5, 4), "MaxPool <kernel_shape = [7, 7], pads = [3, 3, 3, 3]>"),
        ((1, 9, 50), "MaxPool <kernel_shape = [3], dilations = [2], strides = [4], ceil_mode = 1>"),
        ((1, 33, 4, 5, 21), "AveragePool <kernel_shape = [2, 3, 3], pads = [0, 1, 1, 1, 1, 1]>"),
    ],
)
def test_pooling(shop, cpu, x, pool):
    feeds = {"x": noise(*x) - 2}
    for free in None, {"x": " ".join("n.hwd"[: len(x)])}:
        model = graph(f"p = {pool} (x)  y = Abs (p)", feeds, free=free)
        check(shop, cpu, model, "pool.lines", feeds)


@pytest.mark.parametrize("is_after_convolution", [False, True])
@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_pooling_follows_the_layout_of_its_input(shop, cpu, op, stride, is_after_convolution):
    feeds = {"x": noise(2, 5, 11, 75) - 2}
    body = "c = Conv (x, w)" if is_after_convolution else "c = Identity (x)"
    body += f" y = {op} <kernel_shape = [3, 3], strides = [2, {stride}], pads = [1, 1, 0, 1]> (c)"
    model = graph(body, feeds, w=noise(16, 5, 1, 1))
    check(shop, cpu, model, "pool.lines", feeds)
    assert is_after_convolution or plan(shop, cpu, model)[1] == ["pool.lines"]


WINOGRAD = {
    "dilated": ((1, 64, 25, 30), (64, 64, 3, 3), "pads = [2, 3, 2, 3], dilations = [2, 3]"),
    "1d": ((2, 96, 301), (96, 96, 3), "pads = [1, 1]"),
    "1d-long-dilated": ((1, 64, 400), (64, 64, 11), "pads = [15, 15], dilations = [3]"),
    "1x7": ((1, 96, 9, 40), (96, 96, 1, 7), "pads = [0, 3, 0, 3]"),
    "7x1": ((1, 96, 40, 9), (96, 96, 7, 1), "pads = [3, 0, 3, 0]"),
    "6x6": ((1, 96, 20, 43), (96, 96, 6, 6), "pads = [2, 2, 2, 2]"),
    "3d": ((1, 32, 4, 17, 18), (48, 32, 3, 3, 3), "pads = [1, 1, 1, 1, 1, 1]"),
}


@pytest.mark.parametrize("mode", ["fixed", "free"])
@pytest.mark.parametrize("case", WINOGRAD)
def test_winograd_on_other_windows(shop, cpu, case, mode):
    check_convolution(shop, cpu, "conv.winograd", *WINOGRAD[case], mode)


@pytest.mark.parametrize("outlier", [np.nan, np.inf, 1e9])
@pytest.mark.parametrize("case", WINOGRAD)
def test_winograd_keeps_an_outlier_inside_other_windows(shop, cpu, case, outlier):
    shape, w, attributes = WINOGRAD[case]
    feeds = {"x": noise(*shape)}
    model = graph(f"y = Conv <{attributes}> (x, w)", feeds, w=noise(*w))
    artifact, strategies, _ = plan(shop, cpu, model)
    assert "conv.winograd" in strategies
    compiled, [clean] = session(cpu, artifact), reference(model, feeds)
    for step in range(4):
        x = feeds["x"].copy()
        x[0, 3, *(size // 3 + min(step, size // 2) for size in shape[2:])] = outlier
        [y], [expected] = compiled.run(None, {"x": x}), reference(model, {"x": x})
        for part in expected == clean, expected != clean:
            assert_same([np.where(part, y, 0)], [np.where(part, expected, 0)], 1e-4)


@pytest.mark.parametrize("mode", ["fixed", "free"])
@pytest.mark.parametrize(
    ("x", "channels", "pads"),
    [((1, 64, 24, 24), 64, [1, 1, 1, 1]), ((2, 77, 19, 29), 93, [0, 2, 1, 0])],
)
def test_winograd(shop, cpu, x, channels, pads, mode):
    w = (channels, x[1], 3, 3)
    check_convolution(shop, cpu, "conv.winograd", x, w, f"pads = {pads}", mode)


@pytest.mark.parametrize("size", [8, 23])
def test_winograd_keeps_an_outlier_inside_its_window(shop, cpu, size):
    """The small image takes F(2, 3), and the large one F(4, 3)."""
    outliers = [np.nan, np.inf, -np.inf, 1e6, 1e9, -1e30]
    count = 6 * len(outliers)
    x, near = noise(count, 64, size, size), np.zeros((count, 1, size, size), bool)
    x[-1] = 0
    for image in range(count):
        row, column = size - 1 - image // 6, image * 5 // 4 % size
        x[image, image, row, column] = outliers[image % 6]
        near[image, 0, max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = True
    body, w = "y = Conv <pads = [1, 1, 1, 1]> (x, w)", noise(64, 64, 3, 3) / 24
    artifact, strategies, _ = plan(shop, cpu, graph(body, {"x": x[:1]}, w=w))
    if size == 8 and "conv.tiles" in strategies:
        pytest.skip("with vectors this wide, the small image is convolved directly")
    assert "conv.winograd" in strategies
    compiled = session(cpu, artifact)
    [results] = reference(graph(body, {"x": x}, w=w), {"x": x})
    for image, window, expected in zip(x[:, None], near[:, None], results[:, None], strict=True):
        [y] = compiled.run(None, {"x": image})
        for part in window, ~window:
            assert_same([np.where(part, y, 0)], [np.where(part, expected, 0)], 1e-4)


@pytest.mark.parametrize("shape", [(1, 8, 130, 100), (3, 8, 130, 100), (70, 8, 3, 60)])
def test_a_chain_that_waits_for_memory_runs_in_strips(shop, cpu, shape):
    feeds = {"x": noise(*shape)}
    body = """
        a = Conv (x, up)  r = Relu (a)
        d = Conv <group = 48, pads = [1, 1, 1, 1]> (r, each)  y = Conv (d, down)
    """
    weights = {"up": noise(48, 8, 1, 1), "each": noise(48, 1, 3, 3), "down": noise(8, 48, 1, 1)}
    model = graph(body, feeds, **weights)
    check(shop, cpu, model, "conv.depthwise", feeds)
    whole, strips = (
        plan(shop, cpu, model, *flags)[1].count("conv.depthwise")
        for flags in (["--disable=cache-strips"], [])
    )
    assert whole == 1 < strips


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64])
@pytest.mark.parametrize("perm", [[0, 2, 3, 1], [0, 3, 1, 2], [3, 1, 0, 2]])
def test_transposes(shop, cpu, perm, dtype):
    shapes = [(2, 19, 9, 35), (1, 16, 16, 16), (3, 1, 2, 0)]
    feeds = [{"x": np.abs(noise(*shape) * 40).astype(dtype)} for shape in shapes]
    body = f"t = Transpose <perm = {perm}> (x)  y = Abs (t)"
    check(shop, cpu, graph(body, feeds[0]), "loops", feeds[0])
    check(shop, cpu, graph(body, feeds[0], free={"x": "a b c d"}), "loops", *feeds)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.uint8])
def test_padding_that_begins_or_ends_anywhere_in_a_vector(shop, cpu, dtype):
    """A vector can take two registers, of which a mask may leave one out."""
    feeds = {f"x{n}": np.arange(1, 3 * n + 1).reshape(3, n).astype(dtype) for n in (1, 4, 9, 21)}
    pads = {f"p{before}": ints(1, before, 1, 3) for before in (0, 3, 4, 5, 8, 13)}
    cases = {f"{x}{p}": (x, p) for x in feeds for p in pads}
    body = " ".join(f"{y} = Pad ({x}, {p})" for y, (x, p) in cases.items())
    model = graph(body, feeds, outputs=" ".join(cases), **pads)
    result = session(cpu, shop.compile(model, target(cpu))).run(None, feeds)
    expected = [np.pad(feeds[x], pads[p].reshape(2, 2).T) for x, p in cases.values()]
    assert_same(result, expected, tolerance=0)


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
    feeds = [feed(*sizes) for sizes in [(1, 1), (1, 70), (13, 16), (300, 33), (70, 155)]]
    free = {"q": ". . s", "k": ". . t", "v": ". . t", "visible": ". . s t"}
    check(
        shop, cpu, graph(body, feeds[0], free=free, **numbers, **lists), "attention.tiles", *feeds
    )


@pytest.mark.parametrize(("queries", "keys"), [(1, 101), (17, 48), (40, 5), (49, 49), (197, 197)])
@pytest.mark.parametrize("mask", ["none", "keys", "both"])
def test_attention_in_fixed_sizes(shop, cpu, queries, keys, mask):
    feeds = {
        "q": 3 * noise(1, 2, queries, 40),
        "k": noise(1, 2, keys, 40, seed=1),
        "v": noise(1, 2, keys, 40, seed=2),
    }
    body = "t = Transpose <perm = [0, 1, 3, 2]> (k)  s = MatMul (q, t)"
    if mask != "none":
        feeds["m"] = noise(queries if mask == "both" else 1, keys)
        feeds["m"][:, : keys // 2] = -np.inf  # The first block of keys may be all masked.
    body += "  b = Identity (s)" if mask == "none" else "  b = Add (s, m)"
    model = graph(body + "  p = Softmax (b)  y = MatMul (p, v)", feeds)
    check(shop, cpu, model, "attention.rows" if queries == 1 else "attention.tiles", feeds)


@pytest.mark.parametrize("cache", [np.float32, np.float16])
def test_causal_attention_skips_hidden_blocks_unless_they_hold_a_nan(shop, cpu, cache):
    feeds = {"q": noise(1, 2, 150, 24), "keep": np.tri(150, 170, 20, bool)}
    feeds |= {name: noise(1, 2, 170, 24, seed=k).astype(cache) for k, name in enumerate("kv")}
    body = """wk = Cast <to = 1> (k)  wv = Cast <to = 1> (v)
        t = Transpose <perm = [0, 1, 3, 2]> (wk)  s = MatMul (q, t)
        m = Where (keep, s, never)  p = Softmax (m)  y = MatMul (p, wv)"""
    spoiled = feeds | {"v": feeds["v"].copy()}
    spoiled["v"][0, 1, 100, 23] = np.inf
    model = graph(body, feeds, never=np.float32(-np.inf))
    check(shop, cpu, model, "attention.tiles", feeds, spoiled)


def test_rms_normalization(shop, cpu):
    feeds = {"x": noise(5, 77)}
    model = graph("y = RMSNormalization (x, g)", feeds, opset=23, g=noise(77))
    check(shop, cpu, model, "normalize.rows", feeds)

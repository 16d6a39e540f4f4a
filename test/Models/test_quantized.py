"""Products of bytes and of weights in blocks. test_microkernels.py has each CPU's instructions."""

import json

import ml_dtypes
import numpy as np
import onnx.reference
import pytest

import onnxc
from harness import assert_same, graph, node, noise, reference, runnable_cpus
from quantizing import bytes_of, matmul_n_bits

pytestmark = pytest.mark.one_quick_case


def build(shop, model, strategy, *flags):
    """A session on three threads, and the report."""
    artifact = shop.compile(model, "--report=r.json", *flags)
    report = json.loads((shop.folder / "r.json").read_text())
    assert strategy in [kernel["strategy"] for kernel in report["kernels"]]
    return onnxc.Session(artifact, threads=3), report


def exactly(model, feeds):
    """ONNX Runtime's own sums of bytes may saturate."""
    return onnx.reference.ReferenceEvaluator(model).run(None, feeds)


@pytest.mark.parametrize(
    ("types", "k", "n", "bound"),
    [("Bb", 131, 70, 64), ("Bb", 64, 33, 128), ("bB", 3, 200, 256), ("bb", 130, 17, 128)],
)
def test_matmul_of_bytes_is_exact(shop, types, k, n, bound):
    feeds = [
        {"x": bytes_of(types[0], 2, rows, k), "a": bytes_of(types[0], 1)[0, ...]}
        for rows in (1, 19, 150)
    ]
    weights = bytes_of(types[1], k, n, bound=bound)
    # The largest products there are, side by side, which a sum in 16 bits could not hold.
    feeds[1]["x"][0], weights[:, 0] = np.iinfo(types[0]).max, weights.min()
    constants = {"w": weights, "b": bytes_of(types[1], n)}
    body = "y = MatMulInteger (x, w, a, b)"
    model = graph(body, feeds[0], free={"x": ". rows"}, **constants)
    session, _ = build(shop, model, "matmul.bytes")
    for feed in feeds:
        assert_same(session.run(None, feed), exactly(model, feed))


@pytest.mark.parametrize(
    ("x", "w", "zeros", "attributes"),
    [
        ((2, 18, 9, 11), (40, 18, 3, 3), (0, 0), {"pads": [1, 1, 1, 1]}),
        ((1, 3, 20, 17), (20, 3, 5, 5), (7, 0), {"pads": [2, 1, 0, 2], "strides": [2, 1]}),
        ((1, 12, 30), (34, 6, 3), (200, -5), {"group": 2, "dilations": [2], "pads": [3, 1]}),
    ],
)
def test_convolution_of_bytes_is_exact(shop, x, w, zeros, attributes):
    feeds = {"x": bytes_of("B", *x)}
    constants = {"w": bytes_of("b", *w), "a": np.uint8(zeros[0]), "b": np.int8(zeros[1])}
    model = node("ConvInteger", feeds, constants=constants, **attributes)
    session, _ = build(shop, model, "conv.bytes")
    assert_same(session.run(None, feeds), exactly(model, feeds))


@pytest.mark.parametrize(("channels", "group"), [(20, 1), (48, 1), (32, 4)])
@pytest.mark.parametrize(("zeros", "stride"), [((0, 0), 1), ((200, 0), 2), ((7, -9), 1)])
def test_depthwise_convolution_of_bytes_is_exact(shop, channels, group, zeros, stride):
    feeds = [{"x": bytes_of("B", 2, channels, 7, width)} for width in (21, 2)]
    constants = {"w": bytes_of("b", channels, group, 3, 3)}
    constants |= {"a": np.uint8(zeros[0]), "b": np.int8(zeros[1])}
    attributes = {"group": channels // group, "pads": [1] * 4, "strides": [stride] * 2}
    model = node("ConvInteger", feeds[0], free={"x": ". . . w"}, constants=constants, **attributes)
    session, report = build(shop, model, "conv.depthwise")
    assert report["memory"]["cpu"]["weights"] < 4 * constants["w"].size
    for feed in feeds:
        assert_same(session.run(None, feed), exactly(model, feed))


@pytest.mark.skipif("x86-64-v3" not in runnable_cpus(), reason="it needs AVX2")
@pytest.mark.parametrize("channels", [32, 1824])
def test_winograd_on_bytes_is_exact_at_the_largest_sums(shop, channels):
    feeds = [{"x": bytes_of("B", 1, channels, *sizes)} for sizes in ((9, 10), (1, 3))]
    feeds[0]["x"][..., :5] = 255
    weights = bytes_of("b", 19, channels, 3, 3)
    weights[0], weights[1] = -128, 127
    free = {"x": ". . h w"}
    model = node("ConvInteger", feeds[0], free=free, constants={"w": weights}, pads=[1] * 4)
    session, _ = build(shop, model, "conv.winograd_bytes", "--cpu=x86-64-v3")
    for feed in feeds:
        assert_same(session.run(None, feed), exactly(model, feed))


@pytest.mark.parametrize(("bound", "microkernel"), [(64, "pmaddubsw"), (65, "wide-rows")])
def test_weights_of_seven_bits_take_fewer_instructions(shop, bound, microkernel):
    weights = bytes_of("b", 64, 64, bound=bound)
    model = graph("y = MatMulInteger (x, w)", {"x": bytes_of("B", 8, 64)}, w=weights)
    dump = shop.refusal(model, "--cpu=x86-64-v3", "--dump=strategies", status=0)
    assert f" on x86.{microkernel}.256" in dump


@pytest.mark.parametrize(
    ("op", "x", "w", "strategy", "attributes"),
    [
        ("ConvInteger", (1, 20, 9, 9), (20, 1, 3, 3), "conv.depthwise", {"group": 20}),
        ("MatMulInteger", (3, 20, 200), (3, 200, 30), "matmul.tiles", {}),
    ],
)
def test_short_sums_that_have_no_kernel_for_bytes_are_exact_in_floats(
    shop, op, x, w, strategy, attributes
):
    feeds = {"x": bytes_of("B", *x), "w": bytes_of("b", *w)}
    model = node(op, feeds, constants={"a": np.uint8(255), "b": np.int8(127)}, **attributes)
    assert_same(build(shop, model, strategy)[0].run(None, feeds), exactly(model, feeds))


@pytest.mark.parametrize("kind", ["B", "b"])
def test_a_q_dq_network_runs_on_its_bytes(shop, kind):
    feeds, low = {"x": noise(1, 8, 14, 14)}, np.iinfo(kind).min
    model = graph(
        """q = QuantizeLinear (x, s, z)  d = DequantizeLinear (q, s, z)
        w = DequantizeLinear <axis = 0> (f, fs)  c = Conv <pads = [1, 1, 1, 1]> (d, w, b)
        cq = QuantizeLinear (c, t, low)  cd = DequantizeLinear (cq, t, low)
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (cd)
        pq = QuantizeLinear (p, t, low)  pd = DequantizeLinear (pq, t, low)  r = Flatten (pd)
        v = DequantizeLinear <axis = 0> (g, gs)  y = Gemm <transB = 1> (r, v)""",
        feeds,
        s=np.float32(0.03),
        t=np.float32(0.11),
        z=np.array(low + 120, kind),
        low=np.array(low, kind),
        f=bytes_of("b", 80, 8, 3, 3, bound=64),
        fs=abs(noise(80)) / 50 + 0.01,
        b=noise(80),
        g=bytes_of("b", 70, 80 * 49, bound=64),
        gs=abs(noise(70)) / 50 + 0.01,
    )
    session, report = build(shop, model, "conv.bytes")
    assert "matmul.bytes" in [kernel["strategy"] for kernel in report["kernels"]]
    assert report["memory"]["cpu"]["weights"] < 1.3 * 80 * (72 + 70 * 49)
    # A tie that rounds the other way moves one of 3,920 terms by a step.
    assert_same(session.run(None, feeds), reference(model, feeds), 1e-3)
    rules = shop.trace(model)
    assert rules["integer-products"].startswith("2 matches")
    assert rules["integer-pooling"].startswith("1 match")
    assert rules["requantization"].startswith("1 match")


def test_a_scale_that_varies_within_a_sum_stays_outside(shop):
    feeds = {"x": bytes_of("B", 9, 80)}
    body = "a = DequantizeLinear (x, s)  b = DequantizeLinear <axis = 0> (w, t)  y = MatMul (a, b)"
    model = graph(body, feeds, s=np.float32(0.1), w=bytes_of("b", 80, 300), t=abs(noise(80)))
    rules = shop.trace(model)
    assert "varies within a sum" in rules["integer-products"]
    assert "not in whole blocks" in rules["quantized-weights"]
    shop.check(model, feeds)


def test_a_lone_quantization_keeps_its_division(shop):
    feeds = {"x": np.arange(-300, 300, dtype="f") * np.float32(0.05)}
    model = graph("y = QuantizeLinear (x, s, z)", feeds, s=np.float32(0.1), z=np.int8(0))
    assert shop.trace(model)["requantization"].startswith("no matches")
    shop.check(model, feeds, expected=exactly(model, feeds))


def test_a_pool_behind_a_negative_scale_stays_in_floats(shop):
    feeds = {"x": bytes_of("B", 1, 5, 6, 6)}
    body = "d = DequantizeLinear (x, s)  y = MaxPool <kernel_shape = [2, 2]> (d)"
    model = graph(body, feeds, s=np.float32(-0.5))
    assert "not one positive number" in shop.trace(model)["integer-pooling"]
    shop.check(model, feeds)


@pytest.mark.parametrize(
    ("bits", "block", "k", "n", "zeros", "level"),
    [
        (4, 32, 96, 70, None, 4),
        (4, 16, 70, 33, "codes", 4),
        (4, 128, 256, 40, "floats", 1),
        (8, 64, 128, 35, "codes", 4),
        (2, 32, 160, 20, "codes", 4),
        (4, 32, 3072, 40, None, 4),
        (4, 64, 1024, 30, "codes", 0),
    ],
)
@pytest.mark.parametrize("strategy", ["panels", "tiles"])
def test_matmul_n_bits(shop, strategy, bits, block, k, n, zeros, level):
    flags = ["--disable=block_matmul.panels"] * (strategy == "tiles")
    model, expect = matmul_n_bits(k, n, bits, block, zeros, level)
    session, _ = build(shop, model, f"block_matmul.{strategy}", *flags)
    for rows in 1, 7, 300:
        x = noise(2, rows, k)
        assert_same(session.run(None, {"x": x}), [expect(x, rounds=level == 4)], 1e-4)


@pytest.mark.parametrize("zeros", [None, "codes", "floats"])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_matmul_n_bits_means_what_onnx_runtime_says(shop, bits, zeros):
    model, expect = matmul_n_bits(80, 24, bits, 16, zeros, level=1)
    feeds = {"x": noise(2, 3, 80)}
    if zeros != "floats" or bits == 4:  # ONNX Runtime lacks the others.
        assert_same(reference(model, feeds), [expect(feeds["x"])])
    shop.check(model, feeds, expected=[expect(feeds["x"])])


@pytest.mark.parametrize(
    ("default", "bits", "rounds"), [(4, 4, True), (0, 4, False), (4, 8, False)]
)
def test_an_accuracy_level_of_zero_is_the_eps(shop, default, bits, rounds):
    model, expect = matmul_n_bits(64, 32, bits, 32, None, level=0)
    session, x = shop.session(model, shop.provider(accuracy_level=default)), noise(2, 3, 64)
    assert_same(session.run(None, {"x": x}), [expect(x, rounds)], 1e-4)


@pytest.mark.parametrize("level", [None, 0, 4])
def test_activations_are_rounded_only_on_request(shop, level):
    model, expect = matmul_n_bits(64, 32, 4, 32, None, level=0)
    artifact, x = shop.folder / "asked.so", noise(2, 3, 64)
    onnxc.compile(shop.save(model), artifact, accuracy_level=level)
    assert_same(onnxc.Session(artifact).run(None, {"x": x}), [expect(x, level == 4)], 1e-4)


@pytest.mark.parametrize(
    ("bits", "level", "flags", "is_said"),
    [
        (4, 0, [], True),
        (4, 1, [], False),
        (8, 0, [], False),
        (4, 0, ["--accuracy-level=0"], False),
        (4, 0, ["--accuracy-level=4"], False),
    ],
)
def test_the_summary_says_when_level_4_is_faster(shop, bits, level, flags, is_said):
    model = shop.save(matmul_n_bits(64, 32, bits, 32, None, level)[0])
    summary = shop.cli("compile", model, "-o", "m.so", "--cpu=x86-64-v3", *flags)
    assert ("--accuracy-level 4 would speed up 1 product " in summary) == is_said


def test_rounded_rows_keep_nan_and_zero(shop):
    model, expect = matmul_n_bits(64, 32, 4, 32, None, level=4)
    x = noise(2, 2, 64)
    x[0, 0], x[1, 1, 40] = 0, np.nan
    assert_same(shop.session(model).run(None, {"x": x}), [expect(x, rounds=True)], 1e-4)


def test_matmul_n_bits_in_half_precision_and_without_the_fused_op(shop):
    model, expect = matmul_n_bits(1024, 600, 4, 32, "codes", level=1, dtype=np.float16)
    x = noise(2, 3, 1024).astype(np.float16)
    session, report = build(shop, model, "block_matmul.panels")
    assert report["memory"]["cpu"]["weights"] < 0.62 * 1024 * 600
    for built in session, shop.session(model, "--ep=portable"):
        assert_same(built.run(None, {"x": x}), [expect(x)], 2e-3)


def test_matmul_n_bits_with_group_indices(shop):
    feeds, groups = {"x": noise(3, 64)}, np.random.default_rng(0).integers(0, 4, 64, np.int32)
    constants = {"w": bytes_of("B", 20, 4, 8), "s": noise(20, 4), "g": groups}
    inputs = ["x", "w", "s", "", "g"]
    attributes = {"K": 64, "N": 20, "block_size": 16}
    op = "com.microsoft.MatMulNBits"
    shop.check(node(op, feeds, inputs=inputs, constants=constants, **attributes), feeds)


def test_three_quantized_projections_become_one(shop):
    feeds = {"x": noise(5, 64)}
    constants, body = {}, ""
    for name, width in ("q", 48), ("k", 80), ("v", 72):
        constants |= {f"{name}w": bytes_of("B", width, 2, 16), f"{name}s": noise(width, 2)}
        constants[f"{name}b"] = noise(width)
        attributes = f"K = 64, N = {width}, block_size = 32, accuracy_level = 1"
        body += f'{name} = com.microsoft.MatMulNBits <{attributes}> (x, {name}w, {name}s, "", "", '
        body += f"{name}b) "
    model = graph(body, feeds, outputs="q k v", **constants)
    assert shop.trace(model)["pack-qkv"].startswith("1 match")
    shop.check(model, feeds)


@pytest.mark.parametrize(
    ("dtype", "block", "has_zeros", "transposed"),
    [
        (ml_dtypes.int4, 32, False, False),
        (ml_dtypes.uint4, 16, True, True),
        (np.int8, 64, True, False),
        (np.uint8, 0, True, True),
        (np.int8, None, False, False),
    ],
)
def test_dequantized_weights_stay_small(shop, dtype, block, has_zeros, transposed):
    """A block of zero stands for a scale for each column, and None for one alone."""
    k, n, feeds = 256, 130, {"x": noise(3, 256)}
    limits, random = ml_dtypes.iinfo(dtype), np.random.default_rng(0)
    shape = () if block is None else (k // block, n) if block else (n,)

    def stored(array):
        return array.T if transposed else array

    def integers(shape):
        return stored(random.integers(limits.min, limits.max + 1, shape).astype(dtype))

    constants = {"w": integers((k, n)), "s": stored(np.float32(random.uniform(0.5, 1, shape)))}
    constants |= {"z": integers(shape)} if has_zeros else {}
    axis = int(transposed == bool(block))
    attributes = f"axis = {axis}, block_size = {block or 0}"
    body = f"d = DequantizeLinear <{attributes}> ({', '.join(constants)})"
    model = graph(f"{body}  y = Gemm <transB = {int(transposed)}> (x, d)", feeds, **constants)
    exact = shop.provider(accuracy_level=1)
    session, report = build(shop, model, "block_matmul.tiles", exact)
    assert report["memory"]["cpu"]["weights"] < 1.4 * k * n
    assert_same(session.run(None, feeds), reference(model, feeds))


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits", "axes"),
    [
        (np.uint8, 4, (0, 1)),
        (np.uint8, 8, (0, 1)),
        (ml_dtypes.int4, 4, (1, 0)),
        (ml_dtypes.uint4, 4, (0, 1)),
    ],
)
def test_gather_block_quantized(shop, dtype, bits, axes, has_zeros):
    limits, random = ml_dtypes.iinfo(dtype), np.random.default_rng(0)
    per_byte = 8 // bits if dtype == np.uint8 else 1
    blocks = [64, 64]
    blocks[axes[1]] = 4

    def integers(rows, columns):
        shape = rows, -(-columns // per_byte)
        return random.integers(limits.min, limits.max + 1, shape).astype(dtype)

    feeds = {"i": np.array([[0, 47, -1], [5, 5, 20]])}
    constants = {"t": integers(64, 64), "s": noise(*blocks)}
    constants |= {"z": integers(*blocks)} if has_zeros else {}
    inputs = ["t", "i", *list(constants)[1:]]
    attributes = {"bits": bits, "block_size": 16, "gather_axis": axes[0], "quantize_axis": axes[1]}
    op = "com.microsoft.GatherBlockQuantized"
    shop.check(node(op, feeds, inputs=inputs, constants=constants, **attributes), feeds)


def test_each_row_of_zero_points_starts_a_byte(shop):
    """With an odd number of blocks, ONNX Runtime asks for such rows but reads across them."""
    feeds = {"i": np.array([3, 0, 1])}
    constants = {"t": bytes_of("B", 4, 24), "s": noise(4, 3), "z": bytes_of("B", 4, 2)}
    codes, zeros = (np.dstack([constants[n] & 15, constants[n] >> 4]).reshape(4, -1) for n in "tz")
    centered = codes.reshape(4, 3, 16).astype(np.float32) - zeros[:, :3, None]
    table = (centered * constants["s"][..., None]).reshape(4, 48)
    op = "com.microsoft.GatherBlockQuantized"
    model = node(op, feeds, inputs="tisz", constants=constants, block_size=16)
    shop.check(model, feeds, expected=[table[feeds["i"]]])


@pytest.mark.parametrize(
    ("attributes", "status", "message"),
    [
        ({"bits": 3}, 3, "bits = 3 is not implemented"),
        ({"block_size": 24}, 1, "not a power of two"),
        ({"N": 21}, 1, "cannot reshape"),
        ({"K": 32}, 1, "cannot multiply"),
    ],
)
def test_bad_matmul_n_bits(shop, attributes, status, message):
    constants = {"w": bytes_of("B", 20, 4, 8), "s": noise(20, 4)}
    attributes = {"K": 64, "N": 20, "block_size": 16} | attributes
    op = "com.microsoft.MatMulNBits"
    model = node(op, {"x": noise(3, 64)}, constants=constants, **attributes)
    assert message in shop.refusal(model, status=status)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("at_run_time", [False, True])
def test_a_mask_stays_one_under_the_infinite_scale_that_the_quantizer_gives_it(
    shop, dtype, at_run_time
):
    mask = {"mask": np.triu(np.full((5, 5), -np.inf, np.float32), 1)}
    feeds, constants = (mask, {}) if at_run_time else ({}, mask)
    constants = constants | {"scale": np.float32(np.inf), "zero": dtype(7)}
    shop.check(graph("y = QuantizeLinear (mask, scale, zero)", feeds, **constants), feeds)


def test_a_quantized_average_leaves_out_what_overhangs_as_pytorch_does(shop):
    feeds = {"x": np.full((1, 1, 4, 4), 90, np.uint8)}
    body = """y = com.microsoft.QLinearAveragePool
        <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1, count_include_pad = 1>
        (x, scale, zero, scale, zero)"""
    model = graph(body, feeds, scale=np.float32(0.5), zero=np.uint8(0))
    shop.check(model, feeds, expected=[np.full((1, 1, 2, 2), 90, np.uint8)])

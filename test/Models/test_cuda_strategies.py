"""Each kernel of the GPU against the CPU's plain lowering, over awkward sizes."""

import shutil

import numpy as np
import onnx
import pytest

import onnxc
from decoders import decoder, empty_cache, step
from harness import (
    Workshop,
    assert_same,
    floats,
    graph,
    ints,
    node,
    noise,
    reference,
    side_by_side,
    sweep,
)
from quantizing import bytes_of, matmul_n_bits
from random_graphs import Network

# A GPU, a precision, and the error that it allows.
MODES = {
    "f32": ("sm_80", "f32", 1e-5),
    "f16": ("sm_90", "f16", 3e-3),
    "bf16": ("sm_80", "bf16", 2e-2),
    "tf32": ("sm_90", "tf32", 2e-3),
    "hopper-f16": ("sm_90a", "f16", 3e-3),
    "hopper-bf16": ("sm_90a", "bf16", 2e-2),
    "turing-f32": ("sm_75", "f32", 1e-5),
    "turing-f16": ("sm_75", "f16", 3e-3),
}
every_mode = pytest.mark.parametrize("mode", MODES)


def check(gpu, model, strategy, *feeds, mode="f32", launches=1):
    architecture, precision, tolerance = MODES[mode]
    gpu.use_device(*map(int, architecture[3:5]))
    flags = [f"--precision={precision}", "--no-fallback"]
    artifact = gpu.compile(model, f"--gpu={architecture}", *flags)
    assert gpu.strategies_on("cuda").count(strategy) >= launches
    if strategy.endswith(".tiles"):
        instruction = b"wgmma.mma_async" if architecture == "sm_90a" else b"mma.sync"
        assert (instruction in artifact.read_bytes()) == (precision != "f32")
    if shutil.which("ptxas"):
        assert not any(gpu.assemble(artifact.with_suffix(".onnx"), architecture, *flags).values())
    session = onnxc.Session(artifact)
    plain = onnxc.Session(Workshop.compile(gpu, model, "-O0"))
    for feed in feeds:
        assert_same(session.run(None, feed), plain.run(None, feed), tolerance)
    return session


def check_all(gpu, cases, strategy, mode="f32"):
    """Each case is a model and then its feeds. They share one compile."""
    model, *feeds = side_by_side(cases)
    session = check(gpu, model, strategy, *feeds, mode=mode, launches=len(cases))
    return gpu.counts_of(lambda: session.run(None, feeds[0]))


@pytest.mark.one_quick_case
@every_mode
def test_matmul_on_weights_with_an_epilogue(gpu, mode):
    body, cases = "t = Tanh (x)  p = Gemm (t, w, b)  q = Relu (p)  y = Add (q, r)", []
    for m, k, n in (7, 3, 17), (49, 136, 65), (70, 328, 96), (5, 1, 9), (20, 1536, 72):
        feeds = {"x": noise(m, k), "r": noise(m, n)}
        cases.append((graph(body, feeds, w=noise(k, n), b=noise(n)), feeds))
    check_all(gpu, cases, "cuda.matmul.tiles", mode)


@every_mode
def test_matmul_in_each_large_tile(gpu, mode):
    cases = []
    for m, n in (1290, 1284), (12900, 40), (6500, 64), (6500, 20), (12900, 136), (6500, 72):
        feeds = {"x": noise(m, 40)}
        cases.append((graph("t = Neg (x)  y = MatMul (t, w)", feeds, w=noise(40, n)), feeds))
    counts = check_all(gpu, cases, "cuda.matmul.tiles", mode)
    assert not any(kernel["bank_conflicts"] for kernel in counts.values())


@every_mode
def test_matmul_of_activations_either_way_round(gpu, mode):
    (m, k, n), cases = (40, 72, 56), []
    for flip_a, flip_b in (0, 0), (0, 1), (1, 0), (1, 1):
        feeds = {"a": noise(*(m, k)[:: 1 - 2 * flip_a]), "b": noise(*(k, n)[:: 1 - 2 * flip_b])}
        body = f"c = Neg (a)  d = Abs (b)  y = Gemm <transA = {flip_a}, transB = {flip_b}> (c, d)"
        cases.append((graph(body, feeds), feeds))
    counts = check_all(gpu, cases, "cuda.matmul.tiles", mode)
    assert not any(kernel["bank_conflicts"] for kernel in counts.values())


@every_mode
def test_matmul_with_all_sizes_free(gpu, mode):
    sizes = [(1, 1, 1), (9, 5, 15), (64, 32, 16), (23, 70, 131), (0, 2, 64), (5, 0, 9)]
    feeds = [{"a": noise(2, 3, m, k), "b": noise(3, k, n)} for m, k, n in sizes]
    model = graph("y = MatMul (a, b)", feeds[0], free={"a": ". . m k", "b": ". k n"})
    check(gpu, model, "cuda.matmul.tiles", *feeds, mode=mode)


@every_mode
def test_matmul_on_a_slice_that_is_not_aligned(gpu, mode):
    feeds = {"x": noise(20, 72)}
    body = "t = Neg (x)  s = Slice (t, from, to, axis)  y = MatMul (s, w)"
    model = graph(body, feeds, w=noise(64, 24), to=ints(67), axis=ints(1), **{"from": ints(3)})
    check(gpu, model, "cuda.matmul.tiles", feeds, mode=mode)


@pytest.mark.one_quick_case
@pytest.mark.parametrize("mode", ["f32", "f16"])
def test_matrix_vector_products(gpu, mode):
    body, cases = "p = Gemm (x, w, b)  y = Relu (p)", []
    for m, k, n in (1, 1, 70), (1, 776, 10), (3, 131, 33), (4, 64, 129):
        feeds = {"x": noise(m, k)}
        cases.append((graph(body, feeds, w=noise(k, n), b=noise(n)), feeds))
    check_all(gpu, cases, "cuda.matmul.vector", mode)


CONVOLUTIONS = [
    ((1, 3, 19, 17), (20, 3, 7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
    ((2, 16, 9, 11), (40, 16, 3, 3), {"pads": [1, 0, 2, 1], "dilations": [1, 2]}),
    ((1, 24, 7, 7), (33, 24, 1, 1), {"strides": [2, 2]}),
    ((2, 72, 6, 8), (24, 72, 1, 1), {}),
    ((1, 128, 5, 5), (40, 128, 3, 3), {"pads": [1, 1, 1, 1]}),  # Its K is divided.
    ((1, 12, 30), (8, 6, 5), {"group": 2, "pads": [2, 2]}),
    ((1, 32, 4, 5, 3), (24, 16, 2, 3, 3), {"group": 2, "pads": [0, 1, 1, 1, 1, 1]}),
]


@every_mode
def test_convolution(gpu, mode):
    cases = []
    for x, w, attributes in CONVOLUTIONS:
        feeds, constants = {"x": noise(*x)}, {"w": noise(*w), "b": noise(w[0])}
        cases.append((node("Conv", feeds, constants=constants, **attributes), feeds))
    check_all(gpu, cases, "cuda.conv.tiles", mode)


@pytest.mark.quick
def test_convolution_with_a_free_size_and_a_fed_filter(gpu):
    feeds = [{"x": noise(n, 8, h, 6), "w": noise(5, 8, 3, 3)} for n, h in [(1, 1), (3, 14)]]
    model = node("Conv", feeds[0], free={"x": "n . h"}, pads=[1, 1, 1, 1])
    check(gpu, model, "cuda.conv.tiles", *feeds)


@pytest.mark.one_quick_case
@pytest.mark.parametrize("mode", ["f32", "f16"])
@pytest.mark.parametrize(("channels", "stride"), [(24, 1), (7, 2)])
def test_depthwise_convolution(gpu, mode, channels, stride):
    feeds = {"x": noise(2, channels, 9, 12)}
    constants = {"w": noise(channels, 1, 3, 5), "b": noise(channels)}
    attributes = {"group": channels, "strides": [stride, stride], "pads": [1, 2, 1, 2]}
    model = node("Conv", feeds, constants=constants, **attributes)
    check(gpu, model, "cuda.conv.depthwise", feeds, mode=mode)


@pytest.mark.one_quick_case
@every_mode
@pytest.mark.parametrize(
    ("size", "value_size", "kv_heads"), [(32, 32, 2), (10, 7, 1), (128, 128, 2)]
)
def test_attention(gpu, mode, size, value_size, kv_heads):
    feeds = [
        {
            "q": noise(1, 2, queries, size),
            "k": noise(1, kv_heads, keys, size, seed=1),
            "v": noise(1, kv_heads, keys, value_size, seed=2),
            "mask": np.where(noise(queries, keys) > np.arange(keys) - keys + 1, -np.inf, 0).astype(
                "f"
            ),
        }
        for queries, keys in [(1, 1), (70, 67), (3, 130), (1, 600), (2, 0)]
    ]
    for feed in feeds:
        feed["mask"][:, -1:] = 0.5  # Many rows see only their last keys, and none sees nothing.
    free = {"q": ". . s", "k": ". . t", "v": ". . t", "mask": "s t"}
    body = "a = Neg (q)  b = Neg (k)  c = Neg (v)  y = Attention (a, b, c, mask)"
    check(
        gpu, graph(body, feeds[0], opset=23, free=free), "cuda.attention.tiles", *feeds, mode=mode
    )


def test_attention_with_a_row_that_sees_no_key(gpu):
    feeds = {name: noise(1, 2, 5, 8, seed=ord(name)) for name in "qkv"}
    feeds["keep"] = np.tri(5, k=-1, dtype=bool)
    check(gpu, node("Attention", feeds, opset=23), "cuda.attention.tiles", feeds)


@pytest.mark.one_quick_case
@pytest.mark.parametrize("free", [None, {"x": "m n"}], ids=["fixed", "free"])
@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "LayerNormalization", "RMSNormalization"])
def test_rows(gpu, op, free):
    is_norm = op.endswith("Normalization")
    body = f"t = Neg (x)  y = {op} (t{', g' * is_norm})"
    strategy = f"cuda.{'normalize' if is_norm else 'softmax'}.rows"
    feeds = [{"x": noise(5, n) + 100, "g": noise(n)} for n in (2, 33, 768, 1500, 9001)]
    if free:
        check(gpu, graph(body, feeds[0], opset=23, free=free | {"g": "n"}), strategy, *feeds)
    else:
        check_all(gpu, [(graph(body, feed, opset=23), feed) for feed in feeds], strategy)


@pytest.mark.one_quick_case
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.uint8])
def test_reductions_by_a_thread_a_warp_a_block_and_several(gpu, dtype):
    op, cases = "ReduceMax" if dtype == np.uint8 else "ReduceSum", []
    for shape, axes in [
        ((3, 5000), [1]),
        ((70, 9, 5), [0]),
        ((6, 7, 8), [0, 2]),
        ((2, 20011), [1]),
        ((37, 2, 600), [0, 2]),
    ]:
        feeds = {"x": np.abs(noise(*shape) * 50).astype(dtype)}
        cases.append((node(op, feeds, constants={"axes": ints(*axes)}), feeds))
    check_all(gpu, cases, "loops")


def test_scans(gpu):
    shapes, axis = [(3, 100, 1), (2, 33, 5), (2, 9, 40)], {"axis": np.array(1)}
    feeds = [{"x": (noise(*shape) * 1e12).astype(np.int64)} for shape in shapes]
    check_all(gpu, [(node("CumSum", feed, constants=axis), feed) for feed in feeds], "loops")


@pytest.mark.parametrize("reduction", ["none", "add"])
def test_a_scatter_keeps_the_order_of_its_updates(gpu, reduction):
    rows = np.random.default_rng(0).integers(0, 70, (300, 1))
    feeds = {"x": noise(70, 300), "rows": rows, "updates": noise(300, 300)}
    check(gpu, node("ScatterND", feeds, reduction=reduction), "loops", feeds)


@pytest.mark.parametrize("seed", [*range(100, 106), *sweep(range(106, 112))])
def test_random_graphs(gpu, seed):
    network = Network(seed)
    model = network.model(free="batch" * (seed % 2))
    expected = onnxc.Session(Workshop.compile(gpu, model, "-O0")).run(None, network.feeds)
    assert_same(gpu.session(model, "--no-fallback").run(None, network.feeds), expected, 1e-4)


@pytest.mark.quick
def test_a_model_in_f16_fuses_and_runs_on_tensor_cores(gpu):
    body = """
        q = MatMul (x, w)  k = Transpose <perm = [0, 2, 1]> (q)
        s = MatMul (q, k)  t = Mul (s, scale)  p = Softmax (t)  o = MatMul (p, q)
        r = Add (o, x)  y = LayerNormalization (r, g)
    """
    feeds = {"x": noise(2, 20, 96).astype(np.float16)}
    constants = {"w": noise(96, 96) / 10, "scale": floats(0.125), "g": noise(96)}
    model = graph(body, feeds, **{name: c.astype(np.float16) for name, c in constants.items()})
    gpu.check(model, feeds, tolerance=5e-3)
    gpu.compile(model, "--emit=ptx", suffix=".ptx")
    assert gpu.strategies_on("cuda") == [
        "cuda.matmul.tiles",
        "cuda.attention.tiles",
        "cuda.normalize.rows",
    ]
    assert gpu.report()["memory"]["cuda"]["weights"] < 96 * 100 * 2
    ptx = next(gpu.folder.glob("*.ptx")).read_text()
    for instruction in "mma.sync.aligned.m16n8k16", "ldmatrix", "cp.async.cg", "ld.global.nc.v":
        assert instruction in ptx


@pytest.mark.one_quick_case
@pytest.mark.pairwise
@pytest.mark.parametrize("mode", ["f32", "f16", "hopper-f16", "turing-f32"])
@pytest.mark.parametrize(
    ("bits", "block", "k", "n", "zeros"),
    [(4, 32, 96, 70, None), (8, 16, 70, 33, "codes"), (2, 128, 384, 40, "floats")],
)
@pytest.mark.parametrize("strategy", ["tiles", "vector"])
def test_matmul_n_bits(gpu, mode, strategy, bits, block, k, n, zeros):
    free, rows = (". rows", 21) if strategy == "tiles" else ("", 2)
    model, _ = matmul_n_bits(k, n, bits, block, zeros, level=1, free=free)
    check(gpu, model, f"cuda.block_matmul.{strategy}", {"x": noise(2, rows, k)}, mode=mode)


@pytest.mark.parametrize("mode", ["f32", "f16"])
def test_group_query_attention_with_a_soft_cap(gpu, mode):
    model = decoder("grouped")
    [attention] = [each for each in model.graph.node if each.op_type == "GroupQueryAttention"]
    attention.attribute.append(onnx.helper.make_attribute("softcap", 0.5))
    past = {name: noise(1, 2, 30, 16) for name in empty_cache()}
    feeds = step(0, 70, batch=2) | empty_cache(2), step(30, 1) | past
    check(gpu, model, "cuda.attention.tiles", *feeds, mode=mode)


@pytest.mark.parametrize(
    ("architecture", "instruction"),
    [("sm_75", b"mad.lo.s32"), ("sm_80", b"m16n8k32.row.col.s32"), ("sm_90a", b"k32.s32.u8.s8")],
)
def test_products_of_bytes_are_exact(gpu, architecture, instruction):
    def case(op, x, w, **attributes):
        feeds = {"x": bytes_of("B", *x)}
        constants = {"w": bytes_of("b", *w), "zero": np.uint8(3)}
        return node(op, feeds, constants=constants, **attributes), feeds

    model, feeds = side_by_side(
        [
            case("MatMulInteger", (70, 336), (336, 72)),
            case("MatMulInteger", (5, 131), (131, 33)),
            case("ConvInteger", (2, 32, 7, 5), (40, 32, 3, 3), pads=[1] * 4),
            case("ConvInteger", (1, 3, 9, 8), (20, 3, 5, 2)),
        ]
    )
    artifact = gpu.compile(model, f"--gpu={architecture}", "--no-fallback")
    assert instruction in artifact.read_bytes()
    if shutil.which("ptxas"):
        assert not any(gpu.assemble(artifact.with_suffix(".onnx"), architecture).values())
    plain = onnxc.Session(Workshop.compile(gpu, model, "-O0"))
    assert_same(onnxc.Session(artifact).run(None, feeds), plain.run(None, feeds))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2"])
def test_narrow_integers_are_compared_with_their_signs(gpu, dtype):
    """A thread loads several as one word."""
    feeds = {
        name: (200 * noise(64, seed=k)).astype("i4").astype(dtype) for k, name in enumerate("ab")
    }
    a, b = feeds.values()
    body = "less = Less (a, b)  more = GreaterOrEqual (a, b)  most = Max (a, b)  size = Abs (a)"
    model = graph(body, feeds, outputs="less more most size")
    assert_same(gpu.session(model).run(None, feeds), [a < b, a >= b, np.maximum(a, b), abs(a)])


@pytest.mark.parametrize(("wide", "code", "narrow"), [("f4", 10, "f2"), ("f8", 1, "f4")])
@pytest.mark.parametrize("count", [6, 12, 64])
def test_a_vector_is_rounded_as_it_is_stored(gpu, wide, code, narrow, count):
    feeds = {"x": noise(count).astype(wide)}
    session = gpu.session(graph(f"y = Cast <to = {code}> (x)", feeds))
    assert_same(session.run(None, feeds), [feeds["x"].astype(narrow)], 0)


def test_free_sizes_choose_their_kernel_in_the_run(gpu):
    model = graph("y = MatMul (x, w)", {"x": noise(1, 32)}, free={"x": "rows"}, w=noise(32, 256))
    session = gpu.session(model)

    def kernel_for(rows):
        feeds = {"x": noise(rows, 32)}
        assert_same(session.run(None, feeds), reference(model, feeds))
        [name] = gpu.counts_of(lambda: gpu.session(model).run(None, feeds))
        return name

    assert len({kernel_for(rows) for rows in (1, 30, 2000, 6500)}) == 4


def test_free_sizes_keep_their_vector_loads_where_they_allow_them(gpu):
    model = graph(
        "y = MatMul (a, b)", {"a": noise(1, 1), "b": noise(1, 1)}, free={"a": "m k", "b": "k n"}
    )
    session = gpu.session(model)

    def bytes_per_request(k):
        feeds = {"a": noise(64, k), "b": noise(k, 64)}
        [counts] = gpu.counts_of(lambda: session.run(None, feeds)).values()
        return counts["global_bytes"] / counts["global_requests"]

    assert bytes_per_request(63) <= 128
    assert bytes_per_request(64) == 512


@pytest.mark.parametrize("mode", ["f16", "hopper-f16"])
def test_causal_attention_skips_the_tiles_that_it_hides(gpu, mode):
    feeds = {name: noise(1, 1, 512, 64, seed=ord(name)) for name in "qkv"}

    def instructions(is_causal):
        body = f"y = Attention <is_causal = {is_causal}> (q, k, v)"
        session = check(gpu, graph(body, feeds, opset=23), "cuda.attention.tiles", feeds, mode=mode)
        counts = gpu.counts_of(lambda: session.run(None, feeds), blocks=1)
        [kernel] = (own for name, own in counts.items() if "attention" in name)
        assert kernel["bank_conflicts"] == 0
        return kernel["instructions"]

    assert instructions(is_causal=1) < 0.6 * instructions(is_causal=0)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90a"])
@pytest.mark.parametrize(
    ("op", "names", "shape"),
    [("MatMul", "ab", (1, 1, 4096, 4096)), ("Attention", "qkv", (4, 16, 1024, 64))],
)
def test_large_kernels_use_whole_sectors_and_all_banks(gpu, architecture, op, names, shape):
    feeds = {name: np.zeros(shape, np.float16) for name in names}
    session = gpu.session(node(op, feeds, opset=23), f"--gpu={architecture}")
    [counts] = gpu.counts_of(lambda: session.run(None, feeds)).values()
    assert counts["bank_conflicts"] == 0
    assert counts["global_bytes"] == 32 * counts["sectors"]


def test_few_rows_take_few_instructions_for_each_4_bit_weight(gpu):
    model, _ = matmul_n_bits(1024, 64, 4, 32, None, level=1, free="batch rows")
    session = gpu.session(model, "--dim=batch=1", "--dim=rows=1")
    feeds = {"x": noise(1, 1, 1024)}
    [counts] = gpu.counts_of(lambda: session.run(None, feeds), blocks=99).values()
    # A warp's instruction is one for each of 32 weights.
    assert 32 * counts["instructions"] < 7 * 1024 * 64

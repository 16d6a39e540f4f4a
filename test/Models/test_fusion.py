"""The rules of `fuse` keep a model's meaning, both where they fire and in their near misses.

The patterns are spelled as exporters write them. test/Passes/Optimize checks the IR that each rule
makes.
"""

import numpy as np
import pytest

from harness import assert_same, graph, ints, noise, reference, side_by_side

pytestmark = pytest.mark.one_quick_case

EVERYTHING = {"skip_normalization": True, "fused_matmul": True}

INPUTS = {
    "x": noise(2, 6, 16),
    "other": noise(2, 6, 16, seed=1),
    "image": noise(1, 6, 5, 5),
    **{
        name: noise(2, 3, 6, 8, seed=i)
        for i, name in enumerate(["q", "k", "v", "past_k", "past_v"])
    },
    **{name: noise(2, 1, 6, 8, seed=i) for i, name in enumerate(["cos", "sin"])},
    "mask": noise(2, 1, 6, 6),
    "fed": noise(16, 16),
}

NUMBERS = {"zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "root2": 2**0.5, "eps": 1e-5}
NUMBERS |= {"slope": (2 / np.pi) ** 0.5, "bend": 0.044715, "low": -1e4}

WEIGHTS = {
    **{name: noise(16, 16, seed=i) / 4 for i, name in enumerate("ABC")},
    **{name: noise(16, seed=i) for i, name in enumerate("ab")},
    **{name: 1 + noise(6, seed=i) / 4 for i, name in enumerate(["gain", "shift", "mean", "var"])},
    "filter": noise(6, 6, 3, 3),
    "per_row": noise(6, 1),
}

CONSTANTS = {
    **{name: np.float32(value) for name, value in NUMBERS.items()},
    **{f"at{n}": ints(n) for n in (0, 1, 2, 3, 4, 8)},
    "last": ints(-1),
    "last_two": ints(1, 2),
    "border": ints(0, 0, 1, 2, 0, 0, 0, 1),
    "channels": ints(0, 1, 0, 0, 0, -1, 0, 0),
}

GELU = "d = Div (x, root2)  e = Erf (d)  s = Add (e, one)  p = Mul (x, s)  y = Mul (p, half)"
GELU_TANH = """
    c = Pow (x, three)  d = Mul (c, bend)  u = Add (x, d)  w = Mul (slope, u)  e = Tanh (w)
    s = Add (one, e)  h = Mul (half, x)  y = Mul (s, h)"""
SILU = "e = Sigmoid (x)  y = Mul (e, x)"
GATED = "g = MatMul (x, A)  u = MatMul (x, B)  s = Sigmoid (g)  e = Mul (g, s)  y = Mul (u, e)"
BIAS_GELU = "e = Add (a, x)  y = Gelu (e)"
LAYER_NORM = """
    m = ReduceMean (x, last)  c = Sub (x, m)  p = Pow (c, two)  spread = ReduceMean (p, last)
    g = Add (spread, eps)  e = Sqrt (g)  y = Div (c, e)"""
RMS_NORM = """
    p = Mul (x, x)  m = ReduceMean (p, last)  g = Add (eps, m)  s = Sqrt (g)
    e = Reciprocal (s)  y = Mul (e, x)"""
SKIP_NORM = "e = Add (x, other)  y = LayerNormalization (e, a, b)"
ATTENTION = """
    t = Transpose <perm = [0, 1, 3, 2]> (k)  p = MatMul (q, t)  s = Div (p, root2)
    m = Add (mask, s)  e = Softmax (m)  y = MatMul (e, v)"""
CACHED = """
    kk = Concat <axis = 2> (past_k, k)  vv = Concat <axis = 2> (past_v, v)  e = Neg (kk)
    t = Transpose <perm = [0, 1, 3, 2]> (kk)  p = MatMul (q, t)
    w = Softmax (p)  y = MatMul (w, vv)"""
BATCH_NORM = "c = Conv (image, filter, shift)  y = BatchNormalization (c, gain, shift, mean, var)"
PADDED = "e = Pad (image, border)  y = Conv <pads = [1, 0, 0, 1]> (e, filter)"
TRANSPOSED = "t = Transpose <perm = [0, 1, 3, 2]> (k)  p = MatMul (q, t)  y = Mul (p, half)"
QKV = """
    xa = MatMul (x, A)  first = Add (xa, a)  second = MatMul (x, B)  xc = MatMul (x, C)
    third = Add (b, xc)  most = Max (first, second)  y = Min (most, third)"""
HALF_BY_HALF = """
    lo, hi = Split <axis = -1, num_outputs = 2> (q)
    c = Slice (cos, at0, at4, last)  s = Slice (sin, at0, at4, last)
    lc = Mul (lo, c)  hs = Mul (s, hi)  ls = Mul (lo, s)  hc = Mul (hi, c)
    real = Sub (lc, hs)  imaginary = Add (hc, ls)  y = Concat <axis = -1> (real, imaginary)"""
POSITIONS = """
    n = Shape <start = 1, end = 2> (x)  r = Range (at0, n, at1)  c = Unsqueeze (r, at1)
    e = LessOrEqual (r, c)  y = Where (e, mask, low)"""


def rotary(x, result):
    return f"""
        {x}a = Slice ({x}, at0, at4, last)  {x}b = Slice ({x}, at4, at8, last)  {x}n = Neg ({x}b)
        {x}t = Concat <axis = -1> ({x}n, {x}a)  {x}c = Mul (cos, {x})  {x}s = Mul ({x}t, sin)
        {result} = Add ({x}s, {x}c)  """


def rotated_attention():
    core = ATTENTION.replace("(k)", "(rk)").replace("(q,", "(rq,")
    return rotary("q", "rq") + rotary("k", "rk") + core


def model_of(body, outputs, scale=1):
    """`scale` changes the weights, since a rule may refuse those that two models share."""
    words = set(body.replace(",", " ").replace("(", " ").replace(")", " ").split())
    feeds = {name: value for name, value in INPUTS.items() if name in words}
    known = CONSTANTS | {name: value * np.float32(scale) for name, value in WEIGHTS.items()}
    constants = {name: value for name, value in known.items() if name in words}
    free = {"x": ". n"} if "Range" in words else None
    return graph(body, feeds, outputs=outputs, free=free, **constants), feeds


MATCHES = [
    ("gelu", GELU, "y"),
    (
        "gelu",
        GELU.replace("p = Mul (x, s)  y = Mul (p, half)", "p = Mul (half, s)  y = Mul (p, x)"),
        "y",
    ),
    ("gelu", GELU_TANH, "y"),
    ("silu", SILU, "y"),
    ("gated-mlp", GATED, "y"),
    ("bias-gelu", BIAS_GELU, "y"),
    ("layer-norm", LAYER_NORM, "y"),
    ("layer-norm", LAYER_NORM.replace("last", "at1"), "y c"),
    ("rms-norm", RMS_NORM, "y"),
    ("skip-norm", SKIP_NORM, "y e"),
    ("rotary", rotary("q", "y"), "y"),
    ("rotary", HALF_BY_HALF, "y"),
    ("attention", ATTENTION, "y"),
    ("attention", ATTENTION.replace("Div (p, root2)", "Tanh (p)"), "y"),
    (
        "attention",
        ATTENTION.replace("m = Add (mask, s)", "c = Less (mask, zero)  m = Where (c, low, s)"),
        "y",
    ),
    ("attention", ATTENTION.replace("e = Softmax (m)", "h = Mul (m, half)  e = Softmax (h)"), "y"),
    ("attention", CACHED, "y kk vv"),
    ("attention", rotated_attention(), "y"),
    ("fold-scale", BATCH_NORM, "y"),
    ("fold-scale", "p = MatMul (x, A)  s = Sub (p, a)  y = Mul (s, half)", "y"),
    ("fold-padding", PADDED, "y"),
    ("fused-matmul", TRANSPOSED, "y"),
    ("pack-qkv", QKV, "y"),
    ("index-arithmetic", POSITIONS, "y"),
    (
        "epilogue",
        "c = Conv <pads = [1, 1, 1, 1]> (image, filter, shift)  s = Add (c, image)  y = Relu (s)",
        "y",
    ),
]


NEAR_MISSES = [
    ("gelu", GELU.replace("root2", "two"), "y", "a constant is not GELU's"),
    ("gelu", GELU.replace("half", "three"), "y", "a constant is not GELU's"),
    ("gelu", GELU_TANH.replace("three", "two"), "y", "a constant is not GELU's"),
    ("gelu", GELU.replace("Div (x", "Div (other"), "y", "of another value"),
    ("gelu", GELU, "y e", "the curve has another user"),
    ("silu", SILU.replace("(x)", "(other)"), "y", "of another value"),
    ("silu", SILU, "y e", "the sigmoid has another user"),
    ("gated-mlp", GATED.replace("(x, B)", "(other, B)"), "y", "not projections of one input"),
    ("gated-mlp", GATED, "y e", "the gate has another user"),
    ("bias-gelu", BIAS_GELU.replace("(a,", "(per_row,"), "y", "not a vector along the last axis"),
    ("bias-gelu", BIAS_GELU, "y e", "the sum has another user"),
    (
        "layer-norm",
        LAYER_NORM.replace("(x, last)", "(x, at1)"),
        "y",
        "not the mean along the same axis",
    ),
    ("layer-norm", LAYER_NORM.replace("(x, last)", "(other, last)"), "y", "not the mean along"),
    ("layer-norm", LAYER_NORM.replace("Pow (c, two)", "Abs (c)"), "y", "not of the square"),
    ("layer-norm", LAYER_NORM.replace("last", "last_two"), "y", "over several axes"),
    ("layer-norm", LAYER_NORM, "y e", "the deviation has another user"),
    ("rms-norm", RMS_NORM.replace("(x, x)", "(other, other)"), "y", "not of the square"),
    (
        "rms-norm",
        RMS_NORM.replace("m = ReduceMean (p, last)", "n = ReduceSum (p, last)  m = Div (n, three)"),
        "y",
        "not divided by its number",
    ),
    ("skip-norm", SKIP_NORM.replace("other", "a"), "y", "no residual"),
    ("rotary", rotary("q", "y").replace("at0, at4", "at4, at8"), "y", "not the halves"),
    ("rotary", HALF_BY_HALF.replace("hc = Mul (hi, c)", "hc = Mul (hi, lo)"), "y", "one angle"),
    ("rotary", rotary("q", "y"), "y qt", "an inner value has another user"),
    ("attention", ATTENTION.replace("Softmax", "Softmax <axis = 2>"), "y", "not along the keys"),
    ("attention", ATTENTION, "y e", "the weights have another user"),
    (
        "attention",
        ATTENTION.replace("Div (p, root2)", "Sigmoid (p)"),
        "y",
        "scaled and masked",
    ),
    (
        "fold-scale",
        "p = MatMul (x, A)  y = Mul (p, per_row)",
        "y",
        "another axis than the channels",
    ),
    (
        "fold-scale",
        BATCH_NORM + "  e = Conv <strides = [2, 2]> (image, filter)",
        "y e",
        "the weights are shared",
    ),
    ("fold-padding", PADDED.replace("border", "border, one"), "y", "the padding is not zero"),
    ("fold-padding", PADDED.replace("border", "channels"), "y", "the channels are padded"),
    (
        "fused-matmul",
        "t = Transpose <perm = [1, 0, 2]> (x)  y = MatMul (t, A)",
        "y",
        "moves a batch axis",
    ),
    ("pack-qkv", QKV.replace("(x, B)", "(x, fed)"), "y", "not all constant"),
    ("epilogue", "e = MatMul (x, A)  y = Relu (e)", "y e", "has several users"),
]


@pytest.mark.parametrize("rule", sorted({rule for rule, *_ in MATCHES}))
def test_a_rule_and_its_near_misses_keep_the_meaning(shop, rule):
    matches, misses = (
        [row[1:] for row in table if row[0] == rule] for table in (MATCHES, NEAR_MISSES)
    )
    model, feeds = side_by_side(
        model_of(body, outputs, scale=1 + k / 64)
        for k, (body, outputs, *_) in enumerate(matches + misses)
    )
    flags = [shop.provider(**EVERYTHING), "--role=decoder"]
    lines = shop.trace(model, *flags)[rule]
    assert int(lines.split()[0]) >= len(matches)
    assert [reason for *_, reason in misses if reason not in lines] == []
    shop.check(model, feeds, flags=flags)
    assert_same(shop.session(model, "--ep=portable").run(None, feeds), reference(model, feeds))


def test_each_rule_can_be_disabled(shop):
    rules, (model, _) = {rule for rule, *_ in MATCHES} | {"accuracy-level"}, model_of(GELU, "y")
    trace = shop.trace(model, shop.provider(**EVERYTHING), f"--disable={','.join(rules)}")
    assert {trace[rule] for rule in rules} == {"skipped: disabled\n"}


def test_a_long_formula_gets_a_kernel_of_its_own(shop):
    doublings = " ".join(f"r{i + 1} = Max (r{i}, r{i})" for i in range(8))
    body = POSITIONS.replace(
        "r = Range (at0, n, at1)", f"r0 = Range (at0, n, at1) {doublings} r = Abs (r8)"
    )
    model, feeds = model_of(body, "y")
    assert "too long to repeat" in shop.trace(model)["index-arithmetic"]
    shop.check(model, feeds)


def test_what_the_ep_lacks_is_lowered(shop):
    model, feeds = side_by_side(model_of(body, "y") for body in (QKV, SKIP_NORM, BIAS_GELU))
    lacks = dict.fromkeys(["packed_qkv_in_attention", "normalization", "activations"], False)
    flags = [shop.provider(**lacks), "--role=decoder"]
    trace = shop.trace(model, *flags)
    for rule in "unpack-qkv", "expand-norm", "expand-activation":
        assert trace[rule].startswith("1 match")
    shop.check(model, feeds, flags=flags)


def test_tracing_leaves_the_artifact_identical(shop):
    body = rotated_attention() + QKV.replace("y =", "z =")
    source = shop.save(model_of(body, "y z")[0])
    shop.cli("compile", source, "-o", "quiet/m.so")
    shop.cli("compile", source, "-o", "traced/m.so", "--dump=trace,ir", "--dump-dir=dumps")
    assert "attention: 1 match" in (shop.folder / "dumps/trace.txt").read_text()
    for name in "m.so", "m.h":
        assert (shop.folder / "quiet" / name).read_bytes() == (
            shop.folder / "traced" / name
        ).read_bytes()


@pytest.mark.parametrize(
    "up",
    [
        "t = ConvTranspose <strides = [2, 2]> (low, turned)  up = Relu (t)",
        'up = Resize <mode = "linear"> (low, "", scales)',
    ],
)
def test_an_up_step_reorders_only_its_input_and_its_output(shop, up):
    body = f"""
        skip = Conv (x, first)  low = Conv <strides = [2, 2]> (skip, first)  {up}
        both = Concat <axis = 1> (up, skip)  y = Conv (both, last)
    """
    feeds = [{"x": noise(1, 16, *sizes)} for sizes in ((8, 10), (2, 36))]
    weights = {"first": noise(16, 16, 1, 1), "turned": noise(16, 16, 2, 2)}
    weights |= {"last": noise(16, 32, 1, 1), "scales": np.float32([1, 1, 2, 2])}
    model = graph(body, feeds[0], free={"x": ". . h w"}, **weights)
    shop.check(model, *feeds)
    plan = shop.compile(model, "--stop-after=assign-layouts", suffix=".mlir").read_text()
    assert plan.count("plan.copy") == 2

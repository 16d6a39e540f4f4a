"""The element types, and the accuracy of the elementary functions."""

import math

import ml_dtypes
import numpy as np
import onnx
import pytest

import onnxc
from harness import assert_same, graph, ints, noise, runnable_cpus

pytestmark = pytest.mark.one_quick_case

FUNCTIONS = {
    "Exp": np.exp,
    "Log": np.log,
    "Tanh": np.tanh,
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Erf": np.vectorize(math.erf),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
}
NARROW_FLOATS = [
    np.float16,
    ml_dtypes.bfloat16,
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
    ml_dtypes.float4_e2m1fn,
]


def code_of(dtype):
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@pytest.mark.parametrize("cpu", runnable_cpus())
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 4e-15)])
def test_elementary_functions_are_accurate_everywhere(shop, cpu, dtype, tolerance):
    edges = [0, 1, 1 - 1e-6, 1 + 1e-6, 88.5, 89, 709.5, 710, np.inf, np.nan]
    magnitudes = np.concatenate([np.geomspace(1e-20, 1e6, 3000), np.linspace(0, 7, 999), edges])
    x = np.concatenate([magnitudes, -magnitudes]).astype(dtype)
    body = " ".join(f"y{op} = {op} (x)" for op in FUNCTIONS)
    model = graph(body, {"x": x}, outputs=" ".join(f"y{op}" for op in FUNCTIONS))
    results = shop.session(model, "--cpu", cpu).run(None, {"x": x})
    for (op, function), y in zip(FUNCTIONS.items(), results, strict=True):
        with np.errstate(all="ignore"):
            expected = function(x.astype(np.float64)).astype(dtype)
        np.testing.assert_allclose(y, expected, tolerance, 10 * np.finfo(dtype).tiny, err_msg=op)


def angles_of_any_size(dtype):
    """With the f32 and the f64 that lie closest to a multiple of pi / 2."""
    limits = np.finfo(dtype)
    closest = [16367173 * 2.0**72, 6381956970095103 * 2.0**797][: limits.bits // 32]
    sizes = np.exp2(np.random.default_rng(0).uniform(-3, limits.maxexp - 0.01, 3000))
    x = np.concatenate([sizes, closest, [2**20, 2**20 + 1, limits.max, np.inf, np.nan]])
    return np.concatenate([x, -x]).astype(dtype)


@pytest.mark.parametrize("where", [*runnable_cpus(), "folded", "gpu"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 4e-15)])
def test_sines_are_right_at_any_size(shop, gpu, where, dtype, tolerance):
    x = angles_of_any_size(dtype)
    feeds, constants = ({}, {"x": x}) if where == "folded" else ({"x": x}, {})
    model = graph("s = Sin (x)  c = Cos (x)  t = Tan (x)", feeds, outputs="s c t", **constants)
    flags = [f"--cpu={where}"] if where in runnable_cpus() else []
    results = (gpu if where == "gpu" else shop).session(model, *flags).run(None, feeds)
    for function, y in zip((math.sin, math.cos, math.tan), results, strict=True):
        expected = [function(angle) if math.isfinite(angle) else math.nan for angle in x.tolist()]
        np.testing.assert_allclose(y, expected, tolerance, err_msg=function.__name__)


@pytest.mark.parametrize(
    ("op", "dtype", "where"),
    [
        ("Div", np.int32, "cpu"),
        ("Div", np.uint8, "cpu"),
        ("Mod", np.int64, "cpu"),
        ("Mod <fmod = 1>", np.int16, "cpu"),
        ("Div", np.int64, "gpu"),
    ],
)
def test_integer_division_by_zero_fails_the_run(shop, gpu, op, dtype, where):
    def feeds(count, divisors):
        return {"a": np.full(count, 7, dtype), "b": np.array(divisors, dtype)}

    model = graph(f"[ratio] y = {op} (a, b)", feeds(1, [1]), free={"a": "n", "b": "m"})
    session = (gpu if where == "gpu" else shop).session(model)
    for count, divisors in (37, [2] * 36 + [0]), (37, [0] + [2] * 36), (5, [0]):
        with pytest.raises(onnxc.InvalidError, match="'ratio': it divides an integer by zero"):
            session.run(None, feeds(count, divisors))
    # The last vector has lanes to spare, and an empty tensor divides nothing.
    for count, divisors in (37, [2] * 37), (3, [2]), (0, [0]):
        expected = np.full(count, 3 if op == "Div" else 1, dtype)
        assert_same(session.run(None, feeds(count, divisors)), [expected])


def test_a_divisor_in_an_epilogue_is_checked_only_where_the_result_is(shop):
    feeds = {"x": np.ones((7, 20), np.uint8), "d": np.full((7, 19), 3, np.int32)}
    model = graph("p = MatMulInteger (x, w)  y = Div (p, d)", feeds, w=np.ones((20, 19), np.int8))
    session = shop.session(model)
    assert_same(session.run(None, feeds), [np.full((7, 19), 6, np.int32)])
    feeds["d"][6, 18] = 0
    with pytest.raises(onnxc.InvalidError, match="by zero"):
        session.run(None, feeds)


@pytest.mark.parametrize(
    "body", ["d = Shape (x)  y = Div (a, d)", "d = Shape (x)  y = Mod (a, d)", "y = Div (x, zero)"]
)
def test_a_divisor_that_is_a_size_or_a_constant_can_be_zero_too(shop, body):
    empty, full = {"x": ints()}, {"x": ints(1, 2)}
    session = shop.session(graph(body, full, free={"x": "n"}, a=ints(6), zero=ints(0)))
    fails, works = (full, empty) if "zero" in body else (empty, full)
    session.run(None, works)
    with pytest.raises(onnxc.InvalidError, match="divides an integer by zero"):
        session.run(None, fails)


def all_values(dtype):
    bits = ml_dtypes.finfo(dtype).bits
    return np.arange(2**bits, dtype=np.uint16 if bits > 8 else np.uint8).view(dtype)


@pytest.mark.parametrize("dtype", [*NARROW_FLOATS, ml_dtypes.float8_e8m0fnu])
def test_every_narrow_float_widens_exactly(shop, dtype):
    feeds = {"x": all_values(dtype)}
    [y] = shop.session(graph("y = Cast <to = 1> (x)", feeds, opset=25)).run(None, feeds)
    np.testing.assert_array_equal(y, feeds["x"].astype(np.float32), strict=True)


@pytest.mark.parametrize("cpu", runnable_cpus())
@pytest.mark.parametrize("dtype", NARROW_FLOATS)
def test_narrowing_rounds_ties_to_even_and_overflows_as_the_type_does(shop, dtype, cpu):
    with np.errstate(all="ignore"):
        exact = np.unique(all_values(dtype).astype(np.float32))
        ties = exact[:-1] / 2 + exact[1:] / 2
        x = np.concatenate(
            [exact, ties, np.nextafter(ties, 0), np.nextafter(ties, ties * 2), exact * 1.1]
        )
        expected = x.astype(dtype).astype(np.float32)
    model = graph(f"y = Cast <to = {code_of(dtype)}, saturate = 0> (x)", {"x": x}, opset=25)
    [y] = shop.session(model, "--cpu", cpu).run(None, {"x": x})
    np.testing.assert_array_equal(y.astype(np.float32), expected)


def test_a_double_is_rounded_to_half_precision_only_once(check):
    x = np.array([1 + 2**-11 + 2**-40, 1 + 2**-11])
    check("y = Cast <to = 10> (x)", {"x": x}, [np.array([1 + 2**-10, 1], np.float16)], tolerance=0)


@pytest.mark.parametrize(
    "dtype", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
)
def test_packed_integers_are_stored_moved_and_cast(check, dtype):
    limits = ml_dtypes.iinfo(dtype)
    x = np.resize(np.arange(limits.min, limits.max + 1), (5, 21)).astype(dtype)
    body = "t = Transpose (x)  y = Cast <to = 7> (t)"
    check(body, {"x": x}, [x.T.astype(np.int64)], opset=25)


def test_half_precision_sums_in_single(check):
    x = np.full((2, 70000), 1.5, np.float16)
    body = "m = ReduceMean (x, axes)  n = LayerNormalization (x, one, one)"
    operands = {"x": x, "axes": ints(1), "one": np.ones(1, np.float16)}
    check(body, operands, [x[:, :1], np.ones_like(x)], outputs="m n", tolerance=0)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_layers_run_in_every_float_type(shop, dtype):
    x, w = noise(1, 8, 6, 6).astype(dtype), noise(20, 8, 1, 1).astype(dtype)
    body = "c = Conv (x, w)  y = Softmax <axis = 1> (c)"
    [y] = shop.session(graph(body, {"x": x}, opset=22, w=w)).run(None, {"x": x})
    scores = np.einsum("nchw,mcij->nmhw", x.astype(float), w.astype(float)).astype(dtype)
    powers = np.exp(scores.astype(float))
    assert y.dtype == dtype
    np.testing.assert_allclose(
        y.astype(float),
        powers / powers.sum(1),
        20 * float(ml_dtypes.finfo(dtype).eps),
        1e-7 * (dtype != np.float64),
    )


def test_a_normalization_may_have_a_scale_of_another_type(check):
    operands = {"x": np.array([[3, -3]], np.float16), "g": np.array([2.0, 5.0])}
    check("y = RMSNormalization (x, g)", operands, [np.array([[2.0, -5.0]])], opset=23)


def test_a_shift_past_the_width_gives_zero(check):
    operands = {"a": np.array([255, 255, 1], np.uint8), "b": np.array([8, 200, 7], np.uint8)}
    body = 'l = BitShift <direction = "LEFT"> (a, b)  r = BitShift <direction = "RIGHT"> (a, b)'
    check(body, operands, [np.array([0, 0, 128], np.uint8), np.zeros(3, np.uint8)], outputs="l r")


def test_a_sparse_initializer_is_made_dense(shop):
    model = graph("y = Add (x, w)", {"x": noise(2, 3)})
    values = onnx.numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    indices = onnx.numpy_helper.from_array(ints([0, 2], [1, 0]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2, 3]))
    shop.check(model, {"x": noise(2, 3)})


def test_gelu_keeps_its_digits_everywhere(shop):
    x = np.concatenate([np.linspace(-20, 20, 40001), np.logspace(-30, 38, 200), [np.inf, np.nan]])
    feeds = {"x": x.astype(np.float32)}
    exact = [v * math.erfc(-v / math.sqrt(2)) / 2 for v in feeds["x"].tolist()]
    [y] = shop.session(graph("y = Gelu (x)", feeds)).run(None, feeds)
    np.testing.assert_allclose(y, exact, rtol=4e-7, atol=1.5e-7)

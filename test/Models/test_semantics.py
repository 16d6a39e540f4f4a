"""Corners of the ops' meanings, each of a kind that some compiler has got wrong."""

import numpy as np
import pytest

from harness import assert_same, floats, graph, ints, noise, side_by_side

pytestmark = pytest.mark.one_quick_case

INT64_MAX, INT64_MIN = 2**63 - 1, -(2**63)


def test_integer_division_truncates_and_never_traps(check):
    a, b = ints(7, -7, 7, -7, INT64_MIN), ints(2, 2, -2, -2, -1)
    check("y = Div (a, b)", {"a": a, "b": b}, [ints(3, -3, -3, 3, INT64_MIN)])


@pytest.mark.parametrize(("fmod", "expected"), [(0, [1, 2, -2, -1]), (1, [1, -1, 1, -1])])
def test_integer_remainder_has_the_right_sign(check, fmod, expected):
    operands = {"a": ints(7, -7, 7, -7), "b": ints(3, 3, -3, -3)}
    check(f"y = Mod <fmod = {fmod}> (a, b)", operands, [ints(*expected)])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_float_remainder_is_exact_and_has_the_sign_of_the_dividend(check, dtype):
    top = np.finfo(dtype).max
    a = np.array([7.5, -7.5, 7.5, -7.5, top, top, -6, 1, np.inf, 5, 0.3], dtype)
    b = np.array([2, 2, -2, -2, 3.3, 1e-3, 3, 0, 2, np.inf, 0.1], dtype)
    with np.errstate(all="ignore"):
        check("y = Mod <fmod = 1> (a, b)", {"a": a, "b": b}, [np.fmod(a, b)], tolerance=0)


def test_integer_powers_are_exact(check):
    a, b = ints(3, -3, 2, -1, -1, 5, 0, 7), ints(39, 5, 62, 101, -3, -1, 0, 1)
    check("y = Pow (a, b)", {"a": a, "b": b}, [ints(3**39, -243, 2**62, -1, -1, 0, 1, 7)])


@pytest.mark.parametrize("zero", [0, 128])
def test_integer_products_do_not_saturate(check, zero):
    a, b = np.full((3, 70), 255, np.uint8), np.full((70, 19), -128, np.int8)
    expected = (a.astype(np.int32) - zero) @ b.astype(np.int32)
    check("y = MatMulInteger (a, b, z)", {"a": a, "b": b, "z": np.uint8(zero)}, [expected])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint64])
def test_integers_wrap_and_compare_by_their_sign(check, dtype):
    a, b = np.array([-56, 100, 3]).astype(dtype), np.array([100, 100, -1]).astype(dtype)
    body = "s = Add (a, b)  l = Less (a, b)  m = Max (a, b)"
    check(body, {"a": a, "b": b}, [a + b, a < b, np.maximum(a, b)], outputs="s l m")


def test_a_pair_of_casts_loses_what_it_should(check):
    x = np.array([1.75, -2.5, 300.25], np.float32)
    check("i = Cast <to = 6> (x)  y = Cast <to = 1> (i)", {"x": x}, [np.trunc(x)])


@pytest.mark.parametrize(("to", "expected"), [(10, [1, np.inf, 2048]), (16, [1, 70144, 2048])])
def test_a_pair_of_casts_through_half_precision_rounds(check, to, expected):
    body = f"h = Cast <to = {to}> (x)  y = Cast <to = 1> (h)"
    check(body, {"x": floats(1.0001, 70000, 2049)}, [floats(*expected)], tolerance=0)


def test_nan_survives_relu_clip_and_extrema(check):
    x, zero = np.array([np.nan, -1, 2], np.float32), np.zeros((), np.float32)
    body = "r = Relu (x)  c = Clip (x, z)  a = Max (z, x)  b = Min (x, z)  m = ReduceMax (x)"
    expected = [np.maximum(x, 0)] * 3 + [np.minimum(x, 0), x[:1]]
    check(body, {"x": x, "z": zero}, expected, outputs="r c a b m")


def test_power_has_the_special_cases_of_c(shop):
    values = np.array(
        [0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, np.inf, -np.inf, np.nan], np.float32
    )
    feeds = {"a": values[:, None], "b": values}
    [y] = shop.session(graph("y = Pow (a, b)", feeds)).run(None, feeds)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(y, np.power(feeds["a"], values), rtol=1e-6)


def test_layer_normalization_keeps_its_digits_far_from_zero(shop):
    x = 40000 + noise(3, 50)
    centered = x - x.mean(axis=1, keepdims=True, dtype=np.float64)
    expected = centered / np.sqrt((centered**2).mean(axis=1, keepdims=True) + 1e-5)
    model = graph("y = LayerNormalization (x, g)", {"x": x}, g=np.ones(50, np.float32))
    shop.check(model, {"x": x}, expected=[expected.astype(np.float32)])


@pytest.mark.parametrize(
    ("op", "indices"),
    [
        ("Gather <axis = 1>", ints([-1, 0], [2, -4])),
        ("GatherElements <axis = 1>", ints([-1, 0], [2, -4], [-2, 3])),
        ("GatherND", ints([-1, 0], [2, -4])),
    ],
)
def test_negative_indices_count_from_the_end(check, op, indices):
    check(f"y = {op} (x, i)", {"x": noise(3, 4), "i": indices})


def test_slices_of_a_free_dimension(shop):
    feeds, cases = [{"x": noise(n, 3)} for n in (0, 1, 2, 5, 12)], []
    for start, end, step in [
        (-1, INT64_MIN, -1),
        (1, 3, -1),
        (INT64_MAX, 0, -3),
        (-2, INT64_MAX, 1),
        (2, -1, 2),
        (-9, 2, 1),
    ]:
        bounds = {"a": ints(start), "b": ints(end), "axes": ints(0), "s": ints(step)}
        model = graph("y = Slice (x, a, b, axes, s)", feeds[0], free={"x": "n"}, **bounds)
        cases.append((model, *feeds))
    shop.check(*side_by_side(cases))


def test_rounding_up_adds_only_windows_that_start_in_the_input(shop):
    feeds = [{"x": noise(1, 19, h, w) - 5} for h, w in [(3, 4), (5, 6), (7, 8)]]
    bodies = [
        f"y = {op} kernel_shape = [3, 2], strides = [2, 2], pads = [{pads}], ceil_mode = 1> (x)"
        for op in ("MaxPool <", "AveragePool <", "AveragePool <count_include_pad = 1,")
        for pads in ("0, 0, 0, 0", "1, 1, 1, 1")
    ]
    cases = [(graph(body, feeds[0], free={"x": ". . h w"}), *feeds) for body in bodies]
    shop.check(*side_by_side(cases))


def test_padding_with_zeros_is_not_the_padding_of_max_pooling(shop):
    feeds = {"x": noise(1, 2, 4, 4) - 9}
    body = "p = Pad (x, pads)  y = MaxPool <kernel_shape = [2, 2]> (p)"
    shop.check(graph(body, feeds, pads=ints(0, 0, 1, 1, 0, 0, 1, 1)), feeds)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_negative_pads_cut_before_the_mode_applies(shop, mode):
    x = noise(6, 7)
    model = graph(f'y = Pad <mode = "{mode}"> (x, pads)', {"x": x}, pads=ints(-1, 3, 2, -2))
    shop.check(model, {"x": x}, expected=[np.pad(x[1:, :-2], [(0, 2), (3, 0)], mode)])


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMax", "ReduceMean", "ReduceProd"])
def test_reductions_over_any_axes_of_a_transposed_tensor(shop, op):
    feeds = {"x": 1 + noise(19, 3, 35) / 20}
    body = f"t = Transpose <perm = [1, 2, 0]> (x)  y = {op} <keepdims = 0> (t, axes)"
    choices = [(0,), (2,), (0, 2), (1, 2), (0, 1, 2)]
    shop.check(*side_by_side((graph(body, feeds, axes=ints(*axes)), feeds) for axes in choices))


def test_the_sum_of_nothing_is_zero(shop):
    feeds = {"x": noise(2, 0)}
    for free in None, {"x": "a b"}:
        model = graph("y = ReduceSum (x, axes)", feeds, free=free, axes=ints(1))
        shop.check(model, feeds, expected=[np.zeros((2, 1), np.float32)])


def test_outputs_may_repeat_and_be_inputs_or_constants(shop):
    feeds = {"x": noise(2, 3)}
    model = graph("y = Relu (x)  z = Identity (y)", feeds, outputs="x y z w", w=noise(40))
    shop.check(model, feeds)


def test_views_of_views_in_any_layout(shop):
    feeds = {"x": noise(2, 8, 6, 6)}
    body = """
        c = Conv (x, w)
        s = Reshape (c, split)
        t = Transpose <perm = [0, 2, 1, 3, 4]> (s)
        shuffled = Reshape (t, joined)
        a, b = Split <axis = 1, num_outputs = 2> (shuffled)
        d = Conv (b, v)
        y = Concat <axis = 1> (d, a, x)
        f = Flatten (y)
    """
    constants = {"w": noise(12, 8, 1, 1), "v": noise(5, 6, 1, 1)}
    shapes = {"split": ints(2, 3, 4, 6, 6), "joined": ints(2, 12, 6, 6)}
    shop.check(graph(body, feeds, outputs="y f", **constants, **shapes), feeds)


def test_softmax_before_opset_13_flattens(shop):
    feeds = {"x": noise(2, 3, 4)}
    cases = [
        (graph(f"y = {op} {attribute} (x)", feeds, opset=11, free={"x": "n"}), feeds)
        for op in ("Softmax", "LogSoftmax")
        for attribute in ("", "<axis = 0>", "<axis = -1>")
    ]
    shop.check(*side_by_side(cases))


def test_broadcasting_before_opset_7_starts_at_its_axis(shop):
    feeds = {"a": noise(3, 3, 3), "b": noise(3)}
    model = graph("y = Sub <broadcast = 1, axis = 1> (a, b)", feeds, opset=6)
    assert_same(shop.session(model).run(None, feeds), [feeds["a"] - feeds["b"][:, None]])


def test_interpolated_bools_take_the_nearer_value(check):
    operands = {"x": np.array([False, True]), "sizes": ints(4)}
    expected = [np.array([False, False, True, True])]
    check('y = Resize <mode = "linear"> (x, "", "", sizes)', operands, expected)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("DequantizeLinear (a, s)", [[0.5, 1], [1.5, 2]]),
        ("MatMulIntegerToFloat (a, a, s, s)", [[1.75, 2.5], [3.75, 5.5]]),
    ],
)
def test_a_scale_may_be_a_double(check, call, expected):
    operands = {"a": np.array([[1, 2], [3, 4]], np.int8), "s": np.float64(0.5)}
    check(f"y = com.microsoft.{call}", operands, [np.array(expected)])


def test_a_large_odd_power_keeps_the_sign(check):
    operands = {"x": floats(-1, -1, -2, 2), "e": ints(2**24 + 1, 2**24 + 2, 3, -1)}
    check("y = Pow (x, e)", operands, [floats(-1, 1, -8, 0.5)])


def test_products_of_no_depth(shop):
    body = "v = MatMul (m, none)  g = Gemm <beta = 2.0> (m, w, c)  b = MatMul (m, stack)"
    feeds = {"m": noise(3, 0), "none": noise(0), "w": noise(0, 2), "stack": noise(4, 0, 2)}
    c = noise(3, 2)
    expected = [np.zeros(3, np.float32), 2 * c, np.zeros((4, 3, 2), np.float32)]
    shop.check(graph(body, feeds, outputs="v g b", c=c), feeds, expected=expected)


@pytest.mark.parametrize(("opset", "last"), [(9, [0, 0, 0]), (11, [0, 0, 1])])
def test_one_hot_counts_from_the_end_only_from_opset_11(shop, opset, last):
    feeds = {"i": floats(1, -0.5, 3, -1)}
    model = graph("y = OneHot (i, depth, values)", feeds, opset, depth=3, values=floats(0, 1))
    shop.check(model, feeds, expected=[floats([0, 1, 0], [1, 0, 0], [0, 0, 0], last)])


@pytest.mark.parametrize(("start", "step"), [(1, INT64_MAX), (-2, INT64_MIN)])
def test_a_slice_with_the_largest_step_takes_one_element(shop, start, step):
    feeds = {"x": noise(5, 3)}
    bounds = {"a": ints(start), "b": ints(9 if step > 0 else -9), "s": ints(step)}
    for free in {}, {"x": "n m"}:
        model = graph('y = Slice (x, a, b, "", s)', feeds, free=free, **bounds)
        shop.check(model, feeds, expected=[feeds["x"][[start]]])


def test_the_position_of_an_extreme_needs_elements_only_if_it_has_results(shop):
    feeds = {"x": noise(0, 3, 0)}
    for free in None, {"x": "a . b"}:
        model = graph("y = ArgMax <axis = 2> (x)", feeds, free=free)
        shop.check(model, feeds, expected=[np.zeros((0, 3, 1), np.int64)])


@pytest.mark.parametrize("free", [None, {"x": "n"}])
def test_group_normalization_of_an_empty_batch(shop, free):
    """No oracle of the generated graphs runs this."""
    feeds = {"x": noise(0, 4, 3)}
    body = "y = GroupNormalization <num_groups = 2> (x, scale, bias)"
    model = graph(body, feeds, free=free, scale=noise(4), bias=noise(4))
    shop.check(model, feeds, expected=[feeds["x"]])

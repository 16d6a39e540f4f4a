"""Shape operands whose length is known only in a run, and free sizes that are zero in Reshape."""

import numpy as np
import pytest

import onnxc
from harness import floats, graph, ints, noise

pytestmark = pytest.mark.one_quick_case

NUMBERS = {"zero": ints(0), "one": ints(1), "open": ints(-1), "four": ints(4)}


def in_loop(step):
    """Collects `out` for each element of `list`, which `step` gets as the slice `at`."""
    return f"""
        count = Size (list)
        y = Loop (count, "") <body = b (int64 i, bool go) => (go_on, out) {{
            go_on = Identity (go)
            from = Unsqueeze (i, zero)  to = Add (from, one)  at = Slice (list, from, to)
            {step}
        }}>"""


@pytest.mark.parametrize(
    "step",
    [
        "end = Add (at, one)  out = Slice (x, at, end, zero)",
        "end = Add (at, one)  out = Slice (x, at, end)",
        "s = Concat <axis = 0> (at, open)  r = Reshape (x, s)  m = ReduceMax (r, zero)"
        "  out = ReduceSum (m)",
        "c = ConstantOfShape (at)  out = Size (c)",
        "s = Concat <axis = 0> (at, one)  t = Tile (x, s)  out = ReduceSum (t)",
        "s = Concat <axis = 0> (at, zero, zero, at)  p = Pad (x, s)  out = ReduceMean (p)",
    ],
)
def test_a_slice_of_a_list_is_an_operand_in_a_loop(shop, step):
    feeds = [{"x": noise(6, 2), "list": ints(*values)} for values in [(1, 3, 2), (4,)]]
    shop.check(graph(in_loop(step), feeds[0], free={"list": "n"}, **NUMBERS), *feeds)


def test_the_bounds_of_a_slice_may_be_of_any_length(shop):
    feeds = [
        {"x": noise(4, 5, 6), "a": ints(*[1, -3, 0][:n]), "b": ints(*[3, 9, -2][:n])}
        for n in (1, 2, 3)
    ]
    model = graph("y = Slice (x, a, b)", feeds[0], free={"a": "m", "b": "n"})
    artifact = shop.check(model, *feeds)
    with pytest.raises(onnxc.InvalidError, match="a list of 2 entries for 1 axes"):
        onnxc.Session(artifact).run(None, feeds[0] | {"b": ints(1, 2)})


@pytest.mark.parametrize(
    ("body", "good"),
    [
        ("y = Tile (x, k)", (2, 1)),
        ("y = Pad (x, k)", (1, 0, 0, 2)),
        ("y, z = Split (x, k)", (1, 3)),
        ("y = CenterCropPad (x, k)", (2, 5)),
    ],
)
def test_a_list_has_the_length_that_its_op_needs(shop, body, good):
    feeds = {"x": noise(4, 3), "k": ints(*good)}
    model = graph(body, feeds, free={"k": "n"})
    artifact = shop.check(model, feeds)
    with pytest.raises(onnxc.InvalidError, match=f"has 3 entries, and needs {len(good)}"):
        onnxc.Session(artifact).run(None, feeds | {"k": ints(1, 1, 2)})


def reshaped(sizes, feeds, then="y = Identity (r)", **constants):
    """`x` is [a, b, 4], and `other` is [n]."""
    body = f"""
        a = Shape <end = 1> (x)  b = Shape <start = 1, end = 2> (x)  n = Shape (other)
        both = Mul (a, b)  less = Sub (n, one)
        found = NonZero (other)  count = Shape <start = 1> (found)
        to = Concat <axis = 0> ({sizes})  r = Reshape (x, to)  {then}"""
    return graph(body, feeds, free={"x": "a b", "other": "n"}, **NUMBERS, **constants)


def sized(a, b, n=1):
    return {"x": noise(a, b, 4), "other": np.ones(n, np.float32)}


@pytest.mark.parametrize(
    ("sizes", "runs"),
    [
        ("b, open, four", [(2, 0), (2, 3)]),
        ("both, open", [(2, 0), (2, 3)]),
        ("n, b, four", [(2, 3, 0), (2, 3, 2)]),
        ("less, open", [(2, 3, 1), (2, 3, 4)]),
        ("count, open", [(2, 3, 0), (2, 3, 6)]),
    ],
)
def test_a_free_size_that_is_zero_copies(shop, sizes, runs):
    feeds = [sized(*run) for run in runs]
    shop.check(reshaped(sizes, feeds[0]), *feeds)


def test_a_free_size_copies_where_all_dimensions_of_its_name_are_zero(shop):
    body = "n = Shape (other)  to = Concat <axis = 0> (n, one, n, four)  y = Reshape (x, to)"
    feeds = [{"x": noise(n, n, 4), "other": noise(n)} for n in (2, 0)]
    shop.check(graph(body, feeds[0], free={"x": "n n", "other": "n"}, **NUMBERS), *feeds)


def test_a_free_size_that_is_zero_copies_ahead_of_a_product(shop):
    model = reshaped("b, open, four", sized(2, 0), "y = MatMul (r, w)", w=noise(4, 3))
    shop.check(model, sized(2, 0), sized(2, 3))


@pytest.mark.parametrize(
    ("sizes", "then"),
    [("both, four", "y = Identity (r)"), ("both, open", "y = MatMul (r, w)")],
)
def test_sizes_stay_simple_where_a_copy_could_only_fail(shop, sizes, then):
    session = shop.session(reshaped(sizes, sized(2, 3), then, w=np.diag(floats(1, 1, 1, 1))))
    assert session.get_outputs()[0].shape == ["a*b", 4]
    assert session.run(None, sized(2, 0))[0].shape == (0, 4)

"""Shapes that operands decide at run time, and results whose size depends on data."""

import itertools
import re

import numpy as np
import pytest

import onnxc
from harness import floats, graph, ints, noise

pytestmark = pytest.mark.one_quick_case

X = noise(4, 1, 5, 6)


def check_all(shop, body, feeds, **options):
    """One artifact for all feeds."""
    feeds = [{"x": X, **feed} for feed in feeds]
    shop.check(graph(body, feeds[0], **options), *feeds)


def test_a_slice_with_all_operands_fed(shop):
    edges = [-100, -3, -1, 0, 2, 2**63 - 1, -(2**63)]
    feeds = [
        {"a": ints(a, 1), "b": ints(b, 4), "axes": ints(*axes), "s": ints(step, 2)}
        for a, b, step, axes in itertools.product(
            edges, edges[:-2], [1, 3, -1, -2], [(0, 2), (-1, 0)]
        )
    ]
    check_all(shop, "y = Slice (x, a, b, axes, s)", feeds)


@pytest.mark.parametrize("keeps", [0, 1])
def test_a_reduction_over_fed_axes(shop, keeps):
    feeds = [{"axes": ints(*axes)} for axes in [(0, 1), (3, 0), (-1, -2), (1, 2)]]
    names = ["Sum", "Max", "Mean", "LogSumExp"]
    body = " ".join(f"{name} = Reduce{name} <keepdims = {keeps}> (x, axes)" for name in names)
    check_all(shop, body, feeds, outputs=" ".join(names))


@pytest.mark.parametrize(
    ("op", "values"),
    [
        ("Reshape", [(2, 3, 20), (0, -1, 3), (-1, 0, 1), (4, 30, -1)]),
        ("Unsqueeze", [(0, 1), (5, 2), (-1, -6)]),
        ("Squeeze", [(1,), (-3,)]),
        ("Expand", [(1, 3, 1, 1), (4, 1, 5, 6), (1, 0, 1, 1)]),
        ("Tile", [(1, 1, 1, 1), (2, 3, 1, 2), (1, 0, 1, 1)]),
        ("Pad", [(0,) * 8, (1, 0, -2, 3, 0, 2, 1, -1)]),
        ("CumSum <reverse = 1, exclusive = 1>", [(0,), (1,), (-1,)]),
    ],
)
def test_a_fed_operand_decides_the_shape_for_what_follows(shop, op, values):
    body = f"t = {op} (x, k)  s = Shape (t)  e = Exp (t)  y = Softmax (e)"
    check_all(shop, body, [{"k": ints(*value)} for value in values], outputs="t s y")


@pytest.mark.parametrize(
    ("op", "good", "bad", "message"),
    [
        ("Reshape", (2, 60), (7, -1), "cannot reshape 120 elements"),
        ("Reshape", (2, 60), (-1, -1), "has -1 2 times"),
        ("Reshape", (2, 60), (2**40, 2**40), "too large"),
        ("Expand", (1, 1), (1, -5), "cannot be -5"),
        ("Expand", (1, 1), (2, 3), "cannot broadcast"),
        ("Unsqueeze", (0, 1), (2, -4), "given twice"),
        ("Squeeze", (1,), (9,), "axis 9 is past the last, 3"),
        ("Squeeze", (1,), (0,), "cannot squeeze a dimension of 4"),
        ("Tile", (1, 1, 1, 1), (2**20,) * 4, "too large"),
    ],
)
def test_a_bad_operand_fails_the_run_and_the_next_one_works(shop, op, good, bad, message):
    session = shop.session(graph(f"[it] y = {op} (x, k)", {"x": X, "k": ints(*good)}))
    with pytest.raises(onnxc.InvalidError, match=f"node 'it': .*{message}"):
        session.run(None, {"x": X, "k": ints(*bad)})
    assert session.run(None, {"x": X, "k": ints(*good)})[0].size == X.size


def test_tuned_kernels_run_on_a_length_that_came_from_data(shop):
    body = """
        keep = Greater (gate, zero)
        q = Compress <axis = 2> (x, keep)
        k = Transpose <perm = [0, 1, 3, 2]> (q)
        scores = MatMul (q, k)
        weights = Softmax (scores)
        mixed = MatMul (weights, q)
        normal = LayerNormalization (mixed, g)
        y = Conv <pads = [1, 1, 1, 1]> (normal, w)
    """
    feeds = [{"x": noise(1, 2, 90, 16), "gate": noise(90) + shift} for shift in (0, -1.5, 9, 1)]
    model = graph(body, feeds[0], zero=floats(0), g=noise(16), w=noise(8, 2, 3, 3))
    artifact = shop.check(model, *feeds)
    assert {"attention.tiles", "conv.tiles"} <= set(shop.strategies(artifact, feeds[0]))


def test_kernels_on_different_sizes_from_data_are_one(shop):
    body = "  ".join(
        f"s{i} = Compress <axis = 0> (x, keep{i})  m{i} = MatMul (s{i}, w)  y{i} = Softmax (m{i})"
        for i in range(3)
    )
    feeds = {"x": noise(50, 8)} | {f"keep{i}": noise(50) > i - 1 for i in range(3)}
    model = graph(body, feeds, outputs="y0 y1 y2", w=noise(8, 8))
    shop.check(model, feeds)
    plan = shop.compile(model, "--stop-after=bufferize", suffix=".mlir").read_text()
    assert len(re.findall(r"plan.kernel @k\d+_matmul", plan)) == 1
    assert len(re.findall(r"plan.launch @k\d+_matmul", plan)) == 3


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        ("y = NonZero (x)", "y"),
        ("y, a, b, c = Unique (x)", "y a b c"),
        ("y, a, b, c = Unique <sorted = 0> (x)", "y a b c"),
        ("y, a, b, c = Unique <axis = 0, sorted = 0> (x)", "y a b c"),
        ("y, a, b, c = Unique <axis = -1> (x)", "y a b c"),
    ],
)
def test_results_as_long_as_the_data_says(shop, body, outputs):
    feeds = [{"x": noise(n, m).round() + 0.0} for n, m in [(40, 2), (1, 1), (3, 300)]]
    feeds.append({"x": np.zeros((4, 3), np.float32)})
    shop.check(graph(body, feeds[0], outputs=outputs, free={"x": "n m"}), *feeds)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.int32])
def test_top_k_keeps_equal_elements_in_order(shop, dtype):
    feeds = [{"x": (3 * noise(3, 70, 2)).round().astype(dtype), "k": ints(k)} for k in (5, 0, 70)]
    body = "y, i = TopK <axis = 1> (x, k)  z, j = TopK <axis = 1, largest = 0> (x, k)"
    shop.check(graph(body, feeds[0], outputs="y i z j"), *feeds)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_top_k_of_long_rows_in_any_order(shop, dtype):
    rising = np.arange(5000.0)
    rows = [1000 * noise(5000), rising, -rising, 0 * rising, rising % 7, abs(rising - 2500)]
    x = (np.stack(rows).round() + 0.0).astype(dtype)
    feeds = [{"x": x, "k": ints(k)} for k in (1, 10, 300, 2600, 5000)]
    body = "y, i = TopK (x, k)  z, j = TopK <largest = 0> (x, k)"
    shop.check(graph(body, feeds[0], outputs="y i z j"), *feeds)


def test_positions_in_masks_that_are_sparse_and_dense(shop):
    feeds = [{"x": noise(3, 7, n) > limit} for n in (1, 1003) for limit in (-9, 0, 2.5, 9)]
    shop.check(graph("y = NonZero (x)", feeds[0], free={"x": ". . n"}), *feeds)


def test_suppression_of_many_boxes(shop):
    fixed = {"boxes": np.abs(noise(2, 300, 4)) * 3, "scores": noise(2, 3, 300)}
    feeds = [
        {**fixed, "most": ints(most), "overlap": floats(0.3), "least": floats(least)}
        for most, least in [(10, 0), (2**62, -9), (0, 0), (5, 99)]
    ]
    shop.check(
        graph("y = NonMaxSuppression (boxes, scores, most, overlap, least)", feeds[0]), *feeds
    )


def test_a_range_of_floats_up_to_a_dimension_needs_no_data(shop):
    body = "n = Size (x)  f = Cast <to = 1> (n)  y = Range (zero, f, two)"
    model = graph(body, {"x": noise(3)}, free={"x": "n"}, zero=np.float32(0), two=np.float32(2))
    assert shop.session(model).get_outputs()[0].shape == ["floordiv(n + 1, 2)"]
    shop.check(model, {"x": noise(7)}, {"x": noise(0)})


def test_the_budget_counts_what_depends_on_data(shop):
    model = graph("t = ConstantOfShape (k)  y = Add (t, x)", {"k": ints(1), "x": floats(1)})
    session = shop.session(model, memory_budget=2**20)
    assert session.get_outputs()[0].shape == ["?"]
    for _ in range(3):
        with pytest.raises(onnxc.OverBudgetError, match="the budget is 1048576"):
            session.run(None, {"k": ints(2**18), "x": floats(1)})
        assert session.run(None, {"k": ints(10**5), "x": floats(1)})[0].sum() == 10**5


def test_a_shape_of_free_length_may_not_be_too_long(shop):
    feeds = {"x": X, "k": ints(120, *[1] * 8)}
    session = shop.session(graph("y = Reshape (x, k)", feeds, free={"k": "rank"}))
    with pytest.raises(onnxc.InvalidError, match="cannot take a list of 9 entries"):
        session.run(None, feeds)

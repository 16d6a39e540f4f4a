"""If, Loop and Scan, and the sequences and optionals that flow through them."""

import re

import numpy as np
import onnx
import pytest

import onnxc
from harness import assert_same, floats, graph, ints, noise, parse, texts

pytestmark = pytest.mark.one_quick_case

YES, NO = np.array(True), np.array(False)


def trips(*counts, **others):
    return [{"m": np.array(count), **others} for count in counts]


def test_branches_may_give_different_sizes(shop):
    body = """
        t = If (c) <
            then_branch = a () => (float[?, 3] u) { u = Concat <axis = 0> (x, x) },
            else_branch = b () => (float[?, 3] v) { v = Slice (x, one, big) }>
        s = Shape (t)
        y = MatMul (t, w)
    """
    feeds = [{"c": c, "x": noise(n, 3)} for c in (YES, NO) for n in (4, 1, 0)]
    constants = {"one": ints(1), "big": ints(99), "w": noise(3, 20)}
    shop.check(graph(body, feeds[0], outputs="s y", free={"x": "n"}, **constants), *feeds)


def test_a_loop_collects_outputs_and_carries_values_that_swap(shop):
    body = """
        p, q, ys = Loop (m, "", a, b) <body = g (int64 i, bool c, float[2] u, float[2] v)
                => (bool c2, float[2] v2, float[2] sum, float[2] y) {
            c2 = Identity (c)  v2 = Identity (v)  sum = Add (u, v)
            f = Cast <to = 1> (i)  y = Mul (u, f)
        }>
    """
    feeds = trips(7, 1, 300, a=floats(1e-30, 0), b=floats(1e-30, 2e-30))
    model = graph(body, feeds[0], outputs="p q ys")
    shop.check(model, *feeds[:2])
    nothing = [feeds[0]["a"], feeds[0]["b"], np.zeros((0, 2), np.float32)]
    shop.check(model, *({**feeds[0], "m": np.array(m)} for m in (0, -4)), expected=nothing)


@pytest.mark.parametrize(
    ("step", "is_in_place"),
    [
        ("y = Neg (u)  next = Sin (u)", True),
        ("next = Sin (u)  p = MatMul (next, next)  y = Add (p, u)", False),
        ("t = Transpose (u)  next = Sub (u, t)  y = Neg (u)", False),
        ("y = Neg (u)  next = MatMul (u, u)", False),
    ],
)
def test_a_carried_value_is_overwritten_only_after_its_last_use(shop, step, is_in_place):
    body = f"""
        last, ys = Loop (m, "", a) <body = g (int64 i, bool c, float[20, 20] u)
                => (bool c2, float[20, 20] next, float[20, 20] y) {{ c2 = Identity (c)  {step} }}>
    """
    feeds = trips(1, 3, a=noise(20, 20) / 5)
    model = graph(body, feeds[0], outputs="last ys")
    shop.check(model, *feeds)
    plan = shop.compile(model, "--stop-after=bufferize", suffix=".mlir").read_text()
    assert bool(re.search(r"plan.launch @\w+\((%arg\d+)\) into \1 ", plan)) == is_in_place


@pytest.mark.parametrize("count", ['""', "huge", "m"])
def test_a_trip_count_is_only_a_limit(shop, count):
    body = f"""
        last, ys = Loop ({count}, go, x) <body = g (int64 i, bool c, float[3] u)
                => (bool more, float[3] next, float[3] y) {{
            next = Add (u, one)  top = ReduceMax <keepdims = 0> (next)
            more = Less (top, limit)  y = Neg (u)
        }}>
    """
    feeds = [
        {"m": np.array(2**63 - 1), "go": YES, "x": noise(3), "limit": np.array(limit, np.float32)}
        for limit in (5, -9, 3000)
    ]
    constants = {"one": floats(1), "huge": np.array(2**63 - 1)}
    shop.check(graph(body, feeds[0], outputs="last ys", **constants), *feeds)


def test_a_carried_value_may_grow_and_shrink(shop):
    body = """
        grown, rest = Loop (m, "", x, x) <body = g (int64 i, bool c, float[?, 2] u, float[?, 2] v)
                => (bool c2, float[?, 2] u2, float[?, 2] v2) {
            c2 = Identity (c)
            total = ReduceSum (u, zero)  mean = Tanh (total)
            u2 = Concat <axis = 0> (u, mean)
            v2 = Slice (v, one, big)
        }>
    """
    feeds = trips(0, 1, 3, 200, x=noise(5, 2))
    constants = {"zero": ints(0), "one": ints(1), "big": ints(99)}
    shop.check(graph(body, feeds[0], outputs="grown rest", **constants), *feeds)


def test_what_the_first_trip_would_decide_is_not_taken_for_all(shop):
    body = """
        y = Loop (m, "", x) <body = g (int64 i, bool c, float[?] u) => (bool c2, float[?] v) {
            c2 = Identity (c)  n = Size (u)  short = Less (n, three)
            v = If (short) <then_branch = a () => (float[?] p) { p = Concat <axis = 0> (u, u) },
                            else_branch = b () => (float[?] q) { q = Add (u, u) }>
        }>
    """
    feeds = trips(1, 2, 5, x=floats(1))
    shop.check(graph(body, feeds[0], three=np.array(3)), *feeds)


def test_loops_nest_and_see_outer_values_in_every_trip(shop):
    body = """
        e = Exp (x)
        y = Loop (m, "", x) <body = g (int64 i, bool c, float[40] u) => (bool c2, float[40] v) {
            c2 = Identity (c)
            first = Mul (u, e)
            w, ws = Loop (i, "", first) <body = h (int64 j, bool d, float[40] s)
                    => (bool d2, float[40] t, float[40] t2) {
                d2 = Identity (d)  r = Softmax (s)  t = Add (r, first)  t2 = Identity (r)
            }>
            k = Softmax (w)  l = LogSoftmax (k)  v = Sin (l)
        }>
    """
    feeds = trips(1, 4, x=noise(40) / 4)
    shop.check(graph(body, feeds[0]), *feeds, tolerance=1e-4)


def test_collected_values_must_have_one_shape(shop):
    body = """
        [it] ys = Loop (m, "") <body = g (int64 i, bool c) => (bool c2, int64[?] y) {
            c2 = Identity (c)  end = Max (i, three)  y = Range (zero, end, one)
        }>
    """
    constants = {"zero": np.array(0), "one": np.array(1), "three": np.array(3)}
    session = shop.session(graph(body, trips(1)[0], outputs="ys", **constants))
    with pytest.raises(onnxc.InvalidError, match="'it': a trip gives a dimension of 4"):
        session.run(None, trips(9)[0])
    assert session.run(None, trips(4)[0])[0].tolist() == [[0, 1, 2]] * 4


def test_a_failure_ends_an_endless_loop(shop):
    body = """
        y = Loop ("", "", x) <body = g (int64 i, bool c, float[1] u) => (bool c2, float[1] v) {
            c2 = Identity (c)  k = Gather (table, i)  v = Add (u, k)
        }>
    """
    with pytest.raises(onnxc.InvalidError, match="index 5"):
        shop.session(graph(body, {"x": floats(0)}, table=noise(5))).run(None, {"x": floats(0)})


def test_scan_along_any_axis_in_either_direction(shop):
    body = """
        last, ys, zs = Scan (s, a, b) <num_scan_inputs = 2, scan_input_axes = [1, 0],
                scan_input_directions = [0, 1], scan_output_axes = [-1, 0],
                scan_output_directions = [1, 0],
                body = g (float[3] u, float[3] p, float[3] q)
                    => (float[3] v, float[3] y, float[3] z) {
            t = Mul (u, p)  v = Add (t, q)  y = Identity (v)  z = Neg (p)
        }>
    """
    feeds = [{"s": noise(3), "a": noise(3, n), "b": noise(n, 3)} for n in (6, 1)]
    shop.check(graph(body, feeds[0], outputs="last ys zs", free={"a": ". n", "b": "n"}), *feeds)


def test_a_function_takes_a_subgraph_as_an_attribute(shop):
    model = parse("""
        g (bool c, float[2] x) => (float[2] y) {
            y = acme.Maybe <what = t () => (float[2] u) { u = Neg (x) }> (c, x)
        }
        <domain: "acme", opset_import: ["" : 21]>
        Maybe <what> (c, x) => (y) {
            y = If (c) <then_branch: graph = @what, else_branch = e () => (v) { v = Identity (x) }>
        }
    """)
    for condition, sign in (YES, -1), (NO, 1):
        shop.check(model, {"c": condition, "x": floats(1, 2)}, expected=[sign * floats(1, 2)])


# ---- Sequences and optionals


def test_a_sequence_that_is_only_taken_apart_costs_nothing(shop):
    body = """
        parts = SplitToSequence <keepdims = 0> (x)
        first = SequenceAt (parts, zero)  last = SequenceAt (parts, back)
        pair = SequenceConstruct (last, first)  three = SequenceInsert (pair, last, zero)
        y = ConcatFromSequence <axis = 1, new_axis = 1> (three)
    """
    feeds = {"x": noise(4, 5)}
    model = graph(body, feeds, zero=np.array(0), back=np.array(-1))
    artifact = shop.check(model, feeds)
    assert "routine" not in shop.strategies(artifact, feeds)


def test_a_sequence_built_in_a_loop_is_joined(shop):
    body = """
        empty = SequenceEmpty ()
        all = Loop (m, "", empty) <body = g (int64 i, bool c, seq(float) s)
                => (bool c2, seq(float) t) {
            c2 = Identity (c)  end = Unsqueeze (i, zero)
            part = Slice (x, zero, end, one)  t = SequenceInsert (s, part)
        }>
        y = ConcatFromSequence <axis = -1> (all)
    """
    feeds = trips(2, 50, x=noise(3, 9))
    shop.check(graph(body, feeds[0], outputs="all y", zero=ints(0), one=ints(1)), *feeds)


def test_sequences_as_inputs_and_outputs(shop):
    model = parse("""
        g (seq(float[?, 2]) s, int64 k) => (seq(float) less, float[?, 2] item, int64 n) {
            [at] item = SequenceAt (s, k)  less = SequenceErase (s, k)  n = SequenceLength (less)
        }""")
    items = [noise(3, 2), noise(0, 2), noise(1, 2)]
    artifact = shop.check(model, *({"s": items, "k": np.array(k)} for k in (0, 1, -1, -3)))

    session = onnxc.Session(artifact)
    assert session.get_inputs()[0].type == "seq(tensor(float))"
    for given, k, message in [
        (items, 3, "'at': position 3 is past the last, 2"),
        ([], 0, "'at': position 0 is past the last"),
        ([noise(2, 3)], 0, r"shape \[2, 3\], which does not fit \[2, 2\]"),
        ([noise(2)], 0, "rank 1, expected 2"),
        ([ints(1)], 0, "is int64, expected float32"),
        (noise(2, 2), 0, r"is ndarray, expected seq\(tensor\(float\)\)"),
    ]:
        with pytest.raises(onnxc.InvalidError, match=message):
            session.run(None, {"s": given, "k": np.array(k)})


def test_a_split_into_a_number_of_parts_that_is_not_known(shop):
    body = "a = SplitToSequence <axis = 1> (x, step)  b = SplitToSequence <axis = 1> (x, lengths)"
    feeds = [
        {"x": noise(2, 7), "step": np.array(step), "lengths": ints(*lengths)}
        for step, lengths in [(3, (7,)), (1, (2, 0, 4, 1)), (9, (3, 4))]
    ]
    shop.check(graph(body, feeds[0], outputs="a b", free={"lengths": "n"}), *feeds)


def test_items_of_no_known_rank_can_be_given_a_shape(shop):
    model = parse("g (seq(float[]) s) => (y) { y = SequenceAt (s, k) }", k=np.array(0))
    session = shop.session(model, "--shape=s=a,3")
    assert session.get_outputs()[0].shape == ["?", 3]
    assert_same(session.run(None, {"s": [noise(2, 3)]}), [noise(2, 3)])


def test_an_optional_may_be_left_out(shop):
    model = parse(
        """
        g (optional(string[?]) x) => (bool has, optional(string[?]) same, string[?] y) {
            has = OptionalHasElement (x)  same = Identity (x)
            y = If (has) <then_branch = a () => (string[?] u) { u = OptionalGetElement (x) },
                          else_branch = b () => (string[?] v) { v = Identity (none) }>
        }""",
        none=texts("none"),
    )
    shop.check(model, {}, {"x": None}, expected=[NO, None, texts("none")])
    shop.check(model, {"x": texts("a", "b")}, expected=[YES, texts("a", "b"), texts("a", "b")])


def test_the_command_line_reads_and_writes_sequences(shop):
    model = parse(
        "g (seq(float[?]) s) => (seq(float) t) { t = SequenceInsert (s, w) }", w=floats(9)
    )
    given = onnx.numpy_helper.from_list([floats(1, 2), floats()])
    (shop.folder / "input_0.pb").write_bytes(given.SerializeToString())
    artifact = shop.compile(model)
    assert "s: seq(float[?])" in shop.cli("inspect", artifact)
    assert "t: sequence of 3" in shop.cli("run", artifact, "--data=.", "--output-dir=.")
    written = onnx.SequenceProto.FromString((shop.folder / "output_0.pb").read_bytes())
    assert_same(onnx.numpy_helper.to_list(written), [floats(1, 2), floats(), floats(9)])
    assert "matches" in shop.cli("verify", shop.save(model), "--data=.")

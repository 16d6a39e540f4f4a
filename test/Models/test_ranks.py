"""Ranks that depend on a size, a branch or a trip, and branches that are invalid."""

import subprocess

import numpy as np
import pytest

import onnxc
from harness import STRICT, assert_same, compiler, floats, graph, ints, noise, parse, reference

YES, NO = np.array(True), np.array(False)

# What PyTorch writes for `x.squeeze(2)` when that size is free.
SQUEEZE_IF_ONE = """
    shape = Shape (x)  last = Gather (shape, two)  is_one = Equal (last, one)
    [squeeze] t = If (is_one) <then_branch = a () => (u) { u = Squeeze (x, two) },
                               else_branch = b () => (v) { v = Identity (x) }>
"""


def without_ranks(model, *names):
    for value in model.graph.input:
        if value.name in names:
            value.type.tensor_type.ClearField("shape")
    return model


# ---- If


@pytest.mark.one_quick_case
@pytest.mark.parametrize(
    "user",
    [
        "y = Neg (t)",
        "y = Add (t, row)",
        "y = Shape (t)",
        "y = Softmax (t)",
        "y = ReduceSum <keepdims = 0> (t, back)",
        "s = Shape (t)  y = ConstantOfShape (s)",
        "y = Concat <axis = 0> (t, t)",
        "s = SequenceConstruct (t, x)  y = SequenceAt (s, k)",
    ],
)
def test_branches_may_give_different_ranks(shop, user):
    feeds = [{"x": noise(*shape), "k": np.array(0)} for shape in [(2, 3, 1), (2, 3, 3), (0, 3, 1)]]
    constants = {"one": ints(1), "two": ints(2), "back": ints(0), "row": noise(3)}
    model = graph(SQUEEZE_IF_ONE + user, feeds[0], free={"x": "n . t"}, **constants)
    shop.check(model, *feeds)


def test_a_rank_that_the_next_nodes_cannot_take_costs_nothing(shop):
    feeds = {"x": noise(4, 3, 1)}
    constants = {"one": ints(1), "two": ints(2), "w": noise(3, 5)}
    model = graph(SQUEEZE_IF_ONE + "[g] y = Gemm (t, w)", feeds, free={"x": "n . t"}, **constants)
    artifact = shop.compile(model)
    assert len(shop.strategies(artifact, feeds)) == 1
    session = onnxc.Session(artifact)
    assert session.get_outputs()[0].shape == ["n", 5]
    assert_same(session.run(None, feeds), [feeds["x"][..., 0] @ constants["w"]])
    with pytest.raises(onnxc.InvalidError, match="cannot squeeze a dimension of 2"):
        session.run(None, {"x": noise(4, 3, 2)})


def test_an_old_op_is_converted_for_each_rank(shop):
    body = """
        t = If (c) <then_branch = a () => (u) { u = Flatten <axis = 2> (x) },
                    else_branch = b () => (v) { v = Identity (x) }>
        y = Softmax (t)
    """
    feeds = [{"c": c, "x": noise(2, 3, 4)} for c in (YES, NO)]
    shop.check(graph(body, feeds[0], opset=11), *feeds)


@pytest.mark.parametrize("depth", [0, 1])
def test_an_invalid_branch_fails_only_the_run_that_takes_it(shop, depth):
    body = """
        [choice] y = If (c) <then_branch = a () => (u) { u = Neg (x) },
                             else_branch = b () => (v) { ["{r}"] v = Reshape (x, five) }>
    """
    if depth:
        body = f"""
            z = If (d) <then_branch = p () => (y) {{ {body} }},
                        else_branch = q () => (w) {{ w = Abs (x) }}>
            y = Identity (z)
        """.replace("y = If", "inner = If").replace("=> (y)", "=> (inner)")
    feeds = {"c": YES, "d": YES, "x": noise(2, 3)}
    source = shop.save(graph(body, feeds, five=ints(5)))
    assert "its else_branch will fail" in shop.cli("compile", source, "-o", "model.so")
    session = onnxc.Session(shop.folder / "model.so")
    with pytest.raises(onnxc.InvalidError, match=r"'choice'.*'\{r\}'.*cannot reshape 6 elements"):
        session.run(None, feeds | {"c": NO})
    assert_same(session.run(None, feeds), [-feeds["x"]])


def test_two_invalid_branches_are_refused(shop):
    body = """
        y = If (c) <then_branch = a () => (u) { u = Reshape (x, five) },
                    else_branch = b () => (v) { v = Add (x, z) }>
    """
    model = graph(body, {"c": YES, "x": noise(2, 3), "z": noise(2)}, five=ints(5))
    message = shop.refusal(model, status=1)
    assert "cannot reshape" in message
    assert "do not broadcast" in message


def test_sizes_that_are_negative_in_the_other_branch_do_no_harm(shop):
    body = """
        e = Softmax (x)
        t = If (c) <then_branch = a () => (u) {
                        p = Conv (e, w)  q = Softmax (p)  u = ReduceMax (q) },
                    else_branch = b () => (v) { s = LogSoftmax (e)  v = ReduceMax (s) }>
        r = Softmax <axis = 1> (e)  m = Mul (r, t)  k = Softmax (m)  y = Add (k, e)
    """
    feeds = [{"c": YES, "x": noise(1, 16, 120)}, {"c": NO, "x": noise(1, 16, 20)}]
    shop.check(graph(body, feeds[0], free={"x": ". . n"}, w=noise(64, 16, 99) / 40), *feeds)


# ---- Squeeze


@pytest.mark.parametrize("user", ["y = Identity (t)", "y = Add (t, row)", "y = Softmax (t)"])
def test_squeeze_drops_the_sizes_that_turn_out_to_be_one(shop, user):
    shapes = [(2, 1, 3, 4), (1, 1, 3, 4), (2, 1, 1, 4), (1, 1, 1, 4), (3, 1, 0, 4)]
    feeds = [{"x": noise(*shape)} for shape in shapes]
    shop.check(
        graph(f"t = Squeeze (x)  {user}", feeds[0], free={"x": "a . b"}, row=noise(4)), *feeds
    )


@pytest.mark.quick
def test_squeeze_of_a_size_that_depends_on_data(shop):
    body = "places = NonZero (x)  t = Squeeze (places)  y = Gather (table, t)"
    feeds = [{"x": floats(*values)} for values in [(0, 1, 1), (0, 0, 1), (0, 0, 0)]]
    shop.check(graph(body, feeds[0], table=noise(3, 2)), *feeds)


# ---- Loops


@pytest.mark.parametrize("step", ["Add (u, row)", "Unsqueeze (u, zero)", "Squeeze (u)"])
def test_a_trip_may_change_the_rank_of_what_it_carries(shop, step):
    body = f"""
        y = Loop (m, "", x) <body = g (int64 i, bool c, u) => (bool d, v) {{
            d = Identity (c)  v = {step}
        }}>
    """
    feeds = [{"m": np.array(m), "x": floats(2)} for m in (0, 1, 3)]
    shop.check(graph(body, feeds[0], row=noise(2, 3), zero=ints(0)), *feeds)


def test_a_rank_that_grows_too_far_fails_the_run(shop):
    body = """
        y = Loop (m, "", x) <body = g (int64 i, bool c, u) => (bool d, v) {
            d = Identity (c)  v = Unsqueeze (u, zero)
        }>
    """
    feeds = {"m": np.array(8), "x": floats(2)}
    with pytest.raises(onnxc.InvalidError, match="rank 9"):
        shop.session(graph(body, feeds, zero=ints(0))).run(None, feeds)


def test_a_loop_collects_values_of_open_rank(shop):
    body = """
        y = Loop (m, "") <body = g (int64 i, bool c) => (bool d, v) {
            d = Identity (c)  row = Gather (x, i)  v = Squeeze (row)
        }>
    """
    feeds = [{"m": np.array(2), "x": noise(2, *shape)} for shape in [(3, 4), (1, 4), (1, 1)]]
    shop.check(graph(body, feeds[0], free={"x": ". a b"}), *feeds)


# ---- Inputs


def test_inputs_may_have_no_rank(shop):
    shapes = [((), ()), ((3,), (2, 1)), ((2, 1, 3, 2), (2,)), ((0, 2), ())]
    feeds = [{"a": np.asarray(noise(*a)), "b": np.asarray(noise(*b, seed=1))} for a, b in shapes]
    body = "s = Sub (a, b)  y = Relu (s)  z = Transpose (a)"
    model = without_ranks(graph(body, feeds[0], outputs="y z"), "a", "b")
    artifact = shop.check(model, *feeds)
    with pytest.raises(onnxc.InvalidError, match=r"rank 9, .* --shape"):
        onnxc.Session(artifact).run(None, {"a": noise(*[1] * 9), "b": noise(1)})


def test_an_input_gets_the_only_rank_that_its_nodes_can_take(shop):
    feeds = {"x": noise(2, 3, 8, 9)}
    model = without_ranks(graph("r = Relu (x)  y = Conv (r, w)", feeds, w=noise(4, 3, 3, 3)), "x")
    artifact = shop.check(model, feeds)
    assert onnxc.Session(artifact).get_inputs()[0].shape == ["x_0", "x_1", "x_2", "x_3"]


@pytest.mark.parametrize(
    ("op", "lists"),
    [
        ("Reshape", [(6,), (3, 2), (1, -1, 3)]),
        ("Expand", [(), (3,), (4, 2, 3)]),
        ("Unsqueeze", [(0,), (1, -1)]),
        ("ReduceMax <keepdims = 0>", [(1,), (0, 1), ()]),
        ("Pad", [(1, 0, 0, 2)]),
    ],
)
def test_a_list_that_decides_a_shape_may_have_any_length(shop, op, lists):
    feeds = [{"x": noise(2, 3), "given": ints(*values)} for values in lists]
    shop.check(graph(f"y = {op} (x, given)", feeds[0], free={"given": "n"}), *feeds)


def test_items_may_have_no_rank(shop):
    model = parse(
        """g (seq(float[]) s) => (y, z) {
            y = SequenceAt (s, k)  z = ConcatFromSequence <axis = -1> (s)
        }""",
        k=np.array(0),
    )
    shop.check(model, {"s": [noise(2, 3), noise(2, 1)]}, {"s": [noise(4)]})


def test_the_command_line_and_the_header_take_open_ranks(shop):
    feeds = {"x": noise(2, 1, 3)}
    model = without_ranks(graph("y = Squeeze (x)", feeds), "x")
    shop.cli("compile", shop.save(model), "-o", "open.so")
    shop.cli("run", "open.so", *shop.input_flags(feeds), "--output-dir=.")
    assert_same([np.load(shop.folder / "output_0.npy")], reference(model, feeds))
    assert "no fixed rank" in shop.cli("bench", "open.so", status=2)

    (shop.folder / "main.c").write_text("""
        #include "open.h"
        int main(void) {
          const float data[] = {1, 2};
          const int64_t shape[] = {1, 2, 1};
          onnxc_value x = onnxc_input(ONNXC_FLOAT, 3, shape, data), y = onnxc_output(NULL, 0);
          onnxc_context *context;
          if (onnxc_create(open_model(), NULL, &context) || open_run(context, &x, &y))
            return 1;
          return y.rank != 1 || y.shape[0] != 2 || ((const float *)y.data)[1] != 2;
        }
    """)
    build = [compiler("gcc", "clang"), *STRICT, "main.c", "./open.so", "-Wl,-rpath,.", "-o", "main"]
    subprocess.run(build, cwd=shop.folder, check=True)
    subprocess.run("./main", cwd=shop.folder, check=True)


def test_a_node_with_many_inputs_of_no_rank_is_refused(shop):
    model = parse(
        """g (int32[] bins, int32[] length, int32[] rate, float[] low, float[] high) => (float[] y)
        { y = MelWeightMatrix (bins, length, rate, low, high) }"""
    )
    assert "inputs have an unknown rank" in shop.refusal(model, status=3)

"""Inlining together with version conversion, and If."""

import numpy as np
import onnx
import onnx.parser
import pytest

import onnxc
from harness import assert_same, graph, ints, noise

X = {"x": noise(2, 3, 4)}
x = X["x"]


def function(text, opset=18, header=""):
    imports = f'opset_import: ["" : {opset}, "l" : 1]'
    return onnx.parser.parse_function(f'<domain: "l", {header} {imports}> {text}')


def caller(body, *functions, feeds=X, **options):
    model = graph(body, feeds, opset=18, **options)
    model.opset_import.append(onnx.helper.make_opsetid("l", 1))
    model.functions.extend(functions)
    return model


def softmax_from_axis_1(value):
    powers = np.exp(value)
    return powers / powers.sum(axis=(1, 2), keepdims=True)


def test_an_attribute_is_the_callers_or_the_default_or_absent(shop):
    body = "{ b = LeakyRelu <alpha: float = @slope> (a) }"
    model = caller(
        "p = l.leak <slope = 0.25> (x)  q = l.leak (x)  r = l.bare (x)",
        function(f"leak <slope: float = 0.5> (a) => (b) {body}"),
        function(f"bare <slope> (a) => (b) {body}"),
        outputs="p q r",
    )
    shop.check(model, X, expected=[np.maximum(x, slope * x) for slope in (0.25, 0.5, 0.01)])


def test_a_function_of_an_old_opset_is_converted_at_each_call(shop):
    soft = function("soft (a) => (b) { b = Softmax (a) }", opset=11)
    model = caller("t = l.soft (x)  u = Neg (t)  y = l.soft (u)", soft, free={"x": "n"})
    shop.check(model, X, expected=[softmax_from_axis_1(-softmax_from_axis_1(x))])
    assert "Softmax of opset 11, the model imports opset 18" in shop.refusal(
        model, "--no-convert", status=1
    )


def test_a_function_of_a_newer_opset_is_not_converted_down(shop):
    model = caller("y = l.f (x)", function("f (a) => (b) { b = Swish (a) }", opset=24))
    shop.check(model, X, expected=[x / (1 + np.exp(-x))])


@pytest.mark.quick
def test_references_pass_through_nested_calls_and_subgraphs(shop):
    inner = "inner <along> (a) => (b) { b = ReduceSum <axes: ints = @along, keepdims = 0> (a) }"
    outer = """outer <dims> (a, c) => (b) {
        b = If (c) <
            then_branch = t () => (p) { p = l.inner <along: ints = @dims> (a) },
            else_branch = e () => (q) { q = ReduceMax <axes: ints = @dims, keepdims = 0> (a) }>
    }"""
    feeds = [X | {"c": np.array(flag)} for flag in (True, False)]
    model = caller(
        "y = l.outer <dims = [1]> (x, c)", function(outer, 11), function(inner, 11), feeds=feeds[0]
    )
    shop.check(model, feeds[0], expected=[x.sum(axis=1)])
    shop.check(model, feeds[1], expected=[x.max(axis=1)])


def test_inputs_and_outputs_may_be_empty_left_off_or_passed_back(shop):
    clip = function("f (a, lo, hi) => (a, b, c) { b = Clip (a, lo, hi)  c = Neg (a) }")
    model = caller(
        'p, q = l.f (x, "", top)  "", r = l.f (x)', clip, outputs="p q r", top=np.float32(0)
    )
    shop.check(model, X, expected=[x, np.minimum(x, 0), x])


def test_overloads_are_different_functions(shop):
    functions = [
        function(f"f (a) => (b) {{ b = {op} (a) }}", header=f'overload: "{op}",')
        for op in ("Neg", "Abs")
    ]
    shop.check(
        caller("p = l.f:Neg (x)  q = l.f:Abs (x)", *functions, outputs="p q"),
        X,
        expected=[-x, abs(x)],
    )


def test_the_ep_decides_between_its_fused_op_and_the_models_function(shop):
    own = onnx.parser.parse_function(
        '<domain: "ai.onnx", opset_import: ["" : 20]> Gelu (a) => (b) { b = Relu (a) }'
    )
    model = graph("y = Gelu (x)", X, opset=20)
    model.functions.append(own)
    assert shop.trace(model)["functions"] == "no matches\n"
    assert_same(shop.session(model, "--ep=portable").run(None, X), [np.maximum(x, 0)])


def test_a_cycle_is_named(shop):
    functions = [function(f"{f} (a) => (b) {{ b = l.{g} (a) }}") for f, g in ("fg", "gh", "hg")]
    assert "in a cycle: l.g -> l.h -> l.g" in shop.refusal(
        caller("y = l.f (x)", *functions), status=1
    )


def test_a_problem_inside_a_function_names_the_call(shop):
    model = caller(
        "[call] y = l.f (x)", function("f (a) => (b) { [inner] b = Softmax <axis = 7> (a) }")
    )
    assert "node 'call/inner' (Softmax, opset 18): axis 7" in shop.refusal(model, status=1)
    model.functions[0].opset_import[0].version = 99
    assert "opset 99 of ai.onnx" in shop.refusal(model, status=3)


def chain(depth, calls):
    bodies = ["b = Neg (a)"] + [calls.format(f"l.f{level}") for level in range(depth)]
    return caller(
        f"y = l.f{depth} (x)",
        *(function(f"f{i} (a) => (b) {{ {body} }}") for i, body in enumerate(bodies)),
    )


def test_calls_nest_thousands_deep(shop):
    assert_same(shop.session(chain(5000, "b = {0} (a)")).run(None, X), [-x])


def test_calls_that_double_at_each_level_are_refused_at_once(shop):
    assert "more than 5000000 nodes" in shop.refusal(
        chain(80, "t = {0} (a)  b = {0} (t)"), status=3
    )


@pytest.mark.one_quick_case
@pytest.mark.parametrize(
    ("body", "opset", "constants"),
    [
        ("y = Hardmax (x)", 11, {}),
        ("y = Resize (x, s)", 10, {"s": np.float32([1, 1, 0.6, 2.5])}),
        ('y = Resize <mode = "linear"> (x, s)', 10, {"s": np.float32([1, 1, 2, 0.5])}),
        ("y = Upsample <scales = [1.0, 1.0, 2.0, 3.0]> (x)", 7, {}),
        ("y = Clip <min = -0.5> (x)", 7, {}),
        ("y = Pad <pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 3.0> (x)", 7, {}),
        ("y = Slice <starts = [1], ends = [-1], axes = [3]> (x)", 7, {}),
    ],
)
def test_old_ops_keep_their_meaning(shop, body, opset, constants):
    feeds = {"x": noise(1, 2, 5, 4)}
    shop.check(graph(body, feeds, opset, **constants), feeds)


def test_group_normalization_before_opset_21_scales_by_group(shop):
    feeds, scale, bias = {"x": noise(2, 6, 5)}, noise(2), noise(2, seed=1)
    groups = feeds["x"].reshape(2, 2, 15)
    normal = (groups - groups.mean(-1, keepdims=True)) / np.sqrt(
        groups.var(-1, keepdims=True) + 1e-5
    )
    expected = (normal * scale[:, None] + bias[:, None]).reshape(2, 6, 5)
    model = graph("y = GroupNormalization <num_groups = 2> (x, s, b)", feeds, 18, s=scale, b=bias)
    shop.check(model, feeds, expected=[expected])


BRANCHES = """
    e = Exp (x)
    y, z = If (c) <
        then_branch = t () => (p, same) {
            m = MatMul (e, w)  p = Reshape (m, whole)  same = Identity (e)
        },
        else_branch = f () => (q, r) {
            q = Identity (zeros)
            r = If (d) <then_branch = u () => (a) { a = Neg (e) },
                        else_branch = v () => (b) { b = Abs (x) }>
        }>
"""


@pytest.mark.quick
def test_if_runs_only_its_branch_and_checks_only_that(shop):
    def feed(rows, c, d):
        return {"x": noise(rows, 4), "c": np.array(c), "d": np.array([d])}

    constants = {"w": noise(4, 20), "whole": ints(60), "zeros": np.zeros(60, np.float32)}
    model = graph(BRANCHES, feed(3, True, True), outputs="y z", free={"x": "n"}, **constants)
    artifact = shop.check(
        model, feed(3, True, False), feed(5, False, True), feed(200, False, False)
    )
    with pytest.raises(onnxc.InvalidError, match="cannot reshape 100 elements"):
        onnxc.Session(artifact).run(None, feed(5, True, True))


def test_an_if_on_a_known_condition_is_its_branch(shop):
    body = """
        last = Shape <start = -1> (x)
        is_one = Equal (last, one)
        y = If (is_one) <then_branch = t () => (p) { p = Squeeze (x, axis) },
                         else_branch = e () => (q) { q = Neg (x) }>
    """
    model = graph(body, X, one=ints(1), axis=ints(2))
    artifact = shop.check(model, X, expected=[-x])
    assert shop.strategies(artifact, X) == ["loops"]


@pytest.mark.quick
def test_hundreds_of_launches_run_in_order(shop):
    steps = " ".join(f"v{i + 1} = l.step (v{i})" for i in range(150))
    step = function("step (a) => (b) { t = Softmax <axis = -1> (a)  b = Add (a, t) }")
    shop.check(caller(f"v0 = Neg (x)  {steps}  y = Neg (v150)", step), X, tolerance=1e-4)

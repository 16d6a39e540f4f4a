"""Models that look like what a rule, the evaluator or an upgrade expects, and are not."""

import math

import numpy as np
import onnx
import pytest

from harness import floats, graph, ints, noise, parse

pytestmark = pytest.mark.one_quick_case

INVALID, UNSUPPORTED = 1, 3


def test_an_element_behind_a_part_of_free_length_is_not_known(shop):
    body = """n = Shape (x)  head = Slice (list, zero, n)  tail = Slice (list, n, five)
              all = Concat <axis = 0> (head, mark, tail)  y = Gather (all, zero)"""
    constants = {"list": ints(1, 2, 3, 4, 5), "mark": ints(77), "zero": ints(0), "five": ints(5)}
    model = graph(body, {"x": noise(2)}, free={"x": "n"}, **constants)
    shop.check(model, {"x": noise(2)}, {"x": noise(0)})


def test_a_gelu_with_a_tensor_in_place_of_its_one(shop):
    body = "a = Div (x, root)  e = Erf (a)  s = Add (e, z)  m = Mul (x, s)  y = Mul (m, half)"
    feeds = {"x": noise(4), "z": noise(4, seed=1)}
    shop.check(graph(body, feeds, root=np.float32(2**0.5), half=np.float32(0.5)), feeds)


def test_weights_that_data_picks_are_not_packed_ahead_of_it(shop):
    body = """a = MatMul (x, A)  set = NonZero (flags)  count = Size (set)
              B = Gather (table, count)  b = MatMul (x, B)  c = MatMul (x, C)  y = Sum (a, b, c)"""
    feeds = {"x": noise(2, 4), "flags": ints(1, 0, 1)}
    model = graph(body, feeds, A=noise(4, 4), C=noise(4, 4, seed=1), table=noise(9, 4, 4))
    shop.check(model, feeds)


@pytest.mark.parametrize(("size", "factor"), [(1, np.inf), (1e20, 1e20)])
def test_a_huge_factor_stays_out_of_the_weights(shop, size, factor):
    feeds = {"x": noise(3, 4) / np.float32(size)}
    constants = {"w": noise(4, 2) * np.float32(size), "g": floats(factor, 1)}
    shop.check(graph("p = MatMul (x, w)  y = Mul (p, g)", feeds, **constants), feeds)


def test_scores_divided_by_a_number_whose_inverse_is_denormal(shop):
    body = "s = MatMul (q, k)  m = Div (s, huge)  p = Softmax (m)  y = MatMul (p, v)"
    feeds = {
        "q": noise(1, 2, 5, 8) * np.float32(1e18),
        "k": noise(1, 2, 8, 5) * np.float32(1e19),
        "v": noise(1, 2, 5, 8, seed=1),
    }
    shop.check(graph(body, feeds, huge=np.float32(1e38)), feeds)


def test_the_first_tile_refuses_a_count_that_is_a_free_size(shop):
    body = "n = Shape (z)  count = Min (n, four)  y = Tile (x, count, zero)"
    feeds = {"x": noise(3), "z": noise(2)}
    model = graph(body, feeds, opset=1, free={"z": "n"}, four=ints(4), zero=ints(0))
    assert "needs the value of its input 'tiles'" in shop.refusal(model, status=UNSUPPORTED)


def test_a_list_of_graphs_is_not_a_body(shop):
    model = graph('y = Scan <num_scan_inputs = 1> ("", x)', {"x": noise(1, 3, 2)}, opset=8)
    body = parse("b (float[2] a) => (float[2] o) { o = Neg (a) }").graph
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("body", [body]))
    assert "'body' should be of type GRAPH" in shop.refusal(model, status=INVALID)


def test_ops_are_hoisted_over_a_bounded_number_of_views(shop):
    steps = [
        f"t{i} = Transpose <perm = [1, 0, 2]> (v{i})  r{i} = Reshape (t{i}, shape)"
        f"  v{i + 1} = Neg (r{i})"
        for i in range(11)
    ]
    feeds = {"v0": noise(2, 3, 4)}
    shop.check(graph("  ".join(steps), feeds, outputs="v11", shape=ints(2, 3, 4)), feeds)


def test_a_gelu_of_doubles_keeps_constants_that_were_rounded(shop):
    body = "a = Div (x, root)  e = Erf (a)  s = Add (e, one)  m = Mul (x, s)  y = Mul (m, half)"
    x, root = noise(16).astype(float), float(np.float32(2**0.5))
    expected = [0.5 * x * (1 + np.vectorize(math.erf)(x / root))]
    model = graph(body, {"x": x}, root=root, one=1.0, half=0.5)
    shop.check(model, {"x": x}, expected=expected, tolerance=1e-14)


def test_scores_behind_a_long_chain_of_scalings(shop):
    steps = [f"s{i + 1} = Mul (s{i}, c)" for i in range(40)]
    body = f"s0 = MatMul (q, k)  {'  '.join(steps)}  p = Softmax (s40)  y = MatMul (p, q)"
    feeds = {"q": noise(1, 2, 5, 8), "k": noise(1, 2, 8, 5)}
    shop.check(graph(body, feeds, c=np.float32(0.99)), feeds)

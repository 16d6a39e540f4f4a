"""One artifact for every size, and an error for the sizes that cannot be."""

import numpy as np
import pytest

import onnxc
from harness import assert_same, graph, ints, noise, reference

pytestmark = pytest.mark.one_quick_case

ATTENTION = """
    shape = Shape (x)
    lead = Slice (shape, zero, two)
    by_head = Concat <axis = 0> (lead, heads)
    projected = MatMul (x, w)
    split = Reshape (projected, by_head)
    q = Transpose <perm = [0, 2, 1, 3]> (split)
    k = Transpose <perm = [0, 2, 3, 1]> (split)
    scores = MatMul (q, k)
    weights = Softmax (scores)
    mixed = MatMul (weights, q)
    by_token = Transpose <perm = [0, 2, 1, 3]> (mixed)
    y = Reshape (by_token, shape)
"""


def attention(feeds):
    constants = {"zero": ints(0), "two": ints(2), "heads": ints(3, 8), "w": noise(24, 24) / 8}
    return graph(ATTENTION, feeds, free={"x": "batch seq"}, **constants)


def test_attention_runs_at_every_batch_and_length(shop):
    feeds = [{"x": noise(b, s, 24)} for b, s in [(1, 1), (3, 50), (2, 7), (1, 300), (4, 16)]]
    shop.check(attention(feeds[0]), *feeds)


def test_two_free_dimensions_broadcast_as_they_turn_out(shop):
    feeds = [
        {"a": noise(m), "b": noise(n, seed=1)} for m, n in [(1, 40), (40, 1), (40, 40), (0, 1)]
    ]
    model = graph("y = Sub (a, b)", feeds[0], free={"a": "m", "b": "n"})
    artifact = shop.check(model, *feeds)
    with pytest.raises(onnxc.InvalidError, match=r"'Sub#0': cannot broadcast .* m = 2, n = 3"):
        onnxc.Session(artifact).run(None, {"a": noise(2), "b": noise(3)})


def test_a_sequence_longer_than_its_position_table_is_an_error(shop):
    body = "n = Shape <end = 1> (x)  p = Slice (table, zero, n)  y = Add (x, p)"
    model = graph(body, {"x": noise(1, 4)}, free={"x": "seq"}, table=noise(8, 4), zero=ints(0))
    artifact = shop.check(model, {"x": noise(1, 4)}, {"x": noise(8, 4)})
    with pytest.raises(onnxc.InvalidError, match="'Add#2': cannot broadcast a dimension of 8 to 9"):
        onnxc.Session(artifact).run(None, {"x": noise(9, 4)})


def test_sizes_can_be_data(shop):
    body = """
        shape = Shape (x)
        n = Gather (shape, zero)
        steps = Range (zero, n, one)
        real = Cast <to = 1> (shape)
        is_one = Equal (shape, one)
    """
    feeds = [{"x": noise(1, 3)}, {"x": noise(70, 1)}]
    numbers = {"zero": np.int64(0), "one": np.int64(1)}
    shop.check(
        graph(body, feeds[0], outputs="shape steps real is_one", free={"x": "a b"}, **numbers),
        *feeds,
    )


def test_a_reshape_that_does_not_divide_is_an_error(shop):
    model = graph("y = Reshape (x, to)", {"x": noise(3)}, free={"x": "n"}, to=ints(-1, 3))
    artifact = shop.check(model, {"x": noise(12)})
    with pytest.raises(onnxc.InvalidError, match="cannot reshape 7 elements"):
        onnxc.Session(artifact).run(None, {"x": noise(7)})


def test_a_result_too_large_to_count_is_an_error(shop):
    body = "s = Shape (x)  t = Concat <axis = 0> (s, s, s, s)  y = Expand (x, t)"
    session = shop.session(graph(body, {"x": noise(1)}, free={"x": "n"}))
    with pytest.raises(onnxc.InvalidError, match="too large"):
        session.run(None, {"x": noise(2**16)})


def test_dimensions_can_be_pinned_bounded_and_renamed(shop):
    model = graph("y = Relu (x)", {"x": noise(1, 2, 3)}, free={"x": "a b"})
    bounded = shop.session(model, "--dim", "a=4", "--dim", "b=2..5")
    assert bounded.get_inputs()[0].shape == [4, "b", 3]
    with pytest.raises(onnxc.InvalidError, match=r"'x' has shape \[4, 6, 3\].* b from 2 to 5"):
        bounded.run(None, {"x": noise(4, 6, 3)})
    assert shop.session(model, "--shape", "x=7x9").get_outputs()[0].shape == [7, 9]
    assert shop.session(model, "--shape", "x=max,9").get_outputs()[0].shape == ["max", 9]


def test_many_inputs_may_each_have_a_batch_of_their_own(shop):
    count = 40
    body = "".join(f"s{i + 1} = Add (s{i}, x{i})  " for i in range(count))
    feeds = {f"x{i}": noise(3 if i % 7 == 5 else 1, 2, seed=i) for i in range(count)}
    free = {name: f"unk__{i}" for i, name in enumerate(feeds)}
    model = graph(body, feeds, outputs=f"s{count}", free=free, s0=noise(2))
    assert_same(shop.session(model).run(None, feeds), reference(model, feeds))


def test_strided_branches_may_rejoin_again_and_again(shop):
    stage = """
        a# = MaxPool <kernel_shape = [2], strides = [2]> (v#)
        b# = MaxPool <kernel_shape = [3], strides = [2], pads = [1, 1]> (v#)
        c# = Add (a#, b#)  u# = ConvTranspose <strides = [2], pads = [1, 0]> (c#, w)
        d# = Pad (u#, pads)  v@ = Add (d#, v#)
    """
    body = "".join(stage.replace("#", str(i)).replace("@", str(i + 1)) for i in range(12))
    feeds = [{"v0": noise(1, 1, n)} for n in (8, 30)]
    constants = {"w": noise(1, 1, 2) / 4, "pads": ints(0, 0, 1, 0, 0, 0)}
    model = graph(body, feeds[0], outputs="v12", free={"v0": ". . n"}, **constants)
    artifact = shop.check(model, *feeds)
    assert "?" not in onnxc.Session(artifact).get_outputs()[0].shape


@pytest.mark.parametrize(
    ("start", "limit", "delta"),
    [
        (0, 2**62, 2**60),
        (-(2**63), 2**63 - 1, 2**62),
        (2**63 - 1, -(2**63), -(2**63)),
        (2**60, 2**60 + 5, 2),
        (2**62, -(2**62), 1),
    ],
)
def test_a_range_of_large_numbers_has_its_true_length(check, start, limit, delta):
    operands = {"a": np.array(start), "b": np.array(limit), "c": np.array(delta)}
    check("y = Range (a, b, c)", operands, expected=[ints(*range(start, limit, delta))])


@pytest.mark.parametrize(
    ("body", "given"),
    [
        ("y = ConstantOfShape (given)", ints(0, 2**50)),
        ("y = Pad (x, given)", ints(2**50, -(2**50) + 1)),
        ("y = Range (zero, given, one)", np.array(2**50)),
    ],
)
def test_a_size_beyond_the_limit_fails_the_run(shop, body, given):
    feeds = {"x": noise(3), "given": given}
    session = shop.session(graph(body, feeds, zero=np.array(0), one=np.array(1)))
    with pytest.raises(onnxc.InvalidError, match="too large"):
        session.run(None, feeds)

"""The names that a file gives to dimensions are hints."""

import numpy as np
import pytest

import onnxc
from harness import assert_same, graph, ints, noise, reference

YES, NO = np.array(True), np.array(False)


@pytest.mark.parametrize(
    ("body", "shapes"),
    [
        ("y = Concat <axis = 0> (a, b)", [(2, 4), (3, 4)]),
        ("t = Transpose (b)  y = MatMul (a, t)", [(2, 4), (3, 4)]),
        ("y = Sub (a, b)", [(1, 4), (3, 4)]),
        ("y = Sub (a, b)", [(3, 4), (1, 4)]),
        ("s = Shape (a)  y = Slice (b, zeros, s)", [(2, 4), (3, 4)]),
    ],
)
def test_one_name_may_stand_for_two_sizes(shop, body, shapes):
    differing = {"a": noise(*shapes[0]), "b": noise(*shapes[1], seed=1)}
    agreeing = {"a": noise(40, 4), "b": noise(40, 4, seed=1)}
    model = graph(body, differing, free={"a": "n", "b": "n"}, zeros=ints(0, 0))
    shop.check(model, differing, agreeing)


@pytest.mark.parametrize("name", ["side", "None", "*", "-1"])
def test_the_axes_of_one_input_may_differ(shop, name):
    feeds = {"x": noise(2, 3, 5, 8)}
    free = {"x": f"{name} . {name} {name}"}
    model = graph("y = Conv (x, w)", feeds, free=free, w=noise(4, 3, 3, 3))
    artifact = shop.check(model, feeds)
    shown = ["side", 3, "side", "side"] if name == "side" else ["x_0", 3, "x_2", "x_3"]
    assert onnxc.Session(artifact).get_inputs()[0].shape == shown


def test_users_see_each_name_once(shop):
    feeds = {"a": noise(2, 4), "b": noise(2, 4)}
    artifact = shop.compile(
        graph("y = Add (a, b)", feeds, free={"a": "n", "b": "n"}), "--dim=n=1..8"
    )
    assert onnxc.Session(artifact).get_outputs()[0].shape == ["n", 4]
    assert shop.cli("inspect", artifact).count("dimension") == 1
    assert artifact.with_suffix(".h").read_text().count("int64_t dim_") == 1
    with pytest.raises(onnxc.InvalidError, match="n from 1 to 8"):
        onnxc.Session(artifact).run(None, {"a": noise(1, 4), "b": noise(9, 4)})


@pytest.mark.quick
def test_sizes_of_one_name_may_agree_or_be_broadcast(shop):
    feeds = [
        {"a": noise(*a), "b": noise(*b, seed=1)}
        for a, b in [((3, 70), (3, 70)), ((3, 70), (3, 1)), ((1, 70), (3, 70)), ((3, 1), (1, 1))]
    ]
    model = graph("y = Sub (a, b)", feeds[0], free={"a": "m n", "b": "m n"})
    shop.check(model, *feeds)


def test_sizes_that_one_branch_needs_equal_may_differ_in_the_other(shop):
    body = """
        y = If (cached) <
            then_branch = a () => (u) { u = Concat <axis = 1> (past, x) },
            else_branch = b () => (v) { v = Neg (x) }>
    """
    feeds = [
        {"cached": YES, "x": noise(2, 3), "past": noise(2, 5)},
        {"cached": NO, "x": noise(2, 3), "past": noise(1, 1)},
    ]
    model = graph(body, feeds[0], free={"x": "batch n", "past": "batch n"})
    artifact = shop.check(model, *feeds)
    session = onnxc.Session(artifact)
    assert session.get_outputs()[0].shape == ["batch", "?"]
    with pytest.raises(onnxc.InvalidError, match="off the axis"):
        session.run(None, feeds[1] | {"cached": YES})


def test_a_state_that_meets_its_namesake_keeps_its_size(shop):
    body = """
        y = Scan (h, x) <num_scan_inputs = 1, body = g (u, step) => (v) { v = Add (u, step) }>
    """
    feeds = {"h": noise(2, 3), "x": noise(4, 2, 3)}
    model = graph(body, feeds, free={"h": "batch", "x": "time batch"})
    artifact = shop.check(model, feeds)
    assert onnxc.Session(artifact).get_outputs()[0].shape == ["batch", 3]


LAYER = """
    k# = Concat <axis = 2> (past_k#, x#)  v# = Concat <axis = 2> (past_v#, x#)
    t# = Transpose <perm = [0, 1, 3, 2]> (k#)  s# = MatMul (x#, t#)  m# = Add (s#, bias)
    p# = Softmax (m#)  x@ = MatMul (p#, v#)
"""
# The mask takes its batch from the tokens and its length from the first cache, as GPT-2's does.
MASK = """
    batch = Shape <end = 1> (x0)  seq = Shape <start = 2, end = 3> (x0)
    past = Shape <start = 2, end = 3> (past_k0)  total = Add (past, seq)
    to = Concat <axis = 0> (batch, ones, total)  bias = Reshape (mask, to)
"""


def decoder_feeds(layers, past, seq, batch=2):
    feeds = {"x0": noise(batch, 2, seq, 8), "mask": noise(batch, past + seq)}
    for i in range(layers):
        for seed, kind in enumerate("kv"):
            feeds[f"past_{kind}{i}"] = noise(batch, 2, past, 8, seed=2 * i + seed)
    return feeds


def decoder(layers, past_dims, mask_dims):
    feeds = decoder_feeds(layers, 1, 1)
    body = MASK + "".join(
        LAYER.replace("#", str(i)).replace("@", str(i + 1)) for i in range(layers)
    )
    free = dict.fromkeys(feeds, past_dims) | {"x0": "batch . seq", "mask": mask_dims}
    return graph(body, feeds, outputs=f"x{layers}", free=free, ones=ints(1, 1))


@pytest.mark.one_quick_case
@pytest.mark.parametrize(
    ("past_dims", "mask_dims"),
    [("batch . past", "batch total"), ("? ? ? ?", "batch ?"), ("batch . seq", "batch seq")],
)
def test_a_decoder_is_fused_whatever_its_dimensions_are_called(shop, past_dims, mask_dims):
    model = decoder(6, past_dims, mask_dims)
    session = shop.session(model)
    for feeds in decoder_feeds(6, 5, 1), decoder_feeds(6, 0, 3, batch=1):
        assert_same(session.run(None, feeds), reference(model, feeds))
    assert "6 matches" in shop.trace(model)["attention"]
    with pytest.raises(onnxc.InvalidError):
        session.run(None, decoder_feeds(6, 5, 1) | {"past_k3": noise(2, 2, 4, 8)})


def test_keys_and_values_that_are_inputs_are_fused(shop):
    body = """
        t = Transpose <perm = [0, 1, 3, 2]> (k)  s = MatMul (q, t)  m = Add (s, mask)
        p = Softmax (m)  y = MatMul (p, v)
    """
    feeds = {"mask": noise(3, 1, 1, 7), "q": noise(3, 2, 5, 8)}
    feeds |= {"k": noise(3, 2, 7, 8), "v": noise(3, 2, 7, 8, seed=1)}
    free = dict.fromkeys(feeds, "batch . seq") | {"mask": "batch . . seq"}
    model = graph(body, feeds, free=free)
    shop.check(model, feeds)
    assert "1 match" in shop.trace(model)["attention"]


def test_a_mask_may_have_a_batch_of_one(shop):
    body = """
        t = Transpose <perm = [0, 1, 3, 2]> (x)  s = MatMul (x, t)  m = Add (s, mask)
        p = Softmax (m)  y = MatMul (p, x)
    """
    feeds = [{"mask": noise(batch, 1, 1, 5), "x": noise(3, 2, 5, 8)} for batch in (1, 3)]
    model = graph(body, feeds[0], free={"mask": "batch . . seq", "x": "batch . seq"})
    artifact = shop.check(model, *feeds)
    assert shop.strategies(artifact, feeds[0]) == ["attention.tiles"]


def test_layers_with_lengths_of_their_own_share_kernels(shop):
    count = 12
    feeds = {f"x{i}": noise(i + 1, 5) for i in range(count)}
    body = "".join(f"y{i} = Softmax (x{i})  " for i in range(count))
    outputs = " ".join(f"y{i}" for i in range(count))
    model = graph(body, feeds, outputs=outputs, free=dict.fromkeys(feeds, "?"))
    shop.check(model, feeds)
    shop.cli("compile", shop.save(model), "-o", "ir.mlir", "--stop-after=bufferize")
    assert (shop.folder / "ir.mlir").read_text().count("plan.kernel ") < count / 2

"""Models that a budget splits along their free dimensions, against ONNX Runtime."""

import json
import random

import numpy as np
import pytest

import onnxc
from harness import assert_same, floats, graph, ints, noise, noting, reference, sweep
from random_graphs import Network

PADDED = "pads = [1, 1, 1, 1]"
WIDE = 48
IMAGES = [(1, 4, 96, 40), (1, 4, 4, 40), (1, 4, 52, 12)]
FREE_IMAGE = ". . h w", ["--dim=h=4..96", "--dim=w=4..40"], IMAGES
FREE_TOKENS = "n t", ["--dim=n=1..6", "--dim=t=1..80"], [(6, 80, 16), (1, 1, 16), (5, 33, 16)]


def weight(*shape):
    return noise(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)


CONSTANTS = {
    "up": weight(WIDE, 4, 3, 3),
    "mix": weight(WIDE, WIDE, 3, 3),
    "each": weight(WIDE, 1, 5, 5),
    "gate": weight(WIDE, WIDE, 1, 1),
    "down": weight(2, WIDE, 1, 1),
    "both": weight(2, 2 * WIDE, 3, 3),
    "spread": weight(WIDE, 3, 4, 4),
    "twice": floats(1, 1, 2, 2),
    "margins": ints(0, 0, 2, 1, 0, 0, 3, 0),
    "in": weight(16, 256),
    "out": weight(256, 16),
    "key": weight(16, 16),
    "ones": np.ones(16, np.float32),
}
WIDEN = f"a = Conv <{PADDED}> (x, up)  b = Relu (a)"
CASES = {
    "halos": (
        f"""{WIDEN}  c = Conv <group = {WIDE}, dilations = [2, 1], pads = [4, 2, 4, 2]> (b, each)
        d = Conv <strides = [2, 2], {PADDED}> (c, mix)  y = Conv (d, down)""",
        FREE_IMAGE,
    ),
    "pools": (
        f"""{WIDEN}  c = MaxPool <kernel_shape = [3, 3], {PADDED}> (b)
        d = AveragePool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1, {PADDED}> (c)
        y = Conv (d, down)""",
        FREE_IMAGE,
    ),
    "skip connection": (
        f"""{WIDEN}  c = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
        d = Conv <{PADDED}> (c, mix)  e = Resize (d, , twice)
        f = Concat <axis = 1> (b, e)  y = Conv <{PADDED}> (f, both)""",
        FREE_IMAGE,
    ),
    "residual": (
        f"{WIDEN}  c = Conv <{PADDED}> (b, mix)  d = Add (b, c)  y = Conv (d, down)",
        FREE_IMAGE,
    ),
    "global pool": (f"{WIDEN}  c = GlobalMaxPool (b)  y = Conv (c, down)", FREE_IMAGE),
    "squeeze and excite": (
        f"""{WIDEN}  c = GlobalAveragePool (b)  d = Conv (c, gate)  e = Sigmoid (d)
        f = Mul (b, e)  y = Conv (f, down)""",
        FREE_IMAGE,
    ),
    "upsampling": (
        f"""{WIDEN}  c = Resize <mode = "linear"> (b, , twice)
        y = ConvTranspose <strides = [2, 2], {PADDED}> (c, spread)""",
        FREE_IMAGE,
    ),
    "padding": (
        f"{WIDEN}  c = Pad (b, margins)  d = Conv (c, mix)  y = Conv (d, down)",
        FREE_IMAGE,
    ),
    "attention": (
        """k = MatMul (x, key)  kt = Transpose <perm = [0, 2, 1]> (k)  s = MatMul (x, kt)
        p = Softmax (s)  a = MatMul (p, x)  b = LayerNormalization (a, ones)
        c = MatMul (b, in)  d = Gelu (c)  e = MatMul (d, out)  y = Add (b, e)""",
        FREE_TOKENS,
    ),
}


def model_of(name):
    body, (dims, _, shapes) = CASES[name]
    used = {key: value for key, value in CONSTANTS.items() if f" {key})" in body}
    return graph(body, {"x": noise(*shapes[0])}, free={"x": dims}, **used)


def fitted(shop, model, *flags):
    """The artifact, and the bytes of its arena."""
    artifact = shop.compile(model, "--budget-excludes-weights", "--report=r.json", *flags)
    memory = json.loads((shop.folder / "r.json").read_text())["memory"]["cpu"]
    return artifact, memory["activations"] + memory["workspace"]


@pytest.mark.one_quick_case
@pytest.mark.parametrize("name", CASES)
def test_pieces_of_any_size_give_the_whole_result(shop, name):
    model, (_, bounds, shapes) = model_of(name), CASES[name][1]
    whole = fitted(shop, model, *bounds)[1]
    artifact, least = fitted(shop, model, *bounds, "--memory-budget=min")
    assert least <= whole / 3
    for shape in shapes:
        feeds = {"x": noise(*shape)}
        expected = reference(model, feeds)
        needed = onnxc.Session(artifact, threads=1).memory_needed(feeds)
        for budget in needed, needed + least, needed + 2 * whole:
            with noting(f"for the shape {shape} and a budget of {budget}"):
                session = onnxc.Session(artifact, threads=1, memory_budget=budget)
                assert_same(session.run(None, feeds), expected)


def test_a_tensor_is_kept_for_its_near_users_and_computed_again_for_a_far_one(shop):
    body = f"""first = Conv <{PADDED}> (x, up)  b = Conv <{PADDED}> (first, mix)
        c = GlobalAveragePool (b)  d = Mul (b, c)  e = Conv (d, down)
        f = Conv (e, back)  g = Flatten (f)  h = Softmax (g)  i = ReduceMax (h)
        j = Add (b, i)  y = Conv (j, down)"""
    feeds, constants = {"x": noise(1, 4, 96, 96)}, {k: CONSTANTS[k] for k in ("up", "mix", "down")}
    model = graph(body, feeds, free={"x": FREE_IMAGE[0]}, back=weight(WIDE, 2, 1, 1), **constants)
    budget = int(3.5 * 4 * WIDE * 96 * 96)
    artifact, _ = fitted(shop, model, "--dim=h=4..96", "--dim=w=4..96", f"--memory-budget={budget}")
    kernels = json.loads((shop.folder / "r.json").read_text())["kernels"]
    assert sum("Conv#1" in kernel["nodes"] for kernel in kernels) == 2
    assert_same(onnxc.Session(artifact, threads=1).run(None, feeds), reference(model, feeds))


@pytest.mark.parametrize(
    ("name", "shape"), [("skip connection", (1, 4, 1500, 24)), ("attention", (300, 64, 16))]
)
def test_a_budget_needs_no_bounds(shop, name, shape):
    model, feeds, budget = model_of(name), {"x": noise(*shape)}, 2 << 20
    assert shop.session(model, threads=1).memory_needed(feeds) > 4 * budget
    session = shop.session(model, f"--memory-budget={budget}", threads=1)
    assert_same(session.run(None, feeds), reference(model, feeds))


@pytest.mark.parametrize("seed", [*range(6), *sweep(range(6, 120))])
def test_random_graphs_with_a_free_batch_and_height(shop, seed):
    network, choose = Network(seed), random.Random(seed)
    model, feeds = network.model(free="n . h"), network.feeds
    flags = ["--dim=n=1..2", "--dim=h=1..64"] * (seed % 3 > 0)
    flags += [f"--memory-budget={'min' if flags else '1MiB'}", "--budget-excludes-weights"]
    artifact, expected = shop.compile(model, *flags), shop.session(model, "-O0").run(None, feeds)
    needed = onnxc.Session(artifact, threads=1).memory_needed(feeds)
    if "Loop" in "".join(network.lines):  # What it carries may have a size that depends on data.
        needed *= 8
    for budget in needed, choose.randint(needed, 3 * needed):
        session = onnxc.Session(artifact, threads=1, memory_budget=budget)
        # A mean may cancel to nearly nothing, so the error is measured against the inputs too.
        for got, wanted in zip(session.run(None, feeds), expected, strict=True):
            atol = 1e-4 * np.abs(wanted).max() + 1e-6
            np.testing.assert_allclose(got, wanted, rtol=0, atol=atol, strict=True)

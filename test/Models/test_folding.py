"""Constant folding, --bind, and the ops that change nothing."""

import resource
import subprocess

import numpy as np
import onnx
import pytest

import onnxc
from harness import BUILD, assert_same, graph, ints, noise

X = {"x": noise(30, 40)}


def computed_weights():
    body = "a = MatMul (u, v)  t = Transpose (a)  b = Softmax (t)  y = Mul (x, b)"
    return graph(body, X, u=noise(40, 50), v=noise(50, 30))


@pytest.mark.quick
def test_what_depends_on_constants_alone_leaves_no_kernel(shop):
    model = computed_weights()
    artifact = shop.check(model, X)
    assert shop.strategies(artifact, X) == ["loops"]
    assert "matmul.tiles" in shop.strategies(shop.compile(model, "--no-fold"), X)


def test_folded_results_are_the_same_for_every_cpu(shop):
    ones = {"x": np.ones_like(X["x"])}
    results = [
        shop.session(computed_weights(), *flags).run(None, ones)
        for flags in ([], ["--cpu=x86-64-v2"])
    ]
    assert_same(*results, tolerance=0)


def test_folding_with_enough_work_for_optimized_code(shop):
    feeds = {"x": noise(300, 400)}
    model = graph("a = MatMul (u, v)  y = Mul (x, a)", feeds, u=noise(300, 900), v=noise(900, 400))
    assert shop.strategies(shop.check(model, feeds), feeds) == ["loops"]


def test_constants_that_a_branch_captures_are_folded(shop):
    feeds = X | {"c": np.array(True)}
    body = """y = If (c) <then_branch = t () => (p) { e = Exp (w)  p = Add (x, e) },
                          else_branch = f () => (q) { q = Neg (x) }>"""
    model = graph(body, feeds, w=noise(30, 40, seed=1))
    shop.check(model, feeds)
    assert "removed 1 exp" in shop.trace(model)["fold"]


def test_a_huge_constant_of_shape_stays_lazy(shop):
    body = "c = ConstantOfShape <value = float[1] {2}> (side)  e = Exp (c)  y = Add (x, e)"
    model = shop.save(graph(body, {"x": noise(1)}, side=ints(16384, 16384)))

    def no_room_for_it():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))

    command = [BUILD / "bin/onnxc", "compile", model, "-o", "m.so"]
    subprocess.run(command, cwd=shop.folder, preexec_fn=no_room_for_it, check=True)
    assert (shop.folder / "m.so").stat().st_size < 2**20
    assert "arena        0 B" in shop.cli("inspect", "m.so")


@pytest.mark.one_quick_case
@pytest.mark.parametrize(
    ("body", "constants"),
    [
        ("b = Tile (w, times)", {"w": noise(3, 4), "times": ints(100, 100)}),
        ("b = Add (row, column)", {"row": noise(400), "column": noise(300, 1)}),
        (
            "f = Cast <to = 1> (w)  b = Mul (f, s)",
            {"w": (noise(300, 400) * 9).astype(np.int8), "s": noise(400)},
        ),
    ],
)
def test_folding_does_not_inflate(shop, body, constants):
    feeds = {"x": noise(300, 400)}
    model = graph(body + "  y = Sub (x, b)", feeds, **constants)
    artifact = shop.check(model, feeds)
    assert artifact.stat().st_size < feeds["x"].nbytes / 2


def test_dead_constants_go_and_equal_ones_are_stored_once(shop):
    big = noise(100, 1000)
    body = "p = Add (x, a)  n = Neg (minus_a)  q = Mul (p, n)  y = Sub (q, b)"
    model = graph(body, {"x": big}, a=big, b=big.copy(), minus_a=-big, unused=big + 1)
    assert shop.compile(model).stat().st_size < 1.2 * big.nbytes


@pytest.mark.quick
def test_bind_makes_an_input_a_constant_and_pins_its_dimensions(shop):
    feeds = {"x": noise(5, 20), "w": noise(20, 30), "to": ints(10, -1)}
    model = graph(
        "e = Exp (w)  p = MatMul (x, e)  y = Reshape (p, to)", feeds, free={"x": "n k", "w": "k"}
    )
    flags = [flag.replace("--input", "--bind") for flag in shop.input_flags(feeds)[1:]]
    session = shop.session(model, *flags)
    assert session.get_inputs() == [onnxc.Port("x", ["n", 20], "tensor(float)")]
    assert_same(
        session.run(None, {"x": feeds["x"]}), [(feeds["x"] @ np.exp(feeds["w"])).reshape(10, 15)]
    )
    assert "input 'w' cannot have the shape [5, 20]" in shop.refusal(
        model, "--bind=w=x.npy", status=1
    )
    assert "input 'to' is int64, and its file has float" in shop.refusal(
        model, "--bind=to=x.npy", status=1
    )
    assert "no input 'z'" in shop.refusal(model, "--bind=z=x.npy", status=2)


def test_an_initialized_input_is_frozen_unless_it_is_kept(shop):
    feeds = X | {"w": noise(40)}
    model = graph("y = Add (x, w)", feeds)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(40, np.float32), "w"))
    frozen = shop.session(model)
    assert_same(frozen.run(None, X), [X["x"] + 1])
    with pytest.raises(onnxc.InvalidError, match="no input 'w'"):
        frozen.run(None, feeds)
    assert_same(
        shop.session(model, "--keep-initialized-inputs").run(None, feeds), [X["x"] + feeds["w"]]
    )


def test_only_an_exact_zero_is_an_identity(shop):
    feeds = {"x": np.zeros(3, np.float32)}
    shop.check(graph("y = Add (x, c)", feeds, c=np.float32(1e-30)), feeds)


def test_dropout_in_training_mode_is_not_folded_away(shop):
    model = graph(
        "d = Dropout (w, r, t)  y = Add (x, d)", X, w=noise(40), r=np.float32(0.5), t=np.array(True)
    )
    session = shop.session(model)
    assert not np.array_equal(session.run(None, X), session.run(None, X))


MASKS = {
    "floats": "o = ConstantOfShape <value = float[1] {1}> (sides)  mask = Trilu <upper = 0> (o)",
    "bools": """o = ConstantOfShape <value = bool[1] {1}> (sides)  t = Trilu <upper = 0> (o)
                u = Unsqueeze (t, zero)  c = Cast <to = 1> (u)  mask = Squeeze (c, zero)""",
    "halves": """o = ConstantOfShape <value = float16[1] {15360}> (sides)
                 t = Trilu <upper = 0> (o)  mask = Cast <to = 1> (t)""",
    "ranges": """r = Range (first, side, step)  c = Unsqueeze (r, one)  k = LessOrEqual (r, c)
                 mask = Cast <to = 1> (k)""",
    "stored": """a = Cast <to = 1> (stored)  n = Neg (a)  z = Add (a, n)
                 mask = Concat <axis = 1> (a, z)""",
}
CORNERS = {
    "slice": "s = Shape (x)  m = Slice (mask, zeros, s)",
    "rows": "g = Gather (mask, rows)  s = Shape (x)  m = Slice (g, zeros, s)",
}


@pytest.mark.parametrize("corner", CORNERS)
@pytest.mark.parametrize("mask", MASKS)
def test_a_corner_of_a_large_constant_is_computed_alone(shop, mask, corner):
    side = 1024 if mask == "stored" else 8192
    constants = {"sides": ints(side, side), "zeros": ints(0, 0), "zero": ints(0), "one": ints(1)}
    constants |= {"first": np.int64(0), "side": np.int64(side), "step": np.int64(1)}
    constants |= {"stored": np.tri(1024, 5, dtype=bool).repeat(200, 1)}
    feeds = {"x": noise(9, 9), "rows": np.arange(9)}
    body = f"{MASKS[mask]}  {CORNERS[corner]}  y = Mul (x, m)"
    session = shop.session(graph(body, feeds, free={"x": "n n", "rows": "n"}, **constants))
    expected = constants["stored"][:9, :9] if mask == "stored" else np.tri(9, dtype=bool)
    assert_same(session.run(None, feeds), [feeds["x"] * expected])
    assert session.memory_needed(feeds) < 2**21


def test_results_past_the_limit_on_memory_are_left_to_the_run(shop):
    """Each of these is no larger than its source, and together they take 320 MiB."""
    feeds, count = {"x": np.zeros(1, np.float32)}, 40
    body = " ".join(f"c{i} = Add (w, k{i})  v{i + 1} = Max (v{i}, c{i})" for i in range(count))
    constants = {f"k{i}": np.float32(i + 1) for i in range(count)} | {"w": noise(2**21)}
    artifact = shop.compile(graph(f"v0 = Neg (x)  {body}", feeds, outputs="v40", **constants))
    assert artifact.stat().st_size < 160 * 2**20
    assert_same(onnxc.Session(artifact).run(None, feeds), [constants["w"] + count])


@pytest.mark.parametrize(
    ("node", "message"),
    [("Gather (w, i)", "index 9 is out of range"), ("Div (w, i)", "it divides an integer by zero")],
)
def test_a_constant_that_fails_is_an_error_unless_a_branch_has_it(shop, node, message):
    constants = {"w": ints(4, 5), "i": ints(0, 9), "large": noise(100)}
    refusal = shop.refusal(graph(f"[bad] y = {node}", {}, **constants), status=1)
    assert f"constants cannot be computed: node 'bad': {message}" in refusal

    body = f"""e = Exp (large)
               y = If (c) <then_branch = t () => (p) {{ p = {node} }},
                           else_branch = f () => (q) {{ q = Neg (w) }}>"""
    model = graph(body, {"c": np.array(True)}, outputs="y e", **constants)
    assert "1 exp" in shop.trace(model)["fold"]
    session = shop.session(model)
    assert_same(session.run(["y"], {"c": np.array(False)}), [ints(-4, -5)])
    with pytest.raises(onnxc.InvalidError, match=message):
        session.run(None, {"c": np.array(True)})


def test_constant_strings_are_left_to_the_run(shop):
    words = np.array([f"w{i}" for i in range(100)], object)
    body = "picked = Gather (words, places)  y = Equal (picked, words)"
    model = graph(body, {}, outputs="picked y", words=words, places=np.arange(100) // 2)
    shop.check(model, {})

"""Denormal floats are kept, unless an option flushes them."""

import pickle

import numpy as np
import pytest

import onnxc
from harness import floats, graph, runnable_cpus

LEAST = float(np.finfo(np.float32).smallest_subnormal)
TINY = {"x": floats(0, 1e-40)}


def guarded_log(x):
    return graph("s = Add (x, e)  y = Log (s)", x, e=np.float32(1e-38))


def test_a_denormal_keeps_a_logarithm_finite(check):
    x = floats(0, 1e-40, 1e-37, 1)
    expected = np.log((x + np.float32(1e-38)).astype("d")).astype("f")
    check("s = Add (x, e)  y = Log (s)", {"x": x, "e": np.float32(1e-38)}, [expected], 1e-6)


def test_the_logarithm_of_a_softmax_or_a_sigmoid(check):
    x = floats(0, -80, -88, -90, -95)
    check("s = Softmax (x)  y = Log (s)", {"x": x}, [x], 1e-5)
    check("s = Sigmoid (x)  y = Log (s)", {"x": x[1:]}, [x[1:]], 1e-5)


@pytest.mark.parametrize("cpu", runnable_cpus())
def test_elementary_functions_take_and_give_denormals(shop, cpu):
    feeds = {
        "x": np.linspace(-110, -80, 3001, dtype="f"),
        "t": np.geomspace(LEAST, 1e-36, 3001).astype("f"),
    }
    body = "e = Exp (x)  l = Log (t)  r = Sqrt (t)  h = Tanh (t)  p = Pow (t, half)"
    model = graph(body, feeds, outputs="e l r h p", half=np.float32(0.25))
    x, t = (feeds[name].astype("d") for name in "xt")
    results = shop.session(model, "--cpu", cpu).run(None, feeds)
    for y, expected in zip(results, [np.exp(x), np.log(t), t**0.5, t, t**0.25], strict=True):
        np.testing.assert_allclose(y, expected, rtol=4e-6, atol=LEAST)


@pytest.mark.parametrize(("queries", "strategy"), [(1, "attention.rows"), (40, "attention.tiles")])
def test_attention_keeps_denormal_weights_and_huge_values(shop, queries, strategy):
    scores = floats(-95, -90, 0, -200)
    head = {"q": np.ones((queries, 4), "f"), "k": np.diag(scores) * 2, "v": np.eye(4, dtype="f")}
    feeds = {name: np.stack([x, x])[None] for name, x in head.items()}
    artifact = shop.compile(graph("y = Attention (q, k, v)", feeds, opset=23))
    assert strategy in shop.strategies(artifact, feeds)
    for size in 1, 1e38:
        [y] = onnxc.Session(artifact).run(None, feeds | {"v": feeds["v"] * np.float32(size)})
        expected = np.broadcast_to(floats(*np.exp(scores.astype("d"))) * size, y.shape)
        np.testing.assert_allclose(y, expected, rtol=1e-3)


def flushes(session):
    return bool(np.isinf(session.run(None, TINY)[0]).all())


@pytest.mark.quick
def test_python_can_flush_in_a_compile_or_in_a_session(shop):
    keeping, flushing = shop.compile(guarded_log(TINY)), shop.folder / "flushing.so"
    onnxc.compile(keeping.with_suffix(".onnx"), flushing, flush_denormals=True)
    for artifact, by_default in (keeping, False), (flushing, True):
        assert flushes(onnxc.Session(artifact)) == by_default
        for wish in False, True:
            session = onnxc.Session(artifact, flush_denormals=wish)
            assert flushes(session) == flushes(pickle.loads(pickle.dumps(session))) == wish


def test_so_can_the_command_line(shop):
    def flushes_with(artifact, *flags):
        shop.cli("run", artifact, *shop.input_flags(TINY), "--output-dir=.", *flags)
        return np.isinf(np.load(shop.folder / "output_0.npy")).all()

    keeping = shop.compile(guarded_log(TINY))
    flushing = shop.compile(guarded_log(TINY), "--flush-denormals")
    assert not flushes_with(keeping)
    assert flushes_with(keeping, "--flush-denormals")
    assert flushes_with(flushing)
    assert not flushes_with(flushing, "--keep-denormals")


def test_verify_shows_what_flushing_changes(shop):
    model = shop.save(graph("z = Sub (x, x)  s = Add (z, e)  y = Log (s)", TINY, e=floats(1e-38)))
    shop.cli("verify", model)
    assert "does not match" in shop.cli("verify", model, "--flush-denormals", status=1)


def test_denormal_weights_count_and_the_compiler_says_that_they_may_be_slow(shop):
    weights, feeds = np.eye(32, dtype="f") * np.float32(1e-40), {"x": np.full((9, 32), 1e30, "f")}
    model = graph("y = MatMul (x, w)", feeds, w=weights)
    shop.check(model, feeds, expected=[feeds["x"] * weights[0, 0]])
    command = ["compile", shop.save(model), "-o", "m.so"]
    assert "32 weights are denormal" in shop.cli(*command)
    assert "denormal" not in shop.cli(*command, "--flush-denormals")

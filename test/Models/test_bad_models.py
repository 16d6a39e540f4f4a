"""A graph that cannot be compiled gets a message that names the cause."""

import random
import subprocess

import pytest

from harness import BUILD, graph, ints, noise, sweep

X = {"x": noise(2, 3)}


def linear():
    return graph("p = MatMul (x, w)  y = Relu (p)", X, w=noise(3, 400))


@pytest.mark.one_quick_case
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = Relu (ghost)", "node 'Relu#0' uses 'ghost'"),
        ("y = Relu (x)  y = Neg (x)", "defines 'y' twice"),
    ],
)
def test_a_name_that_is_not_defined_exactly_once(shop, body, cause):
    assert cause in shop.refusal(graph(body, X), status=1)


def test_a_tensor_with_too_little_data(shop):
    model = linear()
    model.graph.initializer[0].raw_data = b"1234"
    assert "tensor 'w': it has 4 bytes of data" in shop.refusal(model, status=1)


@pytest.mark.quick
def test_all_unsupported_nodes_are_listed_in_one_run(shop):
    body = """
        [first] a = acme.Frobnicate (x)
        [second] b = LpNormalization <p = 3> (a)
        [third] c = Pad <mode = "mirror"> (b, n)
        [fourth] d = Reshape (x, n)
        [fifth] e = Cast <to = 14> (x)
        y = Sum (c, d)
    """
    model = graph(body, X | {"n": ints(*[1] * 200)}, opset=17)
    lines = [
        "node 'first' (acme.Frobnicate, opset 1): the op is not implemented",
        "node 'second' (LpNormalization, opset 17): its attribute p = 3 is not implemented",
        "node 'third' (Pad, opset 17): its attribute mode = mirror is not implemented",
        "node 'fourth' (Reshape, opset 17): its input 'shape' decides a shape",
        "node 'fifth' (Cast, opset 17): the type complex64 is not implemented",
    ]
    for message in shop.refusal(model, status=3), shop.cli("inspect", shop.save(model)):
        for line in lines:
            assert line in message


def test_an_opset_from_the_future(shop):
    assert "opset 99 of ai.onnx" in shop.refusal(graph("y = Relu (x)", X, opset=99), status=3)


@pytest.mark.parametrize("seed", [0, *sweep(range(1, 4))])
def test_damaged_models_never_crash_the_compiler(shop, seed):
    body = """
        c = Conv <pads = [1, 1, 1, 1], group = 2> (x, w)
        p = AveragePool <kernel_shape = [2, 2], strides = [2, 1]> (c)
        r = Reshape (p, to)
        a, b = Split <axis = 1> (r)
        t = Transpose <perm = [1, 0]> (a)
        m = Gemm (t, b)
        g = Gather <axis = 1> (m, to)
        y = Softmax (g)
    """
    feeds = {"x": noise(1, 2, 4, 3)}
    whole = graph(
        body, feeds, 11, free={"x": "n"}, w=noise(2, 1, 1, 1), to=ints(-1, 4)
    ).SerializeToString()
    generator = random.Random(seed)
    for _ in range(40):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] = generator.choice([0, 1, 2, 3, 7, 127])
        (shop.folder / "bad.onnx").write_bytes(damaged)
        command = [BUILD / "bin/onnxc", "compile", "bad.onnx", "-o", "bad.o"]
        result = subprocess.run(command, cwd=shop.folder, capture_output=True, check=False)
        assert result.returncode in (0, 1, 3)
        assert b"internal error" not in result.stderr

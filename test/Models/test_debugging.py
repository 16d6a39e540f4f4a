"""Looking inside a model, and getting the same bytes twice."""

import shutil

import numpy as np
import onnx
import pytest

from harness import Workshop, assert_same, graph, noise

FEEDS = {"x": noise(1, 64, 24, 24)}


def chain():
    body = """[start] a = Relu (x)  b = Neg (a)  side = Abs (x)  c = Sub (side, b)
        [culprit] d = Conv <pads = [1, 1, 1, 1]> (c, w)
        e = Add (d, side)  f = Neg (e)  y = Add (f, a)"""
    return graph(body, FEEDS, w=noise(64, 64, 3, 3))


@pytest.mark.quick
def test_any_tensor_can_be_an_output(shop):
    session = shop.session(chain(), *(f"--expose={name}" for name in ("b", "y", "w", "x", "b")))
    assert [port.name for port in session.get_outputs()] == ["y", "b", "w", "x"]
    expected = [-np.maximum(FEEDS["x"], 0), noise(64, 64, 3, 3), FEEDS["x"]]
    assert_same(session.run(["b", "w", "x"], FEEDS), expected, tolerance=0)


def test_a_wrong_name_to_expose(shop):
    assert "no tensor 'z'" in shop.refusal(chain(), "--expose=z", status=2)
    assert "of that name makes 'a'" in shop.refusal(chain(), "--expose=start", status=2)


def test_verify_names_the_first_node_that_departs(shop):
    """All but the convolution is exact."""
    log = shop.cli("verify", shop.save(chain()), "--tolerance=1e-9", status=1)
    assert "departs from -O0 is the Conv 'culprit' that makes 'd'" in log


def test_verify_says_when_no_optimization_is_to_blame(shop):
    for file in "input_0.pb", "output_0.pb":
        onnx.save_tensor(onnx.numpy_helper.from_array(FEEDS["x"]), shop.folder / file)
    assert "the same at -O0" in shop.cli("verify", shop.save(chain()), "--data=.", status=1)


@pytest.mark.one_quick_case
@pytest.mark.parametrize(
    "flags",
    [
        ["-om.so", "--cpu=x86-64-v2,x86-64-v4"],
        ["-om.a", "--weights=external", "--memory-budget=min", "--report=r.json"],
        ["-om.o", "--ep=cuda"],
    ],
)
def test_the_same_inputs_give_the_same_bytes_in_any_folder(shop, flags):
    source, contents = shop.save(chain()), []
    for folder in shop.folder / "a", shop.folder / "a much/longer name":
        folder.mkdir(parents=True)
        Workshop(folder).cli("compile", shutil.copy(source, folder), *flags)
        contents.append({file.name: file.read_bytes() for file in folder.iterdir()})
    assert len(contents[0]) > 2
    assert contents[0] == contents[1]

"""What `verify` warns of, and ONNX Runtime as its reference."""

import os
import sys

import onnx
import onnxruntime
import pytest

from harness import floats, graph, noise, texts

X = {"x": noise(3, 20)}
AGAINST = "--against=onnxruntime"


@pytest.fixture(autouse=True)
def _python(shop):
    shop.environment = os.environ | {"ONNXC_PYTHON": sys.executable}


def test_outputs_that_are_all_zero_or_not_finite_get_one_warning_each(shop):
    body = "y = Sub (x, x)  z = Mul (y, x)  n = Log (x)  fine = Relu (x)"
    said = shop.cli("verify", shop.save(graph(body, X, outputs="fine y z n")))
    assert "warning: output 'y' and 1 more are all zero" in said
    assert "warning: output 'n' is not finite" in said
    assert said.count("warning") == 2


@pytest.mark.one_quick_case
@pytest.mark.parametrize("name", ["m.onnx", "m.onnxtxt"])
def test_onnx_runtime_is_the_reference(shop, name):
    model = graph("p = MatMul (x, w)  y = Add (p, b)", X | {"b": noise(7)}, w=noise(20, 7))
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", 1, [3, 7]))
    shop.input_flags({"b": noise(7)})
    said = shop.cli("verify", shop.save(model, name), AGAINST, "--bind=b=b.npy")
    assert f"matches ONNX Runtime {onnxruntime.__version__}" in said
    assert "warning" not in said


def test_it_differs_where_both_builds_of_onnxc_agree(shop):
    source = shop.save(graph("y = Erf (x)", X))
    assert "matches -O0" in shop.cli("verify", source, "--tolerance=0")
    said = shop.cli("verify", source, AGAINST, "--tolerance=0", status=1)
    assert "output 'y' does not match" in said


def test_strings_sequences_and_maps_go_to_it_and_back(shop):
    body = """t = StringConcat (s, s)  q = SequenceConstruct (x, x)
        a = ai.onnx.ml.ZipMap <classlabels_strings = ["cat", "é"]> (x)
        b = ai.onnx.ml.ZipMap <classlabels_int64s = [1, 5]> (x)"""
    feeds = {"s": texts(["é", ""]), "x": floats([1, 2], [3, 4])}
    for index, value in enumerate(feeds.values()):
        onnx.save_tensor(onnx.numpy_helper.from_array(value), shop.folder / f"input_{index}.pb")
    source = shop.save(graph(body, feeds, outputs="t q a b"))
    assert "matches ONNX Runtime" in shop.cli("verify", source, AGAINST, "--data=.")


def test_its_refusal_is_passed_on(shop):
    source = shop.save(graph("y = Relu (x)", X))
    said = shop.cli("verify", source, AGAINST, "--shape=x=5x5", status=1)
    assert "cannot run" in said
    assert "invalid dimensions" in said


def test_where_there_is_none_the_message_says_so(shop):
    (shop.folder / "bare").write_text(f'#!/bin/sh\nexec {sys.executable} -S -E "$@"\n')
    (shop.folder / "bare").chmod(0o755)
    for python, cause in ("./bare", "No module named"), ("no-python", "not on the PATH"):
        shop.environment["ONNXC_PYTHON"] = python
        said = shop.cli("verify", shop.save(graph("y = Relu (x)", X)), AGAINST, status=2)
        assert f"found no ONNX Runtime in '{python}'" in said
        assert cause in said
        assert "pip install onnxruntime" in said

"""What exporters write and ONNX's checker refuses gets ONNX Runtime's answer, and one warning."""

import numpy as np
import onnx
import pytest

import onnxc
from harness import assert_same, floats, graph, ints, node, noise, reference

pytestmark = pytest.mark.one_quick_case

IMAGE = {"x": noise(2, 3, 5, 4)}
FREE = {"x": "batch . height width"}


def warnings_of(shop, model, feeds):
    """Checks the answer, and returns the warnings."""
    printed = shop.cli("compile", shop.save(model), "-o", "model.so")
    assert_same(onnxc.Session(shop.folder / "model.so").run(None, feeds), reference(model, feeds))
    return [line for line in printed.splitlines() if line.startswith("warning")]


@pytest.mark.parametrize(
    ("op", "domain"),
    [
        ("com.microsoft.Gelu", "com.microsoft"),
        ("ai.onnx.ml.Binarizer", "ai.onnx.ml"),
        ("Softmax", ""),
    ],
)
def test_a_domain_that_is_not_imported(shop, op, domain):
    model = graph(f"[first] a = {op} (x)  b = {op} (a)  y = com.microsoft.Gelu (b)", IMAGE)
    model.opset_import.remove(next(one for one in model.opset_import if one.domain == domain))
    [warning] = warnings_of(shop, model, IMAGE)
    assert f"does not import the domain '{domain or 'ai.onnx'}'" in warning
    assert f"({3 if 'microsoft' in op else 2} times, first at 'first')" in warning


def test_of_two_opsets_of_a_domain_the_last_counts(shop):
    model = graph("y = Softmax (x)", IMAGE, 13)
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx", 11))
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 0))
    [warning] = warnings_of(shop, model, IMAGE)
    assert "two opsets of ai.onnx" in warning


def test_layer_normalization_before_opset_17(shop):
    body = """
        a = LayerNormalization <epsilon = 0.1> (x, w, w)
        y, mean, inverse = LayerNormalization <axis = 2> (a, v)
    """
    model = graph(body, IMAGE, 11, "y mean inverse", {"x": "batch"}, w=noise(4), v=noise(5, 4))
    [warning] = warnings_of(shop, model, IMAGE)
    assert "no LayerNormalization before opset 17" in warning
    assert "2 times" in warning


@pytest.mark.parametrize(("data", "scale"), [(np.float16, np.float32), (np.float32, np.float16)])
def test_the_early_layer_normalization_has_the_type_of_its_scale(shop, data, scale):
    feeds = {"x": noise(3, 8).astype(data), "w": noise(8).astype(scale)}
    shop.check(graph("y = LayerNormalization (x, w, w)", feeds, 14), feeds, tolerance=1e-3)


RETIRED = """
    a = Affine <alpha = 2.0, beta = -0.5> (x)
    b = Scale <scale = 1.5> (x)
    c = ScaledTanh <alpha = 2.0, beta = 0.3> (x)
    d = ParametricSoftplus <alpha = 0.5, beta = 40.0> (x)
    e = ThresholdedRelu <alpha = 0.2> (x)
    f = ImageScaler <scale = 0.5, bias = [1.0, -2.0, 3.0]> (x)
    g = Crop <border = [1, 2, 0, 1]> (x)
    h = Crop <border = [2, 1, 0, 0], scale = [3, 2]> (x)
    i = DynamicSlice (x, starts, ends)
    j = DynamicSlice (x, starts, ends, axes)
    k = MeanVarianceNormalization (x)
    l = MeanVarianceNormalization <across_channels = 1> (x)
    m = MeanVarianceNormalization <normalize_variance = 0> (x)
    n = MemcpyToHost (x)
    o = MemcpyFromHost (x)
"""


@pytest.mark.parametrize("at_run_time", [False, True])
def test_retired_ops(shop, at_run_time):
    bounds = {"starts": ints(1, -2), "ends": ints(100, -1), "axes": ints(3, 2)}
    feeds = IMAGE | bounds if at_run_time else IMAGE
    constants, free = ({}, FREE) if at_run_time else (bounds, None)
    model = graph(RETIRED, feeds, 8, " ".join("abcdefghijklmno"), free, **constants)
    assert len(warnings_of(shop, model, feeds)) == len({one.op_type for one in model.graph.node})


def test_a_crop_beyond_its_image_is_refused(shop):
    model = graph("y = Crop <border = [3, 0, 0, 0], scale = [2, 2]> (x)", IMAGE, 8)
    assert "reaches 5 in a dimension of 4" in shop.refusal(model, status=1)


def test_an_empty_auto_pad_is_the_default(shop):
    body = """
        c = Conv <auto_pad = "", pads = [1, 0, 1, 2]> (x, w)
        p = MaxPool <auto_pad = "", kernel_shape = [2, 2], pads = [1, 1, 0, 0]> (c)
        f = com.microsoft.FusedConv <auto_pad = "", activation = "Relu"> (p, w)
        y = ConvTranspose <auto_pad = ""> (f, w)
    """
    [warning] = warnings_of(shop, graph(body, IMAGE, free=FREE, w=noise(3, 3, 2, 2)), IMAGE)
    assert "'auto_pad' is empty" in warning
    assert "4 times" in warning


def test_empty_strides_are_the_default(shop):
    model = node("ConvTranspose", IMAGE, constants={"w": noise(3, 2, 2, 2)})
    empty = onnx.helper.make_attribute("strides", [], attr_type=onnx.AttributeProto.INTS)
    model.graph.node[0].attribute.append(empty)
    [warning] = warnings_of(shop, model, IMAGE)
    assert "'strides' is empty" in warning


@pytest.mark.parametrize(("op", "mode"), [("MaxPool", "SAME_UPPER"), ("AveragePool", "VALID")])
def test_auto_pad_decides_over_the_pads_of_a_pool(shop, op, mode):
    model = node(op, IMAGE, auto_pad=mode, kernel_shape=[2, 2], pads=[1, 1, 0, 0])
    [warning] = warnings_of(shop, model, IMAGE)
    assert "both auto_pad and pads" in warning


def test_an_axis_that_is_given_twice_counts_once(shop):
    body = """
        a = ReduceMean <axes = [1, -3]> (x)
        b = Squeeze (a, twice)
        y = ReduceSum <keepdims = 0> (b, twice)
    """
    [warning] = warnings_of(shop, graph(body, IMAGE, 13, free=FREE, twice=ints(1, 1)), IMAGE)
    assert "an axis is given twice; it counts once (3 times" in warning


def test_an_axis_of_a_reduction_can_repeat_in_a_run(shop):
    feeds = [IMAGE | {"axes": ints(*axes)} for axes in [(1, -3, 1), (0, 2, 0), (3, 2, 1)]]
    shop.check(node("ReduceSum", feeds[0]), *feeds)


def test_the_last_definition_of_an_initializer_counts(shop):
    body = """
        v = Constant <value_floats = [3.0]> ()
        v = Constant <value_floats = [5.0]> ()
        a = Mul (x, w)
        y = Add (a, v)
    """
    model = graph(body, IMAGE, w=floats(2), v=floats(7))
    model.graph.initializer.append(onnx.numpy_helper.from_array(floats(-4), "w"))
    [warning] = warnings_of(shop, model, IMAGE)
    assert "an initializer is defined twice" in warning


def test_the_last_definition_of_a_function_counts(shop):
    model = graph("y = acme.F (x)", IMAGE)
    for op in "Neg", "Abs":
        text = f'<domain: "acme", opset_import: ["" : 21]> F (a) => (b) {{ b = {op} (a) }}'
        model.functions.append(onnx.parser.parse_function(text))
    [warning] = warnings_of(shop, model, IMAGE)
    assert "a function is defined twice" in warning


def test_a_constant_in_the_form_of_a_later_opset(shop):
    model = graph("w = Constant <value_float = 2.0> ()  y = Add (x, w)", IMAGE, 9)
    [warning] = warnings_of(shop, model, IMAGE)
    assert "attribute of a later opset" in warning


def test_the_notes_of_a_tool_are_no_attributes(shop):
    assert warnings_of(shop, graph('y = Relu <__source = "a.py"> (x)', IMAGE), IMAGE) == []

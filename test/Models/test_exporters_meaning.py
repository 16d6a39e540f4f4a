"""Where the standard's text and ONNX Runtime disagree, a node means what its framework does."""

import numpy as np
import pytest

import onnxc
from harness import floats, graph, ints, node, noise

pytestmark = pytest.mark.one_quick_case

UNBIND = """
    parts = SplitToSequence <axis = 1, keepdims = 0> (x, split)
    y = ConcatFromSequence <axis = 0, new_axis = 1> (parts)
"""


def by_onnx(model):
    """As one of the standard's own tests."""
    model.producer_name = "backend-test"
    return model


def test_unbind_drops_the_axis(check):
    x = noise(2, 3, 4)
    check(UNBIND, {"x": x, "split": np.int64(1)}, [x.transpose(1, 0, 2)])


def test_unbind_of_a_free_axis(shop):
    feeds = [{"x": noise(2, n, 4)} for n in (1, 5)]
    shop.check(graph(UNBIND, feeds[0], free={"x": "batch n"}, split=np.int64(1)), *feeds)


def test_only_a_split_of_one_drops_the_axis(shop):
    feeds = {"x": noise(2, 4)}
    listed = graph(UNBIND, feeds, split=ints(1, 1, 1, 1))
    shop.check(listed, feeds)
    shop.check(
        graph(UNBIND, feeds, split=np.int64(2)),
        feeds,
        expected=[np.stack(np.split(feeds["x"], 2, 1))],
    )
    feeds["split"] = np.array(2)
    with pytest.raises(onnxc.InvalidError, match="a part cannot have the size 2"):
        shop.session(graph(UNBIND, feeds)).run(None, feeds)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_aligned_corners_are_those_of_the_result(check, mode):
    body = f"""y = Resize <mode = "{mode}", coordinate_transformation_mode = "align_corners">
        (x, "", scales)"""
    check(body, {"x": noise(1, 2, 7, 5), "scales": floats(1, 1, 0.6, 1.5)})


def test_the_standards_own_files_align_the_size_before_it_is_rounded(shop):
    feeds = {"x": floats(1, 2, 3, 4)}
    body = """y = Resize <mode = "linear", coordinate_transformation_mode = "align_corners">
        (x, "", scales)"""
    model = graph(body, feeds, scales=floats(0.6))
    shop.check(model, feeds, expected=[floats(1, 4)])
    shop.check(by_onnx(model), feeds, expected=[floats(1, 1 + 3 / 1.4)])


def test_scales_that_change_no_size_change_nothing(shop, check):
    body, scales = 'y = Resize <mode = "linear"> (x, "", scales)', floats(1, 1, 1.125, 1.125)
    feeds = [{"x": noise(1, 2, h, w)} for h, w in [(5, 7), (5, 9)]]
    check(body, {**feeds[0], "scales": scales}, [feeds[0]["x"]])
    shop.check(graph(body, feeds[0], free={"x": ". . h w"}, scales=scales), *feeds)


def test_the_indices_of_unpooling_are_positions_in_its_result(check):
    body = "y = MaxUnpool <kernel_shape = [2], strides = [2]> (x, i, shape)"
    operands = {"x": floats([[1, 2], [3, 4]]), "i": ints([[0, 3], [6, 7]]), "shape": ints(1, 2, 5)}
    check(body, operands, [floats([[1, 0, 0, 2, 0], [0, 3, 4, 0, 0]])])


def test_a_leaf_votes_once_for_a_single_target(shop):
    """The tree that skl2onnx writes for the `decision_path` of three classes."""
    feeds = {"x": floats([-1], [1])}
    tree = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_featureids": [0, 0, 0],
        "nodes_values": [0.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0] * 6,
        "target_nodeids": [1, 1, 1, 2, 2, 2],
        "target_ids": [0] * 6,
        "target_weights": [1.0, 1.0, 1.0, 2.0, 2.0, 2.0],
    }
    model = node("ai.onnx.ml.TreeEnsembleRegressor", feeds, n_targets=1, **tree)
    shop.check(model, feeds, expected=[floats([1], [2])])


@pytest.mark.parametrize("end", [2**31 - 1, 2**63 - 1])
def test_a_backward_slice_to_the_largest_integer_reaches_the_front(check, end):
    operands = {"x": floats(0, 1, 2, 3), "a": ints(2), "b": ints(end), "step": ints(-1)}
    check('y = Slice (x, a, b, "", step)', operands, [floats(2, 1, 0)])


def test_pooling_rounds_up_without_padding_too(check):
    body = 'y = MaxPool <kernel_shape = [2], strides = [2], ceil_mode = 1, auto_pad = "VALID"> (x)'
    check(body, {"x": floats([[0, 1, 2, 3, 4]])}, [floats([[1, 3, 4]])])


def test_an_empty_part_may_have_other_sizes(shop, check):
    body, new = "y = Concat <axis = 1> (past, new)", noise(3, 2, 4)
    feeds = [{"past": past, "new": new} for past in (noise(1, 0, 4), noise(3, 5, 4))]
    check(body, feeds[0], [new])
    model = graph(body, feeds[0], free={"past": "a past", "new": "b seq"})
    artifact = shop.check(model, *feeds)
    with pytest.raises(onnxc.InvalidError, match="sizes off the axis are 1 and 3"):
        onnxc.Session(artifact).run(None, {"past": noise(1, 5, 4), "new": new})


@pytest.mark.parametrize("pads", ["0, 0, -1, -1", "-1, 0, -1, -2"])
def test_negative_pads_of_a_transposed_convolution_add_zeros(check, pads):
    body = f"y = ConvTranspose <strides = [2, 3], pads = [{pads}]> (x, w)"
    check(body, {"x": noise(1, 2, 3, 3), "w": noise(2, 4, 1, 1)})


def test_an_empty_list_of_axes_squeezes_all(check):
    check("y = Squeeze (x, axes)", {"x": floats([[1], [2]]), "axes": ints()}, [floats(1, 2)])

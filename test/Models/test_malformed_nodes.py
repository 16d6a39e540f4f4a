"""A node that passes its schema and still makes no sense gets a message."""

import numpy as np
import onnx
import pytest

import onnxc
from harness import graph, node, noise, parse

MS, ML = "com.microsoft", "ai.onnx.ml"
INVALID, UNSUPPORTED = 1, 3

REFUSALS = [
    (
        "float[1,2,4] q, float[2] p",
        f'y = {MS}.MultiHeadAttention <num_heads = 2> (q, q, q, "", "", "", p, p)',
        INVALID,
        "needs a rank of 4",
    ),
    (
        "float[1,1,4] q, float[2] p, int32[1] n, int32 t",
        f"y, k, v = {MS}.GroupQueryAttention <num_heads = 1, kv_num_heads = 1> "
        "(q, q, q, p, p, n, t)",
        INVALID,
        "a rank of 4",
    ),
    ("float[2,2] x", "y = EyeLike <dtype = 8> (x)", INVALID, "cannot give strings"),
    (
        "string[4] x, float[2] r, int64[1] s",
        'y = Resize <coordinate_transformation_mode = "tf_crop_and_resize", '
        'extrapolation_value = 3.0> (x, r, "", s)',
        INVALID,
        "cannot stand for a string",
    ),
    ("int8[1,4,4,2] x", f"y = {MS}.NhwcMaxPool (x)", INVALID, "'kernel_shape'"),
    ("float[2,2] x", f"y = {ML}.FeatureVectorizer (x)", INVALID, "'inputdimensions'"),
    (
        "float[2,2] x",
        f'y = {MS}.FusedGemm <activation = "HardSigmoid", activation_beta = 0.1> (x, x)',
        INVALID,
        "'activation_alpha'",
    ),
    (
        "float[1,1,4] x, float[1,1,2] w, float[1,2,3] o",
        "y = DeformConv <kernel_shape = [3]> (x, w, o)",
        INVALID,
        "its kernel_shape says 3",
    ),
    (
        "float[2] x",
        's = SequenceConstruct (x)  y = Loop (s, "", x) <body = b (i, c, v) => (c, v) {}>',
        INVALID,
        "its trip count is not an int64",
    ),
    ("float[5,0,3] a, float[2,0,6] b", "y = Concat <axis = 0> (a, b)", INVALID, "off the axis"),
    ("float[2,4] x, int64[1,1] i", "y = GatherND <batch_dims = 1> (x, i)", INVALID, "a batch of 1"),
    ("float[2] x, int64[60000] a", "y = Reshape (x, a)", UNSUPPORTED, "not a small constant"),
    ("float[2] x, int64[100] a", "y = Unsqueeze (x, a)", UNSUPPORTED, "a rank of 101"),
    (
        "float[1,2] x",
        f'y = {ML}.TreeEnsembleRegressor <n_targets = 200000000, nodes_modes = ["LEAF"], '
        "nodes_values = [0.0], target_weights = [1.0, 1.0]> (x)",
        UNSUPPORTED,
        "are too many",
    ),
]


def declared(inputs, body):
    model = parse(f"g ({inputs}) => () {{ {body} }}")
    model.graph.output.append(onnx.ValueInfoProto(name="y"))
    return model


@pytest.mark.parametrize(
    ("inputs", "body", "status", "cause"), REFUSALS, ids=[row[-1] for row in REFUSALS]
)
def test_a_malformed_node_is_refused(shop, inputs, body, status, cause):
    assert cause in shop.refusal(declared(inputs, body), status=status)


def test_an_optional_cannot_bring_in_a_type_that_is_not_implemented(shop):
    model = node("Optional", {}, type=onnx.helper.make_tensor_type_proto(14, [2]))
    assert "complex64 is not implemented" in shop.refusal(model, status=UNSUPPORTED)


def test_a_long_sequence_is_not_followed_item_by_item(shop):
    body = "s = SplitToSequence (x)  y = ConcatFromSequence <axis = 0> (s)"
    shop.compile(declared("float[2000000000] x", body))


def test_an_offset_beyond_the_padded_batch_fails_the_run(shop):
    feeds = {"x": noise(2, 3), "offsets": np.array([[0, 4], [1, 2]], np.int32)}
    session = shop.session(graph(f"y = {MS}.RestorePadding (x, offsets)", feeds))
    with pytest.raises(onnxc.InvalidError, match="RestorePadding"):
        session.run(None, feeds)


def test_one_cause_is_told_once_with_the_number_of_its_nodes(shop):
    body = "".join(f"v{i + 1} = acme.Mystery (v{i})  " for i in range(12)) + "y = acme.Other (v12)"
    message = shop.refusal(graph(body, {"v0": noise(2)}), status=3)
    assert message.count("not implemented") == 2
    assert "the first of 12 such nodes" in message

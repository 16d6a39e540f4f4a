"""A node that passes its schema and still makes no sense gets a message.

Those that ONNX's text format can spell are in test/Passes/Lower.
"""

import numpy as np
import onnx
import pytest

import onnxc
from harness import graph, node, noise, parse

pytestmark = pytest.mark.one_quick_case


def test_an_optional_cannot_bring_in_a_type_that_is_not_implemented(shop):
    model = node("Optional", {}, type=onnx.helper.make_tensor_type_proto(14, [2]))
    assert "complex64 is not implemented" in shop.refusal(model, status=3)


def test_a_long_sequence_is_not_followed_item_by_item(shop):
    body = "s = SplitToSequence (x)  y = ConcatFromSequence <axis = 0> (s)"
    shop.compile(parse(f"g (float[2000000000] x) => (y) {{ {body} }}"))


def test_an_offset_beyond_the_padded_batch_fails_the_run(shop):
    feeds = {"x": noise(2, 3), "offsets": np.array([[0, 4], [1, 2]], np.int32)}
    session = shop.session(graph("y = com.microsoft.RestorePadding (x, offsets)", feeds))
    with pytest.raises(onnxc.InvalidError, match="RestorePadding"):
        session.run(None, feeds)

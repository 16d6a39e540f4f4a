"""The ops of com.microsoft that converters and quantizers write, and what is refused there."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from harness import assert_same, floats, graph, ints, noise, reference, texts
from microsoft import Case, build, check, check_all, i32, numbered
from quantizing import bytes_of

IMAGE, GRID = noise(2, 3, 5, 6), noise(2, 4, 3, 2) * 0.7
BOXES = floats([0, 0, 1, 1], [0.1, 0.7, 0.8, 0.2], [-0.3, 0.4, 0.6, 1.3])
ALPHA_AND_BETA = {"activation_alpha": 0.5, "activation_beta": 2.0}
NODES = [
    ("CDist", [noise(5, 7), noise(19, 7)], {}),
    ("CDist", [noise(5, 7).astype(float), noise(3, 7).astype(float)], {"metric": "euclidean"}),
    ("CropAndResize", [IMAGE, BOXES, i32(1, 0, 1), i32(4, 5)], {"extrapolation_value": 7.0}),
    ("CropAndResize", [IMAGE, BOXES, i32(1, 0, 1), i32(1, 4)], {"mode": "nearest"}),
    ("DynamicTimeWarping", [noise(1, 7, 11)], {}),
    ("DynamicTimeWarping", [noise(9, 4).round()], {}),
    ("ExpandDims", [IMAGE, np.int32(-2)], {}),
    *(
        ("FusedGemm", [noise(2, 3), noise(3, 4)], {"activation": name} | ALPHA_AND_BETA)
        for name in ("ScaledTanh", "ParametricSoftplus")
    ),
    ("GatherND", [IMAGE, i32([1, -1], [0, 2])], {}),
    ("GridSample", [IMAGE, GRID], {}),
    ("GridSample", [IMAGE, GRID], {"mode": "bicubic", "padding_mode": "reflection"}),
    ("Inverse", [noise(2, 3, 5, 5)], {}),
    ("MatMulInteger16", [bytes_of("h", 3, 9, bound=9000), bytes_of("h", 9, 4, bound=9000)], {}),
    ("MurmurHash3", [texts("", "a", "four", "naïve one")], {"seed": 7, "positive": 0}),
    ("MurmurHash3", [ints(0, -5, 2**40)], {"seed": -1}),
    ("NGramRepeatBlock", [ints([1, 2, 3, 1, 2], [4, 4, 4, 0, 1]), noise(2, 6)], {"ngram_size": 3}),
    ("NGramRepeatBlock", [ints([1, 2], [4, 4]), noise(2, 6)], {"ngram_size": 1}),
    ("Pad", [noise(3, 4), ints([1, 0, 0, 2]), floats(5)], {}),
    ("Range", [np.int32(2), np.int32(7)], {}),
    ("TransposeMatMul", [noise(2, 5, 3), noise(2, 5, 4)], {"transA": 1, "alpha": 0.5}),
    ("Trilu", [IMAGE, np.int64(-1)], {"upper": 0}),
    ("UnfoldTensor", [IMAGE], {"dim": 2, "size": 3, "step": 2}),
]


@pytest.mark.quick
def test_nodes_match_onnx_runtime(shop):
    check_all(shop, [Case(op, numbered(operands), **options) for op, operands, options in NODES])


def test_unique_keeps_the_order(shop):
    check(shop, "Unique", {"x": floats(2, 1, 1, 3, 4, 3)}, 3)


def test_pads_of_a_transposed_convolution_as_an_input(shop):
    given = {"x": IMAGE, "w": noise(3, 2, 3, 3), "pads": ints(1, 0, 1, 2), "b": noise(2)}
    op = "ConvTransposeWithDynamicPads"
    shop.check(*build(op, given, constant=["pads"], strides=[2, 2]))
    assert "only at run time" in shop.refusal(build(op, given)[0], status=3)


@pytest.mark.parametrize(
    "attributes",
    [
        {"tokenexp": r"\b\w\w+\b", "mark": 1},
        {"tokenexp": "^.|a|ab|[é-ü]*", "mincharnum": 2},
        {"tokenexp": "."},
        {"separators": [""], "mark": 1},
        {"separators": [" +", r"[,.]", "^a"], "mincharnum": 2},
    ],
)
def test_tokenizer(shop, attributes):
    attributes = {"mark": 0, "mincharnum": 1, "pad_value": "#"} | attributes
    lines = texts(["the  cat, a dog.abc", ""], ["über éüö\nab_1 x", "aab,aaa"])
    model, feeds = build("Tokenizer", {"x": lines}, free={"x": "n c"}, **attributes)
    session = shop.session(model)
    for feed in feeds, {"x": texts([""])}:
        assert_same(session.run(None, feed), reference(model, feed))


@pytest.mark.parametrize("kind", [0, 1])
def test_the_weights_of_bitsandbytes(shop, kind):
    given = {"x": noise(2, 3, 23), "w": bytes_of("B", 58), "s": noise(8)}
    options = {"K": 23, "N": 5, "block_size": 16, "quant_type": kind}
    check(shop, "MatMulBnb4", given, **options)


def test_a_projection_with_no_weights_is_its_bias(shop):
    given = {"x": noise(3, 32), "w": np.zeros((0, 2, 8), np.uint8), "s": floats()}
    given |= {"z": None, "g": None, "bias": noise(5)}
    options = {"K": 32, "N": 5, "block_size": 16, "weight_prepacked": 0}
    check(shop, "MatMulNBits", given, [np.tile(noise(5), (3, 1))], **options)


@pytest.mark.parametrize(("block", "scales"), [(16, noise(6, 2)), (0, noise(1, 1))])
def test_a_table_of_narrow_floats_and_an_index_beyond_it(shop, block, scales):
    table = noise(6, 32).astype(ml_dtypes.float8_e4m3fn)
    rows = table.astype(np.float32) * scales.repeat(32 // scales.shape[1], 1)
    given = {"t": table, "i": ints(4, -1, 6, -7), "s": scales}
    model, feeds = build("GatherBlockQuantized", given, constant="ts", block_size=block)
    shop.check(model, feeds, expected=[rows[[4, -1, 0, 0]] * floats([1], [1], [0], [0])])


def test_the_scale_of_a_rotary_embedding_changes_nothing(shop):
    given = {"x": noise(1, 3, 16), "at": ints(2), "cos": noise(9, 8), "sin": noise(9, 8, seed=1)}
    model, feeds = build("RotaryEmbedding", given, scale=2.0, is_packed_batching=1)
    assert_same(shop.session(model).run(None, feeds), reference(model, feeds))


ONE, BYTES = noise(1, 1, 16), bytes_of("B", 1, 16, 8)
ATTENTION = [ONE, ONE, ONE, None, None, i32(0), i32(1)]
HEADS = {"num_heads": 1, "kv_num_heads": 1}
EXPERTS = [ONE, noise(1, 1), BYTES, ONE[0], None, BYTES, ONE[0]]
SIZES = {"K": 16, "N": 16, "block_size": 16}
REFUSALS = [
    ("GroupQueryAttention", ATTENTION, HEADS | {"unheard_of": 1}, 1, "unheard_of"),
    ("GroupQueryAttention", ATTENTION + [None] * 10 + [ONE], HEADS, 1, "18 inputs"),
    ("GroupQueryAttention", ATTENTION + [None] * 7 + [ONE, ONE], HEADS, 3, "q_norm_weight"),
    ("GroupQueryAttention", ATTENTION, HEADS | {"sliding_window_cache": 1}, 1, "and a past"),
    ("GroupQueryAttention", ATTENTION, HEADS | {"k_quant_type": "PER_TENSOR"}, 1, "a scale"),
    ("MatMulNBits", [ONE, BYTES, ONE], SIZES | {"weight_prepacked": 1}, 3, "weight_prepacked"),
    ("MatMulBnb4", [ONE, BYTES, ONE], SIZES | {"quant_type": 2}, 3, "quant_type"),
    ("QMoE", EXPERTS, {"quant_type": "fp4"}, 3, "quant_type"),
    ("QMoE", EXPERTS, {"swiglu_limit_after_activation": 1}, 3, "swiglu_limit_after_activation"),
    ("QMoE", EXPERTS + [None] * 8 + [floats(1)], {}, 3, "global scale"),
    ("CausalConvWithState", [ONE, ONE], {"state_window": 2}, 3, "state_window"),
    ("GatedAdd", [ONE] * 4, {}, 3, "gate_weight"),
    ("CDist", [ONE[0], ONE[0]], {"metric": "cosine"}, 3, "cosine"),
    ("Sampling", [i32([1])], {}, 3, "com.microsoft.Sampling"),
]


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "status", "cause"), REFUSALS, ids=[r[-1] for r in REFUSALS]
)
def test_what_is_not_implemented_is_named(shop, op, operands, attributes, status, cause):
    model, _ = build(op, numbered(operands), **attributes)
    assert cause in shop.refusal(model, status=status)


def test_a_file_that_is_laid_out_for_one_cpu_says_what_to_do(shop):
    model = graph("y = com.microsoft.nchwc.ReorderInput (x)", {"x": IMAGE})
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft.nchwc", 1))
    assert "ORT_ENABLE_EXTENDED" in shop.refusal(model, status=3)

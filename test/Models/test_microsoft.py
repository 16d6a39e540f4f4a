"""The ops of com.microsoft, against ONNX Runtime, and the files that its own tools write."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

from harness import graph, node, noise, reference, side_by_side

MASK = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]], np.int32)


def ms(op, feeds, outputs="y", inputs=None, **attributes):
    return node(f"com.microsoft.{op}", feeds, outputs, inputs, **attributes)


FUSED_OPS = [
    ("Gelu", [(3, 20)], {}),
    ("BiasGelu", [(3, 20), (20,)], {}),
    ("FastGelu", [(3, 20), (20,)], {}),
    ("QuickGelu", [(3, 20)], {"alpha": 1.3}),
    ("FusedMatMul", [(2, 5, 3), (2, 4, 5)], {"transA": 1, "transB": 1, "alpha": 0.5}),
    ("FusedMatMul", [(3, 2, 6, 5), (5, 2, 6, 4)], {"transBatchA": 1, "transBatchB": 1}),
    (
        "FusedGemm",
        [(3, 5), (4, 5), (4,)],
        {"transB": 1, "activation": "LeakyRelu", "activation_alpha": 0.2},
    ),
    ("FusedConv", [(1, 3, 6, 6), (4, 3, 3, 3), (4,), (1, 4, 4, 4)], {"activation": "Relu"}),
    (
        "FusedConv",
        [(1, 3, 6, 6), (4, 3, 3, 3)],
        {"activation": "Clip", "activation_params": [-1.0, 2]},
    ),
]


@pytest.mark.quick
def test_fused_ops(shop):
    cases = []
    for op, shapes, attributes in FUSED_OPS:
        feeds = {f"x{k}": noise(*shape, seed=k) for k, shape in enumerate(shapes)}
        cases.append((ms(op, feeds, **attributes), feeds))
    shop.check(*side_by_side(cases))


@pytest.mark.parametrize(
    ("op", "more"),
    [("SkipLayerNormalization", "g, b, c"), ("SkipSimplifiedLayerNormalization", "g, c")],
)
def test_a_skip_normalization_gives_its_sum_as_the_fourth_output(shop, op, more):
    feeds = {"x": noise(2, 5, 24), "s": noise(1, 5, 24)}
    body = f'y, "", "", sum = com.microsoft.{op} (x, s, {more})'
    constants = {name: noise(24, seed=k) for k, name in enumerate("gbc")}
    shop.check(graph(body, feeds, outputs="y sum", **constants), feeds)


@pytest.mark.parametrize(
    "mask",
    [
        None,
        MASK,
        MASK.sum(1, np.int32),
        np.array([5, 4, 1, 0], np.int32),
        np.tril(np.ones((2, 5, 5), np.int32)),
    ],
)
def test_attention_with_each_kind_of_mask(shop, mask):
    feeds = {
        "x": noise(2, 5, 16),
        "w": noise(16, 56) / 4,
        "b": noise(56),
        "extra": noise(1, 4, 5, 5),
    }
    feeds |= {} if mask is None else {"m": mask}
    inputs = ["x", "w", "b", "" if mask is None else "m", "", "extra"]
    model = ms("Attention", feeds, "y", inputs, num_heads=4, qkv_hidden_sizes=[16, 16, 24])
    artifact = shop.check(model, feeds)
    assert "attention.tiles" in shop.strategies(artifact, feeds)


def test_attention_that_looks_back_at_a_past(shop):
    feeds = {
        "x": noise(2, 3, 16),
        "w": noise(16, 48) / 4,
        "b": noise(48),
        "p": noise(2, 2, 2, 4, 8),
    }
    model = ms(
        "Attention",
        feeds,
        "y present",
        ["x", "w", "b", "", "p"],
        num_heads=2,
        unidirectional=1,
        scale=0.2,
    )
    shop.check(model, feeds)


@pytest.mark.one_quick_case
@pytest.mark.parametrize(
    ("shapes", "inputs", "outputs"),
    [
        ({"k": (2, 5, 16), "v": (2, 5, 24), "b": (56,)}, "q k v b m", "y"),
        ({"k": (2, 2, 5, 8), "v": (2, 2, 5, 8), "e": (2, 1, 3, 5)}, "q k v . . e", "y"),
        (
            {"k": (2, 3, 16), "v": (2, 3, 16), "pk": (2, 2, 2, 8), "pv": (2, 2, 2, 8)},
            "q k v . m . pk pv",
            "y a c",
        ),
    ],
)
def test_multi_head_attention(shop, shapes, inputs, outputs):
    feeds = {"q": noise(2, 3, 16), "m": MASK}
    feeds |= {name: noise(*shape, seed=k + 1) for k, (name, shape) in enumerate(shapes.items())}
    names = [name.strip(".") for name in inputs.split()]
    model = ms(
        "MultiHeadAttention", feeds, outputs, names, num_heads=2, unidirectional=int("pk" in shapes)
    )
    shop.check(model, feeds)


def test_packed_operands_mean_the_same_as_separate_ones(shop):
    packed = noise(2, 5, 3, 3, 8)
    apart = {name: packed[:, :, :, k].reshape(2, 5, 24) for k, name in enumerate("qkv")}
    expected = reference(ms("MultiHeadAttention", apart, num_heads=3), apart)
    for feeds in {"q": packed}, {"q": apart["q"], "kv": packed[:, :, :, 1:]}:
        shop.check(ms("MultiHeadAttention", feeds, num_heads=3), feeds, expected=expected)


def test_embeddings(shop):
    feeds = {"ids": MASK * 7 + 1, "segments": 1 - MASK, "mask": MASK}
    tables = {
        "w": noise(9, 16),
        "p": noise(8, 16),
        "s": noise(2, 16),
        "g": noise(16),
        "b": noise(16, seed=1),
    }
    inputs = ["ids", "segments", *tables, "mask"]
    shop.check(ms("EmbedLayerNormalization", feeds, "y n sum", inputs, constants=tables), feeds)


def test_attention_with_a_rotary_embedding_is_refused_by_name(shop):
    model = ms("Attention", {"x": noise(1, 2, 4), "w": noise(4, 12)}, num_heads=1, do_rotary=1)
    assert "do_rotary = 1 is not implemented" in shop.refusal(model, status=3)


def network():
    body = """
        c = Conv <pads = [1, 1, 1, 1]> (x, w, b)  l = LeakyRelu (c)  s = Sigmoid (c)
        m = Mul (l, s)  a = Add (m, c)  j = Concat <axis = 1> (a, s)
        p = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (j)
        g = GlobalAveragePool (p)  f = Flatten (g)
        h = Gemm <transB = 1> (f, u, d)  r = Relu (h)  t = MatMul (r, v)  o = Add (t, e)
        y = Softmax (o)
    """
    shapes = {"w": (8, 3, 3, 3), "b": (8,), "u": (12, 16), "d": (12,), "v": (12, 5), "e": (5,)}
    model = graph(
        body, {"x": noise(4, 3, 8, 8)}, 17, **{k: noise(*s) / 3 for k, s in shapes.items()}
    )
    return onnx.shape_inference.infer_shapes(model)


def optimized(shop, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(shop.folder / "optimized.onnx")
    onnxruntime.InferenceSession(path, options)
    return onnx.load(options.optimized_model_filepath)


def ops_of(model):
    return {node.op_type for node in model.graph.node}


def test_a_file_from_the_optimizer(shop):
    model = optimized(shop, shop.save(network()))
    assert "FusedGemm" in ops_of(model)
    shop.check(model, {"x": noise(4, 3, 8, 8)})


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = ({"x": noise(4, 3, 8, 8, seed=seed)} for seed in range(4))

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", ["QOperator", "QDQ"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_file_from_the_static_quantizer(shop, form, per_channel):
    path, unsigned = shop.folder / "quantized.onnx", quantization.QuantType.QUInt8
    quantization.quantize_static(
        shop.save(network()),
        path,
        Calibration(),
        quantization.QuantFormat[form],
        per_channel=per_channel,
        activation_type=unsigned,
        weight_type=unsigned,
    )
    model = onnx.load(path)
    kinds = "Conv LeakyRelu Sigmoid Mul Add Concat AveragePool GlobalAveragePool MatMul Softmax"
    assert form == "QDQ" or {"QGemm", *(f"QLinear{op}" for op in kinds.split())} <= ops_of(model)
    # A sum that lies on a tie may round the other way, by one step of 255.
    shop.check(model, {"x": noise(4, 3, 8, 8)}, tolerance=0.01)


@pytest.mark.quick
def test_a_file_from_the_dynamic_quantizer_and_the_optimizer(shop):
    body = """
        a = MatMul (x, u)  b = MatMul (x, v)  c = Add (a, b)  d = MatMul (c, w)  e = Add (d, bias)
        y = LSTM <hidden_size = 6, direction = "bidirectional"> (e, lw, lr)
    """
    feeds = {"x": noise(5, 2, 16)}
    shapes = {
        "u": (16, 9),
        "v": (16, 9),
        "w": (9, 7),
        "bias": (7,),
        "lw": (2, 24, 7),
        "lr": (2, 24, 6),
    }
    constants = {name: noise(*shape, seed=k) / 3 for k, (name, shape) in enumerate(shapes.items())}
    source = onnx.shape_inference.infer_shapes(graph(body, feeds, 17, **constants))
    path = shop.folder / "quantized.onnx"
    # With weights of all eight bits, ONNX Runtime's own sums saturate on AVX2.
    quantization.quantize_dynamic(shop.save(source), path, reduce_range=True)
    model = optimized(shop, path)
    assert {"DynamicQuantizeLSTM", "DynamicQuantizeMatMul", "MatMulIntegerToFloat"} <= ops_of(model)
    shop.check(model, feeds, tolerance=1e-4)


def test_quantized_ops_that_the_tools_rarely_write(shop):
    x = (noise(2, 5, 6, 4) * 40 + 128).clip(0, 255).astype(np.uint8)
    feeds = {"x": x, "c": x % 2 == 0}
    body = """
        p = com.microsoft.NhwcMaxPool <kernel_shape = [2, 3]> (x)
        a = com.microsoft.QLinearGlobalAveragePool <channels_last = 1> (x, s, z, t, z)
        w = com.microsoft.QLinearWhere (c, x, s, z, x, t, z, t, z)
        r = com.microsoft.DequantizeLinear (x, s, z)
    """
    constants = {"s": np.float32(0.1), "t": np.float32(0.07), "z": np.uint8(120)}
    shop.check(graph(body, feeds, outputs="p a w r", **constants), feeds)

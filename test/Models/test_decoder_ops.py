"""The ops of decoders, against ONNX Runtime where its CPU has them."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import onnxc
from harness import assert_same, graph, ints, node, noise, reference
from microsoft import i32
from quantizing import bytes_of

pytestmark = pytest.mark.one_quick_case


def grouped(length, lasts, capacity, packed=False, extra=None, **attributes):
    """A node on heads of 32, and its feeds. `capacity` is that of the past, if there is one."""
    batch, total = len(lasts), max(max(lasts) + 1, length)
    widths = {"q": 256} if packed else {"q": 128, "k": 64, "v": 64}
    feeds = {name: noise(batch, length, w, seed=ord(name)) for name, w in widths.items()}
    if capacity is not None:
        feeds |= {name: noise(batch, 2, capacity, 32, seed=ord(name[1])) for name in ("pk", "pv")}
    feeds |= {"lasts": i32(*lasts), "total": np.array(total, np.int32)} | (extra or {})
    names = ["q", "k", "v", "pk", "pv", "lasts", "total"]
    names += ["cos", "sin", "positions", "bias", "sinks"]
    inputs = [name if name in feeds else "" for name in names]
    op = "com.microsoft.GroupQueryAttention"
    model = node(op, feeds, "y key value", inputs, num_heads=4, kv_num_heads=2, **attributes)
    return model, feeds


def angles(pairs):
    return {"cos": noise(40, pairs), "sin": noise(40, pairs, seed=1)}


@pytest.mark.parametrize(
    ("length", "lasts", "capacity", "options"),
    [
        (21, [20, 20], None, {}),
        (1, [9, 4], 9, {"packed": True, "scale": 0.3}),
        (1, [3, 6], 12, {"do_rotary": 1, "extra": angles(16)}),
        (7, [17], 11, {"do_rotary": 1, "rotary_interleaved": 1, "extra": angles(8)}),
        (20, [24], 5, {"local_window_size": 6, "softcap": 1.5}),
        (1, [9], 9, {"local_window_size": 3, "softcap": 2.0, "smooth_softmax": 1}),
        (3, [7], 5, {"extra": {"bias": noise(1, 4, 3, 8), "sinks": noise(4)}}),
        (3, [7], 5, {"do_rotary": 1, "extra": angles(16) | {"positions": ints(9, 2, 30)[None]}}),
    ],
)
def test_group_query_attention(shop, length, lasts, capacity, options):
    model, feeds = grouped(length, lasts, capacity, **options)
    artifact = shop.check(model, feeds)
    assert any(name.startswith("attention") for name in shop.strategies(artifact, feeds))


def test_a_prompt_that_is_padded_on_the_right(shop):
    model, feeds = grouped(6, [5, 2], None, do_rotary=1, extra=angles(16))
    ours, theirs = shop.session(model).run(None, feeds)[0], reference(model, feeds)[0]
    assert_same([ours[0], ours[1, :3]], [theirs[0], theirs[1, :3]])


def test_lengths_and_positions_out_of_range(shop):
    model, feeds = grouped(1, [9], 9, do_rotary=1, extra=angles(16))
    session = shop.session(model)
    for changes in {"lasts": i32(10)}, {"lasts": i32(-1)}, {"lasts": i32(45), "total": i32(46)[0]}:
        with pytest.raises(onnxc.InvalidError, match="out of range"):
            session.run(None, feeds | {name: np.asarray(v) for name, v in changes.items()})


@pytest.mark.parametrize(
    ("shape", "positions", "pairs", "attributes"),
    [
        ((2, 5, 48), np.arange(10).reshape(2, 5) * 3, 8, {}),
        ((2, 3, 5, 16), ints(4), 8, {"interleaved": 1}),
        ((2, 5, 48), ints(0), 4, {"num_heads": 2, "rotary_embedding_dim": 8}),
    ],
)
def test_rotary_embedding(shop, shape, positions, pairs, attributes):
    feeds = {"x": noise(*shape), "positions": positions}
    op = "com.microsoft.RotaryEmbedding"
    shop.check(node(op, feeds, constants=angles(pairs), **attributes), feeds)


def test_the_standard_ops_share_the_kernels(shop):
    feeds = {
        "x": noise(1, 4, 20, 16),
        "k": noise(1, 2, 20, 16),
        "v": noise(1, 2, 20, 16, seed=1),
        "at": np.arange(20)[None],
    }
    body = """n = RMSNormalization (x, gain)  q = RotaryEmbedding (n, cos, sin, at)
        y = Attention <is_causal = 1, softcap = 2.0> (q, k, v)"""
    model = graph(body, feeds, 23, gain=noise(16), **angles(8))
    assert shop.trace(model)["rotary"].startswith("1 match")
    assert {"normalize.rows", "attention.tiles"} <= set(shop.strategies(shop.compile(model), feeds))
    # ONNX Runtime caps the scores after it masks them, and so attends to later keys.
    shop.check(model, feeds, expected=ReferenceEvaluator(model).run(None, feeds))


def test_a_single_causal_query_with_no_past_sees_only_the_first_key(shop):
    feeds = {"q": noise(2, 2, 1, 16), "k": noise(2, 2, 15, 16), "v": noise(2, 2, 15, 16, seed=1)}
    model = graph("y = Attention <is_causal = 1> (q, k, v)", feeds, 23)
    shop.check(model, feeds, expected=[feeds["v"][:, :, :1]])


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation_type": "relu"},
        {"activation_type": "gelu", "k": 3, "normalize_routing_weights": 1},
        {"activation_type": "silu", "k": 2},
        {"activation_type": "identity", "k": 2},
        {"activation_type": "swiglu", "k": 2, "swiglu_fusion": 1, "swiglu_limit": 2.0}
        | {"activation_alpha": 1.7, "activation_beta": 1.0},
    ],
)
def test_mixture_of_experts(shop, attributes):
    feeds = {"x": noise(2, 7, 24), "scores": noise(14, 5)}
    inner = 80 if "swiglu_fusion" in attributes else 40
    constants = {"w1": noise(5, inner, 24) / 4, "b1": noise(5, inner)}
    constants |= {"w2": noise(5, 24, 40), "b2": noise(5, 24)}
    shop.check(node("com.microsoft.MoE", feeds, constants=constants, **attributes), feeds)


def test_the_tokens_of_a_prompt_are_grouped_by_expert(shop):
    feeds = [{"x": noise(tokens, 24), "scores": noise(tokens, 5)} for tokens in (1, 9, 10, 90, 91)]
    feeds[-1]["scores"][:, 1] -= 99  # An expert that no token picks.
    constants = {"w1": noise(5, 40, 24) / 4, "b1": noise(5, 40)}
    constants |= {"w2": noise(5, 24, 40), "b2": noise(5, 24)}
    free = {"x": "tokens", "scores": "tokens"}
    model = node("com.microsoft.MoE", feeds[0], free=free, constants=constants, k=2)
    artifact = shop.check(model, *feeds)
    assert "matmul.tiles" in shop.strategies(artifact, feeds[-1])


@pytest.mark.parametrize("fused", [False, True])
def test_experts_with_a_gate_that_is_not_interleaved(shop, fused):
    """ONNX Runtime's CPU has neither form."""
    x, scores = noise(6, 24), noise(6, 4)
    w1, w2, w3 = noise(4, 40, 24) / 4, noise(4, 24, 40), noise(4, 40, 24, seed=1)
    best, shares = scores.argmax(1), np.exp(scores.max(1)) / np.exp(scores).sum(1)
    gate, value = (np.einsum("tk,tnk->tn", x, w[best]) for w in (w1, w3))
    y = np.einsum("tk,tnk->tn", gate / (1 + np.exp(-gate)) * value, w2[best]) * shares[:, None]
    feeds = {"x": x, "scores": scores}
    constants = {"w1": np.concatenate([w1, w3], 1) if fused else w1, "w2": w2, "w3": w3}
    inputs = ["x", "scores", "w1", "", "w2", "", "" if fused else "w3"]
    attributes = {"activation_type": "swiglu", "swiglu_fusion": 2} if fused else {}
    attributes = {"activation_type": "silu"} | attributes
    model = node("com.microsoft.MoE", feeds, inputs=inputs, constants=constants, **attributes)
    shop.check(model, feeds, expected=[y])


@pytest.mark.parametrize(
    ("bits", "block", "has_zeros", "has_shares"),
    [(4, 0, False, False), (8, 0, False, True), (4, 16, False, False), (4, 16, True, False)],
)
@pytest.mark.parametrize("tokens", [5, 45])
def test_quantized_mixture_of_experts(shop, tokens, bits, block, has_zeros, has_shares):
    feeds = {"x": noise(tokens, 32), "scores": noise(tokens, 4)}
    feeds |= {"shares": abs(noise(tokens, 4, seed=1))} if has_shares else {}
    constants = {}
    for layer, columns, depth in (1, 128, 32), (2, 32, 64):
        blocks = [depth // block] if block else []
        constants[f"w{layer}"] = bytes_of("B", 4, columns, depth * bits // 8)
        constants[f"s{layer}"] = abs(noise(4, columns, *blocks)) / 2**bits
        constants[f"b{layer}"] = noise(4, columns)
        if has_zeros:
            constants[f"z{layer}"] = bytes_of("B", 4, columns, blocks[0] // 2)
    names = ["x", "scores", *(kind + layer for layer in "123" for kind in "wsb")]
    names += ["z1", "z2", "z3", "shares"]
    inputs = [name if name in feeds | constants else "" for name in names]
    attributes = {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1}
    attributes |= {"expert_weight_bits": bits, "normalize_routing_weights": 1}
    attributes |= {"block_size": block} if block else {}
    model = node("com.microsoft.QMoE", feeds, inputs=inputs, constants=constants, **attributes)
    shop.check(model, feeds, tolerance=1e-4)


def test_attention_on_tokens_without_their_padding(shop):
    """ONNX Runtime has these only for a GPU, so the reference is its attention with a mask."""
    feeds = {"x": noise(3, 6, 32), "counts": i32(6, 2, 4)}
    constants = {"bias": noise(96), "extra": noise(3, 2, 6, 6)}
    body = """tokens, offsets, sums, most = com.microsoft.RemovePadding (x, counts)
        a = com.microsoft.PackedMultiHeadAttention <num_heads = 2>
            (tokens, tokens, tokens, bias, offsets, sums, extra)
        y = com.microsoft.RestorePadding (a, offsets)"""
    padded = "y = com.microsoft.MultiHeadAttention <num_heads = 2> (x, x, x, bias, counts, extra)"
    [y] = reference(graph(padded, feeds, **constants), feeds)
    is_real = np.arange(6) < feeds["counts"][:, None]
    offsets = np.argsort(~is_real.ravel(), kind="stable").astype(np.int32).reshape(3, 6)
    expected = [y * is_real[..., None], offsets, i32(0, 6, 8, 12), i32(6)]
    model = graph(body, feeds, outputs="y offsets sums most", **constants)
    shop.check(model, feeds, expected=expected)

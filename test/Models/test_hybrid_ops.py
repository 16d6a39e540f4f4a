"""Linear attention, causal convolutions, gates and routers, against their definitions in numpy."""

import numpy as np
import pytest

import onnxc
from harness import assert_same, graph, ints, noise
from microsoft import Case, build, check, check_all, i32, numbered, sigmoid
from quantizing import bytes_of, unpack


def rms(x, epsilon=1e-5):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)


def softplus(x):
    return np.log1p(np.exp(x))


def recur(q, k, v, state, decay=None, beta=None):
    """One sequence of [tokens, heads, size]."""
    heads, outputs = v.shape[1], []
    q, k = (x.repeat(max(heads // x.shape[1], 1), 1) for x in (q, k))
    for t, update in enumerate(v):
        if decay is not None:
            state = state * np.exp(decay[t]).reshape(heads, -1, 1)
        if beta is not None:
            update = (update - np.einsum("hk,hkv->hv", k[t], state)) * beta[t][:, None]
        state = state + k[t][:, :, None] * update[:, None]
        outputs.append(np.einsum("hk,hkv->hv", q[t], state.repeat(q.shape[1] // heads, 0)))
    return np.array(outputs) / np.sqrt(k.shape[2]), state


@pytest.mark.one_quick_case
@pytest.mark.parametrize(
    ("rule", "queries", "keys", "decays"),
    [("linear", 4, 2, 0), ("gated", 1, 1, 16), ("delta", 2, 2, 0), ("gated_delta", 4, 1, 2)],
)
def test_linear_attention(shop, rule, queries, keys, decays):
    q, k, v = noise(2, 5, queries, 8), noise(2, 5, keys, 8, seed=1) / 3, noise(2, 5, 2, 6)
    state = noise(2, 2, 8, 6) * (rule != "linear")
    gates = {"decay": -abs(noise(2, 5, decays))} if decays else {}
    gates |= {"beta": sigmoid(noise(2, 5, 2))} if "delta" in rule else {}
    runs = [
        recur(q[b], k[b], v[b], state[b], **{name: x[b] for name, x in gates.items()})
        for b in range(2)
    ]
    y, last = map(np.array, zip(*runs, strict=True))
    given = {name: x.reshape(2, 5, -1) for name, x in zip("qkv", (q, k, v), strict=True)}
    given |= {"state": state if state.any() else None, "decay": None, "beta": None} | gates
    free = dict.fromkeys(("q", "k", "v", *gates), "batch length")
    options = {"update_rule": rule, "q_num_heads": queries, "kv_num_heads": 2}
    check(shop, "LinearAttention", given, [y.reshape(2, 5, -1), last], free=free, **options)


def test_a_state_with_no_past_is_in_half_precision_like_its_query(shop):
    feeds = {"x": noise(1, 3, 8).astype(np.float16)}
    body = """q = Tanh (x)  y, state = com.microsoft.LinearAttention
        <update_rule = "linear", q_num_heads = 1, kv_num_heads = 1> (q, q, q)"""
    q = np.tanh(feeds["x"].astype(float)).reshape(3, 1, 8)
    y, state = (a.astype(np.float16) for a in recur(q, q, q, np.zeros((1, 8, 8))))
    outputs = shop.session(graph(body, feeds, outputs="y state")).run(None, feeds)
    assert_same(outputs, [y.reshape(1, 3, 8), state[None]], 2e-3)


@pytest.mark.parametrize(
    ("form", "activation"), [("ragged", "softplus"), ("packed", "sigmoid"), ("batched", "none")]
)
def test_gated_delta_net(shop, form, activation):
    q, k, v, state = noise(6, 2, 8), noise(6, 2, 8, seed=1), noise(6, 4, 5), noise(2, 4, 5, 8)
    raw, beta, rate, bias = -abs(noise(6, 4)), noise(6, 4, seed=1), noise(4), noise(4, seed=1)
    if activation == "sigmoid":
        raw, bias = noise(6, 4, 8), noise(4, 8)
        decay = -5 * sigmoid(np.exp(rate)[:, None] * (raw + bias))
    else:
        decay = -np.exp(rate) * softplus(raw + bias) if activation == "softplus" else raw
    cut = 2 if form == "ragged" else 3
    units = [x / np.linalg.norm(x, axis=2, keepdims=True) for x in (q, k)]
    runs = [
        recur(units[0][s], units[1][s], v[s], own.swapaxes(1, 2), decay[s], sigmoid(beta[s]))
        for s, own in zip((slice(cut), slice(cut, 6)), state, strict=True)
    ]
    y = np.concatenate([y for y, _ in runs])
    given = {"q": q, "k": k, "v": v, "offsets": None, "decay": raw, "beta": beta}
    if form == "ragged":
        given["offsets"] = i32(0, cut, 6)
    elif form == "packed":
        given |= {"q": np.hstack([x.reshape(6, -1) for x in (q, k, v)]), "k": None, "v": None}
    else:
        given = {
            name: x if x is None else x.reshape(2, 3, *x.shape[1:]) for name, x in given.items()
        }
        y = y.reshape(2, 3, 4, 5)
    given |= {"state": state} | ({} if activation == "none" else {"rate": rate, "bias": bias})
    expected = [y, np.array([last.swapaxes(1, 2) for _, last in runs])]
    options = {"gate_activation": activation, "beta_activation": "sigmoid", "qk_l2_norm": 1}
    check(shop, "GatedDeltaNet", given, expected, **options)


def convolve(x, w, bias, past, dilation):
    """With a SiLU, on [..., channels, length]."""
    both, length = np.concatenate([past, x], -1), x.shape[-1]
    y = bias[:, None] + sum(w[:, :, j] * both[..., j * dilation :][..., :length] for j in range(3))
    return y * sigmoid(y), both[..., length:]


@pytest.mark.one_quick_case
@pytest.mark.parametrize(("length", "channels_last"), [(1, 0), (7, 0), (7, 1)])
def test_causal_convolution(shop, length, channels_last):
    x, w, bias, past = noise(2, 6, length), noise(6, 1, 3), noise(6), noise(2, 6, 4)
    expected = convolve(x, w, bias, past, 2)
    if channels_last:
        x, past, *expected = (a.swapaxes(1, 2).reshape(2, -1, 2, 3) for a in (x, past, *expected))
    options = {"activation": "silu", "dilation": 2, "channels_last": channels_last}
    given = {"x": x, "w": w, "bias": bias, "past": past}
    check(shop, "CausalConvWithState", given, expected, free={"x": "batch a b"}, **options)


def test_causal_convolution_of_sequences_end_to_end(shop):
    x, w, bias, past = noise(6, 4), noise(4, 1, 3), noise(4), noise(2, 4, 2)
    runs = [convolve(x[s].T, w, bias, past[b], 1) for b, s in enumerate((slice(1), slice(1, 6)))]
    expected = [np.hstack([y for y, _ in runs]).T, np.array([state for _, state in runs])]
    given = {"x": x, "w": w, "offsets": i32(0, 1, 6), "bias": bias, "past": past}
    op = "VarlenCausalConvWithState"
    check(shop, op, given, expected, activation="swish")
    model, feeds = build(op, given, 2)
    with pytest.raises(onnxc.InvalidError, match="offsets"):
        shop.session(model).run(None, feeds | {"offsets": i32(0, 7, 6)})


X, Y, GATES, GAIN = noise(2, 3, 4, 8), noise(2, 3, 4, 8, seed=1), noise(2, 3, 4), noise(4, 8)
FLAT, BLOCK, MIX = X.reshape(2, 3, 32), noise(2, 3, 8), noise(2, 3, 4, 4)
DOT = (rms(X) * GAIN * rms(Y) * GAIN).sum(-1, keepdims=True) / np.sqrt(8)
ENGRAM = sigmoid(np.sign(DOT) * np.sqrt(abs(DOT))) * BLOCK[:, :, None]
FORMULAS = [
    ("GatedAdd", [X, Y, GATES[..., None]], {}, [X + Y * GATES[..., None]]),
    (
        "GatedRMSNorm",
        [FLAT, GAIN[0], Y.reshape(2, 3, 32)],
        {},
        [(rms(X) * GAIN[0] * Y * sigmoid(Y)).reshape(2, 3, 32)],
    ),
    ("GatedRMSNorm", [X, GAIN[0], Y], {"activation": "sigmoid"}, [rms(X) * GAIN[0] * sigmoid(Y)]),
    ("ScaledSiLU", [X, np.float32(0.5)], {"alpha": 3.0}, [X / 2 * sigmoid(X / 2)]),
    (
        "LinearAttentionGate",
        [BLOCK, GAIN[0], GAIN[1], -BLOCK],
        {},
        [GAIN[1] * softplus(BLOCK + GAIN[0]), sigmoid(-BLOCK)],
    ),
    (
        "BranchwiseRMSNorm",
        [FLAT, GAIN.ravel()],
        {"num_branches": 4},
        [(rms(X) * GAIN).reshape(2, 3, 32)],
    ),
    (
        "HyperConnectionPreMix",
        [FLAT, GATES],
        {"num_branches": 4, "reduction_scale": 0.5},
        [(X * GATES[..., None]).sum(2) / 2],
    ),
    (
        "HyperConnectionPostMix",
        [X, BLOCK, Y, MIX],
        {},
        [MIX.swapaxes(2, 3) @ X + Y * BLOCK[:, :, None]],
    ),
    ("EngramGate", [X, Y, BLOCK, GAIN, GAIN, -GAIN], {}, [ENGRAM, rms(ENGRAM) * -GAIN]),
]


@pytest.mark.quick
def test_gates(shop):
    check_all(shop, [Case(op, numbered(xs), ys, **options) for op, xs, options, ys in FORMULAS])


def test_a_router_picks_groups_and_then_experts(shop):
    logits, bias = noise(5, 12), noise(12) / 4
    scores = (sigmoid(logits) + bias).reshape(5, 4, 3)
    totals = np.sort(scores)[..., 1:].sum(2)
    is_open = totals >= np.sort(totals)[:, [-2]]
    scores = np.where(is_open[..., None], scores, -np.inf).reshape(5, 12)
    y = np.where(scores >= np.sort(scores)[:, [-3]], np.log(sigmoid(logits)), -9)
    options = {"n_group": 4, "topk_group": 2, "top_k": 3, "router_sentinel": -9.0}
    check(shop, "MoEGroupRouter", {"logits": logits, "bias": bias}, [y], **options)


@pytest.mark.parametrize(("bits", "block"), [(4, 0), (4, 32)])
@pytest.mark.parametrize("tokens", [3, 30])
def test_experts_with_zero_points_and_a_width_for_each_layer(shop, tokens, bits, block):
    x, scores = noise(tokens, 128), noise(tokens, 4)
    layers, weights = {}, []
    for k, (columns, depth) in enumerate([(256, 128), (128, 128)]):
        w = bytes_of("B", 4, columns, depth * bits // 8)
        shape = (4, columns, depth // block) if block else (4, columns)
        s, z = abs(noise(*shape)) / 30, bytes_of("B", *shape[:-1], shape[-1] * bits // 8)
        codes, zeros = (unpack(a.reshape(-1, a.shape[-1]), bits, None) for a in (w, z))
        centered = codes.reshape(*shape, -1).astype(float) - zeros.reshape(*shape, 1)
        weights.append((centered * s[..., None]).reshape(4, columns, depth)[scores.argmax(1)])
        layers[k] = {f"w{k}": w, f"s{k}": s, f"b{k}": None}, z
    inner = np.einsum("tk,tnk->tn", x, weights[0])
    y = np.einsum("tk,tnk->tn", inner[:, ::2] * sigmoid(inner[:, ::2]) * inner[:, 1::2], weights[1])
    given = {"x": x, "scores": scores} | layers[0][0] | layers[1][0] | dict.fromkeys("abc")
    given |= {"z0": layers[0][1], "z1": layers[1][1]}
    options = {"activation_type": "swiglu", "swiglu_fusion": 1, "normalize_routing_weights": 1}
    options |= {"block_size": block, "weights_prepacked": 0} if block else {}
    check(shop, "QMoE", given, [y], expert_weight_bits=bits, **options)
    options |= {f"fc{layer}_expert_weight_bits": bits for layer in "123"}
    model, feeds = build("QMoE", given, expert_weight_bits=8, **options)
    assert_same(shop.session(model).run(None, feeds), [y.astype(np.float32)])


@pytest.mark.parametrize("resets", [False, True])
def test_hashes_of_n_grams(shop, resets):
    ids, past, end = ints(5, 2, 7, 9, 4, 8, 3), ints(6, 1), 2
    factors, sizes = ints(2**61 + 3, -77, 1001), ints(11, 13, 17, 19)
    segments, both, rows = i32(0, 0, 0, 0, 0, 1, 1), np.concatenate([past, ids]), []
    for t in range(7):
        gram = both[t : t + 3][::-1].copy()
        for back in (1, 2) if resets else ():
            if end in gram[1 : back + 1] or segments[max(t - back, 0)] != segments[t]:
                gram[back] = end
        rows.append(np.bitwise_xor.accumulate(gram * factors)[1:].repeat(2) % sizes + sizes)
    given = {"ids": ids[None], "factors": factors, "sizes": sizes, "past": past[None]}
    given |= {"offsets": sizes} | ({"end": end, "segments": segments[None]} if resets else {})
    options = {"max_ngram_size": 3, "n_head_per_ngram": 2, "pad_id": 0, "reset_on_eos": int(resets)}
    check(shop, "NGramHashMapping", given, [np.array([rows]), both[None, -2:]], **options)

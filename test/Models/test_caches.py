"""The forms of attention with a cache, each against its definition written out in numpy."""

import numpy as np
import pytest

import onnxc
from harness import assert_same, noise
from microsoft import build, check, i32

HEADS, SHARED, SIZE = 4, 2, 16
GROUPS = {"num_heads": HEADS, "kv_num_heads": SHARED}
GQA = "GroupQueryAttention"
INPUTS = ["q", "k", "v", "pk", "pv", "lasts", "total", "cos", "sin", "positions", "bias", "sinks"]
INPUTS += ["ks", "vs", "qn", "kn", "counts"]


def joined(x):
    return x.transpose(0, 2, 1, 3).reshape(len(x), x.shape[2], x.shape[1] * x.shape[3])


def scores_of(q, k):
    return q @ k.repeat(q.shape[1] // k.shape[1], 1).swapaxes(2, 3) / np.sqrt(SIZE)


def softmax(scores, keep):
    powers = np.exp(scores) * keep
    return powers / np.maximum(powers.sum(-1, keepdims=True), 1e-30)


def attend(q, k, v, keep, bias=0):
    return joined(softmax(scores_of(q, k) + bias, keep) @ v.repeat(q.shape[1] // v.shape[1], 1))


def rotate(x, cos, sin):
    a, b = np.split(x, 2, -1)
    return np.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


def history(batch, length, total):
    """The new queries, and the keys and the values of all tokens."""
    k, v = (noise(batch, SHARED, total, SIZE, seed=seed) for seed in (1, 2))
    return noise(batch, HEADS, length, SIZE), k, v


def operands(q, k, v, lengths, **others):
    given = {"q": joined(q), "k": joined(k), "v": joined(v), "lasts": i32(*lengths) - 1}
    given |= {"total": np.int32(max(lengths))} | others
    return {name: given.get(name) for name in INPUTS[: max(map(INPUTS.index, given)) + 1]}


def causal(length, total, window=1000):
    age = np.arange(total - length, total)[:, None] - np.arange(total)
    return (age >= 0) & (age < window)


@pytest.mark.one_quick_case
@pytest.mark.parametrize("is_causal", [0, 1])
def test_no_query_sees_the_padding_of_a_prompt(shop, is_causal):
    q, k, v = history(2, 5, 5)
    keep = (np.arange(5) < i32(5, 2)[:, None, None, None]) & (causal(5, 5) | (not is_causal))
    given = operands(q, k, v, [5, 2])
    check(shop, GQA, given, [attend(q, k, v, keep), k, v], causal=is_causal, **GROUPS)


def test_padding_beyond_the_window_gives_zeros(shop):
    q, k, v = history(2, 5, 5)
    keep = (np.arange(5) < i32(5, 1)[:, None, None, None]) & causal(5, 5, window=2)
    expected = [attend(q, k, v, keep), k, v]
    check(shop, GQA, operands(q, k, v, [5, 1]), expected, local_window_size=2, **GROUPS)


def test_a_first_prompt_counts_on_from_its_first_position(shop):
    q, k, v = history(2, 3, 3)
    cos, sin = noise(20, 8), noise(20, 8, seed=1)
    given = operands(q, k, v, [3, 3], cos=cos, sin=sin, positions=np.array([[2, 7, 8], [9, 1, 4]]))
    q, k = (rotate(x, cos[2:5], sin[2:5]) for x in (q, k))
    check(shop, GQA, given, [attend(q, k, v, causal(3, 3)), k, v], do_rotary=1, **GROUPS)


def test_a_layer_with_no_new_keys_reads_the_cache_of_another(shop):
    q, k, v = history(1, 3, 7)
    cos, sin = noise(20, 8), noise(20, 8, seed=1)
    given = operands(q, k[:, :, :0], v[:, :, :0], [7], pk=k, pv=v, cos=cos, sin=sin)
    expected = [attend(rotate(q, cos[4:7], sin[4:7]), k, v, causal(3, 7)), k, v]
    free = {"q": ". length", "k": ". fresh", "v": ". fresh"}
    check(shop, GQA, given, expected, free=free, do_rotary=1, **GROUPS)


@pytest.mark.parametrize(("past", "length"), [(0, 9), (7, 1), (8, 1), (7, 4)])
def test_a_sliding_cache_keeps_the_window(shop, past, length):
    capacity, window, total = 5, 3, past + length
    q, k, v = history(1, length, total)

    def cache(x, count):
        rows = x[:, :, -(-max(count - capacity, 0) // 3) * 3 : count]
        return np.pad(rows, [(0, 0), (0, 0), (0, capacity - rows.shape[2]), (0, 0)])

    bias = noise(1, HEADS, length, total)
    others = {"pk": cache(k, past), "pv": cache(v, past), "bias": bias}
    given = operands(q, k[:, :, past:], v[:, :, past:], [total], **others)
    y = attend(q, k, v, causal(length, total, window), bias)
    expected = [y, cache(k, total), cache(v, total)]
    options = {"sliding_window_cache": 1, "local_window_size": window}
    check(shop, GQA, given, expected, masks=[x != 0 for x in expected], **options, **GROUPS)


@pytest.mark.quick
def test_chunks_that_are_padded_on_the_right(shop):
    q, k, v = history(2, 3, 8)
    pasts, counts = i32(4, 1), i32(3, 2)
    positions = pasts[:, None] + np.arange(3)
    fresh = [np.take_along_axis(x, positions[:, None, :, None], 2) for x in (k, v)]
    stale = [np.where(np.arange(8)[:, None] < pasts[:, None, None, None], x, 9) for x in (k, v)]
    given = operands(q, *fresh, pasts + counts, pk=stale[0], pv=stale[1], counts=counts)
    expected = [attend(q, k, v, np.arange(8) <= positions[:, None, :, None]), k, v]
    cached = np.arange(8)[:, None] < (pasts + counts)[:, None, None, None]
    masks = [np.arange(3)[:, None] < counts[:, None, None], cached, cached]
    check(shop, GQA, given, expected, masks=masks, **GROUPS)
    model, feeds = build(GQA, given, 3, **GROUPS)
    with pytest.raises(onnxc.InvalidError, match="query_seqlens"):
        shop.session(model).run(None, feeds | {"counts": i32(4, 2)})


@pytest.mark.parametrize("stage", [1, 2])
def test_the_scores_as_an_output(shop, stage):
    q, k, v = history(1, 3, 3)
    scores, keep = scores_of(q, k), causal(3, 3)
    expected = [attend(q, k, v, keep), k, v, scores * keep if stage == 1 else softmax(scores, keep)]
    check(shop, GQA, operands(q, k, v, [3]), expected, qk_output=stage, **GROUPS)


@pytest.mark.one_quick_case
@pytest.mark.parametrize(("bits", "kind"), [(8, "PER_CHANNEL"), (4, "PER_TENSOR")])
def test_a_quantized_cache(shop, bits, kind):
    q, k, v = history(1, 2, 6)
    shape = (1, SHARED, 1, SIZE) if kind == "PER_CHANNEL" else (1,)
    scale = (1 + abs(noise(*shape))) / 2 ** (bits - 1)
    codes = [np.rint(x / scale).clip(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for x in (k, v)]
    stored = [x.astype(np.int8) for x in codes]
    if bits == 4:
        stored = [(x[..., ::2] + 8 + 16 * (x[..., 1::2] + 8)).astype(np.uint8) for x in codes]
    others = {"pk": stored[0][:, :, :4], "pv": stored[1][:, :, :4], "ks": scale, "vs": scale}
    given = operands(q, k[:, :, 4:], v[:, :, 4:], [6], **others)
    expected = [attend(q, codes[0] * scale, codes[1] * scale, causal(2, 6)), *stored]
    options = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    check(shop, GQA, given, expected, **options, **GROUPS)


@pytest.mark.parametrize(("past", "length"), [(0, 55), (50, 1)])
def test_sparse_attention(shop, past, length):
    """ONNX Runtime runs it only with the past and the present bound to one buffer."""
    total = past + length
    q, k, v = history(1, length, 64)
    rows = np.int32([[0, 1, 3, 5, 8], [0, 1, 3, 6, 9]])
    columns = np.int32([[0, 0, 1, 1, 2, 1, 2, 3, -1], [0, 0, 1, 0, 1, 2, 0, 2, 3]])
    blocks = np.zeros((2, 4, 4), bool)
    for layout, row in np.ndindex(2, 4):
        blocks[layout, row, columns[layout, slice(*rows[layout, row : row + 2])]] = True
    keep = np.tile(blocks.repeat(16, 1).repeat(16, 2) & causal(64, 64), (2, 1, 1))[:, past:total]
    is_new = (np.arange(64)[:, None] >= past) & (np.arange(64)[:, None] < total)
    given = {"q": joined(q), "k": joined(k[:, :, past:total]), "v": joined(v[:, :, past:total])}
    given |= {"pk": np.where(is_new, 9, k), "pv": np.where(is_new, 9, v), "rows": rows}
    given |= {"columns": columns, "total": np.int32(total), "lengths": i32(total)}
    for constant in (), ("rows", "columns"):
        options = {"constant": constant, "sparse_block_size": 16}
        model, feeds = build("SparseAttention", given, 3, **options, **GROUPS)
        expected = [attend(q, k, v, keep).astype(np.float32), k, v]
        assert_same(shop.session(model).run(None, feeds), expected)


@pytest.mark.parametrize("has_beams", [False, True])
def test_multi_head_attention_in_a_buffer_that_is_partly_used(shop, has_beams):
    q, k, v = (noise(4, 2, length, SIZE, seed=seed) for seed, length in enumerate((1, 6, 6)))
    beams = np.random.default_rng(0).integers(0, 2, (2, 2, 6), np.int32)
    given = {"q": joined(q), "k": joined(k[:, :, 3:4]), "v": joined(v[:, :, 3:4])}
    given |= dict.fromkeys(["b", "mask", "bias"])
    given |= {
        name: np.where(np.arange(6)[:, None] == 3, 9, x) for name, x in (("pk", k), ("pv", v))
    }
    given |= {"past": i32(3), "beams": beams if has_beams else None}
    sources = np.arange(4)[:, None].repeat(4, 1)
    if has_beams:
        sources[:, :3] = sources[:, :3] // 2 * 2 + beams.reshape(4, 6)[:, :3]
    seen = [np.take_along_axis(x[:, :, :4], sources[:, None, :, None], 0) for x in (k, v)]
    expected = [attend(q, *seen, True), k, v]
    check(shop, "MultiHeadAttention", given, expected, num_heads=2)
    given |= {"width": i32(2) if has_beams else None}
    given = {
        name: given[name] for name in (*"qkv", "mask", "bias", "pk", "pv", "past", "width", "beams")
    }
    options = {"num_heads": 2, "past_present_share_buffer": 1}
    check(shop, "DecoderMaskedMultiHeadAttention", given, expected, **options)


@pytest.mark.parametrize("mask", [i32(3, 2), i32(3, 2, 0, 3, 6, 0, 3, 6)])
def test_the_length_of_a_mask_tells_its_kind_in_the_run(shop, mask):
    given = {name: noise(2, 3, 16, seed=ord(name)) for name in "qkv"} | {"b": None, "mask": mask}
    free = dict.fromkeys("qkv", "batch") | {"mask": "entries"}
    check(shop, "MultiHeadAttention", given, free=free, num_heads=2)


@pytest.mark.parametrize("length", [1, 2])
def test_causal_queries_that_are_fewer_than_the_new_keys(shop, length):
    given = {"q": noise(1, length, 8), "k": noise(1, 5, 8), "v": noise(1, 5, 8, seed=1)}
    check(shop, "MultiHeadAttention", given, free={"q": ". length"}, num_heads=2, unidirectional=1)


def test_the_scores_of_multi_head_attention(shop):
    q, k, v = (noise(1, 2, 3, SIZE, seed=seed) for seed in range(3))
    bias = noise(1, 2, 3, 3)
    given = {"q": joined(q), "k": joined(k), "v": joined(v), "b": None, "mask": None, "bias": bias}
    model, feeds = build("MultiHeadAttention", given, 4, num_heads=2)
    expected = [attend(q, k, v, True, bias), k, v, scores_of(q, k) + bias]
    assert_same(shop.session(model).run(None, feeds), [x.astype(np.float32) for x in expected])


@pytest.mark.parametrize(
    ("layout", "sections"), [(0, [0, 0, 0, 0, 1, 1, 2, 2]), (1, [0, 1, 2, 0, 1, 2, 0, 0])]
)
def test_rotary_embedding_in_three_sections(shop, layout, sections):
    x, cos, sin = noise(2, 3, 5, SIZE), noise(20, 8), noise(20, 8, seed=1)
    positions = np.random.default_rng(0).integers(0, 20, (3, 2, 5))
    rows = positions[sections].transpose(1, 2, 0)[:, None]
    y = 1.5 * rotate(x, cos[rows, np.arange(8)], sin[rows, np.arange(8)])
    given = {"x": joined(x) if layout else x, "positions": positions, "cos": cos, "sin": sin}
    options = {"mrope_section": [4, 2, 2], "mrope_layout": layout, "scale": 1.5, "num_heads": 3}
    check(shop, "MRotaryEmbedding", given, [joined(y) if layout else y], **options)

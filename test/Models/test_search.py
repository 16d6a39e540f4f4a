"""BeamSearch, GreedySearch and WhisperBeamSearch around small decoders, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import onnxc
from harness import assert_same, floats, ints, noise, noting, parse, reference

HEADS, SIZE, WIDTH, WORDS, END, PAD = 2, 4, 8, 24, 3, 0
FIRST_TIME = 16
CACHE = f'float[B, {HEADS}, "{{}}", {SIZE}]'
LOGITS = f"float[B, N, {WORDS}] logits"

WEIGHTS = {
    "table": noise(WORDS, WIDTH),
    "places": noise(40, WIDTH),
    "wk": noise(WIDTH, WIDTH) / 2,
    "wv": noise(WIDTH, WIDTH, seed=1) / 2,
    "head": noise(WIDTH, WORDS) / 2,
    "split": ints(0, 0, HEADS, SIZE),
    "join": ints(0, 0, WIDTH),
    "middle": ints(1, 2),
    "front": ints(0),
    "zero": np.int64(0),
    "one": np.int64(1),
    "unit": np.float32(1),
    "far": np.float32(1e4),
}


def subgraph(inputs, outputs, body):
    used = {name: value for name, value in WEIGHTS.items() if name in body}
    return parse(f"g ({inputs}) => ({outputs}) {{ {body} }}".replace('"', ""), **used).graph


def heads(name, source, weights):
    return f"""{name}_0 = MatMul ({source}, {weights})  {name}_1 = Reshape ({name}_0, split)
        {name} = Transpose <perm = [0, 2, 1, 3]> ({name}_1)"""


def attend(name, key, value, mask=None):
    scores = f"{name}_s = Identity ({name}_p)"
    if mask:
        scores = f"""{name}_f = Cast <to = 1> ({mask})  {name}_g = Sub ({name}_f, unit)
            {name}_h = Mul ({name}_g, far)  {name}_b = Unsqueeze ({name}_h, middle)
            {name}_s = Add ({name}_p, {name}_b)"""
    return f"""{name}_k = Transpose <perm = [0, 1, 3, 2]> ({key})  {name}_p = MatMul (q, {name}_k)
        {scores}  {name}_w = Softmax ({name}_s)  {name}_m = MatMul ({name}_w, {value})
        {name}_t = Transpose <perm = [0, 2, 1, 3]> ({name}_m)  {name} = Reshape ({name}_t, join)"""


PROJECT = f"{heads('q', 'x', 'wv')}  {heads('k', 'x', 'wk')}  {heads('v', 'x', 'wv')}"


def gpt():
    both = CACHE.replace("[", "[2, ")
    return subgraph(
        "int32[B, N] input_ids, int32[B, N] position_ids, int32[B, T] attention_mask, "
        f"{both.format('P')} past_0",
        f"{LOGITS}, {both.format('T')} present_0",
        f"""e = Gather (table, input_ids)  p = Gather (places, position_ids)  x = Add (e, p)
        {PROJECT}  pk = Gather (past_0, zero)  pv = Gather (past_0, one)
        ks = Concat <axis = 2> (pk, k)  vs = Concat <axis = 2> (pv, v)
        k5 = Unsqueeze (ks, front)  v5 = Unsqueeze (vs, front)
        present_0 = Concat <axis = 0> (k5, v5)
        {attend("a", "ks", "vs", "attention_mask")}  h = Add (x, a)  logits = MatMul (h, head)""",
    )


def caches(stem, part, length):
    return ", ".join(f"{CACHE.format(length)} {stem}_{kind}_{part}_0" for kind in ("key", "value"))


def finish(stem, mask):
    return f"""{attend("a", "present_key_self_0", "present_value_self_0")}
        {attend("c", f"{stem}_key_cross_0", f"{stem}_value_cross_0", mask)}
        h = Sum (x, a, c)  logits = MatMul (h, head)"""


def encoder_and_decoder(is_whisper, takes_prompt):
    mask = None if is_whisper else "encoder_attention_mask"
    masks = "" if is_whisper else f"int32[B, S] {mask}, "
    source = f"float[B, {WIDTH}, S]" if is_whisper else "int32[B, S]"
    embed = "Transpose <perm = [0, 2, 1]> (" if is_whisper else "Gather (table, "
    inputs, outputs = f"{source} encoder_input_ids, {masks}", caches("present", "cross", "S")
    body = f"""encoder_hidden_states = {embed}encoder_input_ids)
        {heads("present_key_cross_0", "encoder_hidden_states", "wk")}
        {heads("present_value_cross_0", "encoder_hidden_states", "wv")}"""
    if takes_prompt:
        inputs += "int32[B, N] decoder_input_ids"
        own = caches("present", "self", "N")
        outputs = f"{LOGITS}, float[B, S, {WIDTH}] encoder_hidden_states, {own}, {outputs}"
        body += f"""x = Gather (table, decoder_input_ids)  {PROJECT}
            present_key_self_0 = Identity (k)  present_value_self_0 = Identity (v)
            {finish("present", mask)}"""
    decoder = subgraph(
        f"int32[B, 1] input_ids, {masks}{caches('past', 'self', 'P')}, "
        f"{caches('past', 'cross', 'S')}",
        f"{LOGITS}, {caches('present', 'self', 'T')}",
        f"""x = Gather (table, input_ids)  {PROJECT}
        present_key_self_0 = Concat <axis = 2> (past_key_self_0, k)
        present_value_self_0 = Concat <axis = 2> (past_value_self_0, v)  {finish("past", mask)}""",
    )
    return {"encoder": subgraph(inputs.rstrip(", "), outputs, body), "decoder": decoder}


def i32(*values):
    return np.array(values, np.int32)


def search(op, feeds, inputs, outputs="sequences scores", **attributes):
    names = [name if name in feeds else "" for name in inputs.split()]
    node = onnx.helper.make_node(
        op, names, outputs.split(), domain="com.microsoft", eos_token_id=END, pad_token_id=PAD
    )
    node.attribute.extend(onnx.helper.make_attribute(*pair) for pair in attributes.items())
    model = parse("g () => () { y = com.microsoft.Gelu (x) }")
    model.graph.node[0].CopyFrom(node)
    for name, value in feeds.items():
        shape = (
            value.shape
            if value.ndim == 1
            else ["batch", *(f"{name}{k}" for k in (1, 2))][: value.ndim]
        )
        element = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, element, shape))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs.split())
    return model


BEAM_INPUTS = """ids max_length min_length beams wanted length_penalty repetition_penalty
    vocab_mask prefix_mask mask prompt times - - temperature"""
PROMPTS = i32([PAD, PAD, 5, 9], [7, 1, 2, 20], [PAD, 11, 4, 4])


def settings(seed):
    random = np.random.default_rng(seed)
    beams = int(random.integers(1, 5))
    return {
        "max_length": i32(random.integers(7, 20)),
        "min_length": i32(random.integers(0, 7)),
        "beams": i32(beams),
        "wanted": i32(random.integers(1, beams + 1)),
        "length_penalty": floats(random.choice([0.5, 1, 2])),
        "repetition_penalty": floats(random.choice([1, 1.5])),
    }


def compare(shop, op, feeds_for, inputs=BEAM_INPUTS, flags=(), **attributes):
    inputs = inputs if op == "WhisperBeamSearch" else " ".join(inputs.split()[:12])
    model = search(op, feeds_for(0), inputs, **attributes)
    session = shop.session(model, *flags)
    for seed in range(12):
        with noting(f"with the seed {seed}"):
            assert_same(session.run(None, feeds_for(seed)), reference(model, feeds_for(seed)), 1e-4)


@pytest.mark.one_quick_case
@pytest.mark.parametrize(
    ("flags", "attributes"),
    [
        ([], {}),
        (["-O0"], {"early_stopping": 1}),
        ([], {"no_repeat_ngram_size": 2, "init_decoder": gpt()}),
    ],
)
def test_beams_of_a_decoder_alone(shop, flags, attributes):
    def feeds(seed):
        return {"ids": PROMPTS[: 1 + seed % 3, seed % 2 :]} | settings(seed)

    compare(shop, "BeamSearch", feeds, flags=flags, decoder=gpt(), **attributes)


def test_masks_of_words_and_of_the_prompt(shop):
    def feeds(seed):
        words = (noise(4, WORDS, seed=seed) < 1).astype(np.int32)
        masks = {"vocab_mask": words[0], "prefix_mask": words[1:]}
        return {"ids": PROMPTS, "mask": (PROMPTS != 4).astype(np.int32)} | masks | settings(seed)

    compare(shop, "BeamSearch", feeds, decoder=gpt())


def test_the_scores_of_each_step(shop):
    feeds = {"ids": PROMPTS} | settings(0) | {"max_length": i32(7), "min_length": i32(7)}
    inputs = " ".join(BEAM_INPUTS.split()[:7])
    model = search("BeamSearch", feeds, inputs, "sequences scores steps", decoder=gpt())
    got, expected = shop.session(model).run(None, feeds)[2], reference(model, feeds)[2]
    np.testing.assert_allclose(got, expected, rtol=1e-4, strict=True)


@pytest.mark.parametrize("takes_prompt", [True, False])
def test_beams_after_an_encoder(shop, takes_prompt):
    def feeds(seed):
        return {"ids": PROMPTS[: 1 + seed % 3, seed % 2 :]} | settings(seed)

    graphs = encoder_and_decoder(is_whisper=False, takes_prompt=takes_prompt)
    compare(shop, "BeamSearch", feeds, model_type=1, decoder_start_token_id=1, **graphs)


def test_whisper_with_its_times(shop):
    def feeds(seed):
        given = {"ids": noise(2, WIDTH, 5, seed=seed), "prompt": i32([4, 9], [4, 10])}
        return (
            given
            | settings(seed)
            | {"times": i32(seed % 3 > 0), "temperature": floats(1 + seed % 2)}
        )

    names = "decoder_start translate transcribe start_of_lm no_timestamps beginning_timestamp"
    tokens = zip(names.split(), (4, 5, 6, 7, 8, FIRST_TIME), strict=True)
    special = {f"{name}_token_id": token for name, token in tokens}
    graphs = encoder_and_decoder(is_whisper=True, takes_prompt=True)
    compare(shop, "WhisperBeamSearch", feeds, early_stopping=1, **special, **graphs)


@pytest.mark.parametrize("attributes", [{}, {"no_repeat_ngram_size": 1, "init_decoder": gpt()}])
def test_greedy_search(shop, attributes):
    inputs = "ids max_length min_length repetition_penalty"
    runs = [{"ids": PROMPTS} | settings(seed) for seed in range(8)]
    runs = [{name: feeds[name] for name in inputs.split()} for feeds in runs]
    model = search("GreedySearch", runs[0], inputs, "sequences", decoder=gpt(), **attributes)
    session = shop.session(model)
    for feeds in runs:
        [got], [expected] = session.run(None, feeds), reference(model, feeds)
        # Once all rows have ended, ONNX Runtime leaves the rest of its output unwritten.
        written = PROMPTS.shape[1] + 1 + (got[:, PROMPTS.shape[1] :] != PAD).any(0).sum()
        assert_same([got[:, :written]], [expected[:, :written]])
        assert (got[:, written:] == PAD).all()


def test_wrong_searches(shop):
    feeds, inputs = {"ids": PROMPTS} | settings(0), " ".join(BEAM_INPUTS.split()[:7])
    session = shop.session(search("BeamSearch", feeds, inputs, decoder=gpt()))
    for name, value, message in [
        ("beams", 0, "num_beams is 0"),
        ("wanted", 9, "9 sequences"),
        ("max_length", 4, "max_length is 4"),
    ]:
        with pytest.raises(onnxc.InvalidError, match=message):
            session.run(None, feeds | {name: i32(value)})
    shared = gpt()
    shared.input.append(onnx.helper.make_tensor_value_info("past_sequence_length", 6, [1]))
    refused = search("BeamSearch", feeds, inputs, decoder=shared)
    assert "share a buffer" in shop.refusal(refused, status=3)
    refused = search(
        "BeamSearch", feeds, inputs, decoder=gpt(), model_type=1, decoder_start_token_id=1
    )
    assert "its encoder must have" in shop.refusal(refused, status=1)

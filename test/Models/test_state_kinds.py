"""`--state auto` and `--context` on each kind of state that models have."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import onnxc
from decoders import KV_HEADS, SIZE, decoder
from harness import assert_same, graph, ints, noise
from stateful import CHANNELS, MODELS, WINDOW, Oracle, encoder_decoder, exported, tokens_of

AUTO = ["--state=auto", "--context=200"]
SHORT_RUNS = "--dim=seq=1..4"


def state_bytes(shop):
    return json.loads((shop.folder / "r.json").read_text())["memory"]["cpu"]["state"]


def follow(session, model, pieces, tolerance=1e-4):
    """With only the tokens as inputs, and an encoder's output in the first run."""
    tokens, done = tokens_of(sum(pieces)), 0
    has_encoder = any(port.name == "encoder_hidden_states" for port in session.get_inputs())
    others = {"encoder_hidden_states": noise(1, 7, CHANNELS)} if has_encoder else {}
    expected = Oracle(model).logits(tokens, *others.values())
    for count in pieces:
        feeds = {"input_ids": np.array([tokens[done : done + count]])}
        [logits] = session.run(None, feeds | (others if done == 0 else {}))
        assert_same([logits[0]], [expected[done : done + count]], tolerance)
        done += count


@pytest.mark.one_quick_case
@pytest.mark.parametrize("flags", [[], ["-O0"]])
@pytest.mark.parametrize("kind", MODELS)
def test_200_steps_match_a_model_with_no_state(shop, kind, flags):
    model = MODELS[kind]()
    session = shop.session(model, *AUTO, SHORT_RUNS, *flags)
    follow(session, model, [1] * 200)
    session.rewind()
    follow(session, model, [4, 1, 3, 4, 4, 2] * 11)


@pytest.mark.parametrize("kind", ["window", "trimmed", "grouped_window"])
def test_a_window_needs_the_same_memory_for_any_context(shop, kind):
    for context in 200, 100_000:
        flags = ["--state=auto", f"--context={context}", SHORT_RUNS, "--report=r.json"]
        printed = shop.refusal(MODELS[kind](), *flags, status=0)
        assert f"a cache that keeps the last {WINDOW - 1}" in printed
        assert state_bytes(shop) == 2 * KV_HEADS * (WINDOW - 1 + 2 * 4) * SIZE * 4


def test_a_window_can_always_undo_its_last_run(shop):
    model, tokens = exported(WINDOW), tokens_of(60)
    session, expected = shop.session(model, *AUTO, SHORT_RUNS), Oracle(model).logits(tokens)
    for done in range(1, 60):
        if done > 1:
            session.run(None, {"input_ids": np.array([tokens_of(4, seed=done)])})
            session.rewind(done - 1)
        [logits] = session.run(None, {"input_ids": np.array([tokens[done - 1 : done]])})
        assert_same([logits[0, 0]], [expected[done - 1]], 1e-4)
    with pytest.raises(onnxc.UnsupportedError, match=r"window of 'past\.key' has moved on"):
        session.rewind(30)


def test_a_saved_window_and_a_whole_cache(shop):
    model, tokens = exported(WINDOW), tokens_of(41)
    narrow, whole = (shop.session(model, *AUTO, SHORT_RUNS, *flags) for flags in ([], ["-O0"]))
    whole.generate(tokens[:40], 0)
    narrow.restore_state(whole.save_state())
    [logits] = narrow.run(None, {"input_ids": np.array([tokens[40:]])})
    assert_same([logits[0]], [Oracle(model).logits(tokens)[40:]], 1e-4)
    with pytest.raises(onnxc.InvalidError, match=r"lacks its first \d+ rows"):
        whole.restore_state(narrow.save_state())


def test_it_says_what_it_found(shop):
    printed = shop.refusal(encoder_decoder(), *AUTO, status=0)
    assert "past_key_values.0.decoder.key=present.0.decoder.key, a cache\n" in printed
    assert "0.encoder.value=present.0.encoder.value, written by the first run\n" in printed
    assert "a run may leave out: encoder_hidden_states\n" in printed


def test_the_first_run_needs_the_encoder_and_no_flag(shop):
    session = shop.session(encoder_decoder(), *AUTO)
    assert [port.name for port in session.get_inputs()] == ["input_ids", "encoder_hidden_states"]
    with pytest.raises(onnxc.InvalidError, match="'encoder_hidden_states' cannot be left out"):
        session.run(None, {"input_ids": ints(1)[None]})
    follow(session, encoder_decoder(), [3, 1])
    with pytest.raises(onnxc.InvalidError, match="source = 7 as given before"):
        session.run(None, {"input_ids": ints(1)[None], "encoder_hidden_states": noise(1, 8, 32)})


def test_a_later_branch_with_no_causal_mask_gets_one_token_at_a_time(shop):
    model, prompt, encoded = encoder_decoder(is_later_causal=False), tokens_of(11), noise(1, 3, 32)
    session = shop.session(model, *AUTO, SHORT_RUNS)
    tokens = session.generate(prompt, 8, inputs={"encoder_hidden_states": encoded})
    assert tokens == Oracle(model).greedy(prompt, 8, encoded)
    whole = shop.session(encoder_decoder(), *AUTO)
    whole.generate(prompt, 8, inputs={"encoder_hidden_states": encoded})
    feeds = {"input_ids": ints(1)[None]}
    assert_same(session.run(None, feeds), whole.run(None, feeds))


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "expected"),
    [
        ("attention_mask", ["batch", "total"], np.bool_, [[1] * 5]),
        ("attention_mask", ["batch", 7], np.int32, [[1] * 5 + [0] * 2]),
        ("position_ids", [3, "batch", "seq"], np.int64, [[[3, 4]]] * 3),
        ("cache_position", ["places"], np.int64, [3, 4]),
        ("past_sequence_length", [1], np.int32, [3]),
        ("total_sequence_length", [], np.int32, 5),
        ("seqlens_k", ["batch"], np.int32, [4]),
    ],
)
def test_inputs_that_follow_from_the_state(shop, name, shape, dtype, expected):
    feeds = {"input_ids": ints(0)[None], "past": ints()[None]}
    feeds[name] = np.zeros([1 if isinstance(size, str) else size for size in shape], dtype)
    free = {"input_ids": "batch seq", "past": "batch past"}
    free[name] = " ".join(size if isinstance(size, str) else "." for size in shape)
    body = f"y = Identity ({name})  present = Concat <axis = 1> (past, input_ids)"
    session = shop.session(graph(body, feeds, outputs="y present", free=free), *AUTO)
    session.run(None, {"input_ids": ints(1, 2, 3)[None]})
    assert_same(session.run(None, {"input_ids": ints(4, 5)[None]}), [np.array(expected, dtype)])


@pytest.mark.parametrize(("kept", "given"), [("state", "stateN"), ("h_in", "h_out"), ("c0", "cn")])
def test_a_streaming_model_needs_no_other_flag(shop, kept, given):
    body = f"{given} = Add ({kept}, x)  y = Neg ({given})"
    model = graph(body, {"x": noise(1, 3), kept: noise(2, 1, 3)}, outputs=f"y {given}")
    for port, axis in zip(model.graph.input, (0, 1), strict=True):
        port.type.tensor_type.shape.dim[axis].Clear()
    session = shop.session(model, "--state=auto")
    for count in 1, 2, 3:
        assert_same(
            session.run(None, {"x": np.ones((1, 3), "f")}), [np.full((2, 1, 3), -count, "f")]
        )


@pytest.mark.one_quick_case
@pytest.mark.parametrize("flags", [[], ["-O0"], ["--precision=bf16"]])
@pytest.mark.parametrize("kind", ["grouped", "window", "trimmed", "encoder_decoder"])
def test_a_cache_of_bytes(shop, kind, flags):
    model = MODELS[kind]()
    session = shop.session(model, *AUTO, "--dim=seq=1..60", "--state-type=int8", *flags)
    follow(session, model, [60, 1, 1, 20, 2], tolerance=5e-2)
    feeds, saved = {"input_ids": ints(1)[None]}, session.save_state()
    expected = session.run(None, feeds)
    session.restore_state(saved)
    assert_same(session.run(None, feeds), expected, tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_attention_reads_the_bytes_where_they_lie(shop, dtype):
    flags = ["--state=auto", "--context=8000", "--dim=seq=1", "--state-type=int8"]
    shop.compile(decoder("grouped", dtype), *flags, "--report=r.json")
    memory = json.loads((shop.folder / "r.json").read_text())["memory"]["cpu"]
    assert memory["state"] == 2 * KV_HEADS * 8000 * (SIZE + 4)
    assert memory["activations"] < 8000 * SIZE


def test_a_cache_becomes_resident_as_it_fills(shop):
    def resident():
        return 1024 * int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    artifact = shop.compile(exported(), "--state=auto", "--context=1000000", SHORT_RUNS)
    before = resident()
    session = onnxc.Session(artifact, threads=1)
    session.generate(tokens_of(100), 100)
    assert resident() - before < 6 << 20  # Of 244 MiB.


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--context=9"], "requires --state"), (["--state=auto", "--context=0"], "from 1 to")],
)
def test_a_wrong_context(shop, flags, message):
    assert message in shop.refusal(exported(), *flags, status=2)

"""Generation from token ids."""

import json
import subprocess
from collections import Counter

import numpy as np
import pytest

import onnxc
from decoders import decoder
from harness import ROOT, STRICT, compiler, floats, graph, ints, noise
from stateful import CHANNELS, MODELS, Oracle, exported, tokens_of

FLAGS = ["--state=auto", "--context=64", "--dim=batch=1..8", "--dim=seq=1..7"]


@pytest.mark.one_quick_case
@pytest.mark.parametrize("flags", [[], ["--last-token"]])
@pytest.mark.parametrize("kind", MODELS)
def test_eight_prompts_at_once_give_what_each_gives_alone(shop, kind, flags):
    model = MODELS[kind]()
    session, oracle = shop.session(model, *FLAGS, *flags, threads=2), Oracle(model)
    encoded = [noise(1, 2 + k, CHANNELS) if kind == "encoder_decoder" else None for k in range(8)]
    requests = [
        onnxc.Request(
            tokens_of(1 + 4 * k),
            20 - k,
            inputs={} if own is None else {"encoder_hidden_states": own},
        )
        for k, own in enumerate(encoded)
    ]
    expected = [
        oracle.greedy(r.prompt, r.max_tokens, own) for r, own in zip(requests, encoded, strict=True)
    ]
    assert session.generate_batch(requests) == expected
    assert {request.finish for request in requests} == {"max_tokens"}


@pytest.fixture
def chat(shop):
    """A session, a prompt, and the greedy tokens after it."""
    prompt = tokens_of(10)
    return shop.session(exported(), *FLAGS), prompt, Oracle(exported()).greedy(prompt, 55)


@pytest.mark.quick
def test_the_ways_to_end(chat):
    session, prompt, expected = chat
    seen = []
    requests = [
        onnxc.Request(prompt, stop_tokens=[99, expected[3]]),
        onnxc.Request(prompt),
        onnxc.Request(prompt, on_token=lambda token: seen.append(token) or len(seen) == 2),
        onnxc.Request(prompt, 0),
    ]
    stop = expected.index(expected[3]) + 1
    assert session.generate_batch(requests) == [expected[:stop], expected, expected[:2], []]
    assert [r.finish for r in requests] == ["stop_token", "state_full", "callback", "max_tokens"]
    assert seen == expected[:2]
    assert session.sequence_lengths[:4] == [9 + stop, 64, 11, 10]


def test_a_sequence_goes_on_from_its_last_token(chat):
    session, prompt, expected = chat
    first = session.generate(prompt, 5)
    session.copy_sequence(0, 3)
    assert session.generate(first[-1:], 5, sequence=3) == expected[5:10]


def test_a_cancel_or_an_exception_keeps_the_tokens_so_far(chat):
    session, prompt, expected = chat
    request = onnxc.Request(
        prompt, on_token=lambda _: len(request.tokens) == 3 and session.cancel()
    )
    with pytest.raises(onnxc.CancelledError):
        session.generate_batch([request])
    assert (request.tokens, request.finish) == (expected[:3], None)
    with pytest.raises(ZeroDivisionError):
        session.generate(request.tokens[-1:], on_token=lambda _: 1 / 0)
    assert session.generate(expected[3:4], 4) == expected[4:8]


def test_a_prompt_that_fails_changes_nothing(chat):
    session, prompt, _ = chat
    session.generate(prompt, 0)
    saved = session.save_state()
    for bad, options, error, message in [
        ([*tokens_of(20), 999], {}, onnxc.InvalidError, "out of range"),
        (tokens_of(55), {}, onnxc.StateFullError, "55 tokens, and its sequence has room for 54"),
        ([], {}, onnxc.InvalidError, "at least one token"),
        ([-1], {}, onnxc.InvalidError, "the token -1"),
        ("text", {}, onnxc.InvalidError, "list of token ids"),
        ([1], {"temperature": -1}, onnxc.InvalidError, "at least 0"),
        ([1], {"top_p": 1.5}, onnxc.InvalidError, "from 0 to 1"),
        ([1], {"sequence": 8}, onnxc.InvalidError, "no sequence 8"),
        ([1], {"inputs": {"other": 1}}, onnxc.InvalidError, "the input 'other'"),
    ]:
        with pytest.raises(error, match=message):
            session.generate(bad, **options)
        assert session.save_state() == saved


def constant_logits(logits):
    body = """present = Concat <axis = 1> (past, input_ids)  logits = Gather (table, input_ids)"""
    feeds = {"input_ids": ints(0)[None], "past": ints()[None]}
    free = {"input_ids": "batch seq", "past": "batch past"}
    table = np.tile(logits, (len(logits), 1))
    return graph(body, feeds, outputs="logits present", free=free, table=table)


SHARES = floats(0.05, 0.4, 0, 0.1, 0.3, 0.15)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"temperature": 1}, SHARES),
        ({"temperature": 0.5}, SHARES**2),
        ({"temperature": 1, "top_k": 3}, SHARES * (SHARES > 0.12)),
        ({"temperature": 1, "top_p": 0.6}, SHARES * (SHARES > 0.2)),
        ({"temperature": 1, "top_k": 2, "top_p": 0.55}, SHARES * (SHARES > 0.35)),
        ({"temperature": 0, "top_k": 3}, SHARES * (SHARES > 0.35)),
    ],
)
def test_tokens_are_drawn_by_their_probabilities(shop, dtype, options, weights):
    logits = np.where(SHARES > 0, np.log(SHARES + 1e-9) + 3, np.nan).astype(dtype)
    session = shop.session(constant_logits(logits), "--state=auto", "--context=20001")
    counts = Counter(session.generate([0], 20000, seed=1, **options))
    assert set(counts) == set(np.flatnonzero(weights))
    shares = [counts[word] / 20000 for word in range(len(SHARES))]
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.015)


def test_a_seed_decides_the_tokens_whatever_the_batch(chat):
    session, prompt, _ = chat
    requests = [onnxc.Request(prompt, 30, temperature=2, seed=s) for s in (0, 1, 0, None, None)]
    zero, one, again, *unseeded = session.generate_batch(requests)
    assert zero == again == session.generate(prompt, 30, temperature=2, seed=0, sequence=7)
    assert zero != one
    assert unseeded[0] != unseeded[1]


def test_a_model_that_cannot_generate(shop):
    model = graph("y = Add (x, h)  hn = Neg (y)", {"x": noise(2), "h": noise(2)}, outputs="y hn")
    artifact = shop.compile(model, "--state=auto")
    with pytest.raises(onnxc.UnsupportedError, match="no input 'input_ids'"):
        onnxc.Session(artifact).generate([1])
    assert "are for a model that has" in shop.cli("bench", artifact, "--tokens=3", status=2)


@pytest.mark.parametrize(
    ("program", "compilers", "standard"),
    [("generate.c", ("cc", "clang"), "c11"), ("generate.cpp", ("c++", "clang++"), "c++20")],
)
def test_from_c_and_cxx(shop, program, compilers, standard):
    model = decoder("grouped")
    shop.cli("compile", shop.save(model), "-o", "decoder.a", *FLAGS)
    sources = [ROOT / "test/Runtime" / program, "decoder.a", "-I.", f"-I{ROOT}/include", "-pthread"]
    command = [compiler(*compilers), *STRICT, f"-std={standard}", *sources]
    subprocess.run(command, cwd=shop.folder, check=True)
    printed = subprocess.check_output("./a.out", cwd=shop.folder, text=True)
    assert list(map(int, printed.split())) == Oracle(model).greedy([3, 1, 4, 1, 5, 9, 2, 6, 5], 12)


@pytest.mark.parametrize("kind", ["exported", "encoder_decoder"])
def test_bench_times_a_prompt_and_its_tokens(shop, kind):
    artifact = shop.compile(MODELS[kind](), *FLAGS)
    assert "a prompt of 32 tokens" in shop.cli("bench", artifact, "--runs=2")
    flags = ["--prompt=20", "--tokens=9", "--sequences=3", "--json"]
    times = json.loads(shop.cli("bench", artifact, *flags))["generation"]
    assert (times["prompt"], times["tokens"], times["sequences"]) == (20, 9, 3)
    assert times["tokens_per_s"] == pytest.approx(3000 / times["token_ms"])
    assert "room for 64" in shop.cli("bench", artifact, "--prompt=65", status=1)

"""What a context keeps between runs, and the flag for a decoder's last token."""

import json
import struct
import subprocess

import numpy as np
import onnx
import pytest

import onnxc
from decoders import ATTENTION, KV_HEADS, SIZE, decoder, empty_cache, step
from harness import ROOT, STRICT, assert_same, compiler, floats, graph, ints, noise, reference

STATE = ["--state=auto", "--dim=batch=1..3", "--dim=past=0..40"]
PIECES = [5, 1, 1, 20, 1, 2]


def follow(session, model, pieces=PIECES, batch=1, tolerance=1e-5, dtype=np.float32):
    """Each run matches ONNX Runtime's, which is fed its own cache."""
    cache, past = empty_cache(batch, dtype), 0
    for length in pieces:
        feeds = step(past, length, batch)
        logits, *present = reference(model, feeds | cache)
        assert_same(session.run(None, feeds), [logits], tolerance)
        cache, past = dict(zip(cache, present, strict=True)), past + length
        assert session.state_length == past


@pytest.mark.one_quick_case
@pytest.mark.parametrize("flags", [[], ["-O0"], ["--ep=portable"]])
@pytest.mark.parametrize("spelling", ATTENTION)
def test_a_cache_in_place_matches_one_that_is_fed_back(shop, spelling, flags):
    model = decoder(spelling)
    session = shop.session(model, *STATE, *flags, threads=2)
    assert [port.name for port in session.get_inputs()] == ["input_ids", "attention_mask"]
    follow(session, model)
    session.rewind()
    follow(session, model, [4, 1, 1], batch=3)


@pytest.mark.parametrize("spelling", ["grouped", "standard"])
def test_a_run_writes_only_the_new_tokens(shop, spelling):
    bounds = ["--dim=batch=1", "--dim=seq=1..2", "--dim=past=0..4000", "--dim=total=1..4000"]
    shop.compile(decoder(spelling), "--state=auto", *bounds, "--report=r.json")
    report = json.loads((shop.folder / "r.json").read_text())
    memory = report["memory"]["cpu"]
    assert "attention.rows" in [kernel["strategy"] for kernel in report["kernels"]]
    assert memory["state"] == 2 * KV_HEADS * 4000 * SIZE * 4
    assert memory["state"] < memory["total"] < 1.2 * memory["state"]


@pytest.mark.parametrize(("half", "tolerance"), [("f16", 1e-3), ("bf16", 1e-2)])
def test_a_cache_in_half_the_memory(shop, half, tolerance):
    model = decoder("grouped")
    session = shop.session(model, *STATE, f"--state-type={half}", "--report=r.json")
    memory = json.loads((shop.folder / "r.json").read_text())["memory"]["cpu"]
    assert memory["state"] == 2 * 3 * KV_HEADS * 40 * SIZE * 2
    follow(session, model, tolerance=tolerance)


@pytest.mark.parametrize("spelling", ["grouped", "exported"])
def test_a_model_in_half_precision_appends_too(shop, spelling):
    model = decoder(spelling, np.float16)
    session = shop.session(model, *STATE)
    follow(session, model, tolerance=1e-2, dtype=np.float16)
    session.rewind(3)


def merged_decoder(attends_inside, dtype=np.float32):
    """A model for the prompt and one for later tokens, in the branches of an If."""

    def attention(p):
        return f"""{p}t = Transpose <perm = [0, 1, 3, 2]> ({p}key)  {p}s = MatMul (x, {p}t)
            {p}w = Softmax ({p}s)  {p}y = MatMul ({p}w, {p}value)"""

    def branch(p, caches):
        results = f"{p}key, {p}value" + (f", {p}y" if attends_inside else "")
        return f"""{p} () => ({results}) {{
            {p}k = MatMul (x, wk)  {p}v = MatMul (x, wv)  {caches}
            {attention(p) if attends_inside else ""} }}"""

    later = "akey = Concat <axis = 2> (past_key, ak)  avalue = Concat <axis = 2> (past_value, av)"
    first = "bkey = Identity (bk)  bvalue = Identity (bv)"
    branches = f"<then_branch = {branch('a', later)}, else_branch = {branch('b', first)}>"
    body = f"key, value, y = If {branches} (has_past)"
    if not attends_inside:
        body = f"key, value = If {branches} (has_past)  {attention('')}"
    empty = np.zeros((1, 2, 0, 16), dtype)
    feeds = {"x": noise(1, 2, 1, 16).astype(dtype), "has_past": np.array([True])}
    return graph(
        body,
        feeds | {"past_key": empty, "past_value": empty},
        outputs="y key value",
        free={"x": "batch . seq", "past_key": "batch . past", "past_value": "batch . past"},
        wk=(noise(16, 16) / 16).astype(dtype),
        wv=(noise(16, 16, seed=1) / 4).astype(dtype),
    )


@pytest.mark.parametrize(
    ("attends_inside", "dtype", "flags", "tolerance"),
    [
        (True, np.float32, [], 1e-5),
        (True, np.float32, ["--state-type=f16"], 1e-3),
        (True, np.float16, ["-O0"], 1e-2),
        (False, np.float32, [], 1e-5),
        (False, np.float16, [], 1e-2),
    ],
)
def test_a_cache_inside_an_if_grows_in_place(shop, attends_inside, dtype, flags, tolerance):
    model = merged_decoder(attends_inside, dtype)
    pairs = ["--state=past_key=key", "--state=past_value=value"]
    session = shop.session(model, *pairs, *STATE[1:], "--report=r.json", *flags)
    memory = json.loads((shop.folder / "r.json").read_text())["memory"]["cpu"]
    element_bytes = 2 if "--state-type=f16" in flags else np.dtype(dtype).itemsize
    assert memory["state"] == 2 * (3 * 2 * 40 * 16) * element_bytes  # One buffer for each.

    for batch, pieces in (2, [5, 1, 3]), (1, [1, 1]):
        session.rewind()
        key = value = np.zeros((batch, 2, 0, 16), dtype)
        for count, length in enumerate(pieces):
            x = noise(batch, 2, length, 16, seed=count).astype(dtype)
            feeds = {"x": x, "has_past": np.array([count > 0])}
            y, key, value = reference(model, feeds | {"past_key": key, "past_value": value})
            assert_same(session.run(None, feeds), [y], tolerance)
            assert session.state_length == key.shape[2]

    saved = session.save_state()
    with pytest.raises(onnxc.InvalidError, match="starts the cache, which has the length 2"):
        session.run(None, feeds | {"has_past": np.array([False])})
    assert session.save_state() == saved
    session.rewind(1)
    assert_same(session.run(None, feeds), [y], tolerance)


@pytest.fixture
def chat(shop):
    """A session with 12 tokens in its cache, and what the next token gives."""
    session = shop.session(decoder("grouped"), *STATE)
    session.run(None, step(0, 12))
    expected = session.run(None, step(12, 1))
    session.rewind(12)
    return session, expected


@pytest.mark.quick
def test_failed_runs_leave_the_state_whole(chat):
    session, expected = chat
    saved = session.save_state()
    with pytest.raises(onnxc.StateFullError, match="past would be 41, and its capacity is 40"):
        session.run(None, step(12, 29))
    with pytest.raises(onnxc.InvalidError, match="batch = 1"):
        session.run(None, step(12, 1, batch=2))
    with pytest.raises(onnxc.InvalidError, match="the state and the input make 13"):
        session.run(None, step(11, 1))
    with pytest.raises(onnxc.InvalidError, match="out of range"):
        session.run(None, step(12, 1) | {"input_ids": ints(999)[None]})
    with pytest.raises(onnxc.InvalidError, match="padded"):
        session.run(None, step(12, 1) | {"attention_mask": ints(*[1] * 12, 0)[None]})
    with pytest.raises(onnxc.InvalidError, match="12 cannot be cut back to 13"):
        session.rewind(13)
    assert session.save_state() == saved
    assert_same(session.run(None, step(12, 1)), expected, tolerance=0)
    session.run(None, step(13, 27))


def test_a_state_moves_to_an_artifact_of_another_capacity(shop, chat):
    session, expected = chat
    other = shop.session(decoder("grouped"), "--state=auto", "--dim=batch=1", "--dim=past=0..13")
    new = other.save_state()
    other.restore_state(session.save_state())
    assert_same(other.run(None, step(12, 1)), expected)
    session.run(None, step(12, 2))
    with pytest.raises(onnxc.StateFullError, match="dimension of 14"):
        other.restore_state(session.save_state())
    session.restore_state(new)
    assert session.state_length == 0


def test_a_damaged_state_is_refused_whole(chat):
    session, expected = chat
    saved = session.save_state()
    zeros = saved[:120] + bytes(64) + saved[184:]  # A partial restore would show.
    for damaged, error, message in [
        (b"", onnxc.InvalidError, "not a saved state"),
        (b"x" + saved[1:], onnxc.InvalidError, "not a saved state"),
        (saved[:8] + b"\4" + saved[9:], onnxc.UnsupportedError, "version 4"),
        (saved[:56] + b"\3" + saved[57:], onnxc.InvalidError, "3 tensors, expected 2"),
        (saved[:64] + b"\12" + saved[65:], onnxc.InvalidError, "float16 of rank 4"),
        (zeros[:20], onnxc.InvalidError, "cut off"),
        (zeros[:66], onnxc.InvalidError, "cut off"),
        (zeros[:-1], onnxc.InvalidError, "cut off"),
        (zeros + b"ab", onnxc.InvalidError, "2 bytes too many"),
    ]:
        with pytest.raises(error, match=message):
            session.restore_state(damaged)
    assert_same(session.run(None, step(12, 1)), expected, tolerance=0)


def test_the_format_of_a_saved_state(shop):
    body = "all = Concat <axis = 1> (seen, x)  y = ReduceSum <keepdims = 0> (all)"
    feeds = {"x": noise(2, 1), "seen": noise(2, 0)}
    model = graph(body, feeds, outputs="y all", free={"seen": ". n"})
    session = shop.session(model, "--state=seen=all", "--dim=n=0..9")
    session.restore_state(struct.pack("<8s6q2f", b"onnxcsta", 1, 1, 1, 2, 2, 1, 10, 20))
    assert session.run(None, {"x": floats(1, 2)[:, None]}) == [33]
    hashes = 0x1696D3EEA48E1755, 0x8F20D84B97454739  # Stored states have these, for good.
    saved = session.save_state()
    assert struct.unpack("<8sq2Q9q4f", saved) == (
        (b"onnxcsta", 3, *hashes, 1, 1, 1, 1, 1, 2, 2, 2, 0, 10, 1, 20, 2)
    )
    session.restore_state(struct.pack("<8sq2Q5q2f", b"onnxcsta", 2, *hashes, 1, 1, 2, 2, 1, 3, 4))
    assert session.run(None, {"x": floats(1, 2)[:, None]}) == [10]


def accumulator(op="Add", weights=None):
    feeds = {"x": noise(20), "a": noise(20), "b": noise(20)}
    body = f"scaled = Mul (x, w)  a2 = {op} (a, scaled)  b2 = Add (b, x)  y = Neg (a2)"
    return graph(body, feeds, outputs="y a2 b2", w=noise(20) if weights is None else weights)


def test_a_state_is_for_its_own_model_however_that_was_stored_and_compiled(shop):
    session, feeds = shop.session(accumulator(), "--state=a=a2"), {"x": noise(20), "b": noise(20)}
    new = session.save_state()
    session.run(None, feeds)
    saved = session.save_state()

    stored = accumulator()
    stored.doc_string = "The same, with its weights in another file."
    onnx.save(stored, shop.folder / "apart.onnx", save_as_external_data=True, size_threshold=0)
    flags = ["-O0", "--cpu=x86-64-v2", "--weights=external", "--expose=scaled"]
    shop.cli("compile", "apart.onnx", "-o", "apart.so", "--state=a=a2", *flags)
    same = onnxc.Session(shop.folder / "apart.so")
    same.restore_state(saved)
    assert_same(same.run(["y"], feeds), session.run(["y"], feeds))

    for model, state, message in [
        (accumulator(weights=noise(20, seed=1)), "a=a2", "another model"),
        (accumulator("Sub"), "a=a2", "another model"),
        (accumulator(), "b=b2", "other inputs of this model"),
    ]:
        other = shop.session(model, f"--state={state}")
        for foreign in new, saved:
            with pytest.raises(onnxc.InvalidError, match=message):
                other.restore_state(foreign)


@pytest.mark.one_quick_case
@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_a_state_that_each_run_replaces(shop, flags):
    feeds = {"h": noise(1, 2, 8), "x": noise(3, 2, 5), "count": np.array(0)}
    body = """y, next = GRU <hidden_size = 8> (x, w, r, "", "", h)  more = Add (count, one)
        z = Gather (table, count)"""
    weights = {"w": noise(1, 24, 5), "r": noise(1, 24, 8), "one": np.array(1), "table": noise(3)}
    free = {"h": ". batch", "x": ". batch"}
    model = graph(body, feeds, outputs="next y more z", free=free, **weights)
    session = shop.session(
        model, "--state=h=next", "--state=count=more", "--dim=batch=1..4", *flags
    )
    for _ in range(2):
        h = np.zeros((1, 2, 8), "f")
        for count in range(3):
            x = noise(3, 2, 5, seed=count)
            h, y, _, z = reference(model, {"h": h, "x": x, "count": np.array(count)})
            assert_same(session.run(None, {"x": x}), [y, z])
            saved = session.save_state()
            session.rewind()
            session.restore_state(saved)
        with pytest.raises(onnxc.InvalidError, match="out of range"):
            session.run(None, {"x": x})
        assert session.save_state() == saved
        session.rewind()


def test_a_window_that_slides_cannot_be_cut_back(shop):
    body = "all = Concat <axis = 0> (seen, x)  kept = Slice (all, start, end)  y = Neg (all)"
    feeds = {"x": floats(1, 2), "seen": floats()}
    model = graph(body, feeds, outputs="y kept", free={"seen": "n"}, start=ints(-3), end=ints(99))
    session = shop.session(model, "--state=seen=kept", "--dim=n=0..3")
    for x, y in [((1, 2), (1, 2)), ((3, 4), (1, 2, 3, 4)), ((5, 6), (2, 3, 4, 5, 6))]:
        assert_same(session.run(None, {"x": floats(*x)}), [-floats(*y)])
    with pytest.raises(onnxc.UnsupportedError, match="each run replaces the state 'seen'"):
        session.rewind(2)


@pytest.mark.quick
def test_a_static_cache_of_tensor_scatter(shop):
    body = "next = TensorScatter (cache, x, at)  y = ReduceSum <keepdims = 0> (next)"
    feeds = {"cache": noise(1, 6, 2), "x": noise(1, 2, 2), "at": ints(0)}
    session = shop.session(graph(body, feeds, 24, "y next"), "--state=cache=next")
    for at, total in (0, 4), (1, 6), (4, 10):
        assert session.run(None, {"x": np.ones((1, 2, 2), "f"), "at": ints(at)}) == [total]


def test_the_budget_counts_the_state(shop):
    flags = ["--state=auto", "--dim=batch=1", "--dim=seq=1", "--dim=past=0..8192"]
    model = decoder("grouped")
    assert "state 2.0 MiB" in shop.refusal(model, *flags, "--memory-budget=2MiB", status=4)
    artifact = shop.compile(model, *flags)
    with pytest.raises(onnxc.OverBudgetError):
        onnxc.Session(artifact, memory_budget=2 << 20)
    onnxc.Session(artifact, threads=1, memory_budget=(2 << 20) + 200_000).run(None, step(0, 1))


def test_from_c_with_a_run_cancelled_at_each_launch(shop):
    source = shop.save(decoder("grouped"))
    shop.cli("compile", source, "-o", "decoder.a", *STATE)
    program = [ROOT / "test/Runtime/state.c", "decoder.a", "-I.", "-std=c11", "-pthread"]
    subprocess.run([compiler("cc", "clang"), *STRICT, *program], cwd=shop.folder, check=True)
    subprocess.run("./a.out", cwd=shop.folder, check=True)


def test_the_command_line_starts_each_run_anew(shop):
    artifact = shop.compile(decoder("grouped"), *STATE)
    assert "past.key: float[batch, 2, past, 16]" in shop.cli("inspect", artifact)
    assert "50 runs" in shop.cli("bench", artifact, "--runs=50")
    assert "no free dimension 'past'" in shop.cli("bench", artifact, "--dim=past=3", status=2)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--state=auto"], 2, "'past' needs a bound: give --context"),
        (["--state=auto", "--dim=batch=1", "--dim=past=4"], 2, "give that a range"),
        (["--state=past.key"], 2, "takes auto, or INPUT=OUTPUT"),
        (["--state=past=present.key"], 2, "has no input 'past'"),
        (["--state=past.key=present"], 2, "has no output 'present'"),
        (["--state=past.key=logits", "--state=past.value=logits"], 2, "given twice"),
        (["--state=past.key=logits", *STATE[1:]], 2, "and its output float[batch[1, 3], seq"),
        (["--state-type=f16"], 2, "requires --state"),
    ],
)
def test_wrong_flags(shop, flags, status, message):
    assert message in shop.refusal(decoder("standard"), "--dim=seq=1..9", *flags, status=status)


def test_a_model_without_a_state(shop):
    model = graph("y = Relu (x)", {"x": noise(3)})
    assert "no input has 'past'" in shop.refusal(model, "--state=auto", status=2)
    assert "no tokens" in shop.refusal(model, "--last-token", status=2)
    with pytest.raises(onnxc.InvalidError, match="without --state"):
        shop.session(model).rewind()


@pytest.mark.one_quick_case
@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_logits_for_the_last_token_alone(shop, flags):
    model, feeds = decoder("grouped"), step(0, 7, batch=2) | empty_cache(2)
    logits, *present = reference(model, feeds)
    session = shop.session(model, "--last-token", *flags)
    assert_same(session.run(None, feeds), [logits[:, -1:], *present])
    dump = shop.refusal(model, "--last-token", "--dump=strategies", *flags, status=0)
    assert "float[64, 50]) -> float[batch, 1, 50]" in dump

"""The sequences of a batch, each with its own length."""

import json
import random
import threading

import numpy as np
import pytest

import onnxc
from harness import assert_same, graph, noise, noting, sweep
from stateful import CHANNELS, MODELS, Oracle, exported, tokens_of

COUNT, CONTEXT, PIECE = 4, 40, 5
FLAGS = ["--state=auto", f"--context={CONTEXT}", f"--dim=batch=1..{COUNT}", f"--dim=seq=1..{PIECE}"]


class Campaign:
    """Does random things to a session, and the same to lists of tokens."""

    def __init__(self, session, model, kind, seed):
        self.session, self.oracle, self.kind = session, Oracle(model), kind
        self.random = random.Random(seed)
        self.sequences = [([], None)] * COUNT  # The tokens, and an encoder's output.
        self.saved = []

    def feeds_for(self, chosen, count):
        tokens = [tokens_of(count, self.random.getrandbits(32)) for _ in chosen]
        encoded = [self.sequences[index][1] for index in chosen]
        feeds = {"input_ids": np.array(tokens)}
        if self.kind == "encoder_decoder" and any(own is None for own in encoded):
            lengths = {own.shape[1] for own in encoded if own is not None}
            if len(lengths) > 1:
                return self.feeds_for(chosen[:1], count)
            fresh = noise(1, lengths.pop() if lengths else self.random.randint(1, 9), CHANNELS)
            encoded = [fresh + k if own is None else own for k, own in enumerate(encoded)]
            feeds["encoder_hidden_states"] = np.concatenate(encoded)
        return chosen, feeds, tokens, encoded

    def random_run(self):
        chosen = self.random.sample(range(COUNT), self.random.randint(1, COUNT))
        return self.feeds_for(chosen, self.random.randint(1, PIECE))

    def accept(self, chosen, tokens, encoded, logits):
        for index, new, own, got in zip(chosen, tokens, encoded, logits, strict=True):
            self.sequences[index] = (self.sequences[index][0] + new, own)
            assert_same([got], [self.oracle.logits(*self.sequences[index])[-len(new) :]], 1e-4)

    def overfills(self, chosen, tokens):
        longest = max(len(self.sequences[index][0]) for index in chosen)
        return longest + len(tokens[0]) > CONTEXT and self.kind != "trimmed"

    def run(self):
        chosen, feeds, tokens, encoded = self.random_run()
        if self.overfills(chosen, tokens):
            with pytest.raises(onnxc.StateFullError):
                self.session.run(None, feeds, sequences=chosen)
        else:
            self.accept(chosen, tokens, encoded, *self.session.run(None, feeds, sequences=chosen))

    def fail(self):
        chosen, feeds, _, _ = self.random_run()
        feeds["input_ids"][-1, -1] = 999
        with pytest.raises((onnxc.InvalidError, onnxc.StateFullError)):
            self.session.run(None, feeds, sequences=chosen)

    def cancel(self):
        """At any moment of the run, or not in time."""
        chosen, feeds, tokens, encoded = self.random_run()
        if self.overfills(chosen, tokens):
            return
        is_over = threading.Event()

        def keep_cancelling():
            while not is_over.is_set():
                self.session.cancel()

        canceller = threading.Thread(target=keep_cancelling)
        canceller.start()
        try:
            [logits] = self.session.run(None, feeds, sequences=chosen)
        except onnxc.CancelledError:
            return
        finally:
            is_over.set()
            canceller.join()
        self.accept(chosen, tokens, encoded, logits)

    def rewind(self):
        index = self.random.randrange(COUNT)
        tokens, encoded = self.sequences[index]
        length = self.random.choice([0, max(len(tokens) - 2, 0), len(tokens) // 2])
        if self.kind == "trimmed":
            length = 0
        try:
            self.session.rewind(length, sequence=index)
        except onnxc.UnsupportedError:
            assert length > 0
            assert self.kind in ("hybrid", "window", "grouped_window")
        else:
            self.sequences[index] = (tokens[:length], encoded if length else None)

    def copy(self):
        source, target = (self.random.randrange(COUNT) for _ in range(2))
        self.session.copy_sequence(source, target)
        self.sequences[target] = self.sequences[source]

    def save(self):
        index = self.random.choice([None, *range(COUNT)])
        kept = list(self.sequences) if index is None else self.sequences[index]
        self.saved.append((self.session.save_state(sequence=index), kept))

    def restore(self):
        if not self.saved:
            return
        saved, kept = self.random.choice(self.saved)
        if isinstance(kept, list):
            self.session.restore_state(saved)
            self.sequences = list(kept)
        else:
            index = self.random.randrange(COUNT)
            self.session.restore_state(saved, sequence=index)
            self.sequences[index] = kept

    def play(self, steps):
        others = [self.fail, self.cancel, self.rewind, self.rewind, self.copy, self.save]
        for step in range(steps):
            action = self.random.choice([self.run] * 6 + others + [self.restore])
            with noting(f"in step {step}, {action.__name__}"):
                action()
                if self.kind != "trimmed":
                    lengths = [len(tokens) for tokens, _ in self.sequences]
                    assert self.session.sequence_lengths == lengths


@pytest.mark.one_quick_case
@pytest.mark.parametrize("seed", [0, *sweep(range(1, 20))])
@pytest.mark.parametrize("flags", [[], ["-O0"]])
@pytest.mark.parametrize("kind", MODELS)
def test_random_calls_agree_with_a_model_that_keeps_no_state(shop, kind, flags, seed):
    model = MODELS[kind]()
    Campaign(shop.session(model, *FLAGS, *flags, threads=2), model, kind, seed).play(300)


@pytest.mark.parametrize("seed", [0, *sweep(range(1, 4))])
@pytest.mark.parametrize("kind", MODELS)
def test_random_calls_on_a_gpu(gpu, kind, seed):
    model = MODELS[kind]()
    Campaign(gpu.session(model, *FLAGS), model, kind, seed).play(60)


@pytest.mark.parametrize("kind", ["exported", "grouped", "hybrid", "window"])
def test_a_token_on_a_gpu_is_one_graph_and_copies_no_cache(gpu, kind):
    model, tokens = MODELS[kind](), tokens_of(12)
    session = gpu.session(model, "--state=auto", f"--context={CONTEXT}", "--no-fallback")
    session.run(None, {"input_ids": np.array([tokens[:8]])})
    session.run(None, {"input_ids": np.array([tokens[8:9]])})
    watched = "cuGraphLaunch", "cuGraphInstantiateWithFlags", "cuMemcpyDtoDAsync_v2"
    before = np.array([gpu.calls(name) for name in watched])
    for token in tokens[9:]:
        [logits] = session.run(None, {"input_ids": np.array([[token]])})
    assert list([gpu.calls(name) for name in watched] - before) == [3, 0, 0]
    assert_same([logits[0]], [Oracle(model).logits(tokens, None)[-1:]], 1e-4)


def test_sequences_of_a_model_that_allocates_in_a_run(shop):
    """With no bound on `seq`, they go through the steps one after the other."""
    model = exported()
    flags = ["--state=auto", f"--dim=past=0..{CONTEXT}", f"--dim=batch=1..{COUNT}"]
    Campaign(shop.session(model, *flags), model, "exported", 0).play(100)


@pytest.mark.parametrize("kind", MODELS)
def test_the_weights_are_read_once_for_all_sequences(shop, kind):
    shop.cli(
        "compile", shop.save(MODELS[kind]()), "-o", "p.mlir", *FLAGS, "--stop-after=plan-memory"
    )
    launches = [
        line for line in (shop.folder / "p.mlir").read_text().splitlines() if ".launch" in line
    ]
    by_weights = [line for line in launches if "[batch[1, 4], seq[1, 5], 50], f32> loc" in line]
    assert by_weights
    assert all(" batched " in line for line in by_weights if "matmul" in line)
    assert not any(" batched " in line for line in launches if "attention" in line)


def test_the_budget_holds_for_sequences_of_any_lengths(shop):
    session = shop.session(exported(), *FLAGS, "--memory-budget=min", "--report=r.json", threads=1)
    assert json.loads((shop.folder / "r.json").read_text())["memory"]["cpu"]["proved"]
    requests = [onnxc.Request(tokens_of(9 * k + 1)) for k in range(COUNT)]
    session.generate_batch(requests)
    assert session.sequence_lengths == [CONTEXT] * COUNT


def test_an_output_as_long_as_the_cache_cannot_be_shared(shop):
    feeds = {"x": noise(1, 1), "past": noise(1, 0)}
    body = "present = Concat <axis = 1> (past, x)  y = Neg (present)"
    model = graph(body, feeds, outputs="y present", free={"x": "batch", "past": "batch past"})
    session = shop.session(model, "--state=auto", "--context=9", "--dim=batch=1..2")
    session.run(None, {"x": noise(1, 1)}, sequences=[1])
    with pytest.raises(onnxc.UnsupportedError, match=r"output 'y' .* run them one by one"):
        session.run(None, {"x": noise(2, 1)})
    assert session.sequence_lengths == [0, 1]


def test_wrong_sequences(shop):
    session, feeds = shop.session(exported(), *FLAGS), {"input_ids": np.array([[1], [2]])}
    for sequences, message in [
        ([0, 4], "no sequence 4; the artifact keeps 4"),
        ([1, 1], "sequence 1 is given twice"),
        ([0, -1], "cannot be -1"),
        ([0], "batch = 1 as given before"),
        ([], "is empty"),
    ]:
        with pytest.raises(onnxc.InvalidError, match=message):
            session.run(None, feeds, sequences=sequences)
    session.run(None, feeds)
    with pytest.raises(onnxc.InvalidError, match="more sequences than are selected"):
        session.restore_state(session.save_state(), sequence=3)
    assert session.sequence_lengths == [1, 1, 0, 0]

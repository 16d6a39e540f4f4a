"""Generates from Optimum's exports: with onnxc's state, and with Optimum on ONNX Runtime."""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from client_programs import MODELS, SENTENCES, SPEECH, export
from tables import Row, milliseconds, print_table
from worker import PausedProcess

TOKENS, CONTEXT, BATCH = 64, 448, 8
Tokens = list[int]


@dataclass(frozen=True)
class Export:
    name: str
    task: str
    runner: str
    """Optimum's class for it."""

    @property
    def folder(self) -> Path:
        return MODELS / f"optimum-{self.name.split('/')[1]}"

    @property
    def has_encoder(self) -> bool:
        return self.task != "text-generation"

    def inputs(self) -> tuple[dict[str, Any], Tokens]:
        """Those of the encoder, and the decoder's prompt."""
        import transformers

        tokenizer = transformers.AutoTokenizer.from_pretrained(self.folder)
        if self.task == "automatic-speech-recognition":
            extract = transformers.AutoFeatureExtractor.from_pretrained(self.folder)
            features = extract(np.load(SPEECH), sampling_rate=16000, return_tensors="np")
            words = "startoftranscript", "en", "transcribe", "notimestamps"
            return dict(features), tokenizer.convert_tokens_to_ids([f"<|{w}|>" for w in words])
        if self.has_encoder:
            text = "translate English to German: " + " ".join(SENTENCES)
            return dict(tokenizer(text, return_tensors="np")), [tokenizer.pad_token_id]
        return {}, tokenizer.encode(" ".join(SENTENCES[:2]))


SMOLLM2 = Export("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation", "ORTModelForCausalLM")
EXPORTS = [
    Export("distilbert/distilgpt2", "text-generation", "ORTModelForCausalLM"),
    SMOLLM2,
    Export("google/flan-t5-small", "text2text-generation", "ORTModelForSeq2SeqLM"),
    Export("openai/whisper-tiny", "automatic-speech-recognition", "ORTModelForSpeechSeq2Seq"),
]


def prepare() -> None:
    for model in EXPORTS:
        export(model.name, f"{model.task}-with-past", model.folder)


def with_optimum(model: Export, _: Path, threads: int) -> Callable[[], Tokens]:
    import torch  # First, since it needs a newer C++ library than the others would load.

    # isort: split
    import onnxruntime
    import optimum.onnxruntime
    import transformers

    torch.set_num_threads(1)  # Its idle threads would compete with ONNX Runtime's.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Optimum gives flan-t5-small's merged decoder a cache of the wrong size, so there it runs the
    # two decoders that were merged.
    merging = {"use_merged": "t5" not in model.name} if model.has_encoder else {}
    load = getattr(optimum.onnxruntime, model.runner).from_pretrained
    runner = load(model.folder, session_options=options, **merging)
    encoded, prompt = model.inputs()
    feeds = {name: torch.from_numpy(array) for name, array in encoded.items()}
    feeds["decoder_input_ids" if model.has_encoder else "input_ids"] = torch.tensor([prompt])
    # Plain greedy decoding, which nothing ends early.
    runner.generation_config = transformers.GenerationConfig(
        max_new_tokens=TOKENS, decoder_start_token_id=prompt[0]
    )
    generate = transformers.GenerationMixin.generate
    return lambda: generate(runner, **feeds)[0, len(prompt) :].tolist()


def with_onnxc(model: Export, folder: Path, threads: int) -> Callable[[], Tokens]:
    import onnxc

    encoded, prompt = model.inputs()
    decoder = onnxc.Session(folder / "decoder.so", threads)
    encoder = onnxc.Session(folder / "encoder.so", threads) if model.has_encoder else None

    def generate() -> Tokens:
        decoder.rewind()
        inputs = {"encoder_hidden_states": encoder.run(None, encoded)[0]} if encoder else {}
        return decoder.generate(prompt, TOKENS, inputs=inputs)

    return generate


def prompts_of_many_lengths() -> list[Tokens]:
    import transformers

    tokens = transformers.AutoTokenizer.from_pretrained(SMOLLM2.folder).encode(" ".join(SENTENCES))
    return [tokens[k : 4 + 5 * k] for k in range(BATCH)]


def one_by_one(_: Export, folder: Path, threads: int) -> Callable[[], list[Tokens]]:
    import onnxc

    session, prompts = onnxc.Session(folder / "single.so", threads), prompts_of_many_lengths()

    def generate(prompt: Tokens) -> Tokens:
        session.rewind()
        return session.generate(prompt, TOKENS)

    return lambda: list(map(generate, prompts))


def as_one_batch(_: Export, folder: Path, threads: int) -> Callable[[], list[Tokens]]:
    import onnxc

    session, prompts = onnxc.Session(folder / "batch.so", threads), prompts_of_many_lengths()

    def generate() -> list[Tokens]:
        session.rewind()
        return session.generate_batch([onnxc.Request(prompt, TOKENS) for prompt in prompts])

    return generate


def serve(pipe: Connection, load: Callable[..., Callable[[], Any]], *arguments: object) -> None:
    task = load(*arguments)
    pipe.send(task())
    while pipe.recv():
        start = time.perf_counter()
        task()
        pipe.send(time.perf_counter() - start)


def compare(ways: list[Callable[..., Any]], rounds: int, *arguments: object) -> Row:
    """The times of two ways, and the speed-up of the second. They must give the same tokens."""
    processes = [PausedProcess(serve, way, *arguments) for way in ways]
    try:
        first, second = (process.first_answer for process in processes)
        if first != second or np.shape(first)[-1] != TOKENS:
            sys.exit(f"the tokens differ for {arguments[0]}:\n{first}\n{second}")
        turns = [[process.ask(True) for process in processes] for _ in range(rounds)]
    finally:
        for process in processes:
            process.close()
    times = [milliseconds(statistics.median(column)) for column in zip(*turns, strict=True)]
    return [*times, f"{statistics.median(slow / fast for slow, fast in turns):.2f}"]


def print_times(thread_counts: list[int], rounds: int) -> None:
    import onnxc

    state = ["--state=auto", f"--context={CONTEXT}"]
    alone, together = [], []
    for model in EXPORTS:
        print(f"{model.name}...", file=sys.stderr)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            decoder = "decoder_model_merged.onnx" if model.has_encoder else "model.onnx"
            onnxc.compile(model.folder / decoder, folder / "decoder.so", options=state)
            if model.has_encoder:
                onnxc.compile(model.folder / "encoder_model.onnx", folder / "encoder.so")
            if model == SMOLLM2:
                for file, batch in ("single.so", 1), ("batch.so", BATCH):
                    flags = [*state, f"--dim=batch_size=1..{batch}", "--precision=f32"]
                    onnxc.compile(model.folder / decoder, folder / file, options=flags)
            for threads in thread_counts:
                times = compare([with_optimum, with_onnxc], rounds, model, folder, threads)
                alone.append([model.name.split("/")[1], str(threads), *times])
                if model == SMOLLM2:
                    times = compare([one_by_one, as_one_batch], rounds, model, folder, threads)
                    together.append([str(threads), *times])
    header = ["Model", "Threads", "Optimum", "onnxc", "Speed-up"]
    print_table(f"Median ms for a prompt and {TOKENS} tokens", header, alone)
    header = ["Threads", "One by one", "As one batch", "Speed-up"]
    print_table(
        f"The same for {BATCH} prompts of SmolLM2, with its weights kept in f32", header, together
    )

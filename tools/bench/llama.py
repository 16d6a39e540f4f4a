"""Times prompts and tokens against llama.cpp. Both keep a cache of f16 in place."""

import ctypes
import logging
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Protocol

import numpy as np

from compiling import compile_model
from language_models import DECODERS, Array, Decoder, OnnxWriter, write_gguf
from models import cache_folder
from systems import build_probe
from tables import MIB, milliseconds, print_table
from worker import PROCESSES

LENGTHS = (128, 2048)
PIECE, CAPACITY = 512, 2304
"""A piece is as long as llama.cpp's by default."""
TOKENS_PER_TURN = 8
TOLERANCES = {"f32": 1e-2, "q4_0": 1e-1}
"""Between the systems' logits. Each has its own way to round its cache and its activations."""
SPIN_SECONDS = 0.1


class Generator(Protocol):
    def run(self, past: int, tokens: Array) -> Array:
        """The logits of the last of these tokens, after the first `past` that it has seen."""


class Onnxc:
    def __init__(self, artifact: Path, threads: int) -> None:
        import onnxc

        self.session = onnxc.Session(artifact, threads=threads)

    def run(self, past: int, tokens: Array) -> Array:
        self.session.rewind(past)
        for piece in np.split(tokens, range(PIECE, len(tokens), PIECE)):
            past += len(piece)
            feeds = {"input_ids": piece[None], "attention_mask": np.ones((1, past), np.int64)}
            [logits] = self.session.run(None, feeds)
        return np.ravel(logits)


class LlamaCpp:
    def __init__(self, path: Path, threads: int) -> None:
        import llama_cpp

        logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
        self.api = llama_cpp
        self.llama = llama_cpp._internals.LlamaModel(
            path_model=str(path), params=llama_cpp.llama_model_default_params(), verbose=False
        )
        params = llama_cpp.llama_context_default_params()
        params.n_ctx, params.n_threads, params.n_threads_batch = CAPACITY, threads, threads
        self.context = llama_cpp._internals.LlamaContext(
            model=self.llama, params=params, verbose=False
        )

    def run(self, past: int, tokens: Array) -> Array:
        api, context = self.api, self.context.ctx
        api.llama_memory_seq_rm(api.llama_get_memory(context), 0, past, -1)
        ids = tokens.astype(np.int32)
        pointer = ids.ctypes.data_as(ctypes.POINTER(ctypes.c_int32))
        if api.llama_decode(context, api.llama_batch_get_one(pointer, len(ids))) != 0:
            sys.exit("llama.cpp fails")
        return np.ctypeslib.as_array(api.llama_get_logits_ith(context, -1), [self.llama.n_vocab()])


def write_files(decoder: Decoder, kind: str) -> tuple[Path, Path]:
    onnx, gguf = (cache_folder() / f"{decoder.name}-{kind}.{end}" for end in ("onnx", "gguf"))
    if not gguf.exists():
        onnx.with_suffix(".data").unlink(missing_ok=True)
        OnnxWriter(decoder, kind != "f32").write(onnx)
        write_gguf(decoder, kind != "f32", gguf.with_suffix(".part"))
        gguf.with_suffix(".part").rename(gguf)
    return onnx, gguf


def seconds_of(run: Callable[[], object], count: int) -> float:
    time.sleep(SPIN_SECONDS)  # The threads of the system that ran last go to sleep.
    times = []
    for _ in range(count):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(
    folder: Path, decoder: Decoder, threads: int, length: int, rounds: int, gguf: dict[str, Path]
) -> list[list[str]]:
    """All four systems take turns, so that 4 bits can be compared with f32 too."""
    tokens = np.random.default_rng(0).integers(0, decoder.vocabulary, length + 1)
    systems: dict[tuple[str, int], Generator] = {}
    for kind, path in gguf.items():
        systems[kind, 0] = Onnxc(folder / f"{kind}.so", threads)
        systems[kind, 1] = LlamaCpp(path, threads)
        ours, theirs = (systems[kind, side].run(0, tokens[:16]) for side in (0, 1))
        if not (error := np.linalg.norm(ours - theirs) / np.linalg.norm(ours)) <= TOLERANCES[kind]:
            sys.exit(f"{decoder.name} in {kind} does not match: its error is {error:.1e}")

    def take_turns(past: int, own: Array, count: int) -> dict[tuple[str, int], float]:
        return {
            key: seconds_of(lambda system=system: system.run(past, own), count)  # type: ignore[misc]
            for key, system in systems.items()
        }

    prompts = [take_turns(0, tokens[:-1], 1) for _ in range(max(rounds * PIECE // length // 4, 1))]
    cache_bytes = 4 * length * decoder.layers * decoder.kv_heads * decoder.head_size
    read = {kind: (folder / f"{kind}.weights").stat().st_size + cache_bytes for kind in gguf}
    probe = [str(build_probe("bandwidth", folder)), str(min(read.values()) // MIB), str(threads)]
    steps, rates = [], []
    for _ in range(rounds):
        steps.append(take_turns(length, tokens[-1:], TOKENS_PER_TURN))
        rates.append(1e9 * float(subprocess.check_output(probe)))

    rows = []
    for kind in gguf:
        row = [decoder.name, kind, str(threads), str(length)]
        for turns in prompts, steps:
            row += [milliseconds(statistics.median(t[kind, s] for t in turns)) for s in (0, 1)]
            row.append(f"{statistics.median(t[kind, 1] / t[kind, 0] for t in turns):.2f}")
        shares = (read[kind] / t[kind, 0] / rate for t, rate in zip(steps, rates, strict=True))
        row.append(f"{statistics.median(shares):.0%}")
        row.append(f"{statistics.median(t['f32', 0] / t[kind, 0] for t in prompts):.2f}")
        rows.append(row)
    return rows


def print_times(folder: Path, names: list[str], thread_counts: list[int], rounds: int) -> None:
    rows = []
    flags = ["--state=auto", "--state-type=f16", "--last-token", f"--dim=seq=1..{PIECE}"]
    flags += [f"--dim=past=0..{CAPACITY}", f"--dim=total=1..{CAPACITY + 1}", "--weights=external"]
    for decoder in map(DECODERS.__getitem__, names or DECODERS):
        gguf = {}
        for kind in TOLERANCES:
            with ProcessPoolExecutor(1, PROCESSES) as pool:
                onnx, gguf[kind] = pool.submit(write_files, decoder, kind).result()
            compile_model(onnx, folder / f"{kind}.so", flags)
        for threads in thread_counts:
            for length in LENGTHS:
                print(f"{decoder.name}, {threads} threads, {length} tokens...", file=sys.stderr)
                with ProcessPoolExecutor(1, PROCESSES) as pool:
                    job = pool.submit(measure, folder, decoder, threads, length, rounds, gguf)
                    rows += job.result()
    header = ["Model", "Weights", "Threads", "Tokens"]
    for part in "Prompt", "Token":
        header += [f"{part}, onnxc", "llama.cpp", "Speed-up"]
    header += ["Of the memory's rate", "Prompt vs. own f32"]
    print_table("Median ms of a prompt, and of a token after it", header, rows)

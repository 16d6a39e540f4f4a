"""Decoding with the cache in place: against the memory's bandwidth, and under a budget."""

import json
import statistics
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from models import Model
from quantized import FOUR_BITS, HEAD_SIZE, KV_HEADS, LAYERS, SMOLLM2, step
from systems import ONNXC, build_probe
from tables import MIB, milliseconds, print_table
from worker import PROCESSES, peak_resident_bytes

PIECE, PROMPT, CAPACITY = 128, 2048, 2176
BUDGET = "320MiB"
EMBEDDING_BYTES = 49152 * 576 * 4
"""A token reads one row of that table."""


def compile_with_state(model: Model, artifact: Path, *flags: str) -> dict[str, int]:
    """Returns the figures of its memory."""
    report = artifact.with_suffix(".json")
    bounds = ["batch=1", f"seq=1..{PIECE}", f"past=0..{CAPACITY}", f"total=1..{CAPACITY + 1}"]
    command = [str(ONNXC), "compile", str(model.file()), f"--output={artifact}", "--state=auto"]
    command += ["--last-token", f"--report={report}", *(f"--dim={bound}" for bound in bounds)]
    subprocess.run([*command, *flags], check=True, stdout=subprocess.DEVNULL)
    return dict(json.loads(report.read_text())["memory"]["cpu"])


def print_bandwidth(folder: Path, thread_counts: list[int], rounds: int) -> None:
    import onnxc

    probe, rows = build_probe("bandwidth", folder), []
    weights = compile_with_state(SMOLLM2, folder / "decoder.so")["weights"] - EMBEDDING_BYTES
    for threads in thread_counts:
        session = onnxc.Session(folder / "decoder.so", threads=threads)
        for past in range(0, PROMPT, PIECE):
            session.run(None, step(past, PIECE))
        for past in PROMPT, PIECE:
            read = weights + past * LAYERS * 2 * KV_HEADS * HEAD_SIZE * 4
            feeds, times, peaks = step(past, 1), [], []
            for _ in range(rounds):
                turn = []
                for _ in range(5):
                    session.rewind(past)
                    start = time.perf_counter()
                    session.run(None, feeds)
                    turn.append(time.perf_counter() - start)
                times.append(statistics.median(turn))
                command = [str(probe), str(read // MIB), str(threads)]
                peaks.append(1e9 * float(subprocess.check_output(command)))
            seconds = statistics.median(times)
            share = statistics.median(read / t / peak for t, peak in zip(times, peaks, strict=True))
            rates = [f"{rate / 1e9:.1f}" for rate in (read / seconds, statistics.median(peaks))]
            rows.append([str(threads), str(past), milliseconds(seconds), *rates, f"{share:.0%}"])
    header = ["Threads", "Past", "ms a token", "GB/s", "GB/s of a plain read", "Share"]
    print_table("Decoding in f32", header, rows)


def generate_within_budget(artifact: Path) -> tuple[float, float, int]:
    """The seconds of the prompt and of a token, and by how much the process grew."""
    import onnxc

    before = peak_resident_bytes()
    session = onnxc.Session(artifact, threads=1)
    start = time.perf_counter()
    for past in range(0, PROMPT, PIECE):
        session.run(None, step(past, PIECE))
    middle = time.perf_counter()
    for past in range(PROMPT, CAPACITY):
        session.run(None, step(past, 1))
    token = (time.perf_counter() - middle) / (CAPACITY - PROMPT)
    return middle - start, token, peak_resident_bytes() - before


def print_budget(folder: Path) -> None:
    artifact = folder / "budgeted.so"
    memory = compile_with_state(FOUR_BITS, artifact, f"--memory-budget={BUDGET}")
    with ProcessPoolExecutor(1, PROCESSES) as pool:
        prompt, token, growth = pool.submit(generate_within_budget, artifact).result()
    sizes = [f"{size / MIB:.1f}" for size in (memory["total"], memory["state"], growth)]
    header = ["Planned MiB", "Of which state", "Resident growth", "Prompt s", "ms a token"]
    title = f"{PROMPT} tokens in pieces of {PIECE}, then {CAPACITY - PROMPT} more, under {BUDGET}"
    print_table(title, header, [[*sizes, f"{prompt:.1f}", milliseconds(token)]])


def print_all(folder: Path, thread_counts: list[int], rounds: int) -> None:
    print_bandwidth(folder, thread_counts, rounds)
    print_budget(folder)

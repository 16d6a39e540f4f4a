"""Times the two ways into a program for ONNX Runtime, beside onnxc.Session."""

import statistics
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

import reference
from against import take_turns
from catalog import MODELS, model_file
from compiling import compile_model
from systems import DROP_IN, SYSTEMS
from tables import Row, milliseconds, print_table
from worker import PROCESSES, Worker

STARTS = 3


def time_start(system: str, path: Path, threads: int) -> float:
    """The seconds to create a session, after the imports."""
    load = (SYSTEMS | DROP_IN)[system]()
    start = time.perf_counter()
    run = load(path, threads)
    seconds = time.perf_counter() - start
    del run
    return seconds


def compare_starts(name: str, threads: int) -> Row:
    """Each start is in a new process, and the cache has the model."""
    times: dict[str, list[float]] = {system: [] for system in ("ONNX Runtime", *DROP_IN)}
    for _ in range(STARTS):
        for system, own in times.items():
            with ProcessPoolExecutor(1, PROCESSES) as pool:
                own.append(pool.submit(time_start, system, model_file(name), threads).result())
    theirs, *ours = map(statistics.median, times.values())
    return [name, milliseconds(theirs), *(f"{own / theirs:.2f}" for own in ours)]


def compare_runs(name: str, artifact: Path, threads: int, rounds: int) -> Row:
    files = {"onnxc": artifact} | dict.fromkeys(DROP_IN, model_file(name))
    with ExitStack() as stack:
        workers = [
            stack.enter_context(closing(Worker(system, path, threads, MODELS[name].feeds())))
            for system, path in files.items()
        ]
        wanted = workers[0].output
        for system, worker in zip(files, workers, strict=True):
            error = np.linalg.norm(worker.output - wanted) / np.linalg.norm(wanted)
            if not error <= reference.TOLERANCE:
                sys.exit(f"{name} on {system} does not match: its error is {error:.1e}")
        plain, *others = map(np.array, take_turns(workers, rounds, seconds=3))
    costs = [
        f"{np.median(own / plain):.3f}"
        if np.median(plain) > 1e-4
        else f"{1e6 * np.median(own - plain):+.1f} µs"
        for own in others
    ]
    return [name, str(threads), milliseconds(float(np.median(plain))), *costs]


def print_times(folder: Path, names: Sequence[str], threads: Sequence[int], rounds: int) -> None:
    runs, starts = [], []
    for name in names:
        print(f"{name}...", file=sys.stderr)
        compile_model(model_file(name), folder / "model.so", [])
        runs += [compare_runs(name, folder / "model.so", count, rounds) for count in threads]
        starts.append(compare_starts(name, max(threads)))
    ways = ["By import", "As provider"]
    print_table("A run's time against onnxc.Session's", ["Model", "Threads", "ms", *ways], runs)
    print_table("A start's time against ONNX Runtime's", ["Model", "ms", *ways], starts)

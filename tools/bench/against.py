"""Times each model in turns with the artifact of another build of onnxc, such as a release."""

import math
import statistics
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from catalog import MODELS, model_file
from compiling import compile_model
from systems import ONNXC
from tables import Row, milliseconds, print_table
from worker import Worker

TURN_SECONDS = 0.02
"""Turns are short, so that both artifacts meet the same state of the machine."""
CONFIDENCE = 0.95
LEAST_ROUNDS = 6
"""With fewer, even the range of the ratios has less confidence than that."""


def median_interval(samples: Sequence[float]) -> tuple[float, float]:
    """A confidence interval for the median, by the sign test."""
    count, ordered = len(samples), sorted(samples)
    dropped, tail = 0, 1
    while 2 * (tail := tail + math.comb(count, dropped + 1)) / 2**count <= 1 - CONFIDENCE:
        dropped += 1
    return ordered[dropped], ordered[-1 - dropped]


def take_turns(workers: Sequence[Worker], rounds: int, seconds: float) -> list[list[float]]:
    """The times of each worker, from at least so many rounds and seconds."""
    times: dict[Worker, list[float]] = {worker: [] for worker in workers}
    order, deadline = list(workers), time.perf_counter() + seconds
    while len(times[order[0]]) < rounds or time.perf_counter() < deadline:
        for worker in order:
            times[worker].append(worker.time_turn(TURN_SECONDS))
        order.reverse()
    return list(times.values())


def compare(name: str, artifacts: Sequence[Path], threads: int, rounds: int, seconds: float) -> Row:
    model = MODELS[name]
    start = partial(Worker, "onnxc", threads=threads, feeds=model.feeds(), checked=model.output)
    with closing(start(artifacts[0])) as ours, closing(start(artifacts[1])) as theirs:
        our_times, their_times = take_turns([ours, theirs], rounds, seconds)
    ratios = [a / b for a, b in zip(our_times, their_times, strict=True)]
    low, high = median_interval(ratios)
    return [
        name,
        str(threads),
        milliseconds(statistics.median(our_times)),
        milliseconds(statistics.median(their_times)),
        f"{statistics.median(ratios):.3f}",
        f"{low:.3f} to {high:.3f}",
        "slower" if low > 1 else "faster" if high < 1 else "",
        f"{relative_difference(ours.output, theirs.output):.0e}",
    ]


def relative_difference(ours: object, theirs: object) -> float:
    def numbers(output: object) -> NDArray[np.float64]:
        """A classifier gives a dict for each sample."""
        rows = [list(row.values()) for row in output] if isinstance(output, list) else output
        return np.asarray(rows, np.float64)

    return float(np.linalg.norm(numbers(ours) - numbers(theirs)) / np.linalg.norm(numbers(theirs)))


def print_against(
    folder: Path,
    other: Path,
    names: Sequence[str],
    flags: Sequence[str],
    threads: Sequence[int],
    rounds: int,
    seconds: float,
) -> None:
    artifacts = [folder / "ours.so", folder / "theirs.so"]
    # Models that differ only in their inputs are links to one file, which is compiled once.
    by_file: dict[int, list[str]] = {}
    for name in names:
        by_file.setdefault(model_file(name).stat().st_ino, []).append(name)

    rows = []
    for group in by_file.values():
        compile_to = partial(compile_model, model_file(group[0]))
        with ThreadPoolExecutor() as pool:
            list(pool.map(compile_to, artifacts, [flags, flags], [ONNXC, other]))
        for name, count in product(group, threads):
            rows.append(compare(name, artifacts, count, rounds, seconds))
            print(*rows[-1], file=sys.stderr)
    header = ["Model", "Threads", "This build", "The other", "Ratio", f"{CONFIDENCE:.0%} interval"]
    print_table(f"Median ms, against {other}", [*header, "Verdict", "Outputs differ by"], rows)

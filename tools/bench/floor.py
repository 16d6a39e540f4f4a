"""Times the models of one op each against ONNX Runtime, on one thread."""

import statistics
import subprocess
import sys
import time
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import onnxruntime

from models import Feeds
from reference import TOLERANCE, Reference
from single_ops import Case, all_cases
from systems import ONNXC, Runner, import_onnxc, import_onnxruntime
from tables import milliseconds, print_table

HALF_TOLERANCE = 1e-2


def check(name: str, path: Path, run: Runner, feeds: Feeds) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    expected = onnxruntime.InferenceSession(path, options).run(None, feeds)
    for output, wanted in zip(run(feeds), expected, strict=True):
        error = Reference(wanted, 0).error(output)
        tolerances = {np.dtype(np.float16): HALF_TOLERANCE, np.dtype(np.int64): 0}
        if not error <= tolerances.get(wanted.dtype, TOLERANCE):
            sys.exit(f"{name} does not match: its error is {error:.1e}")


def time_turn(run: Runner, feeds: Feeds, seconds: float = 0.02) -> float:
    run(feeds)  # The other system has had the caches.
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline:
        run(feeds)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(folder: Path, name: str, case: Case, rounds: int) -> tuple[float, float, float]:
    """onnxc's seconds, ONNX Runtime's, and the median of the rounds' ratios."""
    path, artifact = folder / f"{name}.onnx", folder / f"{name}.so"
    path.write_bytes(case.model().SerializeToString())
    subprocess.run([ONNXC, "compile", path, "-o", artifact], check=True, stdout=subprocess.PIPE)
    ours, theirs = import_onnxc()(artifact, 1), import_onnxruntime()(path, 1)
    check(name, path, ours, case.feeds)
    turns = [(time_turn(ours, case.feeds), time_turn(theirs, case.feeds)) for _ in range(rounds)]
    own, other = (statistics.median(times) for times in zip(*turns, strict=True))
    return own, other, statistics.median(b / a for a, b in turns)


def print_floor(folder: Path, patterns: list[str], scales: list[float], rounds: int) -> None:
    """With no patterns, it takes all cases."""
    rows: dict[str, list[str]] = {}
    summary = []
    for scale in scales:
        own_folder = folder / str(scale)
        own_folder.mkdir(exist_ok=True)
        gains = {}
        for name, case in all_cases(scale).items():
            if any(fnmatch(name, pattern) for pattern in patterns or ["*"]):
                ours, theirs, gains[name] = measure(own_folder, name, case, rounds)
                first_cells = [name, milliseconds(ours), milliseconds(theirs)]
                rows.setdefault(name, first_cells).append(f"{gains[name]:.2f}")
        if not gains:
            sys.exit(f"no case is named {' or '.join(patterns)}")
        slowest = min(gains, key=gains.__getitem__)
        mean = statistics.geometric_mean(gains.values())
        summary.append([str(scale), f"{mean:.2f}", f"{gains[slowest]:.2f}, {slowest}"])
    print_table(
        f"Median ms at scale {scales[0]}, and the speed-up of onnxc at each scale",
        ["Case", "onnxc", "ONNX Runtime", *map(str, scales)],
        list(rows.values()),
    )
    print_table(f"All {len(rows)} cases", ["Scale", "Geometric mean", "Least"], summary)

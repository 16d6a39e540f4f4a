"""Compiles one file with no flags, and compares its answers with those of ONNX Runtime."""

import enum
import math
import pickle
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import onnxc
from exported.store import ANSWERS, ORIGINAL, load_feeds
from exported.variants import ROUNDING
from reference import TOLERANCE

HALF_EPSILON = float(np.finfo(np.float16).eps)
LARGEST_TOLERANCE = 0.05
COMPILE_SECONDS = 300


class Verdict(enum.Enum):
    """From best to worst. A file gets the worst of its outputs."""

    SAME = "Same"
    ROUNDED = "Within rounding"
    FRAMEWORK = "As the framework"
    REFUSED = "Refused"
    WRONG = "Wrong"


def error_of(actual: Any, expected: Any) -> float:
    """The relative L2 error of floats, and for other types the share of elements that differ.

    It is infinite for another type, shape or set of keys, and where only one side is finite.
    """
    if isinstance(expected, list):
        if not isinstance(actual, list) or len(actual) != len(expected):
            return math.inf
        return max(map(error_of, actual, expected), default=0)
    if isinstance(expected, dict):
        if actual.keys() != expected.keys():
            return math.inf
        return error_of(*(np.array([side[key] for key in expected]) for side in (actual, expected)))
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return math.inf
    if expected.dtype.kind != "f":
        return float(np.count_nonzero(actual != expected) / max(expected.size, 1))
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return math.inf
    wanted = expected[finite].astype(np.float64)
    distance = float(np.linalg.norm(actual[finite] - wanted))
    if not math.isfinite(distance):
        return math.inf
    return distance / max(float(np.linalg.norm(wanted)), math.ulp(1))


def judge_output(variant: str, actual: Any, expected: Any, intended: Any) -> tuple[Verdict, str]:
    """`expected` is from ONNX Runtime for this file, and `intended` what the model should give."""
    error, peers_error = error_of(actual, expected), error_of(expected, intended)
    if error <= TOLERANCE:
        return Verdict.SAME, ""
    allowed = largest = TOLERANCE
    if variant in ROUNDING:
        # Two results that are each as far from the intended one may be twice that from each other.
        least = HALF_EPSILON if variant == "fp16" else TOLERANCE
        largest = LARGEST_TOLERANCE
        allowed = min(max(2 * peers_error, least), largest)
    if error <= allowed:
        return Verdict.ROUNDED, ""
    if error_of(actual, intended) <= largest < peers_error:
        return Verdict.FRAMEWORK, f"ONNX Runtime is off by {peers_error:.1e}"
    return Verdict.WRONG, f"the error is {error:.1e}, and may be {allowed:.1e}"


def reference_runs(path: Path) -> dict[int, list[Any]]:
    """The outputs of ONNX Runtime, with its optimizations off, for each feed that it runs."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    runs = {}
    with suppress(Exception):
        session = onnxruntime.InferenceSession(path, options)
        for number, feed in enumerate(load_feeds(path.parent)):
            with suppress(Exception):
                runs[number] = session.run(None, feed)
    return runs


def intended_runs(folder: Path) -> dict[int, list[Any]]:
    """The framework's outputs if they were recorded, and else those for the exported file."""
    if (folder / ANSWERS).exists():
        return dict(enumerate(pickle.loads((folder / ANSWERS).read_bytes())))
    return reference_runs(folder / f"{ORIGINAL}.onnx")


def compare(path: Path, runs: dict[int, list[Any]], artifact: Path) -> tuple[Verdict, str]:
    """`runs` are the references of the file. Returns the verdict with its reason."""
    command: list[str | Path] = [onnxc.prefix() / "bin/onnxc", "compile", path, "-o", artifact]
    feeds = load_feeds(path.parent)
    try:
        subprocess.run(command, capture_output=True, text=True, check=True, timeout=COMPILE_SECONDS)
        session = onnxc.Session(artifact, threads=1)
        results = {number: session.run(None, feeds[number]) for number in runs}
    except subprocess.CalledProcessError as error:
        lines = [line for line in error.stderr.splitlines() if not line.startswith("warning")]
        return Verdict.REFUSED, lines[0] if lines else str(error)
    except (subprocess.TimeoutExpired, onnxc.Error) as error:
        return Verdict.REFUSED, str(error)

    intended = runs | intended_runs(path.parent)
    verdicts = []
    for number in runs:
        sides = zip(results[number], runs[number], intended[number], strict=True)
        for position, outputs in enumerate(sides):
            verdict, reason = judge_output(path.stem, *outputs)
            verdicts.append((verdict, reason and f"run {number}, output {position}: {reason}"))
    return max(verdicts, key=lambda one: list(Verdict).index(one[0]))

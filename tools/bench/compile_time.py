"""Times the compiler beside the creation of an ONNX Runtime session for the same file."""

import statistics
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from catalog import model_file
from compiling import compile_model
from tables import MIB, print_table
from worker import PROCESSES

DEFAULT_MODELS = ["resnet50", "bert-base", "swin_t", "smollm2-4bit", "piper"]


def create_session(path: Path) -> float:
    """The seconds that it takes with default options, after the package is imported."""
    import onnxruntime

    start = time.perf_counter()
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    seconds = time.perf_counter() - start
    del session
    return seconds


def print_compile_times(
    folder: Path, names: Sequence[str], flags: Sequence[str], rounds: int
) -> None:
    """The two take turns. Each uses all cores, and starts in a new process."""
    rows, artifact = [], folder / "model.so"
    for name in names:
        print(f"{name}...", file=sys.stderr)
        path = model_file(name)
        our_times, their_times, peak = [], [], 0
        for _ in range(rounds):
            with ProcessPoolExecutor(1, PROCESSES) as pool:
                their_times.append(pool.submit(create_session, path).result())
            seconds, peak = compile_model(path, artifact, flags)
            our_times.append(seconds)
            artifact.unlink()
        ours, theirs = statistics.median(our_times), statistics.median(their_times)
        figures = [f"{figure:.2f}" for figure in (ours, theirs, ours / theirs)]
        rows.append([name, f"{path.stat().st_size / MIB:.0f}", *figures, f"{peak / MIB:.0f}"])
    header = ["Model", "File MiB", "onnxc compile", "ONNX Runtime's session", "Ratio", "Peak MiB"]
    print_table("Median seconds", header, rows)

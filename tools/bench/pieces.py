"""What a budget costs in time where sizes are free, and a run chooses its pieces."""

import json
import statistics
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import reference
from catalog import MODELS
from models import Feeds, Model, bert, noise, tokens, untrained, vision
from real_files import page
from systems import ONNXC
from tables import MIB, Row, milliseconds, print_table
from worker import Worker


@dataclass(frozen=True)
class Case:
    model: Model
    feeds: Feeds
    """The largest input."""
    dims: list[str]
    budget: int | None = None
    """By default a quarter of the arena that it needs otherwise."""

    def compile(self, artifact: Path, *flags: str) -> int:
        """Returns the bytes of the arena."""
        report = artifact.with_suffix(".json")
        command: list[str | Path] = [ONNXC, "compile", self.model.file(), "-o", artifact]
        command += ["--report", report, "--budget-excludes-weights", *self.dims, *flags]
        subprocess.run(command, check=True, capture_output=True)
        memory = json.loads(report.read_text())["memory"]["cpu"]
        return int(memory["activations"] + memory["workspace"])


def sides_up_to(most: int) -> list[str]:
    return [f"--dim={side}=32..{most}" for side in ("height", "width")]


def cases() -> list[Case]:
    encoder, mobile = partial(bert, 6, 384), partial(vision, "mobilenet_v2")
    text = untrained("minilm-free", encoder, partial(tokens, 2), {0: "batch", 1: "seq"})
    sides = {2: "height", 3: "width"}
    image = untrained("mobilenetv2-free", mobile, partial(noise, 1, 3, 224, 224), sides)
    sheet = ["--shape=x=1x3xheightxwidth", *sides_up_to(2048)]
    return [
        Case(text, tokens(32, 256), ["--dim=batch=1..32", "--dim=seq=1..256"], 4 * MIB),
        Case(image, noise(1, 3, 1536, 1536), sides_up_to(1536), 20 * MIB),
        Case(MODELS["unet"], noise(1, 3, 2048, 2048), sides_up_to(2048)),
        Case(MODELS["ocr-detector"], page(1, 2048, 2048), sheet),
    ]


def row_for(
    case: Case, expected: reference.Reference, folder: Path, threads: int, rounds: int
) -> Row:
    free, tight = folder / "free.so", folder / "tight.so"
    whole = case.compile(free, f"--threads={threads}")
    budget = case.budget or whole // 4
    fitted = case.compile(tight, f"--threads={threads}", f"--memory-budget={budget}")
    with (
        closing(Worker("onnxc", free, threads, case.feeds)) as fast,
        closing(Worker("onnxc", tight, threads, case.feeds)) as small,
    ):
        errors = [expected.error(worker.output) for worker in (fast, small)]
        if not errors[1] <= max(reference.TOLERANCE, errors[0]):
            sys.exit(f"{case.model.name} is less exact in pieces: {errors}")
        times = np.array([(fast.time_turn(0.25), small.time_turn(0.25)) for _ in range(rounds)])
    return [
        case.model.name,
        str(threads),
        *(f"{size / MIB:.1f}" for size in (whole, budget, fitted)),
        *(milliseconds(median) for median in np.median(times, axis=0)),
        f"{statistics.median(times[:, 1] / times[:, 0]):.2f}",
        " / ".join(f"{error:.0e}" for error in errors),
    ]


def print_times(folder: Path, thread_counts: Sequence[int], rounds: int) -> None:
    rows = []
    for case in cases():
        print(f"{case.model.name}...", file=sys.stderr)
        expected = reference.compute(case.model.file(), case.feeds)
        rows += [row_for(case, expected, folder, threads, rounds) for threads in thread_counts]
    header = ["Model", "Threads", "Arena", "Budget", "Arena in pieces", "ms", "ms in pieces"]
    print_table("Free sizes under a budget, in MiB", [*header, "Time ratio", "Errors"], rows)

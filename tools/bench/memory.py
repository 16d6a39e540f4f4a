"""How tight the memory plans are, and what a budget costs in time."""

import json
import re
import statistics
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

import reference
from models import SUITE, TOKENS, Feeds, noise
from systems import ONNXC, import_onnxc
from tables import MIB, milliseconds, print_table
from worker import PROCESSES, Worker

STREAMED = ["--weights=external", "--memory-budget=16MiB"]
PIECES = ["--budget-excludes-weights", "--memory-budget=24MiB"]


def plan(name: str, artifact: Path, feeds: Feeds, flags: Sequence[str]) -> dict[str, Any]:
    """Compiles for inputs up to the size of `feeds`, and returns the report's figures."""
    report = artifact.with_suffix(".json")
    sizes = (
        f"--shape=input={'x'.join(map(str, feeds['input'].shape))}"
        if "input" in feeds
        else f"--dim=seq=1..{TOKENS}"
    )
    command: list[str | Path] = [
        ONNXC,
        "compile",
        SUITE[name].file(),
        "-o",
        artifact,
        "--report",
        report,
        sizes,
    ]
    subprocess.run([*command, *flags], check=True, capture_output=True)
    figures: dict[str, Any] = json.loads(report.read_text())["memory"]["cpu"]
    return figures


def run_when_told(pipe: Connection, artifact: Path, threads: int, feeds: Feeds) -> None:
    load = import_onnxc()
    pipe.send(None)
    pipe.recv()
    run = load(artifact, threads)
    for _ in range(3):
        run(feeds)
    pipe.send(None)
    pipe.recv()


def resident_growth(artifact: Path, threads: int, feeds: Feeds) -> int:
    """From before another process loads the artifact, to its peak in three runs."""
    pipe, theirs = PROCESSES.Pipe()
    process = PROCESSES.Process(target=run_when_told, args=(theirs, artifact, threads, feeds))
    process.start()
    theirs.close()

    def look_at(field: str) -> int:
        pipe.recv()
        status = Path(f"/proc/{process.pid}/status").read_text()
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # Forgets the peak so far.
        pipe.send(None)
        return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0])

    growth = -look_at("VmRSS") + look_at("VmHWM")
    process.join()
    return growth


def growth_cells(artifact: Path, threads: int, feeds: Feeds, figures: dict[str, Any]) -> list[str]:
    reported = figures["total"] + figures["code"] + figures["ports"]
    if figures["weights"] == 0 and not artifact.with_suffix(".weights").exists():
        reported += figures["other_weights"]  # Left out of the budget, yet resident.
    return [f"{size / MIB:.2f}" for size in (reported, resident_growth(artifact, threads, feeds))]


def print_plans(folder: Path, names: Sequence[str], thread_counts: Sequence[int]) -> None:
    rows = []
    for name in names:
        for threads in thread_counts:
            artifact, feeds = folder / "plan.so", SUITE[name].feeds()
            figures = plan(name, artifact, feeds, [f"--threads={threads}"])
            arena = figures["activations"] + figures["workspace"]
            cells = [name, str(threads), f"{arena / MIB:.3f}", f"{arena / figures['peak']:.3f}"]
            rows.append(cells + growth_cells(artifact, threads, feeds, figures))
    header = ["Model", "Threads", "Arena", "Over lower bound", "Reported", "Resident growth"]
    print_table("Plans, in MiB", header, rows)


def print_budgets(folder: Path, thread_counts: Sequence[int], rounds: int) -> None:
    rows = []
    for name, feeds, flags in [
        ("bert-base", SUITE["bert-base"].feeds(), STREAMED),
        ("resnet50", SUITE["resnet50"].feeds(), STREAMED),
        ("mobilenetv2", noise(1, 3, 1024, 1024), PIECES),
    ]:
        for threads in thread_counts:
            free, tight = folder / "free.so", folder / f"{name}.so"
            whole = plan(name, free, feeds, [f"--threads={threads}", flags[0]])
            fitted = plan(name, tight, feeds, [f"--threads={threads}", *flags])
            with (
                closing(Worker("onnxc", free, threads, feeds)) as fast,
                closing(Worker("onnxc", tight, threads, feeds)) as small,
            ):
                if not reference.Reference(fast.output, 0).error(small.output) <= 1e-5:
                    sys.exit(f"{name} gives another result under its budget")
                times = np.array(
                    [(fast.time_round(0.25), small.time_round(0.25)) for _ in range(rounds)]
                )
            rows.append(
                [name, str(threads), f"{whole['total'] / MIB:.1f}", f"{fitted['total'] / MIB:.1f}"]
                + [milliseconds(median) for median in np.median(times, axis=0)]
                + [f"{statistics.median(times[:, 1] / times[:, 0]):.2f}"]
                + growth_cells(tight, threads, feeds, fitted)
            )
    header = ["Model", "Threads", "MiB", "MiB fitted", "ms", "ms fitted", "Time ratio"]
    print_table("Under a budget", [*header, "Reported", "Resident growth"], rows)

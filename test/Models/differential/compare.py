"""Compiles a graph in several ways, and holds each result to ONNX Runtime's."""

import multiprocessing
import signal
import tempfile
from pathlib import Path

import numpy as np

import onnxc
from differential.graphs import scale_of
from guarded import GuardedSession
from harness import Workshop, runnable_cpus
from stand_in import ARCHITECTURES, GpuWorkshop

BUILDS = ["default", "plain", "tight", *ARCHITECTURES]
TOLERANCE = 2e-4
MOST_SECONDS = 120


def flags_for(build, graph):
    """The tight build also has bounds, and the tiles of an older CPU."""
    if build == "tight":
        cpus = runnable_cpus()[:2]
        flags = [f"--dim={name}=0..{most}" for name, most in graph.bounds().items()]
        flags.append(f"--cpu={cpus[graph.opset % len(cpus)]}")
        return [*flags, "--memory-budget=min", "--weights=external"]
    if build in ARCHITECTURES:
        return [f"--gpu={build}"]
    return ["-O0"] if build == "plain" else []


def check_same(got, tensor, run):
    wanted = tensor.values[run]
    subject = f"{tensor.name} in run {run}"
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), (
        f"{subject} is {got.dtype}{list(got.shape)}, not {wanted.dtype}{list(wanted.shape)}"
    )
    if tensor.is_float:
        most = 0 if tensor.is_exact else TOLERANCE * scale_of(wanted)
        wrong = ~np.isclose(got, wanted, rtol=0, atol=most, equal_nan=True)
    else:
        wrong = got != wanted
    assert not wrong.any(), (
        f"{subject} has {wrong.sum()} of {wrong.size} elements wrong: "
        f"{got[wrong][:4]} for {wanted[wrong][:4]}, from {np.argwhere(wrong)[:1].tolist()}"
    )


def check(graph, build, folder):
    shop = (GpuWorkshop if build in ARCHITECTURES else Workshop)(folder)
    artifact = shop.compile(graph.model(), *flags_for(build, graph))
    counts = [1] if build in ARCHITECTURES else [1, 3]
    sessions = [GuardedSession(artifact, threads, at_end=threads == 1) for threads in counts]
    for run in 0, 1:
        first, *others = (session.run(list(graph.feeds(run).values())) for session in sessions)
        for position, tensor in enumerate(graph.outputs):
            check_same(first[position], tensor, run)
            for other in others:
                assert np.array_equal(other[position], first[position], equal_nan=True), (
                    f"{tensor.name} in run {run} depends on the threads"
                )


def difference(graph, build):
    """What is wrong, or None. It runs in a process of its own, which a guard page may kill."""

    def report(folder):
        signal.alarm(MOST_SECONDS)
        try:
            check(graph, build, folder)
        except (AssertionError, onnxc.Error) as error:
            (folder / "difference").write_text((str(error) or repr(error))[:3000])

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        child = multiprocessing.get_context("fork").Process(target=report, args=[folder])
        child.start()
        child.join()
        if child.exitcode:
            return f"it ended with the status {child.exitcode}"
        return file.read_text() if (file := folder / "difference").exists() else None

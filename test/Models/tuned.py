"""Compiles for each vector width, and compares a tuned kernel with the plain lowering."""

import json

import pytest

import onnxc
from emulated import TRIPLE, EmulatedSession
from harness import ROOT, assert_same, reference, runnable_cpus

# Where the machine lacks AVX-512, its tiles run as pairs of narrower vectors.
CPUS = [*runnable_cpus(), "neon"] + ["wide"] * ("x86-64-v4" not in runnable_cpus())
ON_EACH_CPU = [
    pytest.mark.parametrize("cpu", CPUS),
    pytest.mark.pairwise,
    pytest.mark.one_quick_case,
]


def target(cpu):
    special = {
        "neon": f"--triple={TRIPLE}",
        "wide": f"--ep-file={ROOT}/test/Models/wide_tiles.json",
    }
    return special.get(cpu, f"--cpu={cpu}")


def session(cpu, artifact, threads=1):
    return (EmulatedSession if cpu == "neon" else onnxc.Session)(artifact, threads=threads)


def plan(shop, cpu, model, *flags):
    """The artifact, the strategy of each launch, and the figures of its memory."""
    artifact = shop.compile(model, target(cpu), "--report=r.json", *flags)
    report = json.loads((shop.folder / "r.json").read_text())
    return artifact, [kernel["strategy"] for kernel in report["kernels"]], report["memory"]["cpu"]


def check(shop, cpu, model, strategy, *feeds, flags=()):
    tuned, strategies, _ = plan(shop, cpu, model, *flags)
    assert strategy in strategies
    plain = session(cpu, shop.compile(model, target(cpu), "-O0"))
    serial, parallel = session(cpu, tuned), session(cpu, tuned, threads=3)
    for feed in feeds:
        result = serial.run(None, feed)
        assert_same(result, plain.run(None, feed))
        assert_same(result, reference(model, feed))
        assert_same(parallel.run(None, feed), result, tolerance=0)

"""Checks the artifacts of this folder on a GPU, and times them beside PyTorch, if it is there."""

import argparse
import importlib.util
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from device import Device, DeviceArray

import onnxc

FOLDER = Path(__file__).parent
TIMED = ["matmul", "attention", "resnet18", "minilm"]

Run = Callable[[], None]


def inputs_of(name: str, case: dict[str, Any]) -> dict[str, Any]:
    data = np.load(FOLDER / f"{name}.npz")
    return {port: np.resize(data[port], shape) for port, shape in case["inputs"].items()}


def check(device: Device, name: str, case: dict[str, Any]) -> tuple[Run, float]:
    """Returns a run on arrays of the GPU, and the largest relative L2 error of an output."""
    expected = np.load(FOLDER / f"{name}.npz")
    inputs = {port: DeviceArray(device, array) for port, array in inputs_of(name, case).items()}
    outputs = {
        port: DeviceArray(device, np.empty(output["shape"], expected[port].dtype))
        for port, output in case["outputs"].items()
    }
    run, errors = onnxc.Session(FOLDER / f"{name}.so").bind(inputs, outputs), []
    for _ in "launched", "captured", "replayed":
        for array in outputs.values():
            array.fill(np.nan)
        run()
        for port, output in case["outputs"].items():
            wanted = expected[port].astype(np.float64)
            got = outputs[port].read().ravel()[:: output["stride"]]
            errors.append(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))
    return run, float(np.max(errors))


def time_in_turns(runs: list[Run], rounds: int) -> list[float]:
    """The median seconds of each, over turns of a tenth of a second."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        for run, own in zip(runs, times, strict=True):
            deadline = time.perf_counter() + 0.1
            while (start := time.perf_counter()) < deadline:
                run()
                own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def peer_of(name: str, case: dict[str, Any]) -> list[Run]:
    if not importlib.util.find_spec("torch"):
        return []
    import torch
    import torch_peers

    inputs = list(inputs_of(name, case).values())
    return [torch_peers.prepare(name, inputs)] if torch.cuda.is_available() else []


def main() -> int:
    cases = json.loads((FOLDER / "cases.json").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases), metavar="CASE")
    parser.add_argument("--rounds", type=int, default=9, help="the turns that each system gets")
    options = parser.parse_args()
    device = Device()
    print(f"On {device.name}")

    runs = {}
    for name in options.only:
        try:
            run, error = check(device, name, cases[name])
        except onnxc.Error as failure:
            print(f"{name}: FAILS: {failure}")
            continue
        if error <= cases[name]["tolerance"]:
            runs[name] = run
        print(f"{name}: {'matches' if name in runs else 'DIFFERS'}, with an error of {error:.1e}")

    for name in filter(runs.__contains__, TIMED):
        ours, *peers = time_in_turns([runs[name], *peer_of(name, cases[name])], options.rounds)
        figures = [f"{1e3 * ours:.3f} ms"]
        if flops := cases[name]["flops"]:
            figures.append(f"{flops / ours / 1e12:.1f} TFLOP/s")
        figures += [f"PyTorch {1e3 * peer:.3f} ms, speed-up {peer / ours:.2f}" for peer in peers]
        print(f"{name}: {', '.join(figures)}")
    return 0 if runs.keys() == set(options.only) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Checks and times one case for check.py, and prints its row as JSON."""

import importlib.util
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cublas
import numpy as np
from device import Device, DeviceArray

import onnxc

FOLDER = Path(__file__).parent

Run = Callable[[], None]


def check(device: Device, name: str, case: dict[str, Any]) -> tuple[Run, list[DeviceArray], float]:
    """Returns the last run, its inputs, and the largest relative L2 error of any output."""
    data, session = np.load(FOLDER / f"{name}.npz"), onnxc.Session(FOLDER / f"{name}.so")
    errors = []
    for index, ports in enumerate(case["runs"]):
        inputs = {
            port: DeviceArray(device, np.resize(data[f"{index}.{port}"], shape))
            for port, shape in ports["inputs"].items()
        }
        outputs = {
            port: DeviceArray(device, np.empty(output["shape"], data[f"{index}.{port}"].dtype))
            for port, output in ports["outputs"].items()
        }
        run = session.bind(inputs, outputs)
        for _ in range(1 if case["has_state"] else 3):  # Launched, captured and replayed.
            for array in outputs.values():
                array.spoil()
            if case["writes_late"]:
                device.write_late(list(inputs.values()))
            run()
            for port, output in ports["outputs"].items():
                wanted = data[f"{index}.{port}"].astype(np.float64)
                got = outputs[port].read().ravel()[:: output["stride"]]
                errors.append(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))
    return run, list(inputs.values()), float(np.max(errors))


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


def has_torch() -> bool:
    if not importlib.util.find_spec("torch"):
        return False
    import torch

    return bool(torch.cuda.is_available())


def peers_of(device: Device, name: str, inputs: list[DeviceArray]) -> dict[str, Run]:
    """One at most. PyTorch is loaded in any case, since it brings a cuBLAS along."""
    torch_is_there = has_torch()
    if name == "matmul" and (library := cublas.load()):
        return {"cuBLAS": cublas.prepare(library, device, *inputs)}
    if not torch_is_there:
        return {}
    import torch_peers

    return {"PyTorch": torch_peers.prepare(name, [array.read() for array in inputs])}


def main(name: str, rounds: int) -> None:
    case, device = json.loads((FOLDER / "cases.json").read_text())[name], Device()
    run, inputs, error = check(device, name, case)
    matches = error <= case["tolerance"]
    row = {"result": "matches" if matches else "DIFFERS", "error": error}
    if matches and case["is_timed"]:
        peers = peers_of(device, name, inputs)
        ours, *theirs = time_in_turns([run, *peers.values()], rounds)
        row["ms"] = 1e3 * ours
        if case["flops"]:
            row["TFLOP/s"] = case["flops"] / ours / 1e12
        for peer, seconds in zip(peers, theirs, strict=True):
            row |= {"peer": peer, "peer's ms": 1e3 * seconds, "speed-up": seconds / ours}
    print(json.dumps(row))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))

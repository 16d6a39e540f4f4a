"""Runs other people's programs on ONNX Runtime, and unchanged on onnxc, and compares them."""

import argparse
import multiprocessing
import os
import signal
import statistics
import sys
import time
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from client_programs import PROGRAMS, prepare
from tables import Row, milliseconds, print_table

PROCESSES = multiprocessing.get_context("spawn")
WAYS = "ONNX Runtime", "import", "provider"
TOLERANCE = 1e-3


def add_provider_to_sessions() -> None:
    """Stands in for the one line of a program that lists its providers."""
    import onnxruntime

    import onnxc.ort

    onnxc.ort.register()
    original = onnxruntime.InferenceSession.__init__

    def create(self: Any, model: Any, sess_options: Any = None, **others: Any) -> None:
        original(self, model, sess_options, providers=["OnnxcExecutionProvider"])
        if self.get_providers()[0] != "OnnxcExecutionProvider":
            sys.exit("ONNX Runtime has fallen back to its own provider")

    onnxruntime.InferenceSession.__init__ = create


def serve(pipe: Connection, program: str, way: str) -> None:
    if way == "import":
        import onnxc.ort

        onnxc.ort.substitute()
    elif way == "provider":
        add_provider_to_sessions()
    task = PROGRAMS[program]()
    pipe.send(task())
    while seconds := pipe.recv():
        times: list[float] = []
        while sum(times) < seconds:
            start = time.perf_counter()
            task()
            times.append(time.perf_counter() - start)
        pipe.send(statistics.median(times))


class Client:
    """A program in a process of its own, which is stopped between its turns."""

    def __init__(self, program: str, way: str) -> None:
        self._pipe, theirs = PROCESSES.Pipe()
        self._process = PROCESSES.Process(target=serve, args=(theirs, program, way))
        self._process.start()
        theirs.close()
        self.result = self._pipe.recv()
        self._signal(signal.SIGSTOP)

    def _signal(self, number: signal.Signals) -> None:
        assert self._process.pid is not None
        os.kill(self._process.pid, number)

    def take_turn(self, seconds: float) -> float:
        self._signal(signal.SIGCONT)
        self._pipe.send(seconds)
        median = float(self._pipe.recv())
        self._signal(signal.SIGSTOP)
        return median

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def difference(actual: Any, expected: Any) -> float:
    if isinstance(expected, str):
        return 0 if expected and actual == expected else np.inf
    if actual.shape != expected.shape:
        return np.inf
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def compare(program: str, rounds: int, seconds: float) -> Row:
    clients: list[Client] = []
    try:
        for way in WAYS:
            clients.append(Client(program, way))
        error = max(difference(client.result, clients[0].result) for client in clients)
        if not error <= TOLERANCE:
            sys.exit(f"{program} gives other results: {[client.result for client in clients]}")
        times = np.array([[client.take_turn(seconds) for client in clients] for _ in range(rounds)])
    finally:
        for client in clients:
            client.close()
    gains = np.median(times[:, :1] / times[:, 1:], axis=0)
    result = "the same text" if isinstance(clients[0].result, str) else f"within {error:.0e}"
    theirs = milliseconds(float(np.median(times[:, 0])))
    return [program, theirs, *(f"{gain:.2f}" for gain in gains), result]


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev clients", description=__doc__)
    parser.add_argument("programs", nargs="*", help=f"by default all of: {', '.join(PROGRAMS)}")
    parser.add_argument("--rounds", type=int, default=7, help="the turns that each way gets")
    parser.add_argument("--seconds", type=float, default=0.25, help="the least length of a turn")
    options = parser.parse_args()
    if unknown := [name for name in options.programs if name not in PROGRAMS]:
        parser.error(f"unknown program {unknown[0]}; there are: {', '.join(PROGRAMS)}")
    preparing = PROCESSES.Process(target=prepare)
    preparing.start()
    preparing.join()
    if preparing.exitcode:
        sys.exit("the programs' files could not be made")
    rows = []
    for program in options.programs or PROGRAMS:
        print(f"{program}...", file=sys.stderr)
        rows.append(compare(program, options.rounds, options.seconds))
    header = ["Program", "ms on ONNX Runtime", "Speed-up by import", "As provider", "Result"]
    print_table("From end to end", header, rows)


if __name__ == "__main__":
    main()

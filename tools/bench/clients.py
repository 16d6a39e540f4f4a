"""Runs other people's programs on ONNX Runtime, and unchanged on onnxc, and compares them."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

import generation
from client_programs import PROGRAMS, prepare
from tables import Row, milliseconds, print_table
from worker import PROCESSES, PausedProcess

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


def difference(actual: Any, expected: Any) -> float:
    if isinstance(expected, str):
        return 0 if expected and actual == expected else np.inf
    if actual.shape != expected.shape:
        return np.inf
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def compare(program: str, rounds: int, seconds: float) -> Row:
    clients: list[PausedProcess] = []
    try:
        for way in WAYS:
            clients.append(PausedProcess(serve, program, way))
        results = [client.first_answer for client in clients]
        error = max(difference(result, results[0]) for result in results)
        if not error <= TOLERANCE:
            sys.exit(f"{program} gives other results: {results}")
        times = np.array([[client.ask(seconds) for client in clients] for _ in range(rounds)])
    finally:
        for client in clients:
            client.close()
    gains = np.median(times[:, :1] / times[:, 1:], axis=0)
    result = "the same text" if isinstance(results[0], str) else f"within {error:.0e}"
    theirs = milliseconds(float(np.median(times[:, 0])))
    return [program, theirs, *(f"{gain:.2f}" for gain in gains), result]


def make_files(make: Callable[[], None]) -> None:
    process = PROCESSES.Process(target=make)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit("the programs' files could not be made")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev clients", description=__doc__)
    parser.add_argument("programs", nargs="*", help=f"by default all of: {', '.join(PROGRAMS)}")
    parser.add_argument("--rounds", type=int, default=7, help="the turns that each way gets")
    parser.add_argument("--seconds", type=float, default=0.25, help="the least length of a turn")
    parser.add_argument(
        "--generation", action="store_true", help="instead, time --state against Optimum's generate"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.programs if name not in PROGRAMS]:
        parser.error(f"unknown program {unknown[0]}; there are: {', '.join(PROGRAMS)}")
    make_files(prepare)
    if options.generation:
        make_files(generation.prepare)
        generation.print_times([1, 2], options.rounds)
        return
    rows = []
    for program in options.programs or PROGRAMS:
        print(f"{program}...", file=sys.stderr)
        rows.append(compare(program, options.rounds, options.seconds))
    header = ["Program", "ms on ONNX Runtime", "Speed-up by import", "As provider", "Result"]
    print_table("From end to end", header, rows)


if __name__ == "__main__":
    main()

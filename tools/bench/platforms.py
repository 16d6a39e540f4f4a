"""Times one model under wine and in Node, beside its AVX2 code on Linux and onnxruntime-web."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import reference
from catalog import MODELS
from compiling import compile_model
from tables import milliseconds, print_table

DEFAULT_MODELS = ["mobilenetv2", "resnet50", "minilm"]
HERE = Path(__file__).parent
WARM_UP_SECONDS = 3
"""An engine compiles a function well only after it has run for a while."""

Command = Sequence[str | Path]


class Timer:
    """A process of timed.c or timed.mjs."""

    def __init__(self, command: Command, folder: Path, stack: ExitStack) -> None:
        pipe, quiet = subprocess.PIPE, os.environ | {"WINEDEBUG": "-all"}
        self.process = stack.enter_context(
            subprocess.Popen(command, cwd=folder, env=quiet, stdin=pipe, stdout=pipe, text=True)
        )
        self.turn(WARM_UP_SECONDS)

    def turn(self, seconds: float) -> float:
        assert self.process.stdin
        assert self.process.stdout
        print(seconds, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())


def build(folder: Path, path: Path, threads: int, peer: Path | None) -> dict[str, Command]:
    source, count = HERE / "timed.c", str(threads)
    compile_model(path, folder / "timed.so", ["--cpu=x86-64-v3"])
    compile_model(path, folder / "timed.dll", ["--triple=x86_64-windows-msvc"])
    compile_model(path, folder / "timed.wasm", ["--triple=wasm32"])
    for command in (
        ["cc", source, "./timed.so", "-Wl,-rpath,$ORIGIN", "-o", "timed"],
        ["x86_64-w64-mingw32-gcc", source, "timed.lib", "-static", "-pthread", "-o", "timed.exe"],
    ):
        subprocess.run(
            [*map(str, command), "-O2", f"-I{HERE.parents[1]}/include"], cwd=folder, check=True
        )
    node: Command = [os.environ.get("ONNXC_NODE", "node"), HERE / "timed.mjs", count]
    commands: dict[str, Command] = {
        "Linux": ["./timed", count],
        "wine": ["wine", "timed.exe", count],
        "Node": [*node, "timed.mjs"],
    }
    return commands | ({"onnxruntime-web": [*node, peer.absolute(), path]} if peer else {})


def measure(
    folder: Path, name: str, threads: int, rounds: int, seconds: float, peer: Path | None
) -> list[str]:
    path, feeds = MODELS[name].file(), MODELS[name].feeds()
    expected = reference.compute(path, feeds)
    for position, array in enumerate(feeds.values()):
        (folder / f"{position}.bin").write_bytes(np.array(array.shape).tobytes() + array.tobytes())
    ports = [(port, array.dtype.name, array.shape) for port, array in feeds.items()]
    (folder / "inputs.json").write_text(json.dumps(ports))

    with ExitStack() as stack:
        timers = {}
        for system, command in build(folder, path, threads, peer).items():
            timers[system] = Timer(command, folder, stack)
            result = np.fromfile(folder / "result.bin", np.float32).reshape(expected.output.shape)
            if not (error := expected.error(result)) <= reference.TOLERANCE:
                sys.exit(f"{name} on {system} does not match: its error is {error:.1e}")
        turns = [{own: timer.turn(seconds) for own, timer in timers.items()} for _ in range(rounds)]

    def speed(system: str, over: str) -> str:
        if over not in timers:
            return ""
        return f"{statistics.median(turn[over] / turn[system] for turn in turns):.2f}"

    download = sum((folder / f"timed.{end}").stat().st_size for end in ("wasm", "mjs"))
    return [
        *(name, str(threads), milliseconds(statistics.median(turn["Linux"] for turn in turns))),
        *(speed("wine", "Linux"), speed("Node", "Linux"), speed("Node", "onnxruntime-web")),
        f"{download / 1024:.0f}",
    ]


def print_times(
    folder: Path, names: list[str], thread_counts: list[int], rounds: int, peer: Path | None
) -> None:
    rows = [
        measure(folder, name, threads, rounds, 0.25, peer)
        for name in names or DEFAULT_MODELS
        for threads in thread_counts
    ]
    header = ["Model", "Threads", "ms on Linux", "wine vs. Linux", "Node vs. Linux"]
    print_table("Speeds", [*header, "Node vs. onnxruntime-web", "KiB of .wasm and .mjs"], rows)

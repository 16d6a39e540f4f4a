"""MLPerf Tiny's networks as firmware: their arenas, and their instructions under qemu."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from systems import ONNXC
from tables import Row, print_table
from tiny_models import TINY, Tiny

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "docs/examples/firmware"
BOARDS = {"cortex-m4": "mps2-an386", "cortex-m55": "mps3-an547"}
TOLERANCE = 8 / 256
"""In a probability. Where a sum lies almost between two bytes, systems may round it either way."""


@dataclass
class Outcome:
    arena: int
    instructions: int
    output: NDArray[np.float32]


def run_firmware(
    model: Path, x: NDArray[np.float32], cpu: str, *flags: str, compiler: Path = ONNXC
) -> Outcome:
    folder = model.parent

    def call(*command: str | Path) -> str:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{command[0]} has failed:\n{done.stderr}")
        return done.stderr

    target = "--triple=arm-none-eabihf", f"--cpu={cpu}", "--budget-excludes-weights"
    call(compiler, "compile", model, "-o", "m.o", "--report=r.json", *target, *flags)
    memory = json.loads((folder / "r.json").read_text())["memory"]["cpu"]
    numbers = ", ".join(map(str, x.ravel().tolist()))
    (folder / "input.c").write_text(f"const float input[] = {{{numbers}}};\n")
    sources = HERE / "firmware.c", EXAMPLE / "start.S", "input.c", "m.o", "-lgcc"
    machine = f"-mcpu={cpu}", "-mfloat-abi=hard", "-ffreestanding", "-nostdlib"
    call("arm-none-eabi-gcc", *machine, "-I.", "-T", EXAMPLE / "mps2.ld", *sources)
    board = "-M", BOARDS[cpu], "-display", "none", "-monitor", "none", "-serial", "none"
    said = call("qemu-system-arm", *board, "-icount", "0", "-semihosting", "-kernel", "a.out")
    count, *bits = (int(line, 16) for line in said.splitlines() if " " not in line)
    arena = memory["activations"] + memory["workspace"]
    return Outcome(arena, count, np.array(bits, np.uint32).view(np.float32))


def rows_for(tiny: Tiny, folder: Path, other: Path | None) -> list[Row]:
    import onnxruntime

    model = folder / "tiny.onnx"
    x = tiny.write(model)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    [expected] = onnxruntime.InferenceSession(model, options).run(None, {"x": x})
    rows = []
    for budget in [None, tiny.arena_to_beat // 2][: 1 + tiny.is_for_images]:
        flags = [f"--memory-budget={budget}"] if budget else []
        outcomes = [run_firmware(model, x, cpu, *flags) for cpu in BOARDS]
        if max(np.abs(own.output - expected).max() for own in outcomes) > TOLERANCE:
            sys.exit(f"{tiny.name} differs from ONNX Runtime: {outcomes}, {expected}")
        row = [tiny.name, str(budget or "none"), str(tiny.arena_to_beat)]
        row += [str(max(own.arena for own in outcomes))]
        row += [f"{own.instructions / 1e6:.2f}" for own in outcomes]
        for cpu, own in zip(BOARDS, outcomes, strict=True) if other else ():
            theirs = run_firmware(model, x, cpu, compiler=other or ONNXC)
            row.append(f"{own.instructions / theirs.instructions:.3f}")
        rows.append(row)
    return rows


def print_firmware(folder: Path, other: Path | None) -> None:
    """`other` is another build of onnxc, whose count with no budget divides this one's."""
    header = ["Model", "Budget", "TFLM", "Arena", *(f"Millions, {cpu}" for cpu in BOARDS)]
    header += [f"vs. other, {cpu}" for cpu in BOARDS if other]
    rows = [row for tiny in TINY for row in rows_for(tiny, folder, other)]
    print_table("Bytes and instructions", header, rows)

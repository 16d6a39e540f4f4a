"""Writes files for a fuzzer to start from: `seeds.py READER FOLDER`."""

import io
import re
import sys
from pathlib import Path

import numpy as np
import onnx

from differential.structure import generate

RELEASED = Path(__file__).parents[1] / "Released"
STANDARD = Path(onnx.__file__).parent / "backend/test/data/node"
MOST_BYTES = 4096


def contents(folder, pattern):
    return [path.read_bytes() for path in sorted(folder.glob(pattern))]


def models():
    generated = [generate(seed).model().SerializeToString() for seed in range(0, 900, 3)]
    return contents(STANDARD, "*/model.onnx") + generated


def tensors():
    files = contents(STANDARD, "test_[iosq][dpeu]*/*/input_0.pb")
    for dtype in "<f4", ">i8", "?", "<f2":
        for array in np.ones((2, 3, 4), dtype, "F"), np.ones((), dtype), np.ones((0, 2), dtype):
            np.save(file := io.BytesIO(), array)
            files.append(file.getvalue())
    return files


def with_exponents(files):
    """Adds each with its numbers in the form that one changed byte takes far."""
    return files + [re.sub(rb": [\d.]+(?=\s*})", b": 1.5e10", file) for file in files]


SEEDS = {
    "model": models,
    "tensor": tensors,
    "ep": lambda: contents(RELEASED, "*/ep.json"),
    "tuning": lambda: with_exponents(contents(RELEASED, "*/tuning.json")),
    "profile": lambda: with_exponents(contents(RELEASED, "*/memory-profile.json")),
    "weights": lambda: contents(RELEASED, "*/*.weights") + contents(RELEASED, "*/state.bin"),
}

if __name__ == "__main__":
    reader, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[reader]()):
        if reader != "model" or len(seed) <= MOST_BYTES:
            (folder / f"seed{number}").write_bytes(seed)

"""Packs a folder that checks and times the CUDA back end on another machine."""

import argparse
import json
import math
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import models
import onnxc

LIMIT = 60 * 2**20
KEPT = 16381
"""An input repeats after so many elements, and of an output at most so many are compared."""
VOCABULARY = 2048


@dataclass(frozen=True)
class Case:
    name: str
    write: Callable[[Path], Path]
    """Makes the model in a folder."""
    tolerance: float
    flags: tuple[str, ...] = ()
    flops: int = 0


def from_text(text: str, folder: Path, **shapes: tuple[int, ...]) -> Path:
    """`shapes` are those of random weights."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 23]> {text}')
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        weight = random.standard_normal(shape, np.float32) / math.sqrt(math.prod(shape[1:]))
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def each_kernel(folder: Path) -> Path:
    text = """
        g (float[2, 16, 19, 17] image, float[1, 2, 70, 48] x, float[1, 48] row) => (
            float[2, 24, 19, 17] pooled, float[1, 2, 70, 33] odds, float[1, 33] scores,
            float[1, 2, 70, 48] running, float[1, 2, 1, 48] totals
        ) <int64 last = {3}, int64[1] rows = {2}> {
            c = Conv <pads = [1, 1, 1, 1]> (image, filter)
            r = Relu (c)
            d = Conv <group = 24, pads = [1, 1, 1, 1]> (r, stencil)
            pooled = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (d)
            n = LayerNormalization (x, gain)
            a = Attention (n, n, n)
            p = MatMul (a, matrix)
            odds = Softmax (p)
            scores = MatMul (row, matrix)
            running = CumSum (x, last)
            totals = ReduceSum (x, rows)
        }
    """
    weights = {"filter": (24, 16, 3, 3), "stencil": (24, 1, 3, 3), "matrix": (48, 33)}
    return from_text(text, folder, gain=(48,), **weights)


def one_op(op: str, inputs: str, shape: str, folder: Path) -> Path:
    ports = ", ".join(f"float16[{shape}] {name}" for name in inputs)
    text = f"g ({ports}) => (float16[{shape}] y) {{ y = {op} ({', '.join(inputs)}) }}"
    return from_text(text, folder)


def minilm(folder: Path) -> Path:
    import torch

    torch.manual_seed(0)
    feeds = {name: value % VOCABULARY for name, value in models.tokens().items()}
    encoder = models.randomize(models.bert(6, 384, vocab_size=VOCABULARY))
    models.export(encoder, feeds, folder / "model.onnx", {})
    return folder / "model.onnx"


HALF = ("--precision=f16",)
CASES = [
    *(
        Case(f"kernels-{precision}", each_kernel, tolerance, (f"--precision={precision}",))
        for precision, tolerance in {"f32": 1e-4, "tf32": 2e-3, "f16": 3e-3, "bf16": 2e-2}.items()
    ),
    Case("matmul", partial(one_op, "MatMul", "ab", "4096, 4096"), 3e-3, flops=2 * 4096**3),
    Case("attention", partial(one_op, "Attention", "qkv", "4, 16, 1024, 64"), 1e-2, flops=2**34),
    Case("resnet18", lambda _: models.SUITE["resnet18"].file(), 1e-2, HALF),
    Case("minilm", minilm, 1e-2, HALF),
]


def pattern_for(port: Any, random: np.random.Generator) -> Any:
    count = min(math.prod(port.shape), KEPT)
    if port.type == "tensor(int64)":
        return np.ones(count, np.int64) if "mask" in port.name else random.choice(VOCABULARY, count)
    return random.standard_normal(count).astype("f2" if port.type == "tensor(float16)" else "f4")


def pack(case: Case, folder: Path, flags: list[str]) -> dict[str, Any]:
    """Writes the artifact and its data, and returns what check.py must know about them."""
    with tempfile.TemporaryDirectory() as scratch:
        model = case.write(Path(scratch))
        artifact = folder / f"{case.name}.so"
        onnxc.compile(model, artifact, cpu="x86-64-v2", options=[*flags, *case.flags])
        artifact.with_suffix(".h").unlink()
        peer = onnxruntime.InferenceSession(model)
    random = np.random.default_rng(0)
    data = {port.name: pattern_for(port, random) for port in peer.get_inputs()}
    feeds = {port.name: np.resize(data[port.name], port.shape) for port in peer.get_inputs()}
    outputs = {}
    for port, value in zip(peer.get_outputs(), peer.run(None, feeds), strict=True):
        stride = math.ceil(value.size / KEPT) | 1
        data[port.name] = value.ravel()[::stride]
        outputs[port.name] = {"shape": value.shape, "stride": stride}
    np.savez(folder / f"{case.name}.npz", allow_pickle=False, **data)
    inputs = {name: value.shape for name, value in feeds.items()}
    return {"inputs": inputs, "outputs": outputs, "tolerance": case.tolerance, "flops": case.flops}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev gpu-check", description=__doc__)
    parser.add_argument("folder", type=Path, help="where to put it")
    parser.add_argument("--gpu", default="sm_80", help="sm_80 or later")
    parser.add_argument("--ir", metavar="DIR", help="also write the IR that the stand-in needs")
    options = parser.parse_args()
    folder = options.folder
    flags = ["--ep=cuda", "--no-fallback", f"--gpu={options.gpu}"]
    if options.ir:
        flags += ["--dump=ir", f"--dump-dir={options.ir}"]

    shutil.copytree(Path(onnxc.__file__).parent, folder / "onnxc", dirs_exist_ok=True)
    for script in "check.py", "device.py", "torch_peers.py":
        shutil.copy(Path(__file__).with_name(script), folder)
    cases = {case.name: pack(case, folder, flags) for case in CASES}
    (folder / "cases.json").write_text(json.dumps(cases, indent=1))

    size = sum(path.stat().st_size for path in folder.rglob("*"))
    if size > LIMIT:
        sys.exit(f"{folder} has {size / 2**20:.1f} MiB, which is too much")
    print(f"{size / 2**20:.1f} MiB. On a machine with a GPU, run: python {folder}/check.py")


if __name__ == "__main__":
    main()

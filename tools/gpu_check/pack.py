"""Packs a folder that checks and times the CUDA back end on another machine."""

import argparse
import json
import math
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from cases import CASES, VOCABULARY, Case

import onnxc

LIMIT = 60 * 2**20
KEPT = 16381
"""An input repeats after so many elements, and of an output at most so many are compared."""
SCRIPTS = "check.py", "run_case.py", "device.py", "cublas.py", "torch_peers.py"


def pattern_for(port: Any, count: int, random: np.random.Generator) -> Any:
    if port.type == "tensor(int64)":
        return np.ones(count, np.int64) if "mask" in port.name else random.choice(VOCABULARY, count)
    if port.type.endswith("int8)"):
        return random.integers(0, 256, count).astype("u1" if "uint8" in port.type else "i1")
    return random.standard_normal(count).astype("f2" if port.type == "tensor(float16)" else "f4")


def record_runs(case: Case, peer: Any, data: dict[str, Any]) -> list[dict[str, Any]]:
    """Describes each run, and adds its inputs and ONNX Runtime's outputs to `data`."""
    random, state, runs = np.random.default_rng(0), dict(case.state), []
    results: dict[str, Any] = {}
    for index, sizes in enumerate(case.runs):
        feeds, inputs, outputs = {}, {}, {}
        for port in peer.get_inputs():
            shape = [sizes.get(dim, 0) if isinstance(dim, str) else dim for dim in port.shape]
            pattern = pattern_for(port, min(math.prod(shape), KEPT), random)
            feeds[port.name] = results.get(state.get(port.name, ""), np.resize(pattern, shape))
            if port.name not in state:
                data[f"{index}.{port.name}"], inputs[port.name] = pattern, shape
        names = [port.name for port in peer.get_outputs()]
        results = dict(zip(names, peer.run(None, feeds), strict=True))
        for name in results.keys() - state.values():
            stride = math.ceil(results[name].size / KEPT) | 1
            data[f"{index}.{name}"] = results[name].ravel()[::stride]
            outputs[name] = {"shape": results[name].shape, "stride": stride}
        runs.append({"inputs": inputs, "outputs": outputs})
    return runs


def pack(case: Case, folder: Path, gpu: str) -> dict[str, Any]:
    """Writes the artifact and its data, and returns what run_case.py must know about them."""
    flags = ["--ep=cuda", "--no-fallback", f"--gpu={gpu}", *case.flags]
    flags += [f"--state={past}={present}" for past, present in case.state]
    with tempfile.TemporaryDirectory() as scratch:
        model = case.write(Path(scratch))
        artifact = folder / f"{case.name}.so"
        onnxc.compile(model, artifact, cpu="x86-64-v2", options=flags)
        artifact.with_suffix(".h").unlink()
        peer = onnxruntime.InferenceSession(model)
    data: dict[str, Any] = {}
    runs = record_runs(case, peer, data)
    np.savez(folder / f"{case.name}.npz", allow_pickle=False, **data)
    settings = "tolerance", "writes_late", "is_timed", "flops"
    return {"runs": runs, "has_state": bool(case.state)} | {s: getattr(case, s) for s in settings}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev gpu-check", description=__doc__)
    parser.add_argument("folder", type=Path, help="where to put it")
    parser.add_argument("--gpu", default="sm_80", help="sm_80 or later, or sm_90a for an H100")
    options = parser.parse_args()
    folder = options.folder

    shutil.copytree(Path(onnxc.__file__).parent, folder / "onnxc", dirs_exist_ok=True)
    for script in SCRIPTS:
        shutil.copy(Path(__file__).with_name(script), folder)
    cases = {case.name: pack(case, folder, options.gpu) for case in CASES}
    (folder / "cases.json").write_text(json.dumps(cases, indent=1))

    size = sum(path.stat().st_size for path in folder.rglob("*"))
    if size > LIMIT:
        sys.exit(f"{folder} has {size / 2**20:.1f} MiB, which is too much")
    print(f"{size / 2**20:.1f} MiB. On a machine with a GPU, run: python {folder}/check.py")


if __name__ == "__main__":
    main()

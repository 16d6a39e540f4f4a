"""Runs a model in ONNX Runtime for `onnxc verify`: `run_onnxruntime.py [MODEL REQUEST]`.

With no arguments it prints the version. The request is
{"inputs": {NAME: VALUE}, "outputs": [NAME]}, and the list of those outputs goes to reply.json
beside it. A value is {"file": NAME} for a .npy file there, {"shape": [N], "texts": [TEXT]}, or
{"items": [VALUE]} as in an `onnxc_value`.
"""

from __future__ import annotations

import itertools
import json
import sys
from pathlib import Path
from typing import Any

try:
    import numpy as np
    import onnxruntime
except ImportError as error:
    sys.exit(str(error))

SEQUENCE, OPTIONAL, MAP = 1, 2, 3
numbers = itertools.count()


def decode(value: dict[str, Any], folder: Path) -> Any:
    if "file" in value:
        return np.load(folder / value["file"])
    if "texts" in value:
        return np.array(value["texts"], object).reshape(value["shape"])
    items = [decode(item, folder) for item in value["items"]]
    if value["kind"] == MAP:
        return dict(np.array([part.tolist() for part in items], object).T)
    return items if value["kind"] == SEQUENCE else next(iter(items), None)


def encode(value: Any, kind: str, folder: Path) -> dict[str, Any]:
    """`kind` is as in "seq(map(int64,tensor(float)))"."""
    outer, _, inner = kind[:-1].partition("(")
    if outer in ("seq", "optional"):
        items = value if outer == "seq" else [] if value is None else [value]
        return {"items": [encode(item, inner, folder) for item in items]}
    if outer == "map":
        keys, values = inner.split(",")
        parts = (list(value), f"tensor({keys})"), (list(value.values()), values)
        return {"items": [encode(*part, folder) for part in parts]}
    if inner == "string":
        texts = np.asarray(value, object)
        return {"shape": texts.shape, "texts": texts.ravel().tolist()}
    name = f"output{next(numbers)}.npy"
    np.save(folder / name, np.asarray(value, "float32" if inner == "float" else inner))
    return {"file": name}


def run(model: str, request_file: str) -> None:
    folder, request = Path(request_file).parent, json.loads(Path(request_file).read_bytes())
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # Its exceptions say the same.
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feeds = {name: decode(value, folder) for name, value in request["inputs"].items()}
    kinds = {port.name: port.type for port in session.get_outputs()}
    outputs = session.run(request["outputs"], feeds)
    reply = [encode(outputs[i], kinds[name], folder) for i, name in enumerate(request["outputs"])]
    (folder / "reply.json").write_text(json.dumps(reply))


if __name__ == "__main__":
    try:
        if len(sys.argv) > 1:
            run(*sys.argv[1:])
        print(onnxruntime.__version__)
    except Exception as error:
        sys.exit(" ".join(str(error).split()))

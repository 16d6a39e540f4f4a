"""Whole transformers from each of PyTorch's exporters: what is fused, and that they still match."""

import itertools
import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from transformer_exports import EXPORTERS, TRANSFORMERS

import onnxc
import reference

ONNXC = Path(onnxc.__file__).parents[2] / "bin/onnxc"

every_export = pytest.mark.parametrize(
    ("name", "exporter"), [(name, exporter) for name in TRANSFORMERS for exporter in EXPORTERS]
)


def cli(*arguments):
    return subprocess.check_output([ONNXC, *arguments], text=True, stderr=subprocess.STDOUT)


@every_export
def test_all_is_fused(tmp_path, name, exporter):
    model = TRANSFORMERS[name]
    path, ir = model.file(name, exporter), tmp_path / "ir.mlir"
    assert "warning" not in cli("compile", path, "-o", ir, "--stop-after=hoist-pointwise")
    ops = Counter(re.findall(r"^    %\S+ = graph\.(\w+)", ir.read_text(), re.MULTILINE))
    assert (ops["attention"], ops["normalize"], ops["activate"]) == (
        model.layers,
        model.norms,
        model.activations,
    )
    assert not any(ops[op] for op in ("softmax", "reduce", "erf", "tanh", "sigmoid"))

    cli("compile", path, "-o", ir, "--stop-after=bufferize")
    text = ir.read_text()
    launches = re.findall(r"plan\.launch @k\d+_(\w+)\((.*?)\)", text)
    # A kernel that reads no buffer is shape arithmetic.
    assert all(inputs for _, inputs in launches)
    starts = [i for i, (kernel, _) in enumerate(launches) if kernel.startswith("attention")]
    print(f"{max(np.diff(starts))} launches a layer")
    assert not model.is_encoder or max(np.diff(starts)) <= 8


def each_capability_off(folder):
    record = json.loads(cli("eps", "cpu", "--json"))
    for key, value in record.items():
        if value is True or isinstance(value, list):
            differences = {key: type(value)()}
            if key == "attention_types":
                differences["grouped_query_attention_types"] = []
            (folder / "ep.json").write_text(json.dumps({"name": key, "base": "cpu", **differences}))
            yield f"--ep-file={folder}/ep.json"


@every_export
def test_outputs_match_under_each_provider(tmp_path, name, exporter):
    model = TRANSFORMERS[name]
    path = model.file(name, exporter)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    peer = onnxruntime.InferenceSession(path, options)
    expected = [peer.run(None, feeds) for feeds in model.feeds]

    worst = 0
    for flag in itertools.chain(["--ep=cpu", "--ep=portable"], each_capability_off(tmp_path)):
        onnxc.compile(path, tmp_path / "model.so", options=[flag])
        session = onnxc.Session(tmp_path / "model.so")
        for feeds, wanted in zip(model.feeds, expected, strict=True):
            for output, value in zip(session.run(None, feeds), wanted, strict=True):
                error = reference.Reference(value, 0).error(output)
                assert error <= reference.TOLERANCE, flag
                worst = max(worst, error)
    print(f"{worst:.0e}")

"""Checks ranges of seeds, and keeps what it finds."""

import functools
import operator
import re

import onnx

from differential.compare import BUILDS, difference, flags_for
from differential.shrink import shrink
from differential.structure import generate


def save(graph, folder):
    """In ONNX's test layout, which `onnxc verify --data` takes."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(graph.model(), folder / "model.onnx")
    for run in 0, 1:
        (data := folder / f"test_data_set_{run}").mkdir(exist_ok=True)
        for kind, tensors in ("input", graph.inputs), ("output", graph.outputs):
            for position, tensor in enumerate(tensors):
                proto = onnx.numpy_helper.from_array(tensor.values[run], tensor.name)
                onnx.save_tensor(proto, data / f"{kind}_{position}.pb")


def describe(graph, build, folder):
    """Shrinks a graph that fails, and saves it."""
    graph = shrink(graph, lambda candidate: difference(candidate, build) is not None)
    folder /= f"{graph.outputs[0].name}-{build}"
    save(graph, folder)
    text = re.sub(r"\{[-\d.,e ]{120,}\}", "{...}", onnx.printer.to_text(graph.model()))
    flags = " ".join(flags_for(build, graph))
    return f"{folder} {flags}\n{difference(graph, build)}\n{text}"


def findings(seeds, folder, builds=BUILDS):
    """The graphs are compiled side by side in one model, since a compile costs more than one."""
    graphs = {f"g{seed}_": generate(seed) for seed in seeds}
    found = []
    for build in builds:
        while graphs:
            whole = functools.reduce(operator.add, graphs.values())
            if not (problem := difference(whole, build)):
                break
            suspects = sorted(graphs, key=lambda prefix: prefix not in problem)
            culprit = next((s for s in suspects if difference(graphs[s], build)), None)
            found.append(describe(graphs.pop(culprit) if culprit else whole, build, folder))
            if not culprit:
                break
    return found

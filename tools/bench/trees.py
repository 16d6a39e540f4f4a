"""Times tree ensembles on one row and on many, against ONNX Runtime and lleaves."""

import statistics
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from compiling import compile_model
from floor import time_turn
from models import Feeds
from real_files import REAL_FILES, samples
from reference import TOLERANCE, Reference, as_array
from systems import Runner, import_onnxc, import_onnxruntime
from tables import milliseconds, print_table

ROW_COUNTS = (1, 1000)
PEERS = ("ONNX Runtime", "lleaves")
SPIN_SECONDS = 0.1
"""After this long, the threads of the system that ran last have gone to sleep."""


def without_dicts(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same model, with its scores in an array, as lleaves gives them."""
    plain = onnx.ModelProto()
    plain.CopyFrom(model)
    scores = plain.graph.node.pop().input[0]  # ZipMap is last.
    plain.graph.output[-1].CopyFrom(
        onnx.helper.make_tensor_value_info(scores, onnx.TensorProto.FLOAT, [None, None])
    )
    return plain


def as_lightgbm(model: onnx.ModelProto) -> str:
    """Boosted trees in LightGBM's text format. The scaler is folded into the thresholds."""
    attributes: dict[str, Any] = {
        attribute.name: onnx.helper.get_attribute_value(attribute)
        for node in model.graph.node
        for attribute in node.attribute
    }

    def table(prefix: str, *names: str) -> Any:
        return zip(*(attributes[prefix + name] for name in names), strict=True)

    bases, offsets, scales = (attributes[name] for name in ("base_values", "offset", "scale"))
    leaves: dict[int, dict[int, float]] = defaultdict(dict)
    for tree, node, weight in table("class_", "treeids", "nodeids", "weights"):
        leaves[tree][node] = weight + (bases[tree] if tree < len(bases) else 0)
    tests: dict[int, dict[int, Any]] = defaultdict(dict)
    fields = ("treeids", "nodeids", "featureids", "values", "truenodeids", "falsenodeids")
    for tree, node, feature, limit, *children in table("nodes_", *fields):
        if node not in leaves[tree]:
            tests[tree][node] = (feature, limit / scales[feature] + offsets[feature], *children)

    def block(**values: Any) -> str:
        return "".join(f"{key}={' '.join(map(str, np.ravel(x)))}\n" for key, x in values.items())

    blocks = [
        "tree\n"
        + block(
            version="v4",
            num_class=len(bases),
            num_tree_per_iteration=len(bases),
            max_feature_idx=len(scales) - 1,
            objective=f"multiclass num_class:{len(bases)}",
            feature_infos=["[0:1]"] * len(scales),
            tree_sizes=[0] * len(leaves),
        )
    ]
    for tree, weights in leaves.items():
        place = {node: index for index, node in enumerate(tests[tree])}
        place |= {node: ~index for index, node in enumerate(weights)}
        rows = tests[tree].values()
        blocks.append(
            block(
                Tree=tree,
                num_leaves=len(weights),
                num_cat=0,
                split_feature=[row[0] for row in rows],
                threshold=[row[1] for row in rows],
                decision_type=[2] * len(rows),
                left_child=[place[row[2]] for row in rows],
                right_child=[place[row[3]] for row in rows],
                leaf_value=list(weights.values()),
            )
        )
    return "\n".join([*blocks, "end of trees\n", "pandas_categorical:null\n"])


def compile_with_lleaves(model: onnx.ModelProto, folder: Path) -> Any:
    import lleaves

    (folder / "trees.txt").write_text(as_lightgbm(model))
    compiled = lleaves.Model(str(folder / "trees.txt"))
    compiled.compile(use_fp64=False)
    return compiled


def run_lleaves(compiled: Any, threads: int, feeds: Feeds) -> Any:
    rows = feeds["input"]
    return [compiled.predict(rows, n_jobs=min(threads, len(rows)))]


def time_alone(run: Runner, feeds: Feeds) -> float:
    time.sleep(SPIN_SECONDS)
    return time_turn(run, feeds, 0.1)


def measure(runners: dict[str, Runner], rows: int, rounds: int) -> list[str]:
    feeds = samples(rows)
    expected = Reference(as_array(runners[PEERS[0]](feeds)[-1]), 0)
    for system, run in runners.items():
        if not (error := expected.error(as_array(run(feeds)[-1]))) <= TOLERANCE:
            raise SystemExit(f"{system} does not match: its error is {error:.1e}")
    turns = [{s: time_alone(run, feeds) for s, run in runners.items()} for _ in range(rounds)]
    times = {s: milliseconds(statistics.median(turn[s] for turn in turns)) for s in runners}
    gains = {s: f"{statistics.median(t[s] / t['onnxc'] for t in turns):.2f}" for s in runners}
    return [times["onnxc"], *(cells.get(peer, "") for cells in (times, gains) for peer in PEERS)]


def print_trees(folder: Path, thread_counts: list[int], rounds: int) -> None:
    table = []
    path, artifact = folder / "trees.onnx", folder / "trees.so"
    for name in ("forest", "boosted"):
        original = onnx.load(REAL_FILES[name].file())
        for scores, model in (("dicts", original), ("array", without_dicts(original))):
            onnx.save(model, path)
            artifact = artifact.with_stem(f"{name}-{scores}")
            compile_model(path, artifact, [])
            has_lleaves = (name, scores) == ("boosted", "array")
            compiled = compile_with_lleaves(model, folder) if has_lleaves else None
            for threads in thread_counts:
                runners = {
                    "onnxc": import_onnxc()(artifact, threads),
                    PEERS[0]: import_onnxruntime()(path, threads),
                }
                if compiled:
                    runners[PEERS[1]] = partial(run_lleaves, compiled, threads)
                table += [
                    [name, scores, str(rows), str(threads), *measure(runners, rows, rounds)]
                    for rows in ROW_COUNTS
                ]
    header = ["Model", "Scores", "Rows", "Threads", "onnxc", *PEERS, *(f"vs. {p}" for p in PEERS)]
    print_table("Median ms, and the speed-up of onnxc", header, table)

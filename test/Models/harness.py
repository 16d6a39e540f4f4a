"""Builds small models, compiles them, and compares them with ONNX Runtime."""

import contextlib
import itertools
import json
import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import onnxc

BUILD = Path(onnxc.__file__).parents[2]
ROOT = Path(__file__).parents[2]
TOOLS = Path(re.findall(r"MAKE_PROGRAM:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text())[0]).parent
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def compiler(name, fallback):
    return shutil.which(name) or TOOLS / fallback


def runnable_cpus():
    """One CPU of each vector width that this machine can run."""
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {"x86-64-v2": "sse4_2", "x86-64-v3": "avx2", "x86-64-v4": "avx512bw"}
    return [cpu for cpu, flag in needs.items() if flag in flags]


def sweep(values):
    """Parameters that only `pytest -m sweep` runs."""
    return [pytest.param(value, marks=pytest.mark.sweep) for value in values]


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def texts(*values):
    return np.array(values, object)


def parse(text, opset=21, **constants):
    """A graph in ONNX's text syntax, with `constants` as its initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> {text}')
    for domain, version in ("ai.onnx.ml", 3), ("com.microsoft", 1), ("acme", 1):
        if f"{domain}." in text:
            model.opset_import.append(onnx.helper.make_opsetid(domain, version))
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def graph(body, feeds, opset=21, outputs="y", free=None, **constants):
    """Nodes in text, with inputs shaped as `feeds` are, or as the strings in `free` say."""
    model = parse(f"g () => () {{ {body} }}", opset, **constants)
    for name, value in feeds.items():
        shape = list(value.shape)
        for axis, dim in enumerate((free or {}).get(name, "").split()):
            shape[axis] = shape[axis] if dim == "." else dim
        element = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, element, shape))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs.split())
    return model


def node(op, feeds, outputs="y", inputs=None, free=None, constants=None, opset=21, **attributes):
    """One node with attributes from Python. By default it takes the feeds, then the constants."""
    constants = constants or {}
    names = ", ".join(f'"{name}"' for name in inputs or [*feeds, *constants])
    body = f"{', '.join(outputs.split())} = {op} ({names})"
    model = graph(body, feeds, opset, outputs, free, **constants)
    model.graph.node[0].attribute.extend(onnx.helper.make_attribute(*a) for a in attributes.items())
    return model


def side_by_side(cases):
    """Joins independent models, so that they share one compile.

    A case is a model and then its feeds, and so is the result. The names of case 3 get the prefix
    `case3_`. The cases must agree on the opset of each domain, and have equally many feeds.
    """
    models, *runs = zip(*cases, strict=True)
    whole = onnx.ModelProto()
    whole.CopyFrom(models[0])
    whole.ClearField("graph")
    for k, model in enumerate(models):
        whole.opset_import.extend(s for s in model.opset_import if s not in whole.opset_import)
        whole.graph.MergeFrom(onnx.compose.add_prefix_graph(model.graph, f"case{k}_"))
    assert len({opset.domain for opset in whole.opset_import}) == len(whole.opset_import)
    return whole, *(
        {f"case{k}_{name}": value for k, feeds in enumerate(run) for name, value in feeds.items()}
        for run in runs
    )


def reference(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_same(actual, expected, tolerance=1e-5):
    """Floats may differ by `tolerance` times the largest finite value; all else is exact."""
    for got, wanted in zip(actual, expected, strict=True):
        if isinstance(wanted, dict):
            assert list(got) == list(wanted)
            assert_same(
                [np.array(list(got.values()))], [np.array(list(wanted.values()))], tolerance
            )
            continue
        if wanted is None or isinstance(wanted, list):
            assert type(got) is type(wanted)
            assert_same(got or [], wanted or [], tolerance)
            continue
        scale = (
            np.abs(wanted[np.isfinite(wanted)]).max(initial=0) if wanted.dtype.kind == "f" else 0
        )
        if scale:
            np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, strict=True)


@contextlib.contextmanager
def noting(note):
    """Adds a line to any failure, to say which of several cases it is in."""
    try:
        yield
    except Exception as error:
        error.add_note(note)
        raise


class Workshop:
    """A folder to compile in."""

    def __init__(self, folder):
        self.folder = folder
        self.numbers = itertools.count()
        self.environment = None

    def cli(self, *arguments, status=0):
        """Runs onnxc in the folder, and returns all that it printed."""
        result = subprocess.run(
            [BUILD / "bin/onnxc", *map(str, arguments)],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert result.returncode == status, f"status {result.returncode}: {result.stdout}"
        assert "internal error" not in result.stdout, result.stdout
        return result.stdout

    def save(self, model, name=None):
        path = self.folder / (name or f"model{next(self.numbers)}.onnx")
        onnx.save(model, path)
        return path

    def compile(self, model, *flags, suffix=".so"):
        source = self.save(model)
        self.cli("compile", source, "-o", source.with_suffix(suffix), *flags)
        return source.with_suffix(suffix)

    def session(self, model, *flags, **options):
        return onnxc.Session(self.compile(model, *flags), **options)

    def refusal(self, model, *flags, status):
        return self.cli("compile", self.save(model), "-o", "refused.so", *flags, status=status)

    def input_flags(self, feeds):
        for name, value in feeds.items():
            np.save(self.folder / f"{name}.npy", value)
        return [f"--input={name}={name}.npy" for name in feeds]

    def strategies(self, artifact, feeds):
        """The strategy of each launch."""
        flags = ["--runs=1", "--profile", "--json", *self.input_flags(feeds)]
        profile = json.loads(self.cli("bench", artifact, *flags))
        return [kernel["strategy"] for kernel in profile["kernels"]]

    def trace(self, model, *flags):
        """The lines of each rule in the trace, by its name."""
        text = self.cli(
            "compile",
            self.save(model),
            "-o",
            "traced.mlir",
            "--dump=trace",
            "--stop-after=group-kernels",
            *flags,
        )
        rules = defaultdict(str)
        for name, lines in re.findall(r"^  ([\w-]+): (.*\n(?:    .*\n)*)", text, re.MULTILINE):
            rules[name] += lines
        return rules

    def provider(self, base="cpu", **differences):
        """The flag for an EP that differs so from its base."""
        path = self.folder / f"ep{next(self.numbers)}.json"
        path.write_text(json.dumps({"name": "mine", "base": base, **differences}))
        return f"--ep-file={path}"

    def check(self, model, *feeds, expected=None, tolerance=1e-5, flags=()):
        """Compares the default build and -O0 with ONNX Runtime, or with `expected`, on each feed.

        Returns the artifact of the default build.
        """
        artifacts = {"optimized": self.compile(model, *flags), "-O0": self.compile(model, "-O0")}
        answers = [expected or reference(model, feed) for feed in feeds]
        for build, artifact in artifacts.items():
            session = onnxc.Session(artifact)
            for feed, answer in zip(feeds, answers, strict=True):
                outputs = zip(session.get_outputs(), session.run(None, feed), answer, strict=True)
                for port, got, wanted in outputs:
                    with noting(f"in the output '{port.name}' of the {build} build"):
                        assert_same([got], [wanted], tolerance)
        return artifacts["optimized"]

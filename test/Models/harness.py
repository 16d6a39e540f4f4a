"""Builds small models, compiles them, and compares them with ONNX Runtime."""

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
        """Both the default build and -O0 match ONNX Runtime, or `expected`, on each feed."""
        for build in flags, ["-O0"]:
            session = self.session(model, *build)
            for feed in feeds:
                assert_same(session.run(None, feed), expected or reference(model, feed), tolerance)

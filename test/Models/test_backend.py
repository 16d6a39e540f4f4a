"""ONNX's own tests, through onnxc.backend.

Most of their models have one node, so they are compiled side by side in batches. ONNX's runner,
which compiles each model alone, gets the whole networks and the expected failures, and all models
in the sweep. `pytest -m sweep -k test_abs_cpu` therefore runs one of them alone.

A seeded sample also runs at -O0, with its inputs bound as constants, and on the stand-in for a GPU.
The sweep has the rest, and all of them again on other systems.
"""

import itertools
import random
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import onnxc
import onnxc.backend
import wire
from emulated import EmulatedSession, library_ending
from harness import noting, side_by_side
from stand_in import ARCHITECTURES

BATCH, SAMPLE = 30, 120


def expected_failures():
    reasons = {}
    for line in Path(__file__).with_name("expected_failures.txt").read_text().splitlines():
        if line.startswith("["):
            reason = line.strip("[]")
        elif line.startswith("test_"):
            reasons[line] = reason
    return reasons


FAILURES = expected_failures()
CASES = {
    case.name: case
    for suite in ("node", "simple", "pytorch-converted", "pytorch-operator")
    for case in sorted(load_model_tests(kind=suite), key=lambda case: case.name)
    if case.name not in FAILURES
}
MODELS = {name: onnx.load(Path(case.model_dir, "model.onnx")) for name, case in CASES.items()}

for group, tests in onnx.backend.test.BackendTest(onnxc.backend, __name__).test_cases.items():
    for name in [name for name in vars(tests) if name.startswith("test_")]:
        if name.endswith("_cuda"):
            delattr(tests, name)
        elif reason := FAILURES.get(name.removesuffix("_cpu")):
            pytest.mark.xfail(reason=reason, strict=True)(getattr(tests, name))
        elif name.removesuffix("_cpu") in CASES:
            pytest.mark.sweep(getattr(tests, name))
    globals()[group] = tests
del tests


@pytest.fixture(autouse=True)
def keep_the_light_models_data_out_of_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("ONNX_MODELS", str(tmp_path))


def test_the_list_of_failures_only_shrinks():
    assert len(FAILURES) <= 31


def batches(names):
    """Models can share a compile if they import the same opsets and have the same producer."""
    groups = defaultdict(list)
    for name in sorted(names):
        model = MODELS[name]
        groups[model.producer_name, *((o.domain, o.version) for o in model.opset_import)] += [name]
    return [g[start : start + BATCH] for g in groups.values() for start in range(0, len(g), BATCH)]


def parameter(batch, marks=()):
    return pytest.param(batch, id=f"{batch[0]}+{len(batch) - 1}", marks=marks)


def sample_and_sweep(seed):
    sample = random.Random(seed).sample(sorted(CASES), SAMPLE)
    others = [parameter(batch, pytest.mark.sweep) for batch in batches(CASES.keys() - sample)]
    return [*map(parameter, batches(sample)), *others]


def read(path, declared):
    kind = declared.type.WhichOneof("value")
    proto, convert = {
        "tensor_type": (onnx.TensorProto(), onnx.numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto(), onnx.numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto(), onnx.numpy_helper.to_optional),
    }[kind]
    proto.ParseFromString(path.read_bytes())
    return convert(proto)


def data_file(name, kind, position):
    return Path(CASES[name].model_dir, "test_data_set_0", f"{kind}_{position}.pb")


def input_files(name):
    graph = MODELS[name].graph
    stored = {tensor.name for tensor in graph.initializer}
    fed = [value.name for value in graph.input if value.name not in stored]
    return {value: data_file(name, "input", k) for k, value in enumerate(fed)}


def joined(names):
    """One model for the batch, and the file of each of its inputs."""
    return side_by_side((MODELS[name], input_files(name)) for name in names)


def check(names, options=(), binds=False, device="CPU"):
    model, files = joined(names)
    if binds:
        options, files = [f"--bind={name}={path}" for name, path in files.items()], {}
    declared = {value.name: value for value in model.graph.input}
    feeds = {name: read(path, declared[name]) for name, path in files.items()}
    with noting(f"the cases are {dict(enumerate(names))}"):
        compare(names, onnxc.backend.prepare(model, device, options=options).run(feeds))


def compare(names, results):
    outputs = iter(results)
    for name in names:
        values = MODELS[name].graph.output
        expected = [read(data_file(name, "output", k), value) for k, value in enumerate(values)]
        actual = list(itertools.islice(outputs, len(expected)))
        with noting(f"in {name}"):
            Runner.assert_similar_outputs(expected, actual, CASES[name].rtol, CASES[name].atol)


@pytest.mark.parametrize(
    "names",
    [
        parameter(batch, () if k % 6 else pytest.mark.quick)
        for k, batch in enumerate(batches(CASES))
    ],
)
def test_optimized(names):
    check(names)


@pytest.mark.parametrize("names", sample_and_sweep(seed=1))
def test_unoptimized(names):
    check(names, ["-O0"])


@pytest.mark.parametrize("names", sample_and_sweep(seed=2))
def test_with_inputs_bound(names):
    check(names, binds=True)


@pytest.mark.sweep
@pytest.mark.parametrize("names", map(parameter, batches(CASES)))
@pytest.mark.parametrize(
    "triple", ["x86_64-windows-msvc", "x86_64-linux-musl", "armv7-linux-gnueabihf", "wasm32"]
)
def test_on_another_system(shop, triple, names):
    model, files = joined(names)
    feeds = {}
    for declared in (value for value in model.graph.input if value.name in files):
        value = read(files[declared.name], declared)
        is_present = declared.type.HasField("optional_type") and value is not None
        feeds[declared.name] = wire.Present(value) if is_present else value
    artifact = shop.compile(model, f"--triple={triple}", suffix=library_ending(triple))
    for engine in [None, "plain"] if triple == "wasm32" else [None]:
        compare(names, EmulatedSession(artifact, 2, triple, engine).run(None, feeds))


@pytest.mark.parametrize("names", sample_and_sweep(seed=3))
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_on_the_gpu(names, gpu, architecture):
    """A node that needs a routine of the host runs on the CPU, and must match too."""
    flags = [flag for flag in gpu.flags if flag != "--ep=cuda"]
    check(names, [*flags, f"--gpu={architecture}"], device="CUDA")


@pytest.mark.sweep
def test_few_models_have_a_node_that_the_gpu_cannot_run(shop):
    """docs/cuda.md gives this number."""

    def falls_back(source):
        flags = ["-o", "m.mlir", "--ep=cuda", "--stop-after=place-on-devices"]
        return "warning: the CPU runs" in shop.cli("compile", source, *flags)

    suspects = [batch for batch in batches(CASES) if falls_back(shop.save(joined(batch)[0]))]
    sources = [Path(CASES[name].model_dir, "model.onnx") for batch in suspects for name in batch]
    assert 0 < sum(map(falls_back, sources)) <= 69


@pytest.mark.parametrize("names", sample_and_sweep(seed=4))
def test_ptxas_assembles(names, gpu):
    source = gpu.save(joined(names)[0])
    for architecture in ARCHITECTURES:
        gpu.assemble(source, architecture)


@pytest.mark.quick
def test_one_node_runs_and_its_outputs_have_names():
    node = onnx.helper.make_node("TopK", ["x", "k"], ["values", "where"])
    outputs = onnxc.backend.run_node(node, [np.array([3.0, 9, 4]), np.array([2])])
    assert outputs["values"].tolist() == [9, 4]
    assert outputs["where"].tolist() == [1, 2]


def test_an_unknown_device_is_refused():
    assert not onnxc.backend.supports_device("TPU")
    with pytest.raises(onnxc.UnsupportedError, match="TPU"):
        onnxc.backend.prepare(onnx.ModelProto(), "TPU")

"""ONNX's own tests, through onnxc.backend.

Each also runs at -O0, with its inputs bound as constants, and on the stand-in for a GPU: a seeded
sample of them, or all if ONNXC_ALL_VARIANTS is set.
"""

import os
import random
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import onnxc
import onnxc.backend

SAMPLE = 120


def expected_failures():
    reasons = {}
    for line in Path(__file__).with_name("expected_failures.txt").read_text().splitlines():
        if line.startswith("["):
            reason = line.strip("[]")
        elif line.startswith("test_"):
            reasons[line] = reason
    return reasons


FAILURES = expected_failures()

for group, tests in onnx.backend.test.BackendTest(onnxc.backend, __name__).test_cases.items():
    for name in [name for name in vars(tests) if name.startswith("test_")]:
        if name.endswith("_cuda"):
            delattr(tests, name)
        elif reason := FAILURES.get(name.removesuffix("_cpu")):
            pytest.mark.xfail(reason=reason, strict=True)(getattr(tests, name))
    globals()[group] = tests
del tests


@pytest.fixture(autouse=True)
def keep_the_light_models_data_out_of_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("ONNX_MODELS", str(tmp_path))


def test_the_list_of_failures_only_shrinks():
    assert len(FAILURES) <= 31


def variants(seed):
    suites = ["node", "simple", "pytorch-converted", "pytorch-operator"]
    cases = [case for suite in suites for case in load_model_tests(kind=suite)]
    cases = sorted((case for case in cases if case.name not in FAILURES), key=lambda c: c.name)
    if not os.environ.get("ONNXC_ALL_VARIANTS"):
        cases = random.Random(seed).sample(cases, SAMPLE)
    return [pytest.param(case, id=case.name) for case in cases]


def read(path, declared):
    kind = declared.type.WhichOneof("value")
    proto, convert = {
        "tensor_type": (onnx.TensorProto(), onnx.numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto(), onnx.numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto(), onnx.numpy_helper.to_optional),
    }[kind]
    proto.ParseFromString(path.read_bytes())
    return convert(proto)


def check(case, options, binds=False, device="CPU"):
    model, data = (
        onnx.load(Path(case.model_dir, "model.onnx")),
        Path(case.model_dir, "test_data_set_0"),
    )
    stored = {tensor.name for tensor in model.graph.initializer}
    fed = [value for value in model.graph.input if value.name not in stored]
    files = [(data / f"input_{i}.pb", value) for i, value in enumerate(fed)]
    if binds:
        options, files = [f"--bind={value.name}={path}" for path, value in files], []
    outputs = onnxc.backend.prepare(model, device, options=options).run(
        [read(*file) for file in files]
    )
    expected = [read(data / f"output_{i}.pb", value) for i, value in enumerate(model.graph.output)]
    Runner.assert_similar_outputs(expected, list(outputs), case.rtol, case.atol)


@pytest.mark.parametrize("case", variants(seed=1))
def test_unoptimized(case):
    check(case, ["-O0"])


@pytest.mark.parametrize("case", variants(seed=2))
def test_with_inputs_bound(case):
    check(case, [], binds=True)


@pytest.mark.parametrize("case", variants(seed=3))
def test_on_the_gpu(case, gpu):
    """One that needs a routine of the host must match too, and is then counted as skipped."""
    flags = [flag for flag in gpu.flags if flag != "--ep=cuda"]
    try:
        check(case, [*flags, "--no-fallback"], device="CUDA")
    except onnxc.UnsupportedError as error:
        if "cannot run on the GPU" not in str(error):
            raise
        check(case, flags, device="CUDA")
        pytest.skip("it matches, with a part on the CPU")


@pytest.mark.parametrize("case", variants(seed=4))
def test_ptxas_assembles(case, gpu):
    for architecture in "sm_80", "sm_90":
        gpu.assemble(Path(case.model_dir, "model.onnx"), architecture)


def test_one_node_runs_and_its_outputs_have_names():
    node = onnx.helper.make_node("TopK", ["x", "k"], ["values", "where"])
    outputs = onnxc.backend.run_node(node, [np.array([3.0, 9, 4]), np.array([2])])
    assert outputs["values"].tolist() == [9, 4]
    assert outputs["where"].tolist() == [1, 2]


def test_an_unknown_device_is_refused():
    assert not onnxc.backend.supports_device("TPU")
    with pytest.raises(onnxc.UnsupportedError, match="TPU"):
        onnxc.backend.prepare(onnx.ModelProto(), "TPU")

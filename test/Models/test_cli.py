"""The subcommands, their flags and their exit statuses."""

import itertools
import json
import subprocess

import numpy as np
import onnx
import pytest

from harness import BUILD, assert_same, graph, noise, reference

FEEDS = {"x": noise(3, 20)}


@pytest.fixture
def model(shop):
    body = "[dense] p = MatMul (x, w)  [squash] y = Tanh (p)"
    made = graph(body, FEEDS, opset=11, free={"x": "batch"}, w=noise(20, 70))
    shop.save(made, "model.onnx")
    (shop.folder / "data").mkdir()
    for name, value in ("input_0", FEEDS["x"]), ("output_0", reference(made, FEEDS)[0]):
        onnx.save_tensor(onnx.numpy_helper.from_array(value), shop.folder / f"data/{name}.pb")
    return made


pytestmark = pytest.mark.usefixtures("model")


@pytest.mark.one_quick_case
@pytest.mark.parametrize("artifact", ["m.so", "m.a", "m.o"])
def test_each_kind_of_artifact_runs_on_test_data(shop, model, artifact):
    assert len(shop.cli("compile", "model.onnx", "-o", artifact).splitlines()) == 1
    assert (shop.folder / "m.h").exists()
    assert shop.cli("run", artifact, "--data", "data", "--output-dir", "out") == "y: float[3, 70]\n"
    output = onnx.numpy_helper.to_array(onnx.load_tensor(shop.folder / "out/output_0.pb"))
    assert_same([output], reference(model, FEEDS))


@pytest.mark.one_quick_case
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, lambda x: x.astype(">f4")])
def test_npy_in_gives_npy_out(shop, model, form):
    shop.cli(
        "run", shop.compile(model), *shop.input_flags({"x": form(FEEDS["x"])}), "--output-dir=."
    )
    assert_same([np.load(shop.folder / "output_0.npy")], reference(model, FEEDS))


def test_run_names_what_is_wrong(shop, model):
    artifact = shop.compile(model)
    assert "input 'x' is missing" in shop.cli("run", artifact, status=2)
    flags = shop.input_flags({"x": FEEDS["x"].astype(np.float64)})
    assert "input 'x' is double, expected float" in shop.cli("run", artifact, *flags, status=1)
    assert "the budget is 1024" in shop.cli(
        "run", artifact, "--data=data", "--memory-budget=1KiB", status=4
    )
    assert "is not an artifact" in shop.cli("run", "model.onnx", status=1)
    artifact.write_bytes(artifact.read_bytes()[:-2000])
    assert "is cut off" in shop.cli("run", artifact, status=1)


@pytest.mark.quick
def test_bench_reports_times_and_a_profile(shop, model):
    artifact = shop.compile(model)
    result = json.loads(shop.cli("bench", artifact, "--runs=7", "--json", "--profile=p.json"))
    assert result["runs"] == 7
    assert 0 < result["min_ms"] <= result["median_ms"]
    [kernel] = json.loads((shop.folder / "p.json").read_text())["kernels"]
    assert (kernel["strategy"], kernel["nodes"]) == ("matmul.tiles", ["dense", "squash"])
    table = shop.cli("bench", artifact, "--runs=1", "--dim", "batch=9", "--profile")
    assert "dense, squash" in table
    assert "float[9, 20]" in table


@pytest.mark.quick
def test_verify_passes_and_fails(shop):
    assert "matches -O0" in shop.cli("verify", "model.onnx")
    assert "matches data" in shop.cli("verify", "model.onnx", "--data", "data")
    onnx.save_tensor(onnx.numpy_helper.from_array(noise(3, 70)), shop.folder / "data/output_0.pb")
    assert "output 'y' does not match" in shop.cli("verify", "model.onnx", "--data=data", status=1)


@pytest.mark.quick
def test_inspect_describes_models_and_artifacts(shop, model):
    rows = [" ".join(line.split()) for line in shop.cli("inspect", "model.onnx").splitlines()]
    assert {"opset ai.onnx 11", "output y: float[batch, 70]", "op Tanh 1"} <= set(rows)
    described = shop.cli("inspect", shop.compile(model, "--dim=batch=1..8", "--cpu=x86-64-v3"))
    assert "batch: 1..8" in described
    assert "x86-64-v3" in described


@pytest.mark.quick
def test_each_dump_parses_and_the_next_pass_runs_on_it_alone(shop):
    shop.cli("compile", "model.onnx", "-o", "m.o", "--cpu=x86-64-v3", "--dump=ir", "--dump-dir=ir")
    dumps = sorted((shop.folder / "ir").iterdir())
    assert (dumps[0].name, dumps[-1].stem[3:]) == ("00-import.mlir", "lower-to-llvm")

    def opt(*arguments):
        return subprocess.check_output([BUILD / "bin/onnxc-opt", *arguments], text=True)

    for before, after in itertools.pairwise(dumps):
        assert opt(before, f"--{after.stem[3:]}") == opt(after)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["-o", "m.dll"], 2, "must end in .so, .a or .o"),
        (["-o", "m.so", "--name", "2x"], 2, "must be a C identifier"),
        (["-o", "m.so", "--dim", "bach=1"], 2, "no dimension 'bach'; it has: batch"),
        (["-o", "m.so", "--dim", "batch=8..1"], 2, "not 'batch=8..1'"),
        (["-o", "m.so", "--shape", "z=1x2"], 2, "no input 'z'"),
        (["-o", "m.so", "--cpu", "z80"], 2, "unknown CPU 'z80'"),
        (["-o", "m.so", "--frob"], 2, "--frob"),
        (["-o", "m.so", "--triple", "sparc-sun-solaris"], 3, "is not supported"),
        (["-o", "m.so", "--state", "auto"], 2, "no input has 'past' in its name"),
        (["-o", "model.onnx/m.so"], 1, "cannot write"),
    ],
)
def test_a_wrong_flag(shop, flags, status, message):
    assert message in shop.cli("compile", "model.onnx", *flags, status=status)

"""No command replaces a file that it reads, writes under another flag, or was not told of."""

import json
import os
import shutil
import subprocess

import numpy as np
import onnx
import pytest

from harness import BUILD, assert_same, graph, noise

X = {"x": noise(2, 40)}
MODEL = graph("y = MatMul (x, w)", X, w=noise(40, 40))
COMPILE = "compile m.onnx -o n.so"
RUN = "m.so --input=x=x.npy"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def files(shop):
    folder = shop.folder
    for name in "data", "dumps":
        (folder / name).mkdir()
    shop.cli("compile", shop.save(MODEL, "m.onnx"), "-o", "m.so", "--weights=external")
    shop.input_flags(X)
    tensor = onnx.numpy_helper.from_array(X["x"])
    for name in "data/input_0.pb", "data/output_0.pb":
        onnx.save_tensor(tensor, folder / name)
    (folder / "x.bin").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, "x.bin")
    tensor.ClearField("raw_data")
    onnx.save_tensor(tensor, folder / "x.pb")
    (folder / "ep.json").write_text(json.dumps({"name": "mine", "base": "cpu"}))
    shutil.copy(BUILD / "lib/plugins/acme.so", folder)
    (folder / "here").symlink_to(".")
    (folder / "link.npy").symlink_to("x.npy")
    (folder / "dumps/00-import.mlir").symlink_to("../m.onnx")
    (folder / "data.json").symlink_to("data/output_0.pb")
    os.link(folder / "x.npy", folder / "twin.npy")


def assert_refused(shop, commands, cause):
    before = contents(shop.folder)
    for command in commands:
        assert cause in shop.cli(*command.split(), status=2), command
        assert contents(shop.folder) == before, command


@pytest.mark.one_quick_case
@pytest.mark.usefixtures("files")
def test_a_file_that_is_read(shop):
    spellings = "x.npy ./x.npy here/x.npy link.npy twin.npy new/../here/x.npy m.so m.weights"
    commands = [
        *(f"run {RUN} --memory-profile={path}" for path in spellings.split()),
        *(f"bench {RUN} --profile={path}" for path in spellings.split()),
        "run m.so --input=x=link.npy --memory-profile=x.npy",
        "run m.so --input=x=x.pb --memory-profile=x.bin",
        "run m.so --input=x=data/output_0.pb --output-dir=data",
        "run m.so --data=data --memory-profile=data/input_0.pb",
        f"{COMPILE} --bind=x=x.pb --depfile=x.bin",
        f"{COMPILE} --ep-file=ep.json --report=ep.json",
        f"{COMPILE} --dump=ir --dump-dir=dumps",
        "compile m.onnx -o m.onnx --emit=asm",
        "compile m.onnx -o acme.so --plugin=acme.so",
        "verify m.onnx --data=data --report=data.json",
    ]
    assert_refused(shop, commands, "would replace a file that was read")


@pytest.mark.usefixtures("files")
def test_a_file_that_another_flag_writes(shop):
    commands = [
        f"{COMPILE} --depfile=n.so",
        f"{COMPILE} --depfile=here/n.h",
        f"{COMPILE} --depfile=n.weights --weights=external",
        f"{COMPILE} --depfile=new/r.json --report=new/./r.json",
        f"{COMPILE} --depfile=new/trace.txt --dump=trace --dump-dir=new",
        "compile m.onnx -o new/00-import.mlir --stop-after=fuse --dump=ir --dump-dir=new",
        f"run {RUN} --output-dir=new --memory-profile=new/output_0.npy",
    ]
    assert_refused(shop, commands, "would both write")


@pytest.mark.usefixtures("files")
def test_a_file_that_was_not_named_and_is_not_ours(shop):
    for name in "n.h", "o.weights", "trace.txt", "memory.txt", "strategies.txt", "00-import.mlir":
        (shop.folder / name).write_text("int mine(void);\n")
    np.save(shop.folder / "output_0.npy", X["x"])
    commands = [
        COMPILE,
        "compile m.onnx -o o.a --weights=external",
        *(
            f"compile m.onnx -o m.so --dump-dir=. --dump={kind}"
            for kind in ("trace", "memory", "strategies", "ir")
        ),
        f"run {RUN} --output-dir=.",
        "run m.so --data=data --output-dir=data",
    ]
    assert_refused(shop, commands, "a file that onnxc did not write")
    shop.cli("compile", "m.onnx", "-o", "o.a")


@pytest.mark.usefixtures("files")
def test_its_own_files_are_replaced(shop):
    (shop.folder / "n.h").touch()
    dumps = ["--dump=trace,memory,strategies,ir", "--dump-dir=new"]
    for _ in range(2):
        shop.cli(*COMPILE.split(), "--weights=external", "--ep=cuda", *dumps)
        shop.cli("run", *RUN.split(), "--output-dir=new")
        shop.cli("run", "m.so", "--data=data", "--output-dir=new")
    tensor = onnx.load_tensor(shop.folder / "new/output_0.pb")
    assert tensor.name == "y"
    assert_same([onnx.numpy_helper.to_array(tensor)], [np.load(shop.folder / "new/output_0.npy")])


def test_tune_and_the_pass_runner_keep_what_they_read(shop):
    model = shop.save(MODEL, "m.json")
    shop.cli("compile", model, "-o", "m.mlir", "--stop-after=fuse")
    before = contents(shop.folder)
    assert "is not a tuning file" in shop.cli("tune", model, "-o", model, status=1)
    assert subprocess.call([BUILD / "bin/onnxc-opt", "m.mlir", "-o", "./m.mlir"], cwd=shop.folder)
    assert contents(shop.folder) == before

"""Files, folders and disks as people really have them."""

import gzip
import io
import json
import os
import pickle
import resource
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest

import onnxc
from harness import BUILD, assert_same, graph, noise, reference

X = {"x": noise(2, 3)}
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 4800\n"


def linear(width=400):
    return graph("p = MatMul (x, w)  y = Relu (p)", X, w=noise(3, width))


def compile_file(shop, name, *flags, status=0):
    return shop.cli("compile", name, "-o", "out.so", *flags, status=status)


def assert_compiles(shop, name, *flags):
    compile_file(shop, name, *flags)
    assert_same(onnxc.Session(shop.folder / "out.so").run(None, X), reference(linear(), X))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


# Models.


def test_a_missing_file(shop):
    assert "cannot read 'no.onnx': No such file" in compile_file(shop, "no.onnx", status=1)


@pytest.mark.one_quick_case
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (linear().SerializeToString()[:2000], "cut off after 2000 bytes"),
        (linear().SerializeToString()[:2], "it has no graph"),
        (linear().SerializeToString()[:-6], "it imports no opset"),
        (LFS, "a Git LFS pointer"),
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html><p>Not found", "an HTML page"),
        (b"Entry not found", "text that starts with 'Entry not found'"),
        (onnx.printer.to_text(linear(1)).encode(), "a model in text ends in .onnxtxt"),
        (b"PK\x03\x04data.pkl", "a zip archive, such as a PyTorch checkpoint"),
        (pickle.dumps({}, protocol=2), "a Python pickle, such as a PyTorch checkpoint"),
        (gzip.compress(linear().SerializeToString()), "compressed with gzip"),
        ((64).to_bytes(8, "little") + b'{"w": {"dtype": "F32"', "a safetensors file"),
        (b"\xff" * 99, "not in ONNX's binary format"),
        (b"\x08" + b"\x80" * 20 + b"\0", "or it is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model(shop, content, cause):
    (shop.folder / "bad.onnx").write_bytes(content)
    assert cause in compile_file(shop, "bad.onnx", status=1)


@pytest.mark.parametrize("name", ["model.onnxtxt", "model.txtpb", "model.json"])
@pytest.mark.filterwarnings("ignore:The onnxtxt format is experimental")
def test_text_formats_are_read_and_their_errors_reported(shop, name):
    model = graph("y = Neg (x)", X)
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", 1, [2, 3]))
    text = shop.save(model, name).read_text()
    path = shop.folder / name.upper()
    path.write_text(text, "utf-8-sig", newline="\r\n")
    compile_file(shop, path)
    assert_same(onnxc.Session(shop.folder / "out.so").run(None, X), [-X["x"]])
    path.write_text(text, "utf-16")
    assert "UTF-16; save it as UTF-8" in compile_file(shop, path, status=1)
    path.write_text(text[: len(text) // 2])
    assert f"{path.name}' is not a valid model" in compile_file(shop, path, status=1)


def test_spaces_capitals_and_other_scripts_in_paths(shop):
    (folder := shop.folder / "Мои модели 模型 (1) 100%").mkdir()
    model, artifact = folder / "Größe 2.ONNX", folder / "出力 1.so"
    onnx.save(linear(), model, "protobuf", save_as_external_data=True, location="веса 1.bin")
    shop.cli("compile", model, "-o", artifact, "--weights=external")
    assert_same(onnxc.Session(artifact).run(None, X), reference(linear(), X))
    np.save(folder / "вход=1.npy", X["x"])
    shop.cli("run", artifact, f"--input=x={folder}/вход=1.npy", "--output-dir", folder)
    assert_same([np.load(folder / "output_0.npy")], reference(linear(), X))


def test_a_model_from_a_pipe_and_text_to_one(shop):
    command = [BUILD / "bin/onnxc", "compile", "/dev/stdin", "--emit=llvm", "-o", "/dev/stdout"]
    assert b"@stdout_model()" in subprocess.check_output(
        command, input=linear().SerializeToString()
    )


def test_nodes_in_any_order(shop):
    body = """a = Neg (x)  c = Abs (a)
              y = If (flag) <then_branch = t () => (c) {}, else_branch = e () => (w) {
                  v = Exp (a)  w = Sin (v) }>"""
    for flag, expected in (True, abs(X["x"])), (False, np.sin(np.exp(-X["x"]))):
        feeds = X | {"flag": np.array(flag)}
        model = graph(body, feeds)
        model.graph.node[2].attribute[1].g.node.reverse()
        model.graph.node.reverse()
        assert_same(shop.session(model).run(None, feeds), [expected])
    cycle = graph("a = Add (x, y)  y = Neg (a)", X)
    assert "part of a cycle" in shop.refusal(cycle, status=1)


# External data.


@pytest.fixture
def stored(shop):
    """A model in a folder of its own, and its data."""
    (folder := shop.folder / "snapshots/main").mkdir(parents=True)
    onnx.save(linear(), folder / "model.onnx", save_as_external_data=True, location="model.data")
    return folder / "model.onnx", folder / "model.data"


@pytest.mark.quick
def test_external_data_is_read_and_checked(shop, stored):
    model, data = stored
    assert_compiles(shop, model, "--depfile=out.d")
    assert str(data) in (shop.folder / "out.d").read_text()
    for content, cause in (b"1234", "cut off"), (LFS, "a Git LFS pointer"), (b"<html>", "an HTML"):
        data.write_bytes(content)
        assert f"is {cause}" in compile_file(shop, model, status=1)
    data.unlink()
    assert "tensor 'w': cannot read" in compile_file(shop, model, status=1)
    os.mkfifo(data)
    assert "is not a regular file" in compile_file(shop, model, status=1)


def test_external_data_stays_inside_the_folder(shop, stored):
    model, data = stored
    outside = data.rename(data.parent.with_name("main.data"))
    data.symlink_to(outside)
    (data.parent / "up").symlink_to("..")
    proto = onnx.load(model, load_external_data=False)
    for location in "model.data", "up/main.data", "../main.data", str(outside):
        proto.graph.initializer[0].external_data[0].value = location
        model.write_bytes(proto.SerializeToString())
        assert "not inside the model's folder" in compile_file(shop, model, status=1)


def test_the_links_of_a_download_cache_are_followed(shop, stored):
    (shop.folder / "blobs").mkdir()
    for number, file in enumerate(stored):
        file.rename(shop.folder / f"blobs/{number}")
        file.symlink_to(f"../../blobs/{number}")
    assert_compiles(shop, stored[0])
    (shop.folder / "latest").symlink_to("snapshots/main")
    assert_compiles(shop, "latest/model.onnx")


# Other files, and sizes.


def test_npy_files_of_other_ages_and_kinds(shop):
    artifact, file = shop.compile(linear()), shop.folder / "x.npy"
    np.lib.format.write_array(
        buffer := io.BytesIO(), np.asfortranarray(X["x"].astype(">f4")), (3, 0)
    )
    file.write_bytes(buffer.getvalue().replace(b"(2, 3), }  ", b"(2L, 3L), }"))
    shop.cli("run", artifact, "--input=x=x.npy", "--output-dir=.")
    assert_same([np.load(shop.folder / "output_0.npy")], reference(linear(), X))
    for content, cause, status in [
        (buffer.getvalue()[:-1], "it has 23 bytes of data, and its shape needs 24", 1),
        (buffer.getvalue().replace(b"NUMPY\3", b"NUMPY\4"), "version 4", 3),
        (b"PK\3\4x.npy", ".npz", 1),
        (LFS, "Git LFS", 1),
    ]:
        file.write_bytes(content)
        assert cause in shop.cli("run", artifact, "--input=x=x.npy", status=status)


@pytest.mark.parametrize(
    ("flag", "content"),
    [
        ("--ep-file", {"name": "mine", "base": "cpu"}),
        ("--tuning", {"version": 1, "records": []}),
        ("--memory-profile", {"version": 1, "workspace": {}}),
    ],
)
def test_json_as_windows_saves_it(shop, flag, content):
    model, file = shop.save(linear()), shop.folder / "it.json"
    file.write_text(json.dumps(content, indent=2), "utf-8-sig", newline="\r\n")
    assert_compiles(shop, model, flag, file)
    file.write_text(json.dumps(content), "utf-16")
    assert "UTF-16" in compile_file(shop, model, flag, file, status=1)


@pytest.mark.parametrize("flag", ["--ep-file", "--tuning", "--memory-profile"])
def test_a_wrong_version_is_named_as_the_cause(shop, flag):
    rest = {"name": "mine"} if flag == "--ep-file" else {"records": [], "workspace": {}}
    cases = [({"version": "1"}, 'version "1" in quotes'), ({"version": 0.5}, "a whole number")]
    for version, cause in cases + [({}, "has no version")] * (flag != "--ep-file"):
        (shop.folder / "it.json").write_text(json.dumps(version | rest))
        assert cause in compile_file(shop, shop.save(linear()), flag, "it.json", status=1)


def test_json_that_has_the_mark_of_another_format_is_json(shop):
    start = '{"version": 1, "workspace": {'.ljust(255)
    (shop.folder / "it.json").write_text(start + '"mustard": 8}}')
    assert (shop.folder / "it.json").read_text().index("ustar") == 257  # As in a tar archive.
    assert_compiles(shop, shop.save(linear()), "--memory-profile=it.json")


@pytest.mark.parametrize(("size", "count"), [("64mb", 64e6), ("64 MiB", 2**26), ("64M", 2**26)])
def test_a_size_as_it_is_typed(shop, size, count):
    compile_file(shop, shop.save(linear()), "--memory-budget", size)
    assert f"OUT_MEMORY_BUDGET {int(count)}\n" in (shop.folder / "out.h").read_text()


# Outputs.


@pytest.fixture
def earlier(shop):
    """The command that compiles a larger model over these files."""
    flags = ["-o", "out/m.so", "--weights=external", "--report=out/m.json", "--depfile=out/m.d"]
    shop.cli("compile", shop.save(linear()), *flags)
    command = [BUILD / "bin/onnxc", "compile", shop.save(linear(100_000)), *flags]
    return command, contents(shop.folder / "out")


@pytest.mark.quick
def test_a_model_that_is_refused_leaves_earlier_outputs(shop, earlier):
    command, before = earlier
    shop.cli("compile", shop.save(graph("y = MatMul (x, x)", X)), *command[3:], status=1)
    assert contents(shop.folder / "out") == before


@pytest.mark.parametrize("room", [1000, 500_000], ids=["to link", "for the weights"])
def test_a_disk_with_no_room_leaves_earlier_outputs(shop, earlier, room):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    command, before = earlier
    result = subprocess.run(
        command, cwd=shop.folder, preexec_fn=limit, capture_output=True, check=False
    )
    assert result.returncode == 1
    assert b"cannot write" in result.stderr
    assert contents(shop.folder / "out") == before


@pytest.mark.parametrize("place", ["/proc/m.html", "out/m.h/m.html", "full.html"])
def test_one_file_that_cannot_be_written_leaves_all_earlier_outputs(shop, earlier, place):
    command, before = earlier
    (shop.folder / "full.html").symlink_to("/dev/full")
    assert f"cannot write '{place}'" in shop.cli(*command[1:], "--report", place, status=1)
    assert contents(shop.folder / "out") == before


@pytest.mark.parametrize("kill", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_kill_while_files_are_written_leaves_earlier_outputs(shop, earlier, kill):
    """It waits to open a pipe that nobody reads, when all other files but one are written."""
    command, before = earlier
    os.mkfifo(shop.folder / "stall.html")

    def heed_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [*command, "--report=stall.html"]
    with subprocess.Popen(command, cwd=shop.folder, preexec_fn=heed_interrupts) as process:
        while process.poll() is None and not any(shop.folder.glob("out/m.json.*.part")):
            time.sleep(0.01)
        time.sleep(0.1)
        process.send_signal(kill)
    assert process.returncode == -kill
    after = contents(shop.folder / "out")
    assert before.items() <= after.items()
    assert kill == signal.SIGKILL or after == before


def test_an_output_never_replaces_what_was_read(shop):
    model = shop.folder / "m.onnx"
    onnx.save(linear(), model, save_as_external_data=True, location="out.weights")
    before = contents(shop.folder)
    assert "would replace a file that was read" in compile_file(
        shop, model, "--weights=external", status=2
    )
    assert contents(shop.folder) == before


def test_a_listing_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [BUILD / "bin/onnxc", "ops"], stdout=full, stderr=subprocess.PIPE, check=False
        )
    assert (result.returncode, b"No space left" in result.stderr) == (1, True)

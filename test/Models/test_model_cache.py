"""The cache of compiled models, through InferenceSession and `onnxc cache`."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest

import onnxc
from harness import BUILD, assert_same, floats, graph

pytestmark = pytest.mark.usefixtures("model_cache")

FEEDS = {"x": np.ones(512, np.float32)}
PROGRAM = """
import sys, numpy, onnxc
print(onnxc.InferenceSession(sys.argv[1]).run(None, {"x": numpy.ones(512, "f")})[0][0])
"""


def scaling(factor):
    return graph("y = Mul (x, w)", FEEDS, w=np.full(512, factor, np.float32))


def factor_of(model, **options):
    return onnxc.InferenceSession(model, **options).run(None, FEEDS)[0][0]


def artifacts(cache):
    return sorted(cache.glob("v1/entries/*/model.so"))


class Installation:
    """A copy of the package whose compiler logs each compile, and waits while `hold` exists."""

    def __init__(self, folder):
        self.prefix = folder / "prefix"
        self.log, self.hold = folder / "compiles", folder / "hold"
        shutil.copytree(BUILD / "python", self.prefix / "python")
        for part in "bin", "lib":
            (self.prefix / part).mkdir()
        shutil.copy(BUILD / "lib/libonnxc_cache.so", self.prefix / "lib")
        for library in BUILD.glob("lib/libonnxc.so.*"):
            (self.prefix / "lib" / library.name).write_text("a release")
        self.log.touch()
        (self.prefix / "bin/onnxc").write_text(
            f"""#!/bin/sh
            if [ $1 = compile ]; then
              echo $$ >> {self.log}
              while [ -e {self.hold} ]; do sleep 0.05; done
            fi
            exec {BUILD}/bin/onnxc "$@"
            """
        )
        (self.prefix / "bin/onnxc").chmod(0o755)

    def start(self, model, **streams):
        return subprocess.Popen(
            [sys.executable, "-c", PROGRAM, model],
            env=os.environ | {"PYTHONPATH": str(self.prefix / "python")},
            stdout=subprocess.PIPE,
            text=True,
            **streams,
        )

    def run(self, model):
        return self.start(model).communicate()[0]

    def compilers(self):
        return list(map(int, self.log.read_text().split()))

    def wait_for_compiler(self):
        deadline = time.monotonic() + 60
        while not self.compilers():
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return self.compilers()[0]


@pytest.fixture
def installed(tmp_path):
    installation = Installation(tmp_path)
    yield installation
    installation.hold.unlink(missing_ok=True)


@pytest.mark.quick
def test_the_key_is_the_content_and_the_options(shop, model_cache):
    path = shop.save(scaling(2))
    assert factor_of(path) == factor_of(shop.save(scaling(2))) == 2
    assert len(artifacts(model_cache)) == 1
    times = path.stat()
    shop.save(scaling(3), path.name)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert factor_of(path) == 3
    assert factor_of(path, providers=[("OnnxcExecutionProvider", {"precision": "f16"})]) == 3
    assert len(artifacts(model_cache)) == 3
    assert (model_cache / "v1").stat().st_mode & 0o777 == 0o700


def test_external_data_counts_too(tmp_path, model_cache):
    paths = {factor: tmp_path / str(factor) / "model.onnx" for factor in (2, 3)}
    for factor, path in paths.items():
        path.parent.mkdir()
        onnx.save(scaling(factor), path, save_as_external_data=True, location="weights")
    assert paths[2].read_bytes() == paths[3].read_bytes()
    assert [factor_of(paths[factor]) for factor in (2, 3, 2)] == [2, 3, 2]
    assert len(artifacts(model_cache)) == 2


def test_an_unchanged_file_is_not_read_again(shop, installed):
    path = shop.save(scaling(2))
    time.sleep(2.1)  # Until then, a write could leave its times as they are.
    assert installed.run(path) == "2.0\n"
    watch = (
        "import ctypes, os, sys; libc = ctypes.CDLL(None); fd = libc.inotify_init1(os.O_NONBLOCK)\n"
        f"assert libc.inotify_add_watch(fd, sys.argv[1].encode(), 0x20) > 0\n{PROGRAM}"
        "import select; print('opened' if select.select([fd], [], [], 0)[0] else 'unread')"
    )
    environment = os.environ | {"PYTHONPATH": str(installed.prefix / "python")}

    def open_watched():
        return subprocess.check_output([sys.executable, "-c", watch, path], env=environment).split()

    assert open_watched() == [b"2.0", b"unread"]
    path.touch()
    assert open_watched() == [b"2.0", b"opened"]
    assert len(installed.compilers()) == 1


def test_another_compiler_compiles_anew(shop, installed):
    path = shop.save(scaling(2))
    assert installed.run(path) == "2.0\n"
    for library in installed.prefix.glob("lib/libonnxc.so.*"):
        library.write_text("the next release")
    assert installed.run(path) == "2.0\n"
    assert len(installed.compilers()) == 2


def test_a_damaged_entry_is_compiled_again(shop, installed, model_cache):
    path = shop.save(scaling(2))
    assert installed.run(path) == "2.0\n"
    [library] = artifacts(model_cache)
    whole, two, five = library.read_bytes(), floats(2).tobytes(), floats(5).tobytes()
    damages = [
        lambda: library.write_bytes(whole.replace(two, five)),
        lambda: library.write_bytes(whole[:5000]),
        library.unlink,
        lambda: library.with_name("manifest.json").write_text("{"),
    ]
    for damage in damages:
        damage()
        assert installed.run(path) == "2.0\n"
    assert len(installed.compilers()) == 1 + len(damages)


@pytest.mark.parametrize("killed", ["nobody", "the first", "its compiler"])
def test_eight_processes_compile_once(shop, installed, model_cache, killed):
    path = shop.save(scaling(2))
    installed.hold.touch()
    programs = [installed.start(path)]
    compiler = installed.wait_for_compiler()
    programs += [installed.start(path) for _ in range(7)]
    time.sleep(1)
    if killed == "the first":
        first = programs.pop(0)
        first.kill()
        first.communicate()
    elif killed == "its compiler":
        os.kill(compiler, signal.SIGKILL)
    installed.hold.unlink()
    assert {program.communicate()[0] for program in programs} == {"2.0\n"}
    assert len(installed.compilers()) == (1 if killed == "nobody" else 2)
    assert len(artifacts(model_cache)) == 1


def test_a_long_compile_says_so_on_a_terminal(shop, installed):
    path, (terminal, line) = shop.save(scaling(2)), pty.openpty()
    installed.hold.touch()
    program = installed.start(path, stderr=line)
    os.close(line)
    assert f"onnxc: compiling {path}" in os.read(terminal, 1000).decode()
    installed.hold.unlink()
    assert program.communicate()[0] == "2.0\n"
    os.close(terminal)


@pytest.mark.parametrize("fault", ["cannot be made", "is open to others"])
def test_it_works_without_the_folder(shop, model_cache, monkeypatch, fault):
    monkeypatch.setenv("TMPDIR", str(shop.folder))
    if fault == "cannot be made":
        model_cache.write_text("")
    else:
        model_cache.mkdir()
        model_cache.chmod(0o777)
    assert [factor_of(shop.save(scaling(factor))) for factor in (2, 3)] == [2, 3]
    assert not artifacts(model_cache)
    assert len(artifacts(shop.folder / f"onnxc-{os.getuid()}")) == 1
    assert "cannot be a cache" in shop.cli("cache", status=1)


def test_the_limit_removes_what_was_used_longest_ago(shop, model_cache, monkeypatch):
    paths = [shop.save(scaling(factor), f"times{factor}.onnx") for factor in (1, 2, 3)]
    assert factor_of(paths[0]) == 1
    size = sum(file.stat().st_size for file in model_cache.glob("v1/entries/*/*"))
    monkeypatch.setenv("ONNXC_MODEL_CACHE_LIMIT", str(size * 5 // 2))
    assert [factor_of(paths[index]) for index in (1, 0, 2)] == [2, 1, 3]
    compiled = [line.split()[-1] for line in shop.cli("cache").splitlines() if " compile " in line]
    assert compiled == [str(paths[2]), str(paths[0])]


def test_clearing_keeps_only_what_is_in_use(shop, model_cache):
    assert factor_of(shop.save(scaling(2))) == 2
    session = onnxc.InferenceSession(shop.save(scaling(3)))
    (model_cache / "notes.txt").write_text("mine")
    (model_cache / "v1/partial/00-left").mkdir()
    assert "4 entries" in shop.cli("cache", "trim")
    assert not list(model_cache.glob("v1/partial/*"))
    assert "1 entry in use" in shop.cli("cache", "clear")
    assert_same(session.run(None, FEEDS), [3 * FEEDS["x"]])
    del session
    assert "0 entries" in shop.cli("cache", "trim", "1KiB")
    assert (model_cache / "notes.txt").exists()
    assert "takes a size" in shop.cli("cache", "trim", "some", status=2)


def test_the_description_names_every_refused_node(shop):
    model = graph("[a] p = acme.Frob (x)  [b] q = acme.Frob (x)  y = Add (p, q)", FEEDS)
    description = json.loads(shop.cli("inspect", "--json", shop.save(model)))
    assert [refusal["nodes"] for refusal in description["refused"]] == [["a", "b"]]
    assert description["inputs"] == [{"name": "x", "shape": [512], "type": "tensor(float)"}]

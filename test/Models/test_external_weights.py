"""Weights in a file of their own, mapped or streamed."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import onnxc
from guarded import GuardedSession
from harness import BUILD, assert_same, compiler, graph, ints, noise, reference

FEEDS = {"ids": ints(5, 6, 7, -1, 1999, 0, 0)}
STREAMED = "--memory-budget=200KiB"


def embedding(seed=0):
    body = "e = Gather (table, ids)  h = MatMul (e, w)  y = Add (h, bias)"
    weights = {"table": noise(2000, 128), "w": noise(128, 1000, seed=seed), "bias": noise(1000)}
    return graph(body, FEEDS, free={"ids": "n"}, **weights)


@pytest.fixture(params=[[], [STREAMED]], ids=["mapped", "streamed"])
def artifact(shop, request):
    return shop.compile(embedding(), "--weights=external", *request.param)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_file_beside_the_library_is_found(artifact, threads):
    assert artifact.stat().st_size < 100_000
    session = onnxc.Session(artifact, threads=threads)
    for feeds in FEEDS, {"ids": np.arange(100)}, {"ids": ints()}:
        assert_same(session.run(None, feeds), reference(embedding(), feeds))
    with pytest.raises(onnxc.InvalidError, match="2000"):
        session.run(None, {"ids": ints(2000)})


@pytest.mark.quick
def test_streamed_weights_are_not_mapped_and_a_table_is_read_by_rows(shop):
    def bytes_read():
        return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])

    artifact = shop.compile(embedding(), "--weights=external", STREAMED)
    session = onnxc.Session(artifact, threads=1)
    assert str(artifact.with_suffix(".weights")) not in Path("/proc/self/maps").read_text()
    before = bytes_read()
    session.run(None, FEEDS)
    assert 128 * 1000 * 4 < bytes_read() - before < 128 * 1100 * 4


@pytest.mark.parametrize("suffix", [".so", ".a", ".o"])
def test_the_command_line_finds_the_file_or_is_given_it(shop, suffix):
    artifact = shop.compile(embedding(), "--weights=external", suffix=suffix)
    assert f"in {artifact.stem}.weights" in shop.cli("inspect", artifact)
    shop.cli("run", artifact, *shop.input_flags(FEEDS))
    artifact.with_suffix(".weights").rename(shop.folder / "moved")
    shop.cli("run", artifact, *shop.input_flags(FEEDS), "--weights=moved")


@pytest.mark.quick
def test_a_wrong_file_is_refused_by_name(shop, artifact):
    file = artifact.with_suffix(".weights")
    right = file.read_bytes()
    foreign = shop.compile(embedding(seed=1), "--weights=external").with_suffix(".weights")
    for content, reason in [
        (right[:-1], "is cut off"),
        (right[:20], "is cut off"),
        (b"", "is not a weights file"),
        (b"<html>" * 1000, "is not a weights file"),
        (foreign.read_bytes(), "has the weights of another model"),
        (right[:8] + b"\2" + right[9:], "has version 2"),
    ]:
        file.write_bytes(content)
        with pytest.raises(onnxc.Error, match=f"{file.name}' {reason}"):
            onnxc.Session(artifact)
    file.unlink()
    with pytest.raises(onnxc.InvalidError, match=f"cannot open the weights file .*{file.name}"):
        onnxc.Session(artifact)

    foreign.write_bytes(right)
    session = onnxc.Session(artifact, weights=foreign)
    assert_same(session.run(None, FEEDS), reference(embedding(), FEEDS))


def test_a_file_that_is_cut_while_it_is_streamed_fails_the_run(shop):
    artifact = shop.compile(embedding(), "--weights=external", STREAMED)
    session = onnxc.Session(artifact)
    artifact.with_suffix(".weights").write_bytes(b"")
    with pytest.raises(onnxc.InvalidError, match="has been cut off"):
        session.run(None, FEEDS)


def assert_is_right(session, seed=0):
    assert_same(session.run(None, FEEDS), reference(embedding(seed), FEEDS))


def flip(file, position):
    """Changes one bit in place, and leaves the file's time of writing as it was."""
    before = file.stat()
    with file.open("r+b") as stream:
        stream.seek(position)
        byte = stream.read(1)[0]
        stream.seek(position)
        stream.write(bytes([byte ^ 1]))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_damaged_block_fails_the_run_that_uses_it(artifact):
    file, every_row = artifact.with_suffix(".weights"), {"ids": np.arange(2000)}
    size = file.stat().st_size
    for position in 4096, 4096 + 4095, 300_001, size - 200_000, size - 100:
        flip(file, position)
        session = onnxc.Session(artifact, threads=2, memory_budget=2**30)
        for _ in range(2):
            with pytest.raises(onnxc.InvalidError, match=f"{file.name}' is damaged"):
                session.run(None, every_row)
        flip(file, position)
        assert_is_right(session)


def test_damaged_weights_that_the_caller_holds_fail_the_run(artifact):
    flip(artifact.with_suffix(".weights"), 4096)
    with pytest.raises(onnxc.Error, match=r"'options\.weights' is damaged"):
        GuardedSession(artifact, threads=1, at_end=True).run([FEEDS["ids"]])


def test_weights_that_no_run_needs_are_not_checked(shop):
    body = """y = If (c) <then_branch = t () => (a) { a = MatMul (x, u) },
                          else_branch = e () => (b) { b = MatMul (x, v) }>"""
    feeds = {"c": np.array(True), "x": noise(1, 128)}
    model = graph(body, feeds, u=noise(128, 128), v=noise(128, 128, seed=1))
    artifact = shop.compile(model, "--weights=external")
    flip(artifact.with_suffix(".weights"), 100_000)
    session = onnxc.Session(artifact)
    assert_same(session.run(None, feeds), reference(model, feeds))
    with pytest.raises(onnxc.InvalidError, match="is damaged"):
        session.run(None, feeds | {"c": np.array(False)})


@pytest.mark.parametrize("flags", [[], ["--memory-budget=4MiB"]], ids=["mapped", "streamed"])
def test_large_weights_have_blocks_of_several_pages(shop, flags):
    feeds, table = {"ids": ints(3, 70_000, 3)}, np.arange(70_001 * 250, dtype="f4").reshape(-1, 250)
    model = graph("y = Gather (table, ids)", feeds, table=table)
    artifact = shop.compile(model, "--weights=external", *flags)
    session = onnxc.Session(artifact)
    assert_same(session.run(None, feeds), [table[feeds["ids"]]], tolerance=0)
    flip(artifact.with_suffix(".weights"), 4096 + 8000)
    with pytest.raises(onnxc.InvalidError, match="between bytes 4096 and 12288"):
        session.run(None, feeds)


def test_a_file_that_changes_between_runs_gives_an_error(shop, artifact):
    file = artifact.with_suffix(".weights")
    right, session = file.read_bytes(), onnxc.Session(artifact)
    foreign = shop.compile(embedding(seed=1), "--weights=external").with_suffix(".weights")
    for harm, reason in [
        (lambda: file.write_bytes(foreign.read_bytes()), "weights of another model"),
        (lambda: os.truncate(file, 5000), "is cut off"),
        (lambda: os.truncate(file, 0), "has been cut off"),
        (lambda: flip(file, 4096), "is damaged or has been changed"),
    ]:
        assert_is_right(session)
        harm()
        with pytest.raises(onnxc.InvalidError, match=reason):
            session.run(None, FEEDS)
        file.write_bytes(right)


def test_a_context_outlives_a_touch_and_a_new_compile(shop, artifact):
    session = onnxc.Session(artifact)
    assert_is_right(session)
    artifact.with_suffix(".weights").touch()
    assert_is_right(session)
    shop.cli("compile", shop.save(embedding(seed=1)), "-o", artifact, "--weights=external")
    assert_is_right(session)
    assert_is_right(onnxc.Session(artifact), seed=1)


def test_the_weights_are_found_through_links(shop, artifact):
    """As in a Hugging Face cache, and through a link to that, beside other weights."""
    weights = artifact.with_suffix(".weights")
    for folder in "blobs", "snapshot", "current":
        (shop.folder / folder).mkdir()
    for number, file in enumerate([artifact, weights]):
        file.rename(shop.folder / f"blobs/{number}")
        (shop.folder / "snapshot" / file.name).symlink_to(f"../blobs/{number}")
    (shop.folder / "current/m.so").symlink_to(shop.folder / "snapshot" / artifact.name)
    for link in f"snapshot/{artifact.name}", "current/m.so":
        assert_is_right(onnxc.Session(shop.folder / link))
        shop.cli("run", link, *shop.input_flags(FEEDS))
    (shop.folder / "current" / weights.name).write_text("others")
    assert_is_right(onnxc.Session(shop.folder / "current/m.so"))


# Preloaded, it sends the compiler a signal just before one of its renames of out/m.*.
INTERRUPT = """
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <fcntl.h>
int rename(const char *from, const char *to) {
  static int count;
  if (strstr(to, "out/m.") && ++count == atoi(getenv("RENAME")))
    raise(atoi(getenv("SIGNAL")));
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}"""


@pytest.fixture
def start(shop):
    """Starts the compile of a model into out/, and interrupts it at a rename."""
    (shop.folder / "interrupt.c").write_text(INTERRUPT)
    build = [compiler("cc", "clang"), "-shared", "-fPIC", "interrupt.c", "-o", "interrupt.so"]
    subprocess.run(build, cwd=shop.folder, check=True)

    def start(seed, rename=0, number=0):
        told = {"LD_PRELOAD": "./interrupt.so", "RENAME": str(rename), "SIGNAL": str(int(number))}
        flags = [shop.save(embedding(seed)), "-o", "out/m.so", "--weights=external"]
        command = [BUILD / "bin/onnxc", "compile", *flags]
        return subprocess.Popen(command, cwd=shop.folder, env=os.environ | told)

    return start


def test_a_kill_between_any_two_renames_leaves_a_pair(shop, start):
    """The staged weights, the header, the artifact, and the weights' own name."""
    out = shop.folder / "out"
    assert start(0).wait() == 0
    for seed, rename, survivor in (1, 2, 0), (2, 3, 0), (3, 4, 3), (4, 3, 3):
        assert start(seed, rename, signal.SIGKILL).wait() == -signal.SIGKILL
        assert_is_right(onnxc.Session(out / "m.so"), survivor)
        shop.cli("run", out / "m.so", *shop.input_flags(FEEDS))
    assert start(5, 2, signal.SIGTERM).wait() == -signal.SIGTERM
    assert_is_right(onnxc.Session(out / "m.so"), 5)
    assert {file.name for file in out.iterdir() if file.suffix != ".part"} == {
        "m.so",
        "m.h",
        "m.weights",
    }


def test_compiles_to_one_place_take_turns(shop, start):
    first = start(0, 4, signal.SIGSTOP)
    os.waitpid(first.pid, os.WUNTRACED)
    second = start(1)
    while second.poll() is None and not re.search(
        rf"-> .* {second.pid} ", Path("/proc/locks").read_text()
    ):
        time.sleep(0.02)
    first.send_signal(signal.SIGCONT)
    assert (first.wait(), second.wait()) == (0, 0)
    assert_is_right(onnxc.Session(shop.folder / "out/m.so"), 1)

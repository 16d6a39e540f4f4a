"""Weights in a file of their own, mapped or streamed."""

import re
from pathlib import Path

import numpy as np
import pytest

import onnxc
from harness import assert_same, graph, ints, noise, reference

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

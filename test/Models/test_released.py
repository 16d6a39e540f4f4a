"""What was written against a release, or stored with it, works today: see test/Released."""

import json
import shutil
import subprocess

import numpy as np
import pytest

import onnxc
from harness import ROOT, STRICT, compiler, floats

pytestmark = pytest.mark.quick

FEEDS = {"x": floats([1, 0, 2, 0, 0, 0, 0, 3])}
ROW = floats([-7, 5, -8, -1])
FLAGS = ["--cpu=x86-64-v2", "--weights=external", "--state=auto", "--dim=past=0..4"]


@pytest.fixture(params=sorted((ROOT / "test/Released").glob("*.*.*")), ids=lambda path: path.name)
def release(shop, request):
    return shutil.copytree(request.param, shop.folder / "release")


def compile_anew(shop, release, *flags, status=0):
    model = release / "model.onnxtxt"
    return shop.cli("compile", model, "-o", "model.so", *FLAGS, *flags, status=status)


def test_a_client_works_with_the_header_or_the_artifact_of_either_age(shop, release):
    compile_anew(shop, release)
    for headers, folder in (release, shop.folder), (ROOT / "include", release):
        sources = [release / "client.c", folder / "model.so", f"-Wl,-rpath,{folder}", "-pthread"]
        command = [compiler("cc", "clang"), "-std=c11", *STRICT, f"-I{headers}", *sources]
        subprocess.run(command, cwd=shop.folder, check=True)
        assert subprocess.call(shop.folder / "a.out") == 0


def test_the_tools_open_its_artifact_and_weights(shop, release):
    artifact = release / "model.so"
    assert "model.weights" in shop.cli("inspect", artifact)
    shop.cli("run", artifact, *shop.input_flags(FEEDS), "--output-dir=.")
    assert np.array_equal(np.load(shop.folder / "output_0.npy"), ROW)
    assert np.array_equal(onnxc.Session(artifact).run(["y"], FEEDS)[0], ROW)
    assert onnxc.Session(artifact).get_modelmeta().custom_metadata_map == {}


def test_its_saved_state_is_restored(shop, release):
    compile_anew(shop, release)
    session, saved = onnxc.Session(shop.folder / "model.so"), (release / "state.bin").read_bytes()
    session.restore_state(saved)
    assert np.array_equal(session.run(["y"], FEEDS)[0], 3 * ROW)
    with pytest.raises(onnxc.UnsupportedError, match="has version 99"):
        session.restore_state(saved[:8] + bytes([99]) + saved[9:])


def test_its_ep_file_keeps_every_field(shop, release):
    stored = json.loads((release / "ep.json").read_text())
    read = json.loads(shop.cli("eps", "mine", "--json", "--ep-file", release / "ep.json"))
    assert stored.items() <= read.items()


def test_its_tuning_file_and_memory_profile_are_heeded(shop, release):
    flags = [f"--tuning={release}/tuning.json", f"--memory-profile={release}/memory-profile.json"]
    said = compile_anew(shop, release, *flags, "--dump=strategies,memory")
    assert "takes matmul.vector(rows = 1, vectors = 1, k_blocks = 1) on fma: measured" in said
    assert "profile" in said


def test_its_report_has_no_key_that_is_gone(shop, release):
    def keys(value):
        if isinstance(value, dict):
            return {(key, *inner) for key in value for inner in [(), *keys(value[key])]}
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    compile_anew(shop, release, "--report=report.json")
    old, new = (json.loads((f / "report.json").read_text()) for f in (release, shop.folder))
    assert keys(old) <= keys(new)


@pytest.mark.parametrize(
    ("flag", "name"),
    [("--ep-file", "ep"), ("--tuning", "tuning"), ("--memory-profile", "memory-profile")],
)
def test_a_file_from_a_later_release_is_refused_by_name(shop, release, flag, name):
    file = release / f"{name}.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"version": 99}))
    said = compile_anew(shop, release, flag, file, status=3)
    assert file.name in said
    assert "99" in said


def test_an_artifact_with_a_later_abi_is_refused_by_name(shop):
    (shop.folder / "later.c").write_text(
        """#include <onnxc/runtime.h>
        static const onnxc_model model = {sizeof model, 99};
        const onnxc_model *onnxc_entry(void) { return &model; }"""
    )
    flags = ["-shared", "-fPIC", f"-I{ROOT / 'include'}", "later.c", "-o", "later.so"]
    subprocess.run([compiler("cc", "clang"), *flags], cwd=shop.folder, check=True)
    assert "'later.so' has ABI version 99" in shop.cli("inspect", "later.so", status=3)
    with pytest.raises(onnxc.UnsupportedError, match="has ABI version 99"):
        onnxc.Session(shop.folder / "later.so")

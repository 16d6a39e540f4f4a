"""Builds test/Runtime/endurance.c, which says what it checks."""

import os
import subprocess

import pytest

from harness import ROOT, STRICT, TOOLS, compiler

RUNTIME = ROOT / "test/Runtime"
COMPILE = ["compile", RUNTIME / "busy.onnxtxt", "--state=auto", "--dim=past=0..4"]


def build_and_run(shop, cc, part, *inputs):
    sources = [RUNTIME / "endurance.c", *inputs, "-pthread", "-Wl,--wrap=pthread_create"]
    subprocess.run([cc, "-std=c11", "-O1", *STRICT, "-I.", *sources], cwd=shop.folder, check=True)
    # What the C library keeps for each thread would count as being in use.
    environment = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    result = subprocess.run(
        ["./a.out", part], cwd=shop.folder, env=environment, capture_output=True, check=False
    )
    assert (result.returncode, result.stderr.decode()) == (0, "")


@pytest.mark.one_quick_case
@pytest.mark.parametrize("part", ["together", "runs", "lives", "refusals"])
def test_contexts_under_strain(shop, part):
    shop.cli(*COMPILE, "-o", "busy.a", "--weights=external")
    build_and_run(shop, compiler("cc", "clang"), part, "busy.a")


@pytest.mark.parametrize(("sanitizer", "part"), [("thread", "together"), ("address", "refusals")])
def test_a_sanitizer_finds_nothing_in_the_runtime_and_the_kernels(shop, sanitizer, part):
    flags = [*COMPILE, "--weights=external", "--cpu=x86-64-v2"]
    shop.cli(*flags, "-o", "busy.a")
    shop.cli(*flags, "-o", "busy.ll", "--emit=llvm")
    sanitize = [f"-fsanitize={sanitizer}", "-mllvm", f"-force-attribute=sanitize_{sanitizer}"]
    instrument = [TOOLS / "clang", "-O1", "-Wno-override-module", *sanitize, "-c", "busy.ll"]
    subprocess.run(instrument, cwd=shop.folder, check=True)
    check = {"thread": b"__tsan_write8", "address": b"__asan_report_store8"}[sanitizer]
    assert check in (shop.folder / "busy.o").read_bytes()
    build_and_run(shop, TOOLS / "clang", part, "busy.o", sanitize[0])

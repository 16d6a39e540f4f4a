"""Artifacts in C and C++ programs, built with the system's compiler."""

import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import onnxc
from harness import BUILD, ROOT, STRICT, TOOLS, compiler, floats, graph, noise


def output_of(shop, *command):
    return subprocess.check_output(command, cwd=shop.folder, text=True)


def layers():
    body = "a = MatMul (x, w)  b = Relu (a)  y = MatMul (b, w)"
    return graph(body, {"x": noise(1, 64)}, free={"x": "n"}, w=np.ones((64, 64), np.float32))


@pytest.mark.quick
@pytest.mark.parametrize("kind", [".so", ".a", ".o"])
def test_a_c_program_links_two_models(shop, kind):
    for name in "sums", "doubler":
        shop.cli("compile", ROOT / f"test/Runtime/{name}.onnxtxt", "-o", name + kind)
    sources = [ROOT / "test/Runtime/client.c", f"sums{kind}", f"doubler{kind}"]
    output_of(
        shop,
        compiler("cc", "clang"),
        "-std=c11",
        *STRICT,
        "-I.",
        *sources,
        "-pthread",
        "-Wl,-rpath,$ORIGIN",
    )
    output_of(shop, "./a.out")


@pytest.mark.quick
def test_a_library_needs_only_libc_and_exports_only_its_entries(shop):
    shop.cli("compile", shop.save(layers()), "-o", "m.so", "--name", "sums")
    dynamic = output_of(shop, TOOLS / "llvm-readelf", "--dynamic", "m.so")
    assert re.findall(r"NEEDED.*\[(.*)\]", dynamic) == ["libc.so.6"]
    symbols = output_of(shop, TOOLS / "llvm-nm", "--dynamic", "m.so").splitlines()
    assert {line.split()[-1] for line in symbols if "@GLIBC_" not in line} == {
        "onnxc_entry",
        "sums_model",
    }


@pytest.mark.quick
def test_the_runtime_is_under_64_kib(shop):
    assert shop.compile(graph("y = Relu (x)", {"x": noise(1)})).stat().st_size < 64 * 1024


def test_an_idle_pool_goes_to_sleep(shop):
    tasks = Path("/proc/self/task")
    before = set(tasks.iterdir())
    session = shop.session(layers(), threads=3)
    pool = set(tasks.iterdir()) - before
    session.run(None, {"x": noise(2000, 64)})

    def states():
        return [(task / "stat").read_text().rsplit(")")[-1].split()[0] for task in pool]

    for _ in range(100):
        if states() != ["S", "S"]:
            time.sleep(0.1)
    assert states() == ["S", "S"]


def test_the_wrapper_for_cxx(shop):
    shop.cli("compile", ROOT / "test/Runtime/sums.onnxtxt", "-o", "sums.a")
    sources = ["-I.", f"-I{BUILD}/include", ROOT / "test/Runtime/wrapper.cpp", "sums.a", "-pthread"]
    output_of(shop, compiler("c++", "clang++"), "-std=c++20", *STRICT, *sources)
    output_of(shop, "./a.out")


def test_cxx_takes_inputs_by_name_in_any_order(shop):
    model = graph("y = Sub (a, b)", {"a": noise(1), "b": noise(1)})
    shop.cli("compile", shop.save(model), "-o", "m.a")
    (shop.folder / "main.cpp").write_text("""#include <onnxc/runtime.hpp>
        #include "m.h"
        int main() {
          onnxc::Context context(m_model());
          std::vector<float> one{1}, five{5};
          if (context.run({{"b", one, {1}}, {"a", five, {1}}})[0].as<float>()[0] != 4) return 1;
          try { context.run({{"b", one, {1}}}); }
          catch (const onnxc::Error &e) { return e.what() != std::string("input 'a' is missing"); }
          return 1;
        }""")
    sources = [f"-I{BUILD}/include", "main.cpp", "m.a", "-pthread"]
    output_of(shop, compiler("c++", "clang++"), "-std=c++20", *sources)
    output_of(shop, "./a.out")


@pytest.mark.parametrize("kind", [".so", ".a"])
def test_a_c_program_passes_every_kind_of_value_and_has_a_custom_op(shop, kind):
    model = ROOT / "test/Runtime/values.onnxtxt"
    shop.cli("compile", model, "-o", f"values{kind}", "--custom-op=acme.Shout=shout")
    sources = [ROOT / "test/Runtime/values.c", f"values{kind}", "-pthread", "-Wl,-rpath,$ORIGIN"]
    output_of(shop, compiler("cc", "clang"), "-std=c11", *STRICT, "-I.", *sources)
    output_of(shop, "./a.out")


@pytest.mark.quick
def test_a_custom_op_is_linked_into_a_library(shop):
    example = ROOT / "docs/examples/custom_op"
    include = f"-I{ROOT / 'include'}"
    output_of(shop, compiler("cc", "clang"), *STRICT, include, "-fPIC", "-c", example / "ops.c")
    flags = ["--custom-op=acme.Repeat=acme_repeat", "--link=ops.o"]
    shop.cli("compile", example / "repeat.onnxtxt", "-o", "repeat.so", *flags)
    [y] = onnxc.Session(shop.folder / "repeat.so").run(None, {"x": floats(1, -2)})
    assert y.tolist() == [1, 1, 1, 0, 0, 0]

    # An output that is not declared is taken to be like the first input.
    session = shop.session(graph("[it] y = acme.Repeat (x)", {"x": noise(2)}), *flags)
    with pytest.raises(onnxc.InvalidError, match=r"'it': .* shape \[4\], and the model says \[2\]"):
        session.run(None, {"x": noise(2)})


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ([], 3, "--custom-op can bind it"),
        (["--custom-op=acme.Other=f"], 2, "has no op 'acme.Other'; it has: acme.Repeat"),
        (["--custom-op=acme.Repeat=not-c"], 2, "--custom-op takes DOMAIN.OP=FUNCTION"),
        (["--custom-op=acme.Repeat=free"], 2, "cannot be called 'free'"),
        (["--custom-op=acme.Repeat=f", "--link=missing.o"], 1, "missing.o"),
    ],
)
def test_mistakes_with_custom_ops(shop, flags, status, message):
    assert message in shop.refusal(
        graph("y = acme.Repeat (x)", {"x": noise(2)}), *flags, status=status
    )

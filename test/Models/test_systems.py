"""Artifacts for other operating systems, as far as they can run here."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import rehosted
from decoders import decoder, step
from emulated import WINE, EmulatedSession, library_ending, tool, wine
from harness import (
    ROOT,
    STRICT,
    TOOLS,
    assert_same,
    compiler,
    floats,
    graph,
    noise,
    parse,
    reference,
    texts,
)
from test_processors import FEEDS, mixed_net, small_net

WINDOWS = "x86_64-windows-msvc"
ARM64_WINDOWS = "aarch64-windows-msvc"
APPLE = ["arm64-apple-macos", "x86_64-apple-macos", "arm64-apple-ios"]
RUNNING = [
    WINDOWS,
    "x86_64-windows-gnu",
    "x86_64-linux-musl",
    "aarch64-linux-musl",
    "aarch64-linux-android",
    "x86_64-linux-android",
    "armv7-linux-gnueabihf",
    "wasm32",
    *APPLE,
]
STATE = ["--state=auto", "--dim=batch=1", "--dim=past=0..40"]


def compile_for(shop, triple, model, *flags):
    return shop.compile(model, f"--triple={triple}", *flags, suffix=library_ending(triple))


@pytest.mark.parametrize("triple", [*RUNNING, ARM64_WINDOWS])
def test_models_run_on_threads(shop, triple):
    for model, runs in (small_net(), [FEEDS]), mixed_net():
        session = EmulatedSession(compile_for(shop, triple, model), 3, triple)
        for feeds, results in zip(runs, session.run_all(runs), strict=True):
            assert_same(results, reference(model, feeds))


@pytest.mark.parametrize("triple", RUNNING)
def test_state_and_external_weights(shop, triple):
    model, runs = decoder("grouped"), [step(0, 5), step(5, 1), step(6, 9)]
    own = shop.session(model, *STATE)
    artifact = compile_for(shop, triple, model, *STATE, "--weights=external")
    session = EmulatedSession(artifact, 2, triple)
    for feeds, results in zip(runs, session.run_all(runs), strict=True):
        assert_same(results, own.run(None, feeds))

    weights = artifact.with_suffix(".weights")
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(subprocess.CalledProcessError, match="is cut off"):
        session.run_all(runs)


@pytest.mark.parametrize("triple", [WINDOWS, "armv7-linux-gnueabihf", "arm64-apple-macos"])
def test_streamed_weights(shop, triple):
    feeds = {"x": noise(3, 512)}
    model = graph("y = MatMul (x, w)", feeds, w=noise(512, 1024))
    artifact = compile_for(shop, triple, model, "--weights=external", "--memory-budget=1MiB")
    assert_same(EmulatedSession(artifact, 1, triple).run(None, feeds), reference(model, feeds))


@pytest.mark.parametrize("triple", [WINDOWS, "armv7-linux-gnueabihf", "wasm32"])
def test_strings_and_containers(shop, triple):
    model = parse("""g (string[n] t, seq(float[?]) s) => (string[n] back, seq(float[?]) more, m) {
        x = Cast <to = 1> (t)  back = Cast <to = 8> (x)  more = SequenceInsert (s, x)
        zero = Constant <value_ints = [0]> ()  row = Unsqueeze (x, zero)
        m = ai.onnx.ml.ZipMap <classlabels_strings = ["ä", "b", "c"]> (row) }""")
    feeds = {"t": texts("0.1", "-1e30", "3"), "s": [floats(1, 2), floats()]}
    results = EmulatedSession(compile_for(shop, triple, model), 1, triple).run(None, feeds)
    assert results[0].tolist() == ["0.1", "-1e+30", "3"]
    assert_same(results, shop.session(model).run(None, feeds))


def test_numbers_become_text_and_back_as_in_the_c_library(tmp_path):
    sources = [ROOT / "test/Runtime/decimal.c", ROOT / "lib/Runtime/Decimal.c"]
    subprocess.run([compiler("cc", "clang"), "-O2", *sources, "-o", tmp_path / "a"], check=True)
    subprocess.run([tmp_path / "a"], check=True)


@pytest.mark.parametrize(
    ("triple", "cpu", "chosen"),
    [
        ("aarch64-linux-android", "cortex-a53", "generic"),
        ("aarch64-linux-android", "max", "generic+dotprod+i8mm+bf16"),
        ("arm64-apple-ios", None, "generic+dotprod"),
        (ARM64_WINDOWS, None, "generic+dotprod"),
        ("x86_64-linux-musl", "Nehalem", "x86-64-v2"),
        ("wasm32", None, "generic+relaxed-simd"),
        ("wasm32", "plain", "generic"),
    ],
)
def test_by_default_an_artifact_serves_every_cpu(shop, triple, cpu, chosen):
    model, runs = mixed_net()
    session = EmulatedSession(compile_for(shop, triple, model), 1, triple, cpu)
    assert_same(session.run(None, runs[1]), reference(model, runs[1]))
    assert session.cpu == chosen


@pytest.mark.parametrize(
    ("triple", "compiled", "actual", "lacking"),
    [
        ("arm64-apple-macos", "generic+i8mm", None, "i8mm"),
        (ARM64_WINDOWS, "generic+bf16", None, "bf16"),
        ("armv7-linux-gnueabihf", "cortex-a7", "cortex-a9", "vfp4"),
        ("wasm32", "generic+relaxed-simd", "plain", "relaxed-simd"),
    ],
)
def test_a_cpu_that_lacks_an_extension_gets_a_status(shop, triple, compiled, actual, lacking):
    artifact = compile_for(shop, triple, small_net(), f"--cpu={compiled}")
    with pytest.raises(subprocess.CalledProcessError, match=f"lacks {lacking};") as failure:
        EmulatedSession(artifact, 1, triple, actual).run(None, FEEDS)
    assert failure.value.returncode == 1


def test_windows_finds_weights_under_a_long_name_that_is_not_ascii(shop):
    model, folder = small_net(), shop.folder / "модель 模型" / ("n" * 200) / ("m" * 100)
    flags = ["-o", folder / "größe.dll", f"--triple={WINDOWS}", "--weights=external"]
    shop.cli("compile", shop.save(model), *flags, "--cpu=x86-64-v2")
    path = "\\\\?\\Z:" + str(folder / "größe.dll").replace("/", "\\")
    assert_same(EmulatedSession(path, 2, WINDOWS).run(None, FEEDS), reference(model, FEEDS))


def test_windows_asks_for_nvidias_driver_only_in_its_own_folder(shop):
    artifact = compile_for(shop, WINDOWS, small_net(), "--ep=cuda", "--no-cubin")
    session = EmulatedSession(artifact, 1, WINDOWS)
    driver = shop.folder / "nvcuda.dll"
    subprocess.run(
        [tool("x86_64-w64-mingw32-gcc"), "-shared", "-xc", "/dev/null", "-o", driver], check=True
    )
    session.command = ["env", "-C", shop.folder, *session.command]
    with pytest.raises(subprocess.CalledProcessError, match=r"nvcuda\.dll cannot be loaded"):
        session.run(None, FEEDS)
    installed = Path(WINE["WINEPREFIX"], "drive_c/windows/system32/nvcuda.dll")
    try:
        installed.write_bytes(driver.read_bytes())
        with pytest.raises(subprocess.CalledProcessError, match="it lacks cu"):
            session.run(None, FEEDS)
    finally:
        installed.unlink()


def two_models(shop, triple, ending):
    """A program that includes the headers of two artifacts, and those."""
    x = {"x": np.ones((1, 300), np.float32)}
    for name, factor in ("first", 2), ("second", 3):
        model = graph("y = MatMul (x, w)", x, w=factor * np.eye(300, dtype=np.float32))
        flags = ["-o", name + ending, f"--triple={triple}"]
        shop.cli("compile", shop.save(model), *flags)
    (shop.folder / "main.c").write_text("""#include "first.h"
        #include "second.h"
        static float x[300], y[300], z[300];
        int main(void) {
          onnxc_context *a, *b;
          x[299] = 7;
          return onnxc_create(first_model(), 0, &a) || onnxc_create(second_model(), 0, &b) ||
                 first_run(a, x, y) || second_run(b, y, z) || z[299] != 42 ? 1 : 42;
        }\n""")
    return ["main.c", *(name + ending.replace(".dll", ".lib") for name in ("first", "second"))]


@pytest.mark.parametrize("ending", [".dll", ".lib", ".obj"])
def test_mingw_links_two_models(shop, ending):
    files = two_models(shop, "x86_64-windows-gnu", ending)
    subprocess.run([tool("x86_64-w64-mingw32-gcc"), *STRICT, *files], cwd=shop.folder, check=True)
    assert subprocess.call([*wine(), shop.folder / "a.exe"]) == 42


@pytest.mark.parametrize("ending", [".dll", ".lib", ".obj"])
def test_msvcs_driver_links_two_models_with_no_c_runtime(shop, ending):
    """clang-cl and lld-link stand in for Microsoft's tools."""
    files = two_models(shop, WINDOWS, ending)
    (shop.folder / "start.c").write_text("""int _fltused, main(void);
        __declspec(dllimport) void ExitProcess(int);
        void start(void) { ExitProcess(main()); }""")
    ask = [tool("x86_64-w64-mingw32-gcc"), "-print-file-name=libkernel32.a"]
    command = [TOOLS / "clang-cl", "--no-default-config", f"--target={WINDOWS}", "-fuse-ld=lld"]
    command += ["/W4", "/WX", "/GS-", "/O2", "/clang:-ffreestanding", "start.c", *files, "/Fea.exe"]
    command += ["/link", "/nodefaultlib", "/entry:start", "/subsystem:console"]
    command.append(subprocess.check_output(ask, text=True).strip())
    subprocess.run(command, cwd=shop.folder, check=True)
    assert subprocess.call([*wine(), shop.folder / "a.exe"]) == 42


def test_the_headers_compile_after_windows_h(shop):
    two_models(shop, "x86_64-windows-gnu", ".obj")
    (shop.folder / "main.cpp").write_text(
        '#include <windows.h>\n#include "first.h"\n#include <onnxc/runtime.hpp>\n'
        "onnxc::Context context(first_model());\n"
    )
    flags = [*STRICT, "-std=c++20", "-fsyntax-only", f"-I{ROOT}/include", "main.cpp"]
    subprocess.run([tool("x86_64-w64-mingw32-g++"), *flags], cwd=shop.folder, check=True)
    clang = [
        TOOLS / "clang-cl",
        "--no-default-config",
        f"--target={WINDOWS}",
        "/clang:-ffreestanding",
    ]
    subprocess.run([*clang, "/W4", "/WX", "/Zs", "/Tpmain.c"], cwd=shop.folder, check=True)


@pytest.mark.parametrize("ending", [".a", ".o"])
def test_a_webassembly_program_links_two_models(shop, ending):
    files = two_models(shop, "wasm32", ending)
    (shop.folder / "libc.c").write_text("""static char heap[1 << 20] __attribute__((aligned(64)));
        static unsigned long used;
        int posix_memalign(void **memory, unsigned long alignment, unsigned long bytes) {
          *memory = heap + used, used += (bytes / alignment + 1) * alignment;
          return 0;
        }
        void free(void *memory) {}""")
    command = [TOOLS / "clang", "--no-default-config", "--target=wasm32", "-ffreestanding", "-O2"]
    command += ["-nostdlib", "-Wl,--no-entry,--export=main", "libc.c", *files, "-o", "a.wasm"]
    subprocess.run(command, cwd=shop.folder, check=True)
    script = """const { instance } = await WebAssembly.instantiate(fs.readFileSync("a.wasm"));
        process.exit(instance.exports.main())"""
    node = EmulatedSession("", triple="wasm32", cpu="plain").command[0]
    start = [node, "--input-type=module", "-e", f'import fs from "fs"; {script}']
    assert subprocess.call(start, cwd=shop.folder) == 42


@pytest.mark.parametrize("ending", [".a", ".o"])
@pytest.mark.parametrize("triple", ["arm64-apple-macos", "x86_64-apple-macos"])
def test_apples_objects_link_side_by_side(shop, triple, ending):
    _, *files = two_models(shop, triple, ending)
    architecture = triple.split("-")[0]
    command = [TOOLS / "ld64.lld", "-dylib", "-arch", architecture, "-fatal_warnings", "-all_load"]
    command += ["-platform_version", "macos", "11.0", "11.0", "-undefined", "dynamic_lookup"]
    subprocess.run([*command, *files, "-o", "both.dylib"], cwd=shop.folder, check=True)
    assert set(rehosted.load_macho(shop.folder / "both.dylib").exports) == {
        "first_model",
        "second_model",
    }


@pytest.mark.parametrize("ending", [".a", ".o"])
def test_a_static_musl_program_links_two_models(shop, ending):
    files = two_models(shop, "x86_64-linux-musl", ending)
    subprocess.run([tool("musl-gcc"), "-static", *files], cwd=shop.folder, check=True)
    assert subprocess.call(shop.folder / "a.out") == 42


@pytest.mark.parametrize("triple", [WINDOWS, "wasm32", "arm64-apple-macos"])
def test_a_custom_op_is_linked_in(shop, triple):
    (shop.folder / "op.c").write_text("""#include <onnxc/runtime.h>
        const char *next(const onnxc_call *call) {
          int32_t *y = call->output(call, 0, 1, call->inputs->shape);
          if (y) *y = *(const int32_t *)call->inputs->data + 1;
          return 0;
        }""")
    command = [TOOLS / "clang", "--no-default-config", f"--target={triple}", "-ffreestanding"]
    subprocess.run(
        [*command, f"-I{ROOT}/include", "-c", "op.c", "-o", "op.o"], cwd=shop.folder, check=True
    )
    model = parse("g (int32[1] x) => (int32[1] y) { y = acme.Next (x) }")
    artifact = compile_for(shop, triple, model, "--custom-op=acme.Next=next", "--link=op.o")
    assert EmulatedSession(artifact, 1, triple).run(None, {"x": np.int32([4])})[0] == 5


@pytest.mark.quick
@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--triple=x86_64-freebsd"], 3, r"(?s)these are:.*windows-msvc.*apple-ios.*wasm32"),
        (["--triple=i686-windows-msvc"], 3, "is not supported"),
        (["--triple=armv7-linux-android"], 3, "is not supported"),
        (["--triple=armv7-linux-gnueabi"], 3, "is not supported"),
        (["--triple=arm64e-apple-macos"], 3, "is not supported"),
        (["--triple=wasm64"], 3, "is not supported"),
        ([f"--triple={WINDOWS}"], 2, r"must end in \.dll, \.lib or \.obj"),
        (["--triple=arm64-apple-ios"], 2, r"must end in \.dylib, \.a or \.o"),
        (["--triple=wasm32"], 2, r"must end in \.wasm, \.a or \.o"),
        (["--triple=aarch64-linux-android", "--ep=cuda"], 2, "has no GPU driver"),
        (["--triple=armv7-linux-gnueabihf", "--cpu=cortex-m4"], 2, "not a CPU of ARMv7-A"),
        (["--triple=wasm32", "--cpu=znver3"], 2, "WebAssembly has generic and"),
        (["--triple=wasm32", "--weights=embedded"], 2, "fetches its weights"),
    ],
)
def test_what_a_system_lacks_is_refused(shop, flags, status, message):
    assert re.search(message, shop.refusal(small_net(), *flags, status=status))


@pytest.mark.parametrize("triple", [WINDOWS, "arm64-apple-macos", "wasm32"])
def test_another_systems_artifact_does_not_run_here(shop, triple):
    artifact = compile_for(shop, triple, graph("y = Relu (x)", FEEDS))
    assert "is for another system" in shop.cli("bench", artifact, status=3)
    source = artifact.with_suffix(".onnx")
    assert "cannot run code for" in shop.cli("verify", source, f"--triple={triple}", status=2)


def test_portable_code_is_verified(shop):
    assert "matches -O0" in shop.cli("verify", shop.save(small_net()), "--cpu=portable")

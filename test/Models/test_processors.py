"""Artifacts for other processors than this one, and for several at once."""

import json
import subprocess

import numpy as np
import pytest

import onnxc
from emulated import TRIPLE, EmulatedSession, tool
from firmware import boots
from harness import STRICT, TOOLS, assert_same, graph, noise, reference, runnable_cpus
from projects import EXAMPLES, Project

LEVELS = "--cpu=x86-64-v2,x86-64-v3,x86-64-v4"
X86 = "x86_64-linux-gnu"
FEEDS = {"x": noise(1, 3, 20, 20)}


def small_net(width=24):
    body = """a = Conv <pads = [1, 1, 1, 1]> (x, first)  r = Relu (a)
        b = Conv <pads = [1, 1, 1, 1]> (r, second)  s = Sigmoid (b)
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (s)
        d = Conv <group = WIDTH> (p, each)  whole = Floor (d)  size = Abs (whole)
        root = Sqrt (size)  e = Add (d, root)  m = GlobalAveragePool (e)  f = Flatten (m)
        g = MatMul (f, last)  t = Softmax (g)
        top, places = TopK (t, k)  y = Concat <axis = 1> (g, top)"""
    shapes = {"first": (width, 3, 3, 3), "second": (width, width, 3, 3), "each": (width, 1, 3, 3)}
    weights = {name: noise(*shape) / 4 for name, shape in (shapes | {"last": (width, 70)}).items()}
    return graph(body.replace("WIDTH", str(width)), FEEDS, k=np.array([3]), **weights)


def mixed_net():
    """A product of each kind, and attention, with a free length. The bytes have seven bits, since
    ONNX Runtime's sums saturate with eight."""
    body = """q = MatMul (x, w)  a = Attention <q_num_heads = 2, kv_num_heads = 2> (q, x, x)
        n = com.microsoft.MatMulNBits <K = 64, N = 80, block_size = 32, accuracy_level = 1>
            (a, codes, scales)
        i = MatMulInteger (bytes, table)  f = Cast <to = 1> (i)  s = Mul (f, small)
        y = Add (n, s)"""
    random = np.random.default_rng(0)

    def feeds(length):
        return {"x": noise(1, length, 64), "bytes": random.integers(0, 256, (length, 33), np.uint8)}

    constants = {"w": noise(64, 64) / 8, "codes": random.integers(0, 256, (80, 2, 16), np.uint8)}
    constants |= {"scales": noise(160), "table": random.integers(-64, 64, (33, 80), np.int8)}
    free = {"x": ". n", "bytes": "n"}
    model = graph(body, feeds(1), 23, free=free, small=np.float32(1e-4), **constants)
    return model, [feeds(1), feeds(37)]


@pytest.mark.one_quick_case
@pytest.mark.parametrize("triple", ["aarch64-linux-gnu", "riscv64-linux-gnu"])
@pytest.mark.parametrize("weights", ["embedded", "external"])
def test_linux_on_other_processors(shop, triple, weights):
    for model, feeds in (small_net(), [FEEDS]), mixed_net():
        artifact = shop.compile(model, f"--triple={triple}", f"--weights={weights}")
        for feed in feeds:
            result = EmulatedSession(artifact, 2, triple).run(None, feed)
            assert_same(result, reference(model, feed))


def test_one_artifact_serves_each_level_of_x86(shop):
    for model, feeds in (small_net(64), [FEEDS]), mixed_net():
        artifact = shop.compile(model, LEVELS)
        assert onnxc.Session(artifact).cpu == runnable_cpus()[-1]
        older = [EmulatedSession(artifact, 2, X86, cpu) for cpu in ("Nehalem", "Haswell")]
        for session in onnxc.Session(artifact), *older:
            for feed in feeds:
                assert_same(session.run(None, feed), reference(model, feed))


@pytest.mark.quick
def test_several_cpus_share_one_copy_of_the_weights(shop):
    weights = noise(512, 1024)
    model = graph("y = MatMul (x, w)", {"x": noise(9, 512)}, free={"x": "n"}, w=weights)
    artifact = shop.compile(model, LEVELS, "--report=r.json")
    assert artifact.stat().st_size < 1.1 * weights.nbytes
    assert (
        json.loads((shop.folder / "r.json").read_text())["memory"]["cpu"]["weights"]
        == weights.nbytes
    )


@pytest.mark.parametrize(
    ("flags", "system", "cpu", "message"),
    [
        (["--cpu=x86-64-v3,x86-64-v4"], X86, "Nehalem", "x86-64-v3, and this CPU lacks avx;"),
        (["--cpu=x86-64-v4"], X86, "Haswell", "lacks avx512f"),
        (["--cpu=x86-64-v2"], X86, "core2duo", "lacks sse4.1"),
        (["--triple=aarch64-linux-gnu", "--cpu=cortex-a76"], TRIPLE, "cortex-a53", "lacks"),
    ],
)
def test_a_cpu_that_lacks_the_instructions_gets_an_error(shop, flags, system, cpu, message):
    session = EmulatedSession(shop.compile(small_net(), *flags), 1, system, cpu)
    with pytest.raises(subprocess.CalledProcessError) as failure:
        session.run(None, FEEDS)
    assert failure.value.returncode == 1
    assert message in failure.value.stderr


@pytest.mark.one_quick_case
@pytest.mark.parametrize(
    ("cpu", "abi", "board", "kind"),
    [
        ("m3", "soft", "mps2-an385", ".a"),
        ("m4", "hard", "mps2-an386", ".o"),
        ("m7", "hard", "mps2-an500", ".o"),
        ("m55", "hard", "mps3-an547", ".o"),
    ],
)
def test_cortex_m(shop, cpu, abi, board, kind):
    model, triple = small_net(), "arm-none-eabi" + "hf" * (abi == "hard")
    shop.cli(
        "compile", shop.save(model), "-o", f"m{kind}", "--triple", triple, f"--cpu=cortex-{cpu}"
    )
    [expected] = reference(model, FEEDS)

    def matches(wanted):
        x, y = (", ".join(map(str, array.ravel().tolist())) for array in (FEEDS["x"], wanted))
        (shop.folder / "main.c").write_text(
            f"""#include "m.h"
            static const float x[] = {{{x}}}, expected[] = {{{y}}};
            static float y[M_OUT_Y_ELEMENTS];
            static _Alignas(M_ARENA_ALIGNMENT) char arena[M_ARENA_BYTES(1)];
            static char heap[1 << 14] __attribute__((aligned(64))), *top = heap;
            static void *take(void *user, size_t bytes, size_t alignment) {{
              top += (bytes + alignment - 1) / alignment * alignment;
              return (void)user, top - (bytes + alignment - 1) / alignment * alignment;
            }}
            static void keep(void *user, void *memory) {{ (void)user, (void)memory; }}
            static onnxc_allocator allocator = {{take, keep, 0}};
            static onnxc_options options = {{.struct_size = sizeof options, .arena = arena,
                                            .arena_bytes = sizeof arena, .allocator = &allocator}};
            int main(void) {{
              onnxc_context *context;
              int wrong = onnxc_create(m_model(), &options, &context) || m_run(context, x, y);
              for (int i = 0; i < M_OUT_Y_ELEMENTS; ++i)
                wrong |= !(__builtin_fabsf(y[i] - expected[i]) < {1e-5 * abs(expected).max()});
              return wrong;
            }}"""
        )
        command = [tool("arm-none-eabi-gcc"), f"-mcpu=cortex-{cpu}", f"-mfloat-abi={abi}", *STRICT]
        command += ["-ffreestanding", "-nostdlib", "-T", EXAMPLES / "firmware/mps2.ld"]
        sources = ["main.c", EXAMPLES / "firmware/start.S", f"m{kind}", "-lgcc"]
        subprocess.run([*command, *sources], cwd=shop.folder, check=True)
        return boots(shop.folder / "a.out", board)

    assert matches(expected)
    assert not matches(expected * np.float32(1.001))


def test_the_firmware_example(tmp_path):
    tool("arm-none-eabi-gcc")
    project = Project.example("firmware", tmp_path)
    project.configure("--toolchain", "cortex-m4.cmake")
    project.build()
    assert boots(project.folder / "firmware", "mps2-an386")


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--triple=arm-none-eabi"], 2, "no shared library"),
        (["--triple=arm-none-eabi", "--cpu=cortex-m0"], 3, "'cortex-m0' is not supported"),
        (["--triple=arm-none-eabihf", "--cpu=cortex-m3"], 2, "its triple is arm-none-eabi"),
        (["--triple=riscv64-linux-gnu", "--cpu=znver3"], 2, "unknown CPU 'znver3'"),
        (["--triple=riscv64-linux-gnu", "--cpu=sifive-u74,sifive-x280"], 3, "several CPUs"),
        (["--cpu=x86-64-v3,"], 2, "must be the name of a CPU"),
    ],
)
def test_wrong_targets(shop, flags, status, message):
    assert message in shop.refusal(small_net(), *flags, status=status)


def test_firmware_needs_no_c_library_to_print_numbers(shop):
    model = shop.save(graph("y = Cast <to = 8> (x)", FEEDS))
    shop.cli("compile", model, "-o", "m.o", "--triple=arm-none-eabi")
    needed = subprocess.check_output([TOOLS / "llvm-nm", "-uj", shop.folder / "m.o"], text=True)
    assert [name for name in needed.split() if not name.startswith("__aeabi_")] == []

"""Each row of the compiler's table of microkernels, against the plain lowering.

The rows come from `onnxc-opt --list-microkernels`, so a new row is tested with no change here. Only
a new pair of factor types needs an entry in PRODUCTS.
"""

import functools
import json
import re
import subprocess

import numpy as np
import pytest

import firmware
import onnxc
from emulated import TRIPLE, EmulatedSession, library_ending
from harness import BUILD, TOOLS, Workshop, assert_same, graph, node, noise, side_by_side
from quantizing import bytes_of, matmul_n_bits

TABLE = json.loads(subprocess.check_output([BUILD / "bin/onnxc-opt", "--list-microkernels"]))
# Products have a free number of rows: one, whole tiles with a rest, and several blocks of tiles.
ROWS = (1, 19, 150)


def byte_matmul(k, n, bound):
    def feed(rows):
        x = bytes_of("B", 2, rows, k)
        x[0] = 255
        return {"x": x}

    # With those rows, the first column has the largest products there are, side by side.
    weights = bytes_of("b", k, n, bound=bound)
    weights[:, 0] = -bound
    return node("MatMulInteger", feed(1), free={"x": ". rows"}, constants={"w": weights}), feed


def block_matmul(bits, block, k, n, zeros, level):
    def feed(rows):
        """A block is whole numbers up to 127 times a power of two, which round exactly."""
        x = bytes_of("b", 2, rows, k, bound=127).astype(np.float32)
        x[..., ::block] = 127
        return {"x": x * np.exp2(np.arange(k) // block % 3, dtype=np.float32)}

    return matmul_n_bits(k, n, bits, block, zeros, level)[0], feed


def convolution(op, x, w, **attributes):
    return node(op, {"x": x}, constants={"w": w}, **attributes), lambda _: {"x": x}


def float_matmul(k, n, dtype=np.float32):
    def feed(rows):
        return {"x": noise(2, rows, k).astype(dtype)}

    weights = noise(k, n).astype(dtype)
    return node("MatMul", feed(1), free={"x": ". rows"}, constants={"w": weights}), feed


def attention(size):
    def feed(rows):
        return {"q": noise(1, 2, rows, size), "k": noise(1, 2, size, 53), "v": noise(1, 2, 53, 21)}

    body = "s = MatMul (q, k)  p = Softmax (s)  y = MatMul (p, v)"
    return graph(body, feed(1), free={"q": ". . rows"}), feed


def byte_products():
    return [
        byte_matmul(131, 70, bound=64),
        byte_matmul(66, 33, bound=128),
        byte_matmul(1, 17, bound=64),
        convolution(
            "ConvInteger", bytes_of("B", 2, 70, 5, 7), bytes_of("b", 40, 70, 3, 3), pads=[1] * 4
        ),
        convolution("ConvInteger", bytes_of("B", 1, 3, 9, 8), bytes_of("b", 20, 3, 5, 2, bound=64)),
        convolution(  # The words are of taps.
            "ConvInteger",
            bytes_of("B", 2, 1, 9, 17),
            bytes_of("b", 21, 1, 3, 6),
            pads=[1, 2, 0, 1],
            dilations=[1, 2],
        ),
        convolution(  # For Winograd.
            "ConvInteger",
            bytes_of("B", 2, 64, 9, 14),
            bytes_of("b", 43, 64, 3, 3),
            pads=[1, 0, 1, 2],
        ),
        block_matmul(2, 32, 160, 20, "codes", level=4),
        block_matmul(4, 16, 70, 33, None, level=4),
        block_matmul(8, 64, 128, 35, "codes", level=4),
    ]


def float_products():
    return [
        float_matmul(131, 70),
        convolution("Conv", noise(2, 9, 7, 7), noise(20, 9, 3, 2), pads=[1] * 4),
        convolution("Conv", noise(1, 64, 19, 21), noise(70, 64, 3, 3)),  # For Winograd.
        attention(13),
        block_matmul(4, 128, 256, 40, "floats", level=1),
    ]


def half_products():
    """The numbers are whole and small, so rounding them changes nothing."""

    def whole(*shape):
        return (20 * noise(*shape)).round()

    def matmul(k, n):
        model = node("MatMul", {"x": whole(1, k)}, free={"x": "rows"}, constants={"w": whole(k, n)})
        return model, lambda rows: {"x": whole(rows, k)}

    return [
        matmul(131, 70),
        matmul(2048, 40),
        convolution("Conv", whole(2, 41, 7, 7), whole(20, 41, 3, 2), pads=[1] * 4),
        convolution("Conv", whole(1, 3, 9, 8), whole(20, 3, 3, 3), pads=[1] * 4),
        convolution("ConvTranspose", whole(1, 38, 4, 5), whole(38, 17, 3, 3), strides=[2, 2]),
    ]


def double_products():
    x, w = noise(2, 9, 7, 7).astype(np.float64), noise(20, 9, 3, 2).astype(np.float64)
    return [
        float_matmul(131, 70, np.float64),
        float_matmul(2048, 9, np.float64),
        convolution("Conv", x, w, pads=[1] * 4),
    ]


# Each product is a model, and a function from a number of rows to its inputs.
PRODUCTS = {
    ("uint8", "int8"): byte_products,
    ("int8", "int16"): byte_products,
    ("int16", "int16"): byte_products,
    ("float", "float"): float_products,
    ("double", "double"): double_products,
    ("bfloat16", "bfloat16"): half_products,
    ("float16", "float16"): half_products,
}
# LLVM's disassembler shows only the bytes of WebAssembly's longest opcodes.
ENCODINGS = {"f32x4.relaxed_madd": "fd 85 02", "i32x4.relaxed_dot_i8x16_i7x16_add_s": "fd 93 02"}
PRECISIONS = {"bfloat16": "bf16", "float16": "f16"}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """For a pair of factor types: the model, its inputs, and the plain lowering's results."""

    @functools.cache
    def make(factors):
        model, *feeds = side_by_side((part, *map(feed, ROWS)) for part, feed in PRODUCTS[factors]())
        plain = Workshop(tmp_path_factory.mktemp("plain")).session(model, "-O0")
        return model, feeds, [plain.run(None, feed) for feed in feeds]

    return make


def machines_for(row):
    """The triple, the CPU, and whether that runs here. A portable row gets two architectures."""
    if "test_cpu" in row:
        return [(row["test_triple"], row["test_cpu"], row["runs_here"])]
    return [("x86_64-linux-gnu", "x86-64-v2", True), (TRIPLE, "generic", False)]


@pytest.mark.one_quick_case
@pytest.mark.parametrize(
    ("row", "triple", "cpu", "runs_here"),
    [
        pytest.param(row, *machine, id=f"{row['name']}-{machine[1]}")
        for row in TABLE
        for machine in machines_for(row)
    ],
)
def test_a_microkernel_gives_the_sums_of_the_plain_lowering(
    shop, cases, row, triple, cpu, runs_here
):
    model, feeds, expected = cases(tuple(row["factors"]))
    forced = shop.provider(options={"microkernel": row["name"]})
    flags = [f"--triple={triple}", f"--cpu={cpu}", forced, "--dump=strategies"]
    flags.append(f"--precision={PRECISIONS.get(row['factors'][0], 'f32')}")
    artifact = shop.folder / ("m.o" if triple == firmware.TRIPLE else f"m{library_ending(triple)}")
    assert f" on {row['name']}: " in shop.cli("compile", shop.save(model), "-o", artifact, *flags)
    if row["instruction"]:
        disassemble = [TOOLS / "llvm-objdump", "--disassemble", artifact]
        spelled = ENCODINGS.get(row["instruction"], row["instruction"])
        assert spelled in subprocess.check_output(disassemble, text=True)

    if runs_here:
        session = onnxc.Session(artifact, threads=3)
    elif triple == firmware.TRIPLE:
        session = firmware.FirmwareSession(artifact, cpu)
    elif triple in (TRIPLE, "wasm32"):
        session = EmulatedSession(artifact, 3, triple)
    else:
        pytest.skip(
            f"{row['instruction']} is in the code, but neither this CPU nor qemu can run it"
        )
    for feed, results in zip(feeds, expected, strict=True):
        assert_same(session.run(None, feed), results)


def test_a_microkernel_that_the_cpu_lacks_cannot_be_forced(shop):
    forced = shop.provider(options={"microkernel": "x86.vnni.512"})
    said = shop.refusal(float_matmul(3, 3)[0], "--cpu=x86-64-v3", forced, status=2)
    assert "x86-64-v3 has no microkernel 'x86.vnni.512'; it has: fma, " in said


@pytest.mark.parametrize("cpus", ["x86-64-v3", "x86-64-v3,x86-64-v4"])
@pytest.mark.parametrize("product", [float_matmul(384, 384), byte_matmul(384, 384, 128)])
def test_a_tile_stays_in_its_registers(shop, cpus, product):
    """Under a list of CPUs, AVX2 gets a tile that is wider than it is tall."""
    artifact = shop.compile(product[0], f"--cpu={cpus}")
    code = subprocess.check_output([TOOLS / "llvm-objdump", "--disassemble", artifact], text=True)
    loops = [block.rpartition("nop")[2] for block in re.split(r"\tj\w+\t", code)]
    inner = max(loops, key=lambda loop: len(re.findall(r"(?:vfmadd|vpmaddwd).*ymm", loop)))
    assert not re.findall(r"%ymm\d+, \S*\(%rsp\)", inner)

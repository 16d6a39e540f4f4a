"""The stand-in runs PTX that Triton and nvcc have generated, whose meaning onnxc has no say in."""

import ctypes
import json
import os
import subprocess
from ctypes import byref, c_int32, c_uint32, c_uint64, c_void_p

import ml_dtypes
import numpy as np
import pytest

from emulated import cross_prefix, tool
from harness import ROOT, assert_same, noise
from quantizing import bytes_of
from stand_in import ARCHITECTURES, OnDevice

SOURCES = ROOT / "test/StandIn/Foreign"
NOTHING = c_uint64()


@pytest.fixture(scope="module")
def triton(tmp_path_factory):
    folder = tmp_path_factory.mktemp("triton")
    python = cross_prefix().with_name("triton") / "bin/python"
    settings = {"TRITON_CACHE_DIR": str(folder / "cache"), "TRITON_DEFAULT_FP_FUSION": "1"}
    command = [python, SOURCES / "triton_kernels.py", folder]
    subprocess.run(command, env=os.environ | settings, check=True)
    return lambda name: (
        (folder / f"{name}.ptx").read_text(),
        json.loads((folder / f"{name}.json").read_text()),
    )


@pytest.fixture(scope="module", params=ARCHITECTURES)
def nvcc(request, tmp_path_factory):
    ptx = tmp_path_factory.mktemp("nvcc") / "kernels.ptx"
    command = [tool("nvcc"), "--ptx", f"-arch={request.param}", SOURCES / "kernels.cu"]
    subprocess.run([*command, "-o", ptx], check=True)
    return ptx.read_text()


def launch(ptx, name, arguments, grid=(1, 1), threads=128, shared=0):
    """Arguments are arrays on the device, or ctypes values."""
    call = next(each for each in arguments if isinstance(each, OnDevice)).call
    module, function = c_void_p(), c_void_p()
    call("cuModuleLoadData", byref(module), ptx.encode())
    call("cuModuleGetFunction", byref(function), module, name.encode())
    call("cuFuncSetAttribute", function, 8, shared)
    values = [each.address if isinstance(each, OnDevice) else each for each in arguments]
    pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
    call("cuLaunchKernel", function, *grid, 1, threads, 1, 1, shared, None, pointers, None)
    call("cuModuleUnload", module)


def tensor_map(tensor, code, box, swizzle):
    room = ctypes.create_string_buffer(256)
    encoded = (ctypes.c_char * 128).from_buffer(room, -ctypes.addressof(room) % 64)
    sizes, stride = (c_uint64 * 2)(*tensor.array.shape[::-1]), c_uint64(tensor.array.strides[0])
    shape = sizes, byref(stride), (c_uint32 * 2)(*box[::-1]), (c_uint32 * 2)(1, 1)
    tensor.call(
        "cuTensorMapEncodeTiled", encoded, code, 2, tensor.address, *shape, 0, swizzle, 0, 0
    )
    return encoded


def launch_triton(kernel, arguments, extents):
    ptx, about = kernel
    grid = [-(-extent // about["tile"]) for extent in extents]
    scratch = NOTHING, NOTHING
    launch(ptx, about["name"], [*arguments, *scratch], grid, about["threads"], about["shared"])


@pytest.mark.usefixtures("gpu")
class TestTriton:
    @pytest.mark.parametrize(
        ("name", "dtype", "tolerance"),
        [
            (f"{name}-{gpu}", *rest)
            for gpu in (80, 90)
            for name, *rest in [
                ("fp16", np.float16, 1e-5),
                ("bf16", ml_dtypes.bfloat16, 1e-5),
                ("fp32", np.float32, 2e-3),
                ("i8", np.int8, 0),
            ]
        ]
        + [("fp16-wide", np.float16, 1e-5)],
    )
    def test_matmul(self, triton, name, dtype, tolerance):
        m, n, k = 144, 176, 400
        a, b = ((30 * noise(*shape)).astype(dtype) for shape in ((m, k), (k, n)))
        wide = np.int32 if dtype == np.int8 else np.float32
        c, kernel = OnDevice(np.zeros((m, n), wide)), triton(f"matmul-{name}")
        assert ("mma.sync" if name.endswith("80") else "wgmma.mma_async") in kernel[0]
        launch_triton(kernel, [OnDevice(a), OnDevice(b), c, *map(c_int32, (m, n, k))], (m, n))
        assert_same([c.read()], [a.astype(wide) @ b.astype(wide)], tolerance)

    @pytest.mark.parametrize("depth", [32, 64])
    def test_matmul_with_tensor_maps(self, triton, depth):
        m, n, k = 80, 144, 336
        a, b = (OnDevice(noise(rows, k).astype(np.float16)) for rows in (m, n))
        c, kernel, arguments = OnDevice(np.zeros((m, n), "f")), triton(f"tma-{depth}"), []
        for tensor, about in zip((a, b), kernel[1]["maps"], strict=True):
            arguments += [
                tensor_map(tensor, about["elem_type"], about["block_size"], about["swizzle"])
            ]
            arguments += [*map(c_int32, tensor.array.shape), c_uint64(k), c_uint64(1)]
        launch_triton(kernel, [*arguments, c, *map(c_int32, (m, n, k))], (m, n))
        assert_same([c.read()], [a.array.astype("f") @ b.array.astype("f").T])

    @pytest.mark.parametrize("architecture", [80, 90])
    def test_attention(self, triton, architecture):
        q, k, v = (noise(320, 64, seed=seed).astype(np.float16) for seed in range(3))
        y = OnDevice(np.zeros((320, 64), "f"))
        launch_triton(triton(f"attention-{architecture}"), [*map(OnDevice, (q, k, v)), y], (320, 1))
        weights = np.tril(np.exp(q.astype("f") @ k.astype("f").T / 8))
        assert_same([y.read()], [weights / weights.sum(1, keepdims=True) @ v.astype("f")], 1e-3)


def rows_of(ptx, name, a, b, expected):
    y = OnDevice(np.zeros((len(expected), len(a)), a.dtype))
    launch(ptx, name, [OnDevice(a), OnDevice(b), y], threads=len(a))
    return y.read(), np.array([np.asarray(row).astype(a.dtype) for row in expected])


@pytest.mark.usefixtures("gpu")
class TestNvcc:
    @pytest.mark.parametrize("name", [f"{u}int{8 << k}" for u in ("", "u") for k in range(4)])
    def test_integers(self, nvcc, name):
        limits = np.iinfo(name)
        p, q = np.random.default_rng(0).integers(limits.min + 1, limits.max, (2, 200), name)
        q >>= np.arange(200, dtype=name) % 7 * (limits.bits // 8)
        q[q == 0] = 3

        def divided(x, y):
            return (x - np.fmod(x, y)) // y

        expected = [p + q, p - q, p * q, divided(p, q), np.fmod(p, q), np.minimum(p, q), p >= q]
        expected += [p ^ ~q, p >> (q & 7), p << (q & 7), divided(p, 7)]
        np.testing.assert_array_equal(*rows_of(nvcc, name, p, q, expected))

    def test_bits(self, nvcc):
        p, q = np.random.default_rng(0).integers(0, 2**32, (2, 100), np.uint64)
        expected = [np.bitwise_count(p), [32 - int(x).bit_length() for x in p >> (q & 31)]]
        expected += [p & 0xFF | (q & 0xFF) << 8 | p >> 24 << 16 | q >> 24 << 24]
        expected += [q << 5 | p >> 27, p * q >> 32, p >> 9 & 0x3F]
        np.testing.assert_array_equal(*rows_of(nvcc, "bits", *np.uint32([p, q]), expected))

    def test_floats(self, nvcc):
        p, q = 100 * noise(128), noise(128, seed=1)
        expected = [np.float64(p) * q + p, p / q, np.sqrt(abs(p)), np.minimum(p, q)]
        expected += [np.copysign(p, q), np.floor(p), np.rint(p), np.trunc(p), np.exp2(q)]
        expected += [np.float16(p), p.astype(ml_dtypes.bfloat16), np.float16(q)]
        expected += [np.float64(p) * q + 1, np.where(p < q, 1, -0.5)]
        np.testing.assert_allclose(*rows_of(nvcc, "floats", p, q, expected), rtol=2e-7)

    def test_collectives(self, nvcc):
        x, lanes = bytes_of("i", 3, 4, 32), np.arange(32)
        y, total = OnDevice(np.zeros((3, *x.shape), "i")), OnDevice(np.zeros(1, "i"))
        launch(nvcc, "collectives", [OnDevice(x), y, total], grid=(3, 1))
        moved = x[..., lanes ^ 5] + x[..., lanes + (lanes % 8 < 7)]
        votes = (x > 0).sum((1, 2), keepdims=True) + (x & 1).sum(2, keepdims=True) + 0 * x
        np.testing.assert_array_equal(y.read(), [x.cumsum(2), moved, votes])
        assert total.read() == x.sum()

    @pytest.mark.parametrize(("name", "m", "n"), [("product", 16, 16), ("group_product", 64, 8)])
    def test_products(self, nvcc, name, m, n):
        if f".entry {name}" not in nvcc:
            pytest.skip("only sm_90a has wgmma")
        x, w = noise(m, 16).astype(np.float16), noise(n, 16, seed=1).astype(np.float16)
        y = OnDevice(np.zeros((m, n), "f"))
        launch(nvcc, name, [OnDevice(x), OnDevice(w), y], threads=2 * m)
        assert_same([y.read()], [x.astype("f") @ w.astype("f").T])

    def test_a_tensor_copy(self, nvcc):
        if ".entry box" not in nvcc:
            pytest.skip("sm_80 has no tensor maps")
        x, y = OnDevice(bytes_of("i", 10, 20)), OnDevice(np.ones((8, 16), "i"))
        launch(nvcc, "box", [tensor_map(x, code=3, box=(8, 16), swizzle=0), y])
        np.testing.assert_array_equal(y.read(), np.pad(x.array[5:, 8:], [(0, 3), (0, 4)]))

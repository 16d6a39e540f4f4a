"""Runs artifacts under qemu, with the sysroots of the environment that ONNXC_CROSS names."""

import functools
import io
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from harness import ROOT, TOOLS, compiler

TRIPLE = "aarch64-linux-gnu"


def tool(name):
    return shutil.which(name) or pytest.skip(f"there is no {name}; .ci/run names its package")


@functools.cache
def launcher(processor):
    """qemu, the command that runs test/Runtime/piped.c, and the folder that must outlive it."""
    folder = tempfile.TemporaryDirectory()
    program = Path(folder.name, "piped")
    sources = [f"-I{ROOT}/include", ROOT / "test/Runtime/piped.c", "-o", program]
    if processor == "x86_64":
        subprocess.run([compiler("cc", "clang"), *sources, "-ldl"], check=True)
        return tool("qemu-x86_64"), [program], folder

    prefix = Path(os.environ.get("ONNXC_CROSS") or pytest.skip("tools/dev test provides it"))
    sysroot = prefix / f"{processor}-conda-linux-gnu/sysroot"
    start, libc, loader = (
        min(sysroot.glob(f"**/{name}")) for name in ("Scrt1.o", "libc.so.6", "ld-linux-*.so.1")
    )
    target = ["--no-default-config", f"--target={processor}-linux-gnu", f"--sysroot={sysroot}"]
    libraries = ["-fuse-ld=lld", "-nostdlib", start, libc]
    subprocess.run([TOOLS / "clang", *target, *sources, *libraries], check=True)
    qemu = prefix / "bin/qemu-execve-aarch64" if processor == "aarch64" else tool("qemu-riscv64")
    return qemu, [loader, "--library-path", libc.parent, program], folder


class EmulatedSession:
    """It takes the inputs in the model's order. `cpu` is a name of qemu's."""

    def __init__(self, artifact, threads=1, triple=TRIPLE, cpu=None):
        qemu, program, _ = launcher(triple.split("-")[0])
        self.command = [qemu, *(["-cpu", cpu] if cpu else []), *program, artifact, str(threads)]

    def run(self, _, feeds):
        given = b""
        for array in feeds.values():
            code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            given += np.array([code, array.ndim, *array.shape, array.nbytes]).tobytes()
            given += array.tobytes()
        output = subprocess.check_output(self.command, input=given, stderr=subprocess.PIPE)
        stream, results = io.BytesIO(output), []
        while header := stream.read(16):
            code, rank = np.frombuffer(header, np.int64)
            *shape, size = np.frombuffer(stream.read(8 * rank + 8), np.int64)
            dtype = onnx.helper.tensor_dtype_to_np_dtype(code)
            results.append(np.frombuffer(stream.read(size), dtype).reshape(shape))
        return results

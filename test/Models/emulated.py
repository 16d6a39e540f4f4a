"""Runs artifacts for aarch64 under qemu, with the environment that ONNXC_CROSS names."""

import functools
import io
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from harness import ROOT, TOOLS

TRIPLE = "aarch64-linux-gnu"


@functools.cache
def launcher():
    """The command that runs test/Runtime/piped.c, and the folder that must outlive it."""
    prefix = Path(os.environ.get("ONNXC_CROSS") or pytest.skip("tools/dev test provides qemu"))
    sysroot, folder = prefix / "aarch64-conda-linux-gnu/sysroot", tempfile.TemporaryDirectory()
    program = Path(folder.name, "piped")
    target = ["--no-default-config", f"--target={TRIPLE}", f"--sysroot={sysroot}", "-fuse-ld=lld"]
    sources = [f"-I{ROOT}/include", ROOT / "test/Runtime/piped.c"]
    libraries = ["-nostdlib", sysroot / "usr/lib64/Scrt1.o", sysroot / "lib64/libc.so.6"]
    subprocess.run([TOOLS / "clang", *target, *sources, *libraries, "-o", program], check=True)
    loader = [sysroot / "lib64/ld-linux-aarch64.so.1", "--library-path", sysroot / "lib64"]
    return [prefix / "bin/qemu-execve-aarch64", *loader, program], folder


class EmulatedSession:
    """It takes the inputs in the model's order."""

    def __init__(self, artifact, threads=1):
        self.command = [*launcher()[0], artifact, str(threads)]

    def run(self, _, feeds):
        given = b""
        for array in feeds.values():
            code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            given += np.array([code, array.ndim, *array.shape, array.nbytes]).tobytes()
            given += array.tobytes()
        stream, results = io.BytesIO(subprocess.check_output(self.command, input=given)), []
        while header := stream.read(16):
            code, rank = np.frombuffer(header, np.int64)
            *shape, size = np.frombuffer(stream.read(8 * rank + 8), np.int64)
            dtype = onnx.helper.tensor_dtype_to_np_dtype(code)
            results.append(np.frombuffer(stream.read(size), dtype).reshape(shape))
        return results

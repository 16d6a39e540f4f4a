"""Compiles for a GPU, and runs on the stand-in for its driver that test/StandIn builds."""

import ctypes
import functools
import json
import os
import re
import shutil
import subprocess
from ctypes import c_int64, c_size_t, c_uint64, c_void_p

import numpy as np
import pytest

from harness import BUILD, Workshop

ARCHITECTURES = ["sm_80", "sm_90a"]
LIBRARY = BUILD / "test/StandIn/libcuda.so.1"


@functools.cache
def driver():
    """Once it is loaded, an artifact that asks for the driver by name gets this."""
    library = ctypes.CDLL(str(LIBRARY))
    library.stand_in_count.restype = library.stand_in_live_objects.restype = c_int64
    library.stand_in_high_water.restype = c_uint64
    library.stand_in_count_blocks.restype = ctypes.c_char_p
    return library


class GpuWorkshop(Workshop):
    def __init__(self, folder):
        super().__init__(folder)
        self.driver = driver()
        self.use_device(9, 0)
        self.flags = ["--ep=cuda", "--no-cubin"]
        self.environment = os.environ | {"LD_LIBRARY_PATH": str(LIBRARY.parent)}

    def use_device(self, major, minor, memory=2**32):
        self.driver.stand_in_set_device(major, minor, c_uint64(memory))

    def calls(self, function=None):
        return self.driver.stand_in_count(function and function.encode())

    def counts_of(self, run, blocks=1):
        """What the first blocks of each launch do, by the kernel's name. The rest do not run."""
        self.driver.stand_in_count_blocks(c_uint64(blocks))
        try:
            run()
        finally:
            counts = self.driver.stand_in_count_blocks(c_uint64(0))
        return json.loads(counts)

    def compile(self, model, *flags, suffix=".so"):
        flags = [*self.flags, f"--report={self.folder / 'report.json'}", *flags]
        return super().compile(model, *flags, suffix=suffix)

    def report(self):
        """That of the last compile."""
        return json.loads((self.folder / "report.json").read_text())

    def strategies_on(self, device):
        kernels = self.report()["kernels"]
        return [k["strategy"] for k in kernels if k["device"] == device and k["name"] != "transfer"]

    def assemble(self, source, architecture, *flags):
        """Returns the bytes that each kernel spills or keeps on its stack, by its name."""
        ptxas = shutil.which("ptxas") or pytest.skip("there is no ptxas")
        self.cli(
            "compile",
            source,
            "-o",
            "k.ptx",
            "--emit=ptx",
            "--ep=cuda",
            f"--gpu={architecture}",
            *flags,
        )
        command = [ptxas, "--verbose", f"--gpu-name={architecture}", "k.ptx", "-o", "k.cubin"]
        log = subprocess.check_output(command, cwd=self.folder, stderr=subprocess.STDOUT, text=True)
        assert "Performance Loss" not in log, log  # As when it must serialize wgmma.
        found = re.findall(r"properties for (\w+)\s+(\d+) bytes stack frame", log)
        assert len(found) == (self.folder / "k.ptx").read_text().count(".entry")
        return {name: int(size) for name, size in found}


class OnDevice:
    """A copy of an array in the stand-in's memory, as a framework would hold one."""

    def __init__(self, array, offset=0):
        self.array, self.context, self.base = array, c_void_p(), c_uint64()
        assert driver().cuInit(0) == 0
        assert driver().cuDevicePrimaryCtxRetain(ctypes.byref(self.context), 0) == 0
        self.call("cuMemAlloc_v2", ctypes.byref(self.base), c_size_t(offset + array.nbytes))
        self.address = c_uint64(self.base.value + offset)
        self.write(array)
        self.__cuda_array_interface__ = {
            "shape": array.shape,
            "typestr": array.dtype.str,
            "data": (self.address.value, False),
        }

    def call(self, function, *arguments, waits=True):
        assert driver().cuCtxPushCurrent_v2(self.context) == 0
        assert getattr(driver(), function)(*arguments) == 0
        assert not waits or driver().cuStreamSynchronize(None) == 0
        assert driver().cuCtxPopCurrent_v2(ctypes.byref(c_void_p())) == 0

    def write(self, array):
        self.call(
            "cuMemcpyHtoD_v2", self.address, c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        )

    def start_writing(self, array, stream):
        source = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        self.call("cuMemcpyHtoDAsync_v2", self.address, *source, stream, waits=False)

    def read(self):
        result = np.empty_like(self.array)
        self.call(
            "cuMemcpyDtoH_v2", c_void_p(result.ctypes.data), self.address, c_size_t(result.nbytes)
        )
        return result

    def __del__(self):
        self.call("cuMemFree_v2", self.base)
        driver().cuDevicePrimaryCtxRelease_v2(0)

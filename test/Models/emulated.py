"""Runs artifacts for other systems: under qemu or wine, with another C library, or in Node.

The sysroots and Node are those of the environment that ONNXC_CROSS names. The rest is from the
Debian packages that .ci/run installs.
"""

import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import rehosted
import wire
from harness import ROOT, TOOLS, compiler

TRIPLE = "aarch64-linux-gnu"
HOST_LIBRARIES = Path("/lib/x86_64-linux-gnu")
WINE = {
    "WINEPREFIX": str(Path(os.environ.get("ONNXC_CACHE", Path.home() / ".cache/onnxc"), "wine")),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml=",  # Or it would offer to download them.
    "LC_ALL": "C.UTF-8",
}


def tool(name):
    return shutil.which(name) or pytest.skip(f"there is no {name}; .ci/run names its package")


def cross_prefix():
    return Path(os.environ.get("ONNXC_CROSS") or pytest.skip("tools/dev test provides it"))


def library_ending(triple):
    endings = {"windows": ".dll", "apple": ".dylib", "wasm32": ".wasm"}
    return next((ending for part, ending in endings.items() if part in triple), ".so")


@functools.cache
def wine():
    """The command, once its folder of Windows is there. Other workers may want it at once."""
    Path(WINE["WINEPREFIX"]).mkdir(parents=True, exist_ok=True)
    command = ["env", *(f"{name}={value}" for name, value in WINE.items()), tool("wine")]
    start = ["flock", "--close", WINE["WINEPREFIX"], *command, "cmd", "/c", "exit"]
    subprocess.run(start, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return command


@functools.cache
def toolchain(triple):
    """The command that compiles C for a Linux, with its C library; and its loader's."""
    processor = triple.split("-")[0]
    if triple == "x86_64-linux-gnu":
        return [compiler("cc", "clang"), "-ldl"], []
    clang = [TOOLS / "clang", "--no-default-config", f"--target={triple}", "-fuse-ld=lld"]
    if triple.endswith("musl"):
        tool("musl-gcc")
        libc = Path("/usr/lib", triple, "libc.so")
        return [*clang, "-nostdlib", "-nostdlibinc", f"-I/usr/include/{triple}", libc], [libc]
    if processor == "armv7":
        sysroot = Path("/usr/arm-linux-gnueabihf")
        libraries = [sysroot / "lib/libc.so.6", sysroot / "lib/libgcc_s.so.1"]
        if not libraries[0].exists():
            pytest.skip("there is no C library for armv7; .ci/run names its package")
    else:
        sysroot = cross_prefix() / f"{processor}-conda-linux-gnu/sysroot"
        libraries = [min(sysroot.glob("**/libc.so.6"))]
    loader = min(sysroot.glob("**/ld-linux-*.so.[13]"))
    return (
        [*clang, "-nostdlib", f"--sysroot={sysroot}", *libraries],
        [loader, "--library-path", libraries[0].parent],
    )


def qemu_for(processor):
    if processor == "aarch64":
        return cross_prefix() / "bin/qemu-execve-aarch64"
    return tool(f"qemu-{processor.removesuffix('v7')}")


@functools.cache
def launcher(triple):
    """The command that runs test/Runtime/piped.c, and the folder that must outlive it."""
    folder = tempfile.TemporaryDirectory()
    program = Path(folder.name, "piped.exe")
    sources = [f"-I{ROOT}/include", ROOT / "test/Runtime/piped.c", "-o", program]
    if triple == "wasm32":
        return [cross_prefix() / "bin/node", ROOT / "test/Runtime/piped.mjs"], folder
    if "windows" in triple:
        subprocess.run([tool("x86_64-w64-mingw32-gcc"), *sources], check=True)
        return [*wine(), program], folder

    command, loader = toolchain(triple.replace("android", "gnu"))
    near = command[-1].parents[0 if triple.endswith("musl") else 1] if loader else None
    start = [min(near.glob("**/Scrt1.o"))] if near else []
    subprocess.run([command[0], *sources, *start, *command[1:]], check=True)
    if triple.endswith("android"):  # glibc stands in for bionic, under that one's names.
        loader = loader or ["/lib64/ld-linux-x86-64.so.2", "--library-path", HOST_LIBRARIES]
        for name in "libc.so", "libdl.so":
            Path(folder.name, name).symlink_to(loader[-1] / "libc.so.6")
        loader = [*loader[:-1], f"{folder.name}:{loader[-1]}"]
    return [*loader, program], folder


class EmulatedSession:
    """It takes the inputs in the model's order. `cpu` is a name of qemu's, or for WebAssembly
    `plain`, which is an engine without relaxed SIMD."""

    def __init__(self, artifact, threads=1, triple=TRIPLE, cpu=None):
        if "apple" in triple or triple == "aarch64-windows-msvc":
            triple = "x86_64-linux-gnu" if triple.startswith("x86_64") else TRIPLE
            artifact = rehosted.as_elf(artifact, toolchain(triple)[0])
        processor = triple.split("-")[0]
        command = launcher(triple)[0]
        if processor == "wasm32":
            if cpu == "plain":
                command = [cross_prefix().with_name("old-node") / "bin/node", *command[1:]]
        elif processor != "x86_64" or cpu:
            command = [qemu_for(processor), *(["-cpu", cpu] if cpu else []), *command]
        self.command = [*command, artifact, str(threads)]
        self.cpu = None

    def run(self, _, feeds):
        return self.run_all([feeds])[0]

    def run_all(self, runs):
        """One after the other, in one context. `self.cpu` is then the CPU that it chose."""
        given = b"".join(wire.encode_all(list(feeds.values())) for feeds in runs)
        # wine's server would keep a pipe open.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile("w+") as errors:
            done = subprocess.run(
                self.command, input=given, stdout=output, stderr=errors, timeout=600, check=False
            )
            output.seek(0)
            errors.seek(0)
            if done.returncode:
                error = subprocess.CalledProcessError(done.returncode, self.command)
                error.stderr = errors.read()
                error.add_note(error.stderr)
                raise error
            self.cpu = errors.read().split("\n")[-1]
            return [wire.decode_all(output) for _ in runs]

"""Runs the compiler."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from onnxc._errors import Error, InvalidError, OverBudgetError, UnsupportedError

ERRORS = {1: InvalidError, 2: InvalidError, 3: UnsupportedError, 4: OverBudgetError}


def prefix() -> Path:
    """The folder that has bin/onnxc and its CMake package, for CMAKE_PREFIX_PATH."""
    package = Path(__file__).resolve().parent
    # A wheel holds the prefix. In a build or an installation, the prefix holds this package.
    for folder in package / "_prefix", *package.parents[1:4]:
        if (folder / "bin/onnxc").is_file():
            return folder
    if found := shutil.which("onnxc"):
        return Path(found).resolve().parents[1]
    raise Error("the onnxc compiler is neither beside this package nor on the PATH")


def library(name: str) -> str:
    """The path of a shared library that was installed with the compiler."""
    for path in prefix().glob(f"lib*/{name}"):
        return str(path)
    raise Error(f"the installation in '{prefix()}' has no {name}")


def compile(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    cpu: str | None = None,
    memory_budget: int | str | None = None,
    flush_denormals: bool = False,
    accuracy_level: int | None = None,
    precision: str | None = None,
    keep_f32: Sequence[str] = (),
    options: Sequence[str] = (),
) -> None:
    """Compiles `model` to `output`, which ends in .so, .a or .o.

    Args:
        dims: Pins or bounds free dimensions, as in {"batch": 1, "seq": (1, 512)}.
        shapes: Replaces the shapes of inputs, as in {"image": ["batch", 3, 224, 224]}.
        cpu: The CPU to compile for, such as "x86-64-v3"; by default this machine's.
        memory_budget: A number of bytes, a size such as "64MiB", or "min".
        flush_denormals: Makes sessions treat denormal floats as zero by default.
        accuracy_level: 4 lets matmuls with 4-bit weights round their activations to 8 bits.
        precision: "bf16" or "f16" stores the weights in that type, and may round activations to it.
        keep_f32: The names of nodes, or globs of them, that `precision` does not apply to.
        options: Any other flags of `onnxc compile`.
    """
    command = [str(prefix() / "bin/onnxc"), "compile", f"--output={os.fspath(output)}", *options]
    for name, value in (dims or {}).items():
        lo, hi = value if isinstance(value, tuple | list) else (value, value)
        command.append(f"--dim={name}={lo}..{hi}")
    for name, shape in (shapes or {}).items():
        command.append(f"--shape={name}={','.join(map(str, shape))}")
    if cpu:
        command.append(f"--cpu={cpu}")
    if memory_budget is not None:
        command.append(f"--memory-budget={memory_budget}")
    if flush_denormals:
        command.append("--flush-denormals")
    if accuracy_level is not None:
        command.append(f"--accuracy-level={accuracy_level}")
    if precision:
        command.append(f"--precision={precision}")
    command += (f"--keep-f32={name}" for name in keep_f32)
    result = subprocess.run(
        [*command, "--", model], capture_output=True, text=True, errors="replace", check=False
    )
    if result.returncode != 0:
        raise ERRORS.get(result.returncode, Error)(result.stderr.strip().removeprefix("error: "))
    sys.stderr.write(result.stderr)  # Warnings, and any dump that was asked for.

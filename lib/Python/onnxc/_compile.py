"""Runs the compiler."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from onnxc._errors import Error, InvalidError, OverBudgetError, UnsupportedError

_ERRORS = {1: InvalidError, 2: InvalidError, 3: UnsupportedError, 4: OverBudgetError}


def _compiler() -> str:
    found = shutil.which("onnxc", path=Path(__file__).parent / "../../bin") or shutil.which("onnxc")
    if not found:
        raise Error("the onnxc compiler is neither beside this package nor on the PATH")
    return found


def compile(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    cpu: str | None = None,
    memory_budget: int | str | None = None,
    options: Sequence[str] = (),
) -> None:
    """Compiles `model` to `output`, which ends in .so, .a or .o.

    `dims` pins a named dimension to a number, or bounds it by (least, greatest). `shapes` sets the
    shapes of inputs. `memory_budget` is in bytes, or as on the command line: "64MiB" or "min".
    `options` are further flags of `onnxc compile`.
    """
    command = [_compiler(), "compile", f"--output={os.fspath(output)}", *options]
    for name, value in (dims or {}).items():
        lo, hi = value if isinstance(value, tuple | list) else (value, value)
        command.append(f"--dim={name}={lo}..{hi}")
    for name, shape in (shapes or {}).items():
        command.append(f"--shape={name}={','.join(map(str, shape))}")
    if cpu:
        command.append(f"--cpu={cpu}")
    if memory_budget is not None:
        command.append(f"--memory-budget={memory_budget}")
    result = subprocess.run(
        [*command, "--", model], capture_output=True, text=True, errors="replace", check=False
    )
    if result.returncode != 0:
        raise _ERRORS.get(result.returncode, Error)(result.stderr.strip().removeprefix("error: "))
    sys.stderr.write(result.stderr)  # Warnings, and any dump that was asked for.

"""The compiler's own source compiles for Windows.

There is no LLVM for MinGW to link it to. So this goes as far as the compiler's front end, with the
headers of the LLVM that is here, and MinGW's for the system.
"""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from emulated import tool
from harness import BUILD, ROOT, TOOLS

LAYERS = re.compile(r"/(lib|dialects|passes|targets|tools)/(.*/)?CMakeFiles/onnxc(?!_runtime)")
LINUX_ONLY = ("/lib/OnDemand/", "/lib/Ort/")
UNITS = {
    Path(entry["file"]).stem: entry
    for entry in json.loads((BUILD / "compile_commands.json").read_text())
    if LAYERS.search("/" + entry["output"].removeprefix(f"{BUILD}/"))
    and not any(folder in entry["file"] for folder in LINUX_ONLY)
}


@pytest.mark.sweep
@pytest.mark.parametrize("unit", UNITS)
def test_a_unit_compiles_for_mingw(tmp_path, unit):
    tool("x86_64-w64-mingw32-g++")
    include = TOOLS.parent / "include"
    config = tmp_path / "llvm/Config/llvm-config.h"
    config.parent.mkdir(parents=True)
    text = (include / "llvm/Config/llvm-config.h").read_text()
    config.write_text(text.replace("#define LLVM_ON_UNIX 1", ""))
    own = [w for w in shlex.split(UNITS[unit]["command"]) if w.startswith(("-D", "-I", "--embed"))]
    command = [
        TOOLS / "clang++",
        "--no-default-config",
        "--target=x86_64-w64-mingw32",
        "-std=c++20",
    ]
    command += ["-fsyntax-only", "-w", f"-I{tmp_path}", f"-I{BUILD}", f"-idirafter{include}", *own]
    subprocess.run([*command, UNITS[unit]["file"]], cwd=ROOT, check=True)

"""Runs the linters. `tools/dev lint` starts it, with their environment on the PATH.

Most of clang-tidy's time goes into parsing MLIR's headers. So, like the build, it reads each
folder's C++ files as one, and uses a precompiled header.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
SCRATCH = BUILD / "lint"
FIRMWARE = "firmware.c", "semihosted.c"
CORTEX_M = ["--no-default-config", "--target=thumbv7em-none-eabi", "-ffreestanding"]

Command = Sequence[str | Path]


def tracked(*patterns: str) -> list[Path]:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *patterns]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    return [ROOT / name for name in names if (ROOT / name).is_file()]


def sources_of(unit: Path) -> list[Path]:
    """A unity build compiles generated files, each of which includes several sources."""
    if unit.parent.name != "Unity":
        return [unit]
    return [Path(name) for name in re.findall(r'#include "(.*)"', unit.read_text())]


def flags_by_file() -> tuple[Path, dict[Path, list[str]]]:
    """The toolchain's folder, and the flags that decide what each file means."""
    flags: dict[Path, list[str]] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        compiler, *words = shlex.split(entry["command"])
        kept = (
            "-D",
            "-I",
            "-std",
            "-isystem",
            "-ffreestanding",
            "--embed-dir",
            "-Wno-",
            "--target",
            "-matomics",
        )
        own = [
            word
            for before, word in zip(["", *words], words, strict=False)
            if word.startswith(kept) or before == "-isystem"
        ]
        flags |= dict.fromkeys(sources_of(Path(entry["file"])), own)
    return Path(compiler).parents[1], flags


def join(folder: Path, sources: list[Path]) -> Path:
    joined = SCRATCH / f"{'-'.join(folder.relative_to(ROOT).parts)}.cpp"
    joined.write_text("".join(f'#include "{source}"\n' for source in sources))
    return joined


def tidy_commands() -> tuple[Command, list[Command]]:
    """The command that precompiles the header, and those that need it to have run."""
    toolchain, flags = flags_by_file()
    system = [
        f"--sysroot={next(toolchain.glob('*/sysroot'))}",
        f"--gcc-install-dir={next(toolchain.glob('lib/gcc/*/*'))}",
        f"-isystem{toolchain}/include",
    ]
    tidy = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy"]
    SCRATCH.mkdir(exist_ok=True)

    # clang-tidy is newer than the build's compiler, and cannot read that one's precompiled header.
    precompiled, shared_flags = SCRATCH / "Precompiled.pch", flags[BUILD / "Precompiled.cpp"]
    precompile: Command = [
        *["clang", "--no-default-config", "-xc++-header", "-fpch-instantiate-templates"],
        *["tools/cmake/Precompiled.h", "-o", str(precompiled), *shared_flags, *system],
    ]

    # Programs that the build leaves to the tests include the headers of their models.
    includes = [f"-I{BUILD}/headers", f"-I{ROOT}/include"]
    includes.append(f"-isystem{toolchain}/include/onnxruntime/core/session")
    folders = defaultdict(list)
    alone: list[Command] = []
    for source in tracked("*.cpp"):
        if source in flags:
            folders[source.parent].append(source)
        else:
            alone.append([*tidy, source, "--", "-std=c++20", *includes, *system])
    for source in tracked("*.c"):
        target = CORTEX_M if source.name in FIRMWARE else system
        alone.append([*tidy, source, "--", *flags.get(source, includes), *target])

    # The largest go first, so that no core is left with one at the end.
    joined: list[Command] = []
    for folder, sources in sorted(folders.items(), key=lambda item: -len(item[1])):
        # The file with the most flags has those of its neighbours too.
        own = max((flags[source] for source in sources), key=len)
        if set(shared_flags) <= set(own):
            own = [*own, "-include-pch", str(precompiled)]
        joined.append([*tidy, join(folder, sources), "--", *own, *system])
    return precompile, joined + alone


def passes(command: Command) -> bool:
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(f"{command[0]} failed:\n{result.stdout}{result.stderr}", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev lint", description=__doc__)
    parser.add_argument("--fix", action="store_true", help="reformat first")
    native = tracked("*.cpp", "*.c", "*.h", "*.hpp")
    biome: Command = [
        "biome",
        "check",
        "--error-on-warnings",
        "--line-width=100",
        "--indent-style=space",
        *tracked("*.mjs", "*.ts"),
    ]
    typescript = [
        "--noEmit",
        "--strict",
        "--allowJs",
        "--checkJs",
        "--allowImportingTsExtensions",
        "--module",
        "nodenext",
        "--target",
        "es2022",
    ]
    if parser.parse_args().fix:
        passes(["clang-format", "-i", *native])
        passes(["ruff", "check", "--fix-only"])
        passes(["ruff", "format"])
        passes([*biome, "--write"])

    precompile, tidy = tidy_commands()
    first: list[Command] = [
        precompile,
        ["clang-format", "--dry-run", "-Werror", *native],
        [sys.executable, "tools/check_includes.py", *native],
        ["ruff", "format", "--check"],
        ["ruff", "check"],
        ["mypy"],
        biome,
        ["tsc", *typescript, "lib/JavaScript/loader.mjs"],
        ["shellcheck", "tools/dev", ".ci/run"],
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = [passed for commands in (first, tidy) for passed in pool.map(passes, commands)]
    failures = results.count(False)
    print(f"lint: {failures} of {len(results)} checks failed" if failures else "lint: clean")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

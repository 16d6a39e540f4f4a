"""Runs the linters. `tools/dev lint` starts it, with their environment on the PATH.

Most of clang-tidy's time goes into MLIR's headers, so it reads each folder's C++ files as one.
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
        kept = ("-D", "-I", "-std", "-isystem", "-ffreestanding", "--embed-dir", "-Wno-")
        own = [
            word
            for before, word in zip(["", *words], words, strict=False)
            if word.startswith(kept) or before == "-isystem"
        ]
        flags |= dict.fromkeys(sources_of(Path(entry["file"])), own)
    return Path(compiler).parents[1], flags


def tidy_commands() -> list[Command]:
    toolchain, flags = flags_by_file()
    system = [
        f"--sysroot={next(toolchain.glob('*/sysroot'))}",
        f"--gcc-install-dir={next(toolchain.glob('lib/gcc/*/*'))}",
        f"-isystem{toolchain}/include",
    ]
    tidy = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy"]
    scratch = BUILD / "lint"
    scratch.mkdir(exist_ok=True)

    folders = defaultdict(list)
    commands: list[Command] = []
    # Programs that the build leaves to the tests include the headers of their models.
    includes = [f"-I{BUILD}/headers", f"-I{ROOT}/include"]
    for source in tracked("*.cpp"):
        if source in flags:
            folders[source.parent].append(source)
        else:
            commands.append([*tidy, source, "--", "-std=c++20", *includes, *system])
    # The largest go first, so that no core is left with one at the end.
    for folder, sources in sorted(folders.items(), key=lambda item: -len(item[1])):
        joined = scratch / f"{'-'.join(folder.relative_to(ROOT).parts)}.cpp"
        joined.write_text("".join(f'#include "{source}"\n' for source in sources))
        # The file with the most flags has those of its neighbours too.
        commands.append([*tidy, joined, "--", *max((flags[s] for s in sources), key=len), *system])
    for source in tracked("*.c"):
        commands.append([*tidy, source, "--", *flags.get(source, includes), *system])
    return commands


def passes(command: Command) -> bool:
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(f"{command[0]} failed:\n{result.stdout}{result.stderr}", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev lint", description=__doc__)
    parser.add_argument("--fix", action="store_true", help="reformat first")
    native = tracked("*.cpp", "*.c", "*.h", "*.hpp")
    if parser.parse_args().fix:
        passes(["clang-format", "-i", *native])
        passes(["ruff", "check", "--fix-only"])
        passes(["ruff", "format"])

    commands: list[Command] = [
        ["clang-format", "--dry-run", "-Werror", *native],
        [sys.executable, "tools/check_includes.py", *native],
        ["ruff", "format", "--check"],
        ["ruff", "check"],
        ["mypy"],
        ["shellcheck", "tools/dev", ".ci/run"],
        *tidy_commands(),
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(passes, commands)).count(False)
    print(f"lint: {failures} of {len(commands)} checks failed" if failures else "lint: clean")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

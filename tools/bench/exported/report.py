"""Exports what the cache lacks, judges each file, and prints the counts."""

import multiprocessing
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import onnxruntime

from exported.compare import Verdict, compare, reference_runs
from exported.store import ORIGINAL
from exported.variants import TOOLS, derive
from models import cache_folder
from tables import print_table

MOST_REFUSED = 0.01
SOURCES = Path(__file__).parent
CACHE = cache_folder() / "exported"
FAILED = CACHE / "failed.txt"
FORK = multiprocessing.get_context("fork")

Result = TypeVar("Result")


def isolated(function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls it in a child process, whose crash raises BrokenExecutor."""
    with ProcessPoolExecutor(1, FORK) as pool:
        return pool.submit(function, *arguments).result()


def export_all() -> None:
    """The frameworks are slow to import, so an exporter starts only after a change to a model."""
    changed = max(source.stat().st_mtime for source in SOURCES.glob("*.py"))
    CACHE.mkdir(parents=True, exist_ok=True)
    for module, python in {
        "from_sklearn": sys.executable,
        "from_pytorch": sys.executable,
        "from_tensorflow": os.environ["ONNXC_TENSORFLOW_PYTHON"],
    }.items():
        done, log = CACHE / f"{module}.done", CACHE / f"{module}.log"
        if done.exists() and done.stat().st_mtime > changed:
            continue
        print(f"exporting; see {log}", file=sys.stderr)
        with log.open("w") as output:
            command = [python, "-m", f"exported.{module}", str(CACHE)]
            subprocess.run(command, cwd=SOURCES.parent, stdout=output, stderr=output, check=True)
        done.touch()


def name_of(path: Path) -> str:
    return f"{path.parent.name}/{path.stem}"


def files(patterns: list[str]) -> list[Path]:
    """Those that have a pattern in their name, whether or not they have been made."""
    return [
        path
        for original in sorted(CACHE.glob(f"[!.]*/{ORIGINAL}.onnx"))
        for path in map(original.with_stem, [ORIGINAL, *TOOLS])
        if any(fnmatch(name_of(path), f"*{pattern}*") for pattern in patterns)
    ]


def judge(path: Path) -> tuple[Verdict, str] | None:
    """None if there is no such variant, or if ONNX Runtime does not run it."""
    runs = {}
    with suppress(BrokenExecutor):
        if not path.exists() and not path.with_suffix(".error").exists():
            isolated(derive, path)
        if path.exists():
            runs = isolated(reference_runs, path)
    if not runs:
        return None
    with TemporaryDirectory() as folder:
        try:
            return isolated(compare, path, runs, Path(folder) / "model.so")
        except BrokenExecutor:
            return Verdict.WRONG, "the run crashed"


def print_counts(title: str, verdicts: dict[Path, Verdict], group: Callable[[Path], str]) -> None:
    counts: dict[str, Counter[Verdict]] = {}
    for path, verdict in verdicts.items():
        counts.setdefault(group(path), Counter())[verdict] += 1
    counts["All"] = Counter(verdicts.values())
    rows = [
        [name, str(count.total()), *(str(count[verdict]) for verdict in Verdict)]
        for name, count in counts.items()
    ]
    print_table(f"By {title.lower()}", [title, "Files", *(v.value for v in Verdict)], rows)


def print_comparison(patterns: list[str], only_failed: bool) -> None:
    """Exits with an error if a file is wrong, or if too many are refused."""
    export_all()
    onnxruntime.set_default_logger_severity(4)
    failed = set(FAILED.read_text().split()) if FAILED.exists() else set()
    paths = [path for path in files(patterns or [""]) if not only_failed or name_of(path) in failed]
    verdicts = {}
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), FORK) as pool:
        for path, outcome in zip(paths, pool.map(judge, paths), strict=True):
            failed.discard(name_of(path))
            if outcome is None:
                continue
            verdicts[path], reason = outcome
            if reason:
                print(f"{name_of(path)}: {verdicts[path].value.lower()}: {reason}", flush=True)
            if verdicts[path] in (Verdict.REFUSED, Verdict.WRONG):
                failed.add(name_of(path))
    FAILED.write_text("\n".join(sorted(failed)))

    print_counts("Exporter", verdicts, lambda path: path.parent.name.split("-")[0])
    print_counts("Variant", verdicts, lambda path: path.stem)
    models = len({path.parent for path in verdicts})
    not_run = sum(path.exists() for path in paths) - len(verdicts)
    print(f"\nThese are of {models} models. ONNX Runtime does not run {not_run} other files.")
    counts = Counter(verdicts.values())
    if counts[Verdict.WRONG] or counts[Verdict.REFUSED] > MOST_REFUSED * len(verdicts):
        sys.exit(f"{counts[Verdict.WRONG]} files are wrong, and {counts[Verdict.REFUSED]} refused")

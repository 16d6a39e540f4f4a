"""Exports what the cache lacks, judges each file, and prints the counts."""

import multiprocessing
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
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

Result = TypeVar("Result")


def isolated(function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls it in a child process, whose crash raises BrokenExecutor."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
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


def files(patterns: list[str]) -> Iterator[Path]:
    """Those that have a pattern in their name. A variant is made on first use."""
    for original in sorted(CACHE.glob(f"[!.]*/{ORIGINAL}.onnx")):
        for path in map(original.with_stem, [ORIGINAL, *TOOLS]):
            if not any(fnmatch(name_of(path), f"*{pattern}*") for pattern in patterns):
                continue
            if not path.exists() and not path.with_suffix(".error").exists():
                with suppress(BrokenExecutor):
                    isolated(derive, path)
            if path.exists():
                yield path


def judge(path: Path, artifact: Path) -> tuple[Verdict, str] | None:
    """None if ONNX Runtime does not run the file."""
    runs = {}
    with suppress(BrokenExecutor):
        runs = isolated(reference_runs, path)
    try:
        return isolated(compare, path, runs, artifact) if runs else None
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


def print_comparison(folder: Path, patterns: list[str], only_failed: bool) -> None:
    """Exits with an error if a file is wrong, or if too many are refused."""
    export_all()
    onnxruntime.set_default_logger_severity(4)
    failed = set(FAILED.read_text().split()) if FAILED.exists() else set()
    verdicts, not_run = {}, 0
    for path in files(patterns or [""]):
        if only_failed and name_of(path) not in failed:
            continue
        failed.discard(name_of(path))
        outcome = judge(path, folder / "model.so")
        if outcome is None:
            not_run += 1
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
    print(f"\nThese are of {models} models. ONNX Runtime does not run {not_run} other files.")
    counts = Counter(verdicts.values())
    if counts[Verdict.WRONG] or counts[Verdict.REFUSED] > MOST_REFUSED * len(verdicts):
        sys.exit(f"{counts[Verdict.WRONG]} files are wrong, and {counts[Verdict.REFUSED]} refused")

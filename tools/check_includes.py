"""Fails if includes form a circle, between modules or between folders. The lint starts it.

A module is a header together with the source file of the same name. So `A.c` may not include `B.h`
if `B.c` includes `A.h`, although the preprocessor would accept that.
"""

import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SEARCH_PATH = [ROOT, ROOT / "include", ROOT / "lib/Runtime"]

Include = tuple[Path, Path]
"""A file, and a header that it includes."""


def includes_of(file: Path) -> Iterator[Include]:
    """Headers that are generated, or from other projects, are left out."""
    for name in re.findall(r'^#include "(.*)"', file.read_text(), re.MULTILINE):
        candidates = (folder / name for folder in [file.parent, *SEARCH_PATH])
        if header := next(filter(Path.is_file, candidates), None):
            yield file, header.resolve()


def module_of(file: Path) -> Path:
    return file.with_suffix("")


def folder_of(file: Path) -> Path:
    """The public headers belong to different layers, so each counts as a folder of its own."""
    return file if file.is_relative_to(ROOT / "include") else file.parent


def find_circle(includes: list[Include], group_of: Callable[[Path], Path]) -> list[Include]:
    """One include for each edge of a circle between groups of files. Empty if there is none."""
    edges: defaultdict[Path, dict[Path, Include]] = defaultdict(dict)
    for file, header in includes:
        if group_of(file) != group_of(header):
            edges[group_of(file)][group_of(header)] = file, header
    try:
        TopologicalSorter(edges).prepare()
    except CycleError as error:
        return [edges[user][used] for user, used in itertools.pairwise(reversed(error.args[1]))]
    return []


def main() -> None:
    includes = [include for file in sys.argv[1:] for include in includes_of(Path(file).resolve())]
    for groups, group_of in ("modules", module_of), ("folders", folder_of):
        if circle := find_circle(includes, group_of):
            lines = "".join(f"\n  {file} includes {header}" for file, header in circle)
            sys.exit(f"includes form a circle of {groups}:{lines}".replace(f"{ROOT}/", ""))


if __name__ == "__main__":
    main()

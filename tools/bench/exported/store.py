"""What the exporters share: the inputs of a model, and its folder in the cache.

Each exporter is a program that fills the folder which it is given. This module needs only numpy,
since TensorFlow has an environment of its own.
"""

import pickle
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Feeds = dict[str, Any]
Export = Callable[[Path], list[Feeds]]
"""Writes a model to that file, and returns the inputs of each run."""

ORIGINAL = "original"
"""The stem of the file that the exporter wrote."""

ANSWERS = "answers.pickle"
"""The framework's own outputs in each run, where the exporter's module records them."""

SIZES = [
    {"batch": 2, "steps": 7, "other": 5, "height": 16, "width": 20},
    {"batch": 3, "steps": 12, "other": 9, "height": 24, "width": 12},
    {"batch": 1, "steps": 4, "other": 6, "height": 12, "width": 12},
]
"""The free dimensions in each run. A model is traced with the first."""


@dataclass(frozen=True)
class Input:
    shape: tuple[int | str, ...]
    draw: Callable[[np.random.Generator, list[int]], Any]

    def free_axes(self) -> dict[int, str]:
        return {axis: dim for axis, dim in enumerate(self.shape) if isinstance(dim, str)}


def floats(*shape: int | str) -> Input:
    return Input(shape, lambda random, sizes: random.standard_normal(sizes, np.float32))


def fractions(*shape: int | str) -> Input:
    return Input(shape, lambda random, sizes: random.random(sizes, np.float32))


def indices(count: int, *shape: int | str, dtype: Any = np.int64) -> Input:
    return Input(shape, lambda random, sizes: random.integers(0, count, sizes, dtype))


def padding_mask(*shape: int | str) -> Input:
    """Each row has at least two ones, and then zeros."""

    def draw(random: np.random.Generator, sizes: list[int]) -> Any:
        lengths = random.integers(2, sizes[-1] + 1, (*sizes[:-1], 1))
        return (np.arange(sizes[-1]) < lengths).astype(np.int64)

    return Input(shape, draw)


def draw_feeds(inputs: Mapping[str, Input]) -> list[Feeds]:
    random = np.random.default_rng(0)
    return [
        {
            name: one.draw(random, [sizes[d] if isinstance(d, str) else d for d in one.shape])
            for name, one in inputs.items()
        }
        for sizes in SIZES
    ]


def load_feeds(folder: Path) -> list[Feeds]:
    feeds: list[Feeds] = pickle.loads((folder / "feeds.pickle").read_bytes())
    return feeds


def export_missing(exports: Mapping[str, Export]) -> None:
    """The main function of an exporter. A model that it refuses leaves only the error."""
    warnings.simplefilter("ignore")
    for name, export in exports.items():
        folder = Path(sys.argv[1]) / name
        if folder.exists():
            continue
        print(f"exporting {name}", flush=True)
        partial = folder.with_name(f".{name}")
        partial.mkdir(parents=True, exist_ok=True)
        try:
            feeds = export(partial / f"{ORIGINAL}.onnx")
            (partial / "feeds.pickle").write_bytes(pickle.dumps(feeds))
        except Exception:
            (partial / f"{ORIGINAL}.onnx").unlink(missing_ok=True)
            (partial / f"{ORIGINAL}.error").write_text(traceback.format_exc())
        partial.rename(folder)

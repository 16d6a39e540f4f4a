"""Every model of the benchmark, by name."""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from architectures import ARCHITECTURES
from models import SUITE
from more_models import MORE_MODELS
from quantized import PROMPTS, QUANTIZED_SUITE
from real_files import REAL_FILES
from worker import PROCESSES

MODELS = SUITE | QUANTIZED_SUITE | PROMPTS | MORE_MODELS | REAL_FILES | ARCHITECTURES


def _export(name: str) -> Path:
    return MODELS[name].file()


def model_file(name: str) -> Path:
    """An export runs in another process, or its memory would count towards the compiler's peak."""
    if MODELS[name].path.exists():
        return MODELS[name].path
    with ProcessPoolExecutor(1, PROCESSES) as pool:
        return pool.submit(_export, name).result()

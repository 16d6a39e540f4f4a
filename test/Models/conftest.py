import os
from collections import defaultdict

import numpy as np
import pytest

from harness import Workshop, graph
from pairwise import beyond_pairs
from stand_in import GpuWorkshop

# Each compile checks the IR after every pass.
os.environ["ONNXC_VERIFY_EACH"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Runs before `-m` selects, so that the option sees these marks."""
    for item in beyond_pairs(item for item in items if item.get_closest_marker("pairwise")):
        item.add_marker("sweep")
    tests = defaultdict(list)
    for item in items:
        if item.get_closest_marker("one_quick_case") and not item.get_closest_marker("sweep"):
            tests[item.function].append(item)
    for cases in tests.values():
        cases[(len(cases) - 1) // 2].add_marker("quick")  # The first is often a trivial case.


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)


@pytest.fixture
def model_cache(tmp_path, monkeypatch):
    """An empty cache of compiled models, in place of the user's."""
    monkeypatch.setenv("ONNXC_MODEL_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("ONNXC_MODEL_CACHE_LIMIT", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def gpu(tmp_path):
    return GpuWorkshop(tmp_path)


@pytest.fixture(params=["fed", "constant"])
def check(shop, request):
    """Checks with the operands given at run time, and again where the compiler evaluates them."""

    def run(body, operands, expected=None, tolerance=1e-5, **options):
        feeds = {k: np.asarray(v) for k, v in operands.items()} if request.param == "fed" else {}
        model = graph(body, feeds, **options, **({} if feeds else operands))
        shop.check(model, feeds, expected=expected, tolerance=tolerance)

    return run

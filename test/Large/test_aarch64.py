"""Models of the suite under qemu."""

import pytest

import models
import onnxc
import reference
from emulated import TRIPLE, EmulatedSession


@pytest.mark.parametrize("name", ["resnet18", "minilm"])
def test_a_model_matches(tmp_path, name):
    model = models.SUITE[name]
    feeds = model.feeds()
    onnxc.compile(model.file(), tmp_path / "m.so", options=[f"--triple={TRIPLE}"])
    error = reference.compute(model.file(), feeds).error(
        EmulatedSession(tmp_path / "m.so", threads=2).run(None, feeds)[-1]
    )
    print(f"{name}: {error:.0e}")
    assert error <= reference.TOLERANCE

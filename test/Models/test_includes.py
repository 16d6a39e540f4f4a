"""The lint for circles of includes."""

import subprocess
import sys

import pytest

from harness import ROOT


@pytest.mark.parametrize(
    ("includes", "circle"),
    [
        ({"a.c": "b.h", "b.c": "c.h"}, None),
        ({"a.h": "b.h", "b.h": "a.h"}, "modules"),
        ({"a.c": "b.h", "b.c": "c.h", "c.c": "a.h"}, "modules"),
        ({"a.c": "inner/b.h", "inner/b.c": "../c.h"}, "folders"),
    ],
)
def test_a_circle_is_reported_with_each_of_its_includes(tmp_path, includes, circle):
    (tmp_path / "inner").mkdir()
    for header in "a.h", "b.h", "c.h", "inner/b.h":
        (tmp_path / header).touch()
    for file, header in includes.items():
        (tmp_path / file).write_text(f'#include "{header}"\n')
    command = [sys.executable, ROOT / "tools/check_includes.py", *includes]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == bool(circle)
    if circle:
        assert f"a circle of {circle}" in result.stderr
        assert all(f"{file} includes" in result.stderr for file in includes)

"""Each fuzzer takes its seeds and some mutations of them. `tools/dev fuzz` goes much further."""

import os
import subprocess
import sys

import pytest

from harness import BUILD, ROOT


@pytest.mark.parametrize("reader", ["model", "tensor", "ep", "tuning", "profile", "weights"])
def test_a_short_run_finds_nothing(tmp_path, reader):
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(ROOT / "test/Models")])
    seeding = [sys.executable, ROOT / "test/Fuzz/seeds.py", reader, tmp_path / "seeds"]
    subprocess.run(seeding, env=os.environ | {"PYTHONPATH": path}, check=True)
    command = [BUILD / "bin/onnxc-fuzz", f"--reader={reader}", "-seed=1", "-runs=4000", "seeds"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode(errors="replace")[-3000:]
    assert b"Done 4000 runs" in result.stderr

"""Each fuzzer takes its seeds. To mutate them takes the build of `tools/dev fuzz`."""

import os
import subprocess
import sys

import pytest

from harness import BUILD, ROOT


@pytest.mark.parametrize("reader", ["model", "tensor", "ep", "tuning", "profile", "weights"])
def test_the_seeds_are_no_finding(tmp_path, reader):
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(ROOT / "test/Models")])
    seeding = [sys.executable, ROOT / "test/Fuzz/seeds.py", reader, tmp_path / "seeds"]
    subprocess.run(seeding, env=os.environ | {"PYTHONPATH": path}, check=True)
    command = [BUILD / "bin/onnxc-fuzz", f"--reader={reader}", "-runs=0", "seeds"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode(errors="replace")[-3000:]
    assert b"seed corpus: files:" in result.stderr

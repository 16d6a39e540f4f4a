"""A short run of each fuzzer from a fixed seed. `tools/dev fuzz` adds coverage and sanitizers."""

import os
import re
import subprocess
import sys

import pytest

from harness import BUILD, ROOT

MUTANTS = 3000


@pytest.mark.parametrize("reader", ["model", "tensor", "ep", "tuning", "profile", "weights"])
def test_a_short_run_finds_nothing(tmp_path, reader):
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(ROOT / "test/Models")])
    seeding = [sys.executable, ROOT / "test/Fuzz/seeds.py", reader, tmp_path / "seeds"]
    subprocess.run(seeding, env=os.environ | {"PYTHONPATH": path}, check=True)
    # A list fixes their order, which a folder would leave to the file system.
    seeds = sorted(f"seeds/{file.name}" for file in (tmp_path / "seeds").iterdir())
    (tmp_path / "list").write_text(",".join(seeds))
    runs = len(seeds) + MUTANTS
    flags = ["-seed=1", f"-runs={runs}", "-seed_inputs=@list", "-print_corpus_stats=1"]
    command = [BUILD / "bin/onnxc-fuzz", f"--reader={reader}", *flags]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode(errors="replace")[-3000:]
    assert f"Done {runs} runs".encode() in result.stderr
    mutated = re.findall(rb"runs: +[1-9]", result.stderr)
    assert len(mutated) >= min(len(seeds), 100) / 2

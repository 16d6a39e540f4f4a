"""The tutorial and the README, command by command, on the published model that they download."""

import os
import re
import subprocess
import sys

from harness import BUILD, ROOT, TOOLS
from manual import blocks


def run(script, folder):
    """Returns the output of shell commands, in a folder that looks like a built checkout."""
    (folder / "docs").symlink_to(ROOT / "docs")
    (folder / "build").mkdir()
    for part in "bin", "include", "lib", "python":
        (folder / "build" / part).symlink_to(BUILD / part)
    environment = os.environ | {"TMPDIR": str(folder), "PATH": f"{os.environ['PATH']}:{TOOLS}"}
    result = subprocess.run(
        ["bash", "-e", "-c", script],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


def without_figures(text):
    """Times, errors and the name of the CPU differ between machines."""
    return re.sub(r"\S*\d\S*", "#", text)


def test_the_tutorial_prints_what_it_shows(tmp_path):
    page = ROOT / "docs/tutorial.md"
    output = run("".join(blocks(page, "sh")), tmp_path)
    shown = [line for block in blocks(page, "text") for line in block.splitlines() if line != "..."]
    printed = without_figures(output).splitlines()
    assert [line for line in shown if without_figures(line) not in printed] == []

    [scores] = [block for block in blocks(page, "text") if block.startswith(" 0.")]
    assert scores in output


def test_the_readme_times_a_model_beside_onnx_runtime(tmp_path):
    [script] = [block for block in blocks(ROOT / "README.md", "sh") if "compare.py" in block]
    output = run(script.replace("~/.cache/onnxc/env/build/bin/python", sys.executable), tmp_path)
    assert re.search(r"onnxc +[\d.]+ ms\nONNX Runtime +[\d.]+ ms\n", output)
    assert float(output.split("difference")[1]) < 1e-4

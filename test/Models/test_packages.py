"""The archive and the wheel, in an empty folder and a clean environment."""

import os
import re
import shutil
import subprocess
import sys
import tarfile

import pytest

from harness import BUILD, ROOT, TOOLS
from projects import EXAMPLES, Project

SCRIPT = """
import numpy, onnxc
assert "site" in onnxc.__file__ and (onnxc.prefix() / "lib/cmake/onnxc").is_dir()
onnxc.compile("strokes.onnxtxt", "m.so")
print(onnxc.Session("m.so").run(None, {"image": numpy.eye(5, dtype="f")[None, None]})[0].argmax())

import onnxc.ort, onnxruntime, onnx
onnxc.ort.register()
model = onnx.parser.parse_model(open("strokes.onnxtxt").read()).SerializeToString()
for module in onnxc, onnxruntime:
    session = module.InferenceSession(model, providers=["OnnxcExecutionProvider"])
    assert session.get_providers()[0] == "OnnxcExecutionProvider"
    assert session.run(None, {"image": numpy.eye(5, dtype="f")[None, None]})[0].argmax() == 2
"""


@pytest.mark.skipif(
    not any(map(shutil.which, ["micromamba", "mamba", "conda"])), reason="tools/dev needs conda"
)
def test_each_package_works_alone(tmp_path):
    def output_of(*command, **environment):
        return subprocess.check_output(
            command, cwd=tmp_path, env=environment, text=True, stderr=subprocess.STDOUT
        )

    output_of(ROOT / "tools/dev", "package", tmp_path / "dist", **os.environ)
    shutil.copy(EXAMPLES / "demo/strokes.onnxtxt", tmp_path)

    [archive], [wheel] = (tmp_path.glob(f"dist/*.{kind}") for kind in ("tar.gz", "whl"))
    assert wheel.stat().st_size < 70e6
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path / "some where", filter="data")
    [prefix] = (tmp_path / "some where").iterdir()
    manual = prefix / "share/doc/onnxc"
    assert re.search(r"llvmdev.*Apache", (manual / "NOTICE").read_text())
    links = re.findall(r"\]\(([^)#]+)", (manual / "docs/architecture.md").read_text())
    assert links
    assert all((manual / "docs" / link).exists() for link in links)
    log = output_of(prefix / "bin/onnxc", "verify", "strokes.onnxtxt", LD_DEBUG="libs")
    assert "matches -O0" in log
    tried = re.findall(r"trying file=(.*)", log)
    assert tried
    assert not [file for file in tried if file.startswith((str(BUILD), str(TOOLS.parent)))]
    project = Project.example("two_models", tmp_path, prefix=prefix)
    project.configure()
    project.build()
    assert output_of(project.folder / "two_models") == "falling\n"

    plugin = f"--plugin={BUILD}/lib/plugins/acme.so"
    assert "matches -O0" in output_of(prefix / "bin/onnxc", "verify", "strokes.onnxtxt", plugin)

    site = str(tmp_path / "site")
    output_of(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "-t", site, wheel)
    environment = {"PYTHONPATH": site, "ONNXC_MODEL_CACHE": "cache"}
    assert output_of(sys.executable, "-c", SCRIPT, **environment) == "2\n"
    assert output_of(f"{site}/bin/onnxc", "--version", PYTHONPATH=site).startswith("onnxc ")
    for large in "dist", "some where", "site":
        shutil.rmtree(tmp_path / large)

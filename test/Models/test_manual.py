"""The manual's commands run, and its links lead somewhere.

Small models stand in for those that the pages name. test/Large/test_tutorial.py uses a real one.
"""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from decoders import decoder
from harness import BUILD, ROOT, graph, noise, reference
from manual import PAGES, blocks

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def furnish(shop, page):
    """Writes the files that the manual speaks of."""
    feeds = {"image": noise(1, 3, 8, 8)}
    free = {"image": "batch . seq" if page.name in ("profiling.md", "strategies.md") else "batch"}
    model = graph("c = Conv (image, w)  y = Relu (c)", feeds, free=free, w=noise(8, 3, 1, 1))
    shop.save(model, "model.onnx")
    for name in "llm.onnx", "smollm2.onnx":
        shop.save(decoder("standard"), name)
    np.save(shop.folder / "cat.npy", feeds["image"])
    for data in "test_data_set_0", "typical_inputs":
        (shop.folder / data).mkdir()
        for file, array in ("input", feeds["image"]), ("output", reference(model, feeds)[0]):
            onnx.save_tensor(
                onnx.numpy_helper.from_array(array), shop.folder / data / f"{file}_0.pb"
            )
    if page.name == "providers.md":
        (shop.folder / "no-attention.json").write_text(blocks(page, "json")[0])
    if page.name == "tutorial.md":
        shutil.copytree(ROOT / "docs/examples/minilm", shop.folder, dirs_exist_ok=True)
        text = (ROOT / "test/Models/minilm.onnxtxt").read_text()
        shop.save(onnx.parser.parse_model(text), "minilm.onnx")
    for folder in "docs", "include":
        (shop.folder / folder).symlink_to(ROOT / folder)
    (shop.folder / "build").symlink_to(BUILD)
    shop.cli("compile", "model.onnx", "-o", "model.so")


@each_page
def test_commands(shop, page, model_cache):
    """Those of tools/dev and the examples' scripts have tests of their own."""
    commands = [
        line.replace("plugins/mine.so", "plugins/acme.so").replace(
            "--time-limit 60", "--time-limit 1"
        )
        for block in blocks(page, "sh")
        for line in block.replace("\\\n", "").splitlines()
        if line.startswith(("onnxc", "cc "))
    ]
    scripts = blocks(page, "python") if page.name != "cuda.md" else []
    if not commands + scripts:
        pytest.skip("it has none")
    furnish(shop, page)
    environment = os.environ | {
        "PATH": f"{BUILD}/bin:{os.environ['PATH']}",
        "ONNXC_PYTHON": sys.executable,
    }
    for command in commands:
        subprocess.run(command, shell=True, cwd=shop.folder, env=environment, check=True)
    # Each has its own process, since one replaces ONNX Runtime, which other tests compare with.
    before = 'import numpy\nimage = numpy.load("cat.npy")\n'
    for script in scripts:
        command = [sys.executable, "-c", f"{before}{script}print(outputs[0].shape)"]
        assert subprocess.check_output(command, cwd=shop.folder, text=True) == "(1, 8, 8, 8)\n"


@pytest.mark.quick
@each_page
def test_links(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-").lower() for h in headings]


@pytest.mark.quick
def test_the_index_lists_every_page():
    index = (ROOT / "docs/README.md").read_text()
    pages = {page.name for page in PAGES} - {"README.md"}
    assert {page for page in pages if f"]({page})" not in index} == set()


@pytest.mark.quick
@pytest.mark.parametrize("command", ["compile", "run", "bench", "verify", "tune", "inspect", "eps"])
def test_the_reference_has_every_flag(shop, command):
    def flags(text):
        return set(re.findall(r"--[a-z][a-z-]*", text))

    documented = flags((ROOT / "docs/cli.md").read_text())
    assert flags(shop.cli(command, "--help")) - documented == set()

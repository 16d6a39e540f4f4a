"""Whatever a model calls its parts is text in all that onnxc writes, and never code."""

import html.parser
import json
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper

import onnxc
from harness import STRICT, TOOLS, compiler, graph, ints, noise

NAMES = ["int", "a.b", "a/b", "A_B", "0", "*/ #error /*", "ünï\n", "??/", "\\", '"', "{0} %s%n"]
NASTY = "</title><script>alert('&')</script> \"*/\\\n.entry evil() { exit; } {0} %s %n"


def awkward():
    """Its last node fails if its index is over one."""
    inputs = [helper.make_tensor_value_info(name, 1, [NASTY]) for name in NAMES]
    nodes = [
        helper.make_node("Sum", NAMES, ["sum"], name="sum " + NASTY),
        helper.make_node("Softmax", ["sum"], ["soft"], name="soft " + NASTY),
        helper.make_node("Gather", ["soft", "at"], ["context"], name=NASTY),
    ]
    inputs.append(helper.make_tensor_value_info("at", onnx.TensorProto.INT64, [1]))
    body = helper.make_graph(nodes, NASTY, inputs, [onnx.ValueInfoProto(name="context")])
    return helper.make_model(body, opset_imports=[helper.make_opsetid("", 21)])


def assert_names_its_node(session):
    feeds = dict.fromkeys(NAMES, np.ones(2, np.float32))
    assert session.run(None, feeds | {"at": ints(1)})[0].tolist() == [0.5]
    with pytest.raises(onnxc.InvalidError) as error:
        session.run(None, feeds | {"at": ints(2)})
    assert str(error.value).startswith(f"node '{NASTY}': index 2")


@pytest.mark.parametrize(
    ("tools", "source"), [(("cc", "clang"), "main.c"), (("c++", "clang++"), "main.cpp")]
)
def test_in_the_header(shop, tools, source):
    shop.cli("compile", shop.save(awkward()), "-o", "3d-model.a")
    (shop.folder / source).write_text(
        f"""#include "3d-model.h"
        int main(void) {{
          onnxc_context *context;
          float x = 2, y = 0;
          int64_t at = 0;
          onnxc_create(model_3d_model_model(), NULL, &context);
          model_3d_model_run(context, 1, {"&x, " * len(NAMES)} &at, &y);
          return y != 1;
        }}"""
    )
    flags = [*STRICT, "-Wno-trigraphs", "-trigraphs", source, "3d-model.a", "-pthread"]
    subprocess.run([compiler(*tools), *flags], cwd=shop.folder, check=True)
    assert subprocess.call(shop.folder / "a.out") == 0


@pytest.mark.quick
def test_in_the_message_of_a_run(shop):
    assert_names_its_node(shop.session(awkward()))


def test_in_the_code_for_a_gpu(gpu):
    assert_names_its_node(gpu.session(awkward()))
    gpu.cli("compile", gpu.save(awkward()), "-o", "k.ptx", "--emit=ptx", "--ep=cuda")
    assert "evil" not in (gpu.folder / "k.ptx").read_text()


def test_in_json_even_if_they_are_not_utf8(shop):
    (shop.folder / "m.onnx").write_bytes(
        awkward().SerializeToString().replace(b"evil", b"ev\xff\0")
    )
    np.save(shop.folder / "at.npy", ints(0))
    shop.cli("compile", "m.onnx", "-o", "m.so", "--report=report.json", "--bind=at=at.npy")
    shop.cli("bench", "m.so", "--runs=1", "--json", "--profile=profile.json")
    shop.cli("tune", "m.onnx", "-o", "tuning.json", "--time-limit=0", "--bind=at=at.npy")
    for name in "report", "profile":
        kernels = json.loads((shop.folder / f"{name}.json").read_bytes())["kernels"]
        nodes = [node for kernel in kernels for node in kernel["nodes"]]
        assert any(node.startswith("sum " + NASTY.split("evil")[0] + "ev\ufffd") for node in nodes)
    assert json.loads((shop.folder / "tuning.json").read_bytes())["version"] == 1


def test_in_the_html_report(shop):
    shop.cli("compile", shop.save(awkward(), "<b>.onnx"), "-o", "m.so", "--report=m.html")
    tags, texts = set(), []
    parser = html.parser.HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed((shop.folder / "m.html").read_text())
    assert not tags & {"script", "b"}
    assert NASTY in "".join(texts)


def with_data_in(shop, location):
    model = graph("y = MatMul (x, w)", {"x": noise(2, 3)}, w=noise(3, 400))
    onnx.save(model, shop.folder / "m.onnx", save_as_external_data=True, location=location)
    return ["compile", "m.onnx", "-o", "m.o", "--depfile=m.d"]


@pytest.mark.parametrize("location", ["a b#c$(d)", "c:d", "back\\ slash"])
def test_in_the_depfile(shop, location):
    shop.cli(*with_data_in(shop, location))
    rule = "rule note\n command = true\n depfile = m.d\n deps = gcc\n"
    (shop.folder / "build.ninja").write_text(f"{rule}build {shop.folder}/m.o: note\n")
    subprocess.check_output([TOOLS / "ninja"], cwd=shop.folder)
    listed = subprocess.check_output([TOOLS / "ninja", "-t", "deps"], cwd=shop.folder, text=True)
    paths = [line.strip() for line in listed.strip().splitlines()[1:]]
    assert paths == [str(shop.folder / name) for name in ("m.onnx", location)]


@pytest.mark.parametrize("location", ["w\nall: evil", "w; evil"])
def test_a_path_that_a_rule_cannot_hold_is_refused(shop, location):
    assert "a rule cannot name" in shop.cli(*with_data_in(shop, location), status=3)

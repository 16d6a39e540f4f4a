"""What a model says about itself is in its artifact."""

import subprocess

import onnx
import onnxruntime
import pytest

import onnxc
from harness import BUILD, ROOT, STRICT, compiler, graph, noise

pytestmark = pytest.mark.one_quick_case

PROPERTIES = {
    "": "",
    "names": "{0: 'person', 1: \"café\"} */ %s {0}",
    "stride": "32",
    "zero\0inside": "a\nb\0字\\\x1b[2J",
}


def plain():
    return graph("y = Relu (x)", {"x": noise(2)})


@pytest.fixture
def model():
    model = plain()
    model.producer_name, model.producer_version, model.domain = "maker", "2.1", "org.example"
    model.doc_string, model.graph.doc_string, model.model_version = "two\nlines", "notes", -7
    for key, value in [("stride", "overruled"), *reversed(PROPERTIES.items())]:
        model.metadata_props.append(onnx.StringStringEntryProto(key=key, value=value))
    return model


def test_python_reads_what_onnx_runtime_does(shop, model):
    names = [name for name in dir(onnxruntime.ModelMetadata) if not name.startswith("_")]
    for source in model, plain():
        ours = shop.session(source).get_modelmeta()
        theirs = onnxruntime.InferenceSession(source.SerializeToString()).get_modelmeta()
        assert [getattr(ours, name) for name in names] == [getattr(theirs, name) for name in names]


def test_bytes_that_are_not_utf8_survive(shop, model):
    (shop.folder / "m.onnx").write_bytes(
        model.SerializeToString().replace(b"person", b"p\xe9rs\xff\xc3")
    )
    shop.cli("compile", "m.onnx", "-o", "m.so")
    names = onnxc.Session(shop.folder / "m.so").get_modelmeta().custom_metadata_map["names"]
    assert b"p\xe9rs\xff\xc3" in names.encode(errors="surrogateescape")
    assert r"p\xE9rs\xFF\xC3'" in shop.cli("inspect", "m.so")


def test_c_and_cxx_read_it(shop, model):
    shop.cli("compile", shop.save(model), "-o", "m.a")
    sources = ["-I.", f"-I{BUILD}/include", ROOT / "test/Runtime/metadata.cpp", "m.a", "-pthread"]
    command = [compiler("c++", "clang++"), "-std=c++20", *STRICT, *sources]
    subprocess.run(command, cwd=shop.folder, check=True)
    texts = ["maker", "2.1", "org.example", "two\nlines", "g", "notes", "-7"]
    texts += [text for entry in PROPERTIES.items() for text in entry]
    assert subprocess.check_output(shop.folder / "a.out").decode().split("|")[:-1] == texts


def test_inspect_shows_each_text_on_a_line(shop, model):
    for file in shop.save(model), shop.compile(model):
        rows = {" ".join(line.split()) for line in shop.cli("inspect", file).splitlines()}
        assert {
            "producer maker 2.1",
            "version -7",
            r"description two\nlines",
            "metadata names: " + PROPERTIES["names"],
            r"metadata zero\x00inside: a\nb\x00字\\\x1B[2J",
        } <= rows

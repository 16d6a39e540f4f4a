"""SmolLM2 and the quantized suite, as PyTorch's and ONNX Runtime's tools write them."""

import re
import runpy
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import models
import onnxc
import quantized
import reference
from harness import BUILD, assert_same, noise

EXAMPLE = runpy.run_path(str(quantized.EXAMPLE / "generate.py"))
QUESTION = "Write a long story about a lighthouse keeper and her cat."


def built(precision):
    """By the builder of ONNX Runtime GenAI."""
    folder = models.cache_folder() / f"genai-{precision}"
    if not (folder / "model.onnx").exists():
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
        command += ["-m", EXAMPLE["DEFAULT"], "-p", precision, "-o", folder, "-c", folder / "hub"]
        subprocess.run([*command, "--extra_options", "hf_token=false"], check=True)
    return folder / "model.onnx"


def compile_with_state(path, artifact):
    onnxc.compile(path, artifact, options=["--state=auto", "--context=256", "--last-token"])
    return onnxc.Session(artifact)


class FedBack:
    """A session that is fed its own cache, with the interface of one that keeps it."""

    def __init__(self, session):
        self.session, self.state_length = session, 0
        names = [port.name for port in session.get_inputs() if "past" in port.name]
        self.cache = dict.fromkeys(names, np.zeros((1, 3, 0, 64), np.float32))

    def get_inputs(self):
        return [port for port in self.session.get_inputs() if port.name not in self.cache]

    def run(self, _, feeds):
        names = [name.replace("past_key_values", "present") for name in self.cache]
        logits, *present = self.session.run(["logits", *names], feeds | self.cache)
        self.cache = dict(zip(self.cache, present, strict=True))
        self.state_length = present[0].shape[2]
        return [logits]


def prompt():
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(EXAMPLE["DEFAULT"])
    chat = [{"role": "user", "content": QUESTION}]
    return tokenizer.encode(
        tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    )


def greedy(session):
    tokens, piece = [], prompt()
    while len(tokens) < 64:
        start, end = session.state_length, session.state_length + len(piece)
        feeds = {
            "input_ids": np.array([piece]),
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(start, end)[None],
        }
        [logits] = session.run(None, {port.name: feeds[port.name] for port in session.get_inputs()})
        piece = [int(logits[0, -1].argmax())]
        tokens += piece
    return tokens


@pytest.mark.parametrize("source", [quantized.SMOLLM2.file, lambda: built("fp32")])
def test_greedy_decoding_gives_the_tokens_of_onnx_runtime(tmp_path, source):
    expected = greedy(FedBack(onnxruntime.InferenceSession(source())))
    assert len(set(expected)) > 30
    assert compile_with_state(source(), tmp_path / "state.so").generate(prompt(), 64) == expected
    onnxc.compile(source(), tmp_path / "plain.so")
    assert greedy(FedBack(onnxc.Session(tmp_path / "plain.so"))) == expected


def logits_along(session, tokens):
    """After the prompt, and after each of these tokens."""
    rows = []
    for piece in prompt(), *([token] for token in tokens):
        total = session.state_length + len(piece)
        feeds = {"input_ids": np.array([piece]), "attention_mask": np.ones((1, total), np.int64)}
        rows.append(session.run(None, feeds)[0][0, -1])
    return np.array(rows)


def test_the_builders_models_match(tmp_path):
    tokens = range(1000, 1016)
    theirs, ours = {}, {}
    for precision in "fp32", "int4":
        path = built(precision)
        theirs[precision] = logits_along(FedBack(onnxruntime.InferenceSession(path)), tokens)
        ours[precision] = logits_along(compile_with_state(path, tmp_path / "m.so"), tokens)
    error = reference.Reference(theirs["fp32"], 0).error
    print(error(ours["fp32"]), error(ours["int4"]), error(theirs["int4"]))
    assert error(ours["fp32"]) <= reference.TOLERANCE
    assert error(ours["int4"]) <= reference.QUANTIZED_TOLERANCE * error(theirs["int4"])


@pytest.mark.parametrize("name", [n for n, m in quantized.QUANTIZED_SUITE.items() if m.original])
def test_the_quantized_suite(tmp_path, name):
    model = quantized.QUANTIZED_SUITE[name]
    feeds = model.feeds()
    error = reference.compute(model.original.file(), feeds, model.output).error
    onnxc.compile(model.file(), tmp_path / "model.so")
    ours, theirs = (
        error(session.run(None, feeds)[model.output])
        for session in (
            onnxc.Session(tmp_path / "model.so"),
            onnxruntime.InferenceSession(model.file()),
        )
    )
    assert ours <= reference.QUANTIZED_TOLERANCE * theirs


def test_the_example_answers(tmp_path):
    compile_with_state(quantized.FOUR_BITS.file(), tmp_path / "model.so")
    command = [sys.executable, quantized.EXAMPLE / "generate.py", tmp_path / "model.so"]
    assert "Paris" in subprocess.check_output([*command, "What is France's capital?"], text=True)


def test_a_model_of_5_gib_compiles_in_little_memory(tmp_path):
    """Three projections of each input, so that all the weights are folded into new ones."""
    width, layers, nodes, weights = 4096, 27, [], []
    x = expected = noise(1, width)
    base = noise(width, width) / np.float32(3 * width) ** 0.5
    with (tmp_path / "data").open("wb") as data:
        for layer in range(layers):
            parts = [f"{kind}{layer}" for kind in "qkv"]
            before, expected = expected, 0
            for part in parts:
                matrix = np.roll(base, len(weights), 0)
                place = {"location": "data", "offset": data.tell(), "length": matrix.nbytes}
                weights.append(onnx.TensorProto(name=f"w{part}", data_type=1, dims=matrix.shape))
                weights[-1].data_location = onnx.TensorProto.EXTERNAL
                for key, value in place.items():
                    weights[-1].external_data.add(key=key, value=str(value))
                matrix.tofile(data)
                nodes.append(onnx.helper.make_node("MatMul", [f"x{layer}", f"w{part}"], [part]))
                expected = expected + before @ matrix
            nodes.append(onnx.helper.make_node("Sum", parts, [f"x{layer + 1}"]))
    ports = [[onnx.helper.make_tensor_value_info(f"x{i}", 1, x.shape)] for i in (0, layers)]
    model = onnx.helper.make_model(onnx.helper.make_graph(nodes, "large", *ports, weights))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert (tmp_path / "data").stat().st_size > 5 << 30

    command = [BUILD / "bin/onnxc", "compile", "model.onnx", "-o", "m.so", "--weights=external"]
    compiler, anonymous = subprocess.Popen(command, cwd=tmp_path), 0
    while compiler.poll() is None:
        status = Path(f"/proc/{compiler.pid}/status").read_text()
        anonymous = max([anonymous, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
        time.sleep(0.02)
    print(f"{anonymous >> 10} MiB of anonymous memory")
    assert compiler.returncode == 0
    assert anonymous << 10 < 2 << 30
    assert_same(onnxc.Session(tmp_path / "m.so").run(None, {"x0": x}), [expected], 1e-4)
    for large in "data", "m.weights":
        (tmp_path / large).unlink()

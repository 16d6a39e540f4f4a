"""Published models with their trained weights, and the benchmark's suite, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download

import models
import onnxc
import real_files
import reference

SENTENCES = [
    "Hello.",
    "The compiler turns a model into a library.",
    "A cat sat on the mat while it rained outside, and nobody minded.",
    "Wie spät ist es?",
    "Memory is planned once, so that a run allocates nothing, whatever the length of its input. "
    * 9,
    "It was the last day of the year and the harbour was quiet. " * 60,
]


def check(path, folder, *feeds):
    onnxc.compile(path, folder / "model.so")
    session = onnxc.Session(folder / "model.so")
    for feed in feeds:
        error = reference.compute(path, feed).error(session.run(None, feed)[-1])
        print(f"{next(iter(feed.values())).shape}: {error:.1e}")
        assert error <= reference.TOLERANCE


def test_minilm_on_sentences(tmp_path):
    from tokenizers import Tokenizer

    repository = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(512)
    feeds = []
    for batch in (
        SENTENCES[:1],
        SENTENCES[1:2],
        SENTENCES[:3],
        SENTENCES[:4] * 4,
        SENTENCES[:5],
        SENTENCES[4:],
    ):
        encoded = tokenizer.encode_batch(batch)
        feeds.append(
            {
                "input_ids": np.array([e.ids for e in encoded]),
                "attention_mask": np.array([e.attention_mask for e in encoded]),
                "token_type_ids": np.array([e.type_ids for e in encoded]),
            }
        )
    check(hf_hub_download(repository, "onnx/model.onnx"), tmp_path, *feeds)


def test_resnet18_with_trained_weights(tmp_path):
    from safetensors.torch import load_file

    network = models.vision("resnet18")
    network.load_state_dict(
        load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    )
    models.export(
        network, models.image(), tmp_path / "model.onnx", {"input": {0: "batch", 2: "h", 3: "w"}}
    )
    check(tmp_path / "model.onnx", tmp_path, models.image(), models.noise(3, 3, 288, 161))


@pytest.mark.parametrize("name", models.SUITE)
def test_the_suite(tmp_path, name):
    check(models.SUITE[name].file(), tmp_path, models.SUITE[name].feeds())


OTHER_FEEDS = {
    "piper": lambda: real_files.speech("həlˈoʊ.", slowness=1.3),  # noqa: RUF001
    "detr": lambda: real_files.picture(301, 413),
    "t5-small": lambda: real_files.translation(150, 1),
    "whisper-tiny": lambda: real_files.transcription(3),
    "forest": lambda: real_files.samples(1),
    "boosted": lambda: {
        "input": np.where(np.eye(64, dtype=bool), np.nan, real_files.samples(64)["input"])
    },
}


@pytest.mark.parametrize("name", real_files.REAL_FILES)
def test_real_files_at_two_sizes(tmp_path, name):
    model = real_files.REAL_FILES[name]
    check(model.file(), tmp_path, model.feeds(), OTHER_FEEDS[name]())


@pytest.mark.parametrize("quantizes", [False, True])
def test_minilm_after_the_tools_of_onnx_runtime(tmp_path, quantizes):
    from onnxruntime import quantization
    from onnxruntime.transformers import optimizer

    path = tmp_path / "optimized.onnx"
    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    optimizer.optimize_model(source, num_heads=12, hidden_size=384, opt_level=0).save_model_to_file(
        str(path)
    )
    if quantizes:
        options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        quantization.quantize_dynamic(
            path, path, weight_type=quantization.QuantType.QUInt8, extra_options=options
        )
    ops = {node.op_type for node in onnx.load(path).graph.node}
    assert {"QAttention" if quantizes else "Attention", "SkipLayerNormalization", "BiasGelu"} <= ops

    feed = models.tokens() | {"token_type_ids": np.zeros((1, models.TOKENS), np.int64)}
    onnxc.compile(path, tmp_path / "model.so")
    [output] = onnxc.Session(tmp_path / "model.so").run(None, feed)
    # Each activation that rounds the other way moves all that follows it by a step of 1/255.
    assert reference.compute(path, feed).error(output) <= (
        0.1 if quantizes else reference.TOLERANCE
    )

"""Trained language models that ONNX Runtime's converter has taken to f16, against ONNX Runtime.

The squares in the normalizations of both are past the range of f16, and so is T5's residual sum.
"""

from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxc
import quantized
import real_files
import reference
from models import Model

TOLERANCE = 2e-3
"""ONNX Runtime rounds to f16 in some places where onnxc does not."""
SENTENCE = "Translate to German: The compiler turns a model into a library, and nobody minds."


def without_idle_casts(model):
    """Publishers slim their files so. ONNX Runtime cannot load a Cast from f16 to f16."""
    inferred = onnx.shape_inference.infer_shapes(model).graph.value_info
    floats = {v.name for v in inferred if v.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}
    sources, kept = {}, []
    for node in model.graph.node:
        node.input[:] = [sources.get(name, name) for name in node.input]
        if node.op_type == "Cast" and floats >= {node.input[0], node.output[0]}:
            sources[node.output[0]] = node.input[0]
        else:
            kept.append(node)
    del model.graph.node[:]
    model.graph.node.extend(kept)
    return model


def write_half(load, path):
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(convert_float_to_float16(without_idle_casts(load()), keep_io_types=True))
    model.topological_sort()
    path.write_bytes(model.model.SerializeToString())


def four_bits():
    """With no accuracy level, as in the files that are published as q4f16."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = onnx.load(quantized.SMOLLM2.file())
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
    quantizer.process()
    return quantizer.model.model


def tokens(repository):
    import transformers

    return np.array([transformers.AutoTokenizer.from_pretrained(repository).encode(SENTENCE)])


def question():
    ids = tokens("google/flan-t5-small")
    target = np.concatenate([[[0]], ids[:, 4:10]], axis=1)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "decoder_input_ids": target}


def prompt():
    ids = tokens("HuggingFaceTB/SmolLM2-135M-Instruct")
    return quantized.prompt() | quantized.step(0, ids.size) | {"input_ids": ids}


FLAN = real_files.transformer(
    "flan-t5-small",
    "T5ForConditionalGeneration",
    "google/flan-t5-small",
    question,
    input_ids=real_files.SOURCE,
    attention_mask=real_files.SOURCE,
    decoder_input_ids=real_files.TARGET,
)
HALVES = [
    Model("flan-t5-small-fp16", partial(write_half, lambda: onnx.load(FLAN.file())), question),
    Model("smollm2-q4f16", partial(write_half, four_bits), prompt),
]


@pytest.mark.parametrize("model", HALVES, ids=lambda model: model.name)
def test_it_matches_and_its_weights_stay_small(tmp_path, model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    theirs = onnxruntime.InferenceSession(model.file(), options)
    onnxc.compile(model.file(), tmp_path / "model.so")
    ours = onnxc.Session(tmp_path / "model.so")
    assert (tmp_path / "model.so").stat().st_size < 1.05 * model.file().stat().st_size

    def check(feeds):
        expected, *cache = theirs.run(None, feeds)
        logits = ours.run(None, feeds)[0]
        error = reference.Reference(expected, 0).error(logits)
        print(f"{model.name}, {logits.shape[1]} tokens: {error:.1e}")
        assert error <= TOLERANCE
        np.testing.assert_array_equal(logits.argmax(-1), expected.argmax(-1))
        return cache

    if cache := check(model.feeds()):
        check(quantized.step(cache[0].shape[2], 1) | dict(zip(quantized.CACHE, cache, strict=True)))

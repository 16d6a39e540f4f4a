"""The decoder and quantized suite. The quantizers are ONNX Runtime's."""

import runpy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from models import SUITE, Feeds, Model, image, tokens

EXAMPLE = Path(__file__).parents[2] / "docs/examples/generate"
LAYERS, KV_HEADS, HEAD_SIZE = 30, 3, 64


def write_smollm2(path: Path) -> None:
    runpy.run_path(str(EXAMPLE / "export.py"))["export"](str(path))


def continuation(past: int, length: int) -> Feeds:
    """Some tokens, after a cache of random numbers."""
    random = np.random.default_rng(0)
    feeds: Feeds = {
        "input_ids": random.integers(0, 49152, (1, length)),
        "attention_mask": np.ones((1, past + length), np.int64),
        "position_ids": np.arange(past, past + length)[None],
    }
    for layer in range(LAYERS):
        for kind in "key", "value":
            cache = random.standard_normal((1, KV_HEADS, past, HEAD_SIZE), np.float32)
            feeds[f"past_key_values.{layer}.{kind}"] = cache
    return feeds


def write_static_int8(source: Model, path: Path) -> None:
    from onnxruntime import quantization

    class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
        def __init__(self) -> None:
            self.feeds = iter([source.feeds()])

        def get_next(self) -> Any:
            return next(self.feeds, None)

    quantization.quantize_static(
        source.file(),
        path,
        Calibration(),
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,
    )


def write_dynamic_int8(source: Model, path: Path) -> None:
    from onnxruntime import quantization

    quantization.quantize_dynamic(source.file(), path, reduce_range=True)


def write_four_bits(source: Model, path: Path) -> None:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(
        onnx.load(source.file()), block_size=32, is_symmetric=True, accuracy_level=4
    )
    quantizer.process()
    path.write_bytes(quantizer.model.model.SerializeToString())


one_token, prompt = partial(continuation, 128, 1), partial(continuation, 0, 128)
SMOLLM2 = Model("smollm2", write_smollm2, one_token, output=0)
FOUR_BITS = Model("smollm2-4bit", partial(write_four_bits, SMOLLM2), one_token, 0, SMOLLM2)
RESNET, MINILM = SUITE["resnet50"], SUITE["minilm"]

QUANTIZED_SUITE = {
    model.name: model
    for model in (
        SMOLLM2,
        Model("resnet50-int8", partial(write_static_int8, RESNET), image, original=RESNET),
        Model("minilm-int8", partial(write_dynamic_int8, MINILM), tokens, original=MINILM),
        FOUR_BITS,
    )
}
PROMPTS = {
    f"{model.name}-prompt": model.fed(f"{model.name}-prompt", prompt)
    for model in (SMOLLM2, FOUR_BITS)
}

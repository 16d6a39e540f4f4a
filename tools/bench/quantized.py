"""The decoder and quantized suite. The quantizers are ONNX Runtime's."""

import runpy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from models import SUITE, TOKENS, Feeds, Model, image, tokens

EXAMPLE = Path(__file__).parents[2] / "docs/examples/generate"
LAYERS, KV_HEADS, HEAD_SIZE = 30, 3, 64
CACHE = [f"past_key_values.{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]


def write_smollm2(path: Path) -> None:
    runpy.run_path(str(EXAMPLE / "export.py"))["export"](str(path))


def step(past: int, length: int) -> Feeds:
    """Random tokens that follow so many others, without the cache."""
    return {
        "input_ids": np.random.default_rng(past).integers(0, 49152, (1, length)),
        "attention_mask": np.ones((1, past + length), np.int64),
        "position_ids": np.arange(past, past + length)[None],
    }


def prompt() -> Feeds:
    empty = np.zeros((1, KV_HEADS, 0, HEAD_SIZE), np.float32)
    return step(0, TOKENS) | dict.fromkeys(CACHE, empty)


def one_token() -> Feeds:
    """After the prompt. A cache of random numbers would make the logits chaotic."""
    import onnxruntime

    _, *cache = onnxruntime.InferenceSession(SMOLLM2.file()).run(None, prompt())
    return step(TOKENS, 1) | dict(zip(CACHE, cache, strict=True))


def write_static_int8(source: Model, path: Path, reduce_range: bool = True) -> None:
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
        reduce_range=reduce_range,
    )


def write_dynamic_int8(source: Model, path: Path, reduce_range: bool = True) -> None:
    from onnxruntime import quantization

    quantization.quantize_dynamic(source.file(), path, reduce_range=reduce_range)


def write_four_bits(source: Model, path: Path) -> None:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(
        onnx.load(source.file()), block_size=32, is_symmetric=True, accuracy_level=4
    )
    quantizer.process()
    path.write_bytes(quantizer.model.model.SerializeToString())


def with_all_bits(write: Callable[..., None], source: Model) -> Model:
    writer = partial(write, source, reduce_range=False)
    return Model(f"{source.name}-int8-full", writer, source.feeds, original=source)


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
        with_all_bits(write_static_int8, RESNET),
        with_all_bits(write_static_int8, SUITE["mobilenetv2"]),
        with_all_bits(write_dynamic_int8, MINILM),
    )
}
PROMPTS = {
    f"{model.name}-prompt": model.fed(f"{model.name}-prompt", prompt)
    for model in (SMOLLM2, FOUR_BITS)
}

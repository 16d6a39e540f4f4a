"""Passes an exported model through the tools of ONNX Runtime."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path

import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.transformers import float16

from exported.store import ORIGINAL, Feeds, load_feeds


def optimize(source: Path, target: Path) -> None:
    """The level above this one writes layouts that are meant for one CPU only."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    options.intra_op_num_threads = 1
    onnxruntime.InferenceSession(source, options)


# Without `reduce_range`, the sums of ONNX Runtime saturate on a CPU that lacks VNNI.
def quantize_dynamically(source: Path, target: Path) -> None:
    quantization.quantize_dynamic(onnx.load(source), target, reduce_range=True)


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: list[Feeds]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Feeds | None:
        return next(self.feeds, None)


def quantize_statically(source: Path, target: Path) -> None:
    """Half of the models get Q/DQ pairs around their ops, and half the QLinear ops."""
    as_pairs = len(source.parent.name) % 2 == 0
    quantization.quantize_static(
        onnx.load(source),
        target,
        Calibration(load_feeds(source.parent)[:1]),
        quantization.QuantFormat.QDQ if as_pairs else quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QInt8 if as_pairs else quantization.QuantType.QUInt8,
        per_channel=as_pairs,
        reduce_range=True,
    )


def halve(source: Path, target: Path) -> None:
    onnx.save(float16.convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


TOOLS: dict[str, Callable[[Path, Path], None]] = {
    "optimized": optimize,
    "dynamic": quantize_dynamically,
    "static": quantize_statically,
    "fp16": halve,
}
ROUNDING = {"dynamic", "static", "fp16"}
"""The variants that are meant to give other numbers than the original."""


def ops_of(path: Path) -> list[str]:
    return sorted(node.op_type for node in onnx.load(path).graph.node)


def derive(target: Path) -> None:
    """Writes the variant that `target` names, or beside it the reason that there is none."""
    logging.disable()
    warnings.simplefilter("ignore")
    source = target.with_stem(ORIGINAL)
    try:
        TOOLS[target.stem](source, target)
        if ops_of(target) == ops_of(source):
            raise ValueError("the tool changed no op")
    except Exception as error:
        target.unlink(missing_ok=True)
        target.with_suffix(".error").write_text(str(error))

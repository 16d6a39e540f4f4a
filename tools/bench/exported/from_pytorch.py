"""Exports each model of PyTorch twice: by tracing it to TorchScript, and with Dynamo."""

from functools import partial
from pathlib import Path

import torch

from exported.pytorch_models import MODELS, Model
from exported.store import Feeds, draw_feeds, export_missing
from models import randomize

OPSETS = {"torchscript": [17, 14, 20], "dynamo": [20, 18, 23]}
"""The models take these in turn, as far as they have their ops."""


def export(model: Model, exporter: str, opset: int, path: Path) -> list[Feeds]:
    torch.manual_seed(0)
    feeds = draw_feeds(model.inputs)
    free = {name: one.free_axes() for name, one in model.inputs.items()}
    shapes = tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in free.values())
    settings = (
        {"dynamo": True, "dynamic_shapes": (shapes,), "external_data": False, "verbose": False}
        if exporter == "dynamo"
        else {"dynamo": False, "dynamic_axes": free}
    )
    torch.onnx.export(
        randomize(model.build()).eval(),
        tuple(map(torch.from_numpy, feeds[0].values())),
        str(path),
        input_names=list(model.inputs),
        opset_version=max(opset, model.least_opset),
        **settings,
    )
    return feeds


if __name__ == "__main__":
    torch.set_num_threads(1)
    export_missing(
        {
            f"{exporter}-{name}": partial(export, model, exporter, opsets[turn % len(opsets)])
            for exporter, opsets in OPSETS.items()
            for turn, (name, model) in enumerate(MODELS.items())
        }
    )

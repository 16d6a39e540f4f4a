"""The benchmark suite: how each model is exported, and what it is fed.

Weights are seeded random numbers. Biases, scales and batch statistics are random too, because the
zeros and ones of a fresh network would hide an operand that a compiler dropped.
"""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Feeds = dict[str, npt.NDArray[Any]]

OPSET = 17
TOKENS = 128


def cache_folder() -> Path:
    """Where exported models are kept between runs."""
    return Path(os.environ.get("ONNXC_CACHE", Path.home() / ".cache" / "onnxc")) / "models"


@dataclass(frozen=True)
class Model:
    name: str
    write: Callable[[Path], object]
    """Makes the file. Exporters are imported only when it has to be made."""
    feeds: Callable[[], Feeds]
    output: int = -1
    """The one that is checked."""
    original: "Model | None" = None
    """Of a quantized model: the one in f32."""

    def fed(self, name: str, feeds: Callable[[], Feeds]) -> "Model":
        """The same file, with other inputs."""
        return replace(
            self, name=name, write=lambda path: path.hardlink_to(self.file()), feeds=feeds
        )

    @property
    def path(self) -> Path:
        return cache_folder() / f"{self.name}.onnx"

    def file(self) -> Path:
        """The ONNX file, made on first use."""
        path = self.path
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            self.write(path.with_suffix(".part"))
            path.with_suffix(".part").rename(path)
        return path


def export(module: Any, feeds: Feeds, path: Path, free_axes: dict[str, dict[int, str]]) -> None:
    """`free_axes` are those of each input that stay symbolic in the file."""
    import torch

    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(torch.from_numpy(value) for value in feeds.values()),
            str(path),
            input_names=list(feeds),
            output_names=["output"],
            dynamic_axes=free_axes or None,
            opset_version=OPSET,
            dynamo=False,
        )


def untrained(
    name: str,
    build: Callable[[], Any],
    feeds: Callable[[], Feeds],
    free_axes: dict[int, str] | None = None,
) -> Model:
    def write(path: Path) -> None:
        import torch

        torch.manual_seed(0)
        export(
            randomize(build()),
            feeds(),
            path,
            dict.fromkeys(feeds(), free_axes) if free_axes else {},
        )

    return Model(name, write, feeds)


def randomize(module: Any) -> Any:
    import torch

    with torch.no_grad():
        for name, tensor in module.state_dict().items():
            if name.endswith(("bias", "running_mean")):
                tensor.normal_(0.0, 0.1)
            elif tensor.dim() == 1 and name.endswith(("weight", "running_var")):
                tensor.uniform_(0.6, 1.2)
            elif tensor.is_floating_point() and not tensor.any():
                tensor.normal_(0.0, 0.02)  # Such as the head of a fresh ViT.
            elif tensor.dim() == 4:
                # Keeps the signal alive to the last layer, so that the check sees the first.
                torch.nn.init.kaiming_normal_(tensor, mode="fan_in")
    return module


def mlp() -> Any:
    from torch import nn

    return nn.Sequential(
        nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)
    )


def lstm() -> Any:
    import torch

    class Sequence(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.lstm = torch.nn.LSTM(40, 128, num_layers=2, batch_first=True)

        def forward(self, steps: Any) -> Any:
            return self.lstm(steps)[0]

    return Sequence()


def whisper_encoder() -> Any:
    from transformers import WhisperConfig
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    return WhisperEncoder(WhisperConfig())  # The defaults are those of whisper-tiny.


def vision(architecture: str) -> Any:
    import torchvision

    return torchvision.models.get_model(architecture)


def bert(layers: int, width: int, **settings: int) -> Any:
    import torch
    import transformers

    class Encoder(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            config = transformers.BertConfig(
                num_hidden_layers=layers, hidden_size=width, intermediate_size=4 * width, **settings
            )
            self.bert = transformers.BertModel(config, add_pooling_layer=False)

        def forward(self, input_ids: Any, attention_mask: Any) -> Any:
            return self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state

    return Encoder()


def noise(*shape: int) -> Feeds:
    return {"input": np.random.default_rng(0).standard_normal(shape, dtype=np.float32)}


def tokens(batch: int = 1, length: int = TOKENS) -> Feeds:
    mask = np.ones((batch, length), np.int64)
    mask[:, -5:] = 0
    return {
        "input_ids": np.random.default_rng(0).integers(0, 30522, mask.shape, dtype=np.int64),
        "attention_mask": mask,
    }


image = partial(noise, 1, 3, 224, 224)

SUITE = {
    model.name: model
    for model in (
        untrained("mlp", mlp, partial(noise, 1, 64)),
        untrained("lstm", lstm, partial(noise, 1, 100, 40)),
        untrained("resnet18", partial(vision, "resnet18"), image),
        untrained("resnet50", partial(vision, "resnet50"), image),
        untrained("mobilenetv2", partial(vision, "mobilenet_v2"), image),
        untrained("minilm", partial(bert, 6, 384), tokens, {1: "seq"}),
        untrained("bert-base", partial(bert, 12, 768), tokens, {1: "seq"}),
        untrained("vit-b16", partial(vision, "vit_b_16"), image),
        untrained("whisper-encoder", whisper_encoder, partial(noise, 1, 80, 3000)),
    )
}

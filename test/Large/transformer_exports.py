"""Transformers as PyTorch's exporters spell them, with seeded random weights."""

import runpy
import warnings
from dataclasses import dataclass

import numpy as np

import models
import quantized

EXPORTERS = ["torchscript-14", "torchscript-17", "dynamo"]


def whisper_encoder():
    import torch
    import transformers

    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = transformers.WhisperModel(transformers.WhisperConfig()).encoder

        def forward(self, features):
            return self.encoder(features).last_hidden_state

    return Encoder()


def decoder(kind, **settings):
    import transformers

    config = transformers.AutoConfig.for_model(kind, **settings)
    wrap = runpy.run_path(str(quantized.EXAMPLE / "export.py"))["Decoder"]
    return wrap(transformers.AutoModelForCausalLM.from_config(config))


def llama():
    return decoder(
        "llama",
        vocab_size=8192,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=4,
        num_attention_heads=9,
        num_key_value_heads=3,
    )


def text(batch, seq, past=0, layers=0, positions=False):
    mask = np.ones((batch, past + seq), np.int64)
    mask[-1, :2] = past + seq < 4  # Padding on the left, which leaves some rows nothing to see.
    feeds = {
        "input_ids": np.random.default_rng(0).integers(0, 8192, (batch, seq)),
        "attention_mask": mask,
    }
    if positions:
        feeds["position_ids"] = np.tile(np.arange(past, past + seq), (batch, 1))
    for layer in range(layers):
        for kind in "key", "value":
            random = np.random.default_rng([layer, len(kind)])
            feeds[f"past.{layer}.{kind}"] = random.standard_normal((batch, 3, past, 64), np.float32)
    return feeds


def free_axes(name):
    if name.startswith("past"):
        return {0: "batch", 2: "past"}
    return {"input": {}, "attention_mask": {0: "batch", 1: "total"}}.get(
        name, {0: "batch", 1: "seq"}
    )


@dataclass(frozen=True)
class Transformer:
    build: object
    feeds: list
    """The first is the one that the model is exported with."""
    layers: int
    norms: int
    activations: int
    is_encoder: bool = True

    def file(self, name, exporter):
        path = models.cache_folder() / f"{name}-{exporter}" / "model.onnx"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with warnings.catch_warnings(action="ignore"):
                self.export(exporter, path)
        return path

    def export(self, exporter, path):
        import torch

        torch.manual_seed(0)
        feeds = self.feeds[0]
        has_cache = any(name.startswith("past") for name in feeds)
        axes = {
            name: free_axes(name if has_cache or name == "input" else "input_ids") for name in feeds
        }
        if exporter == "dynamo":
            shapes = list(axes.values())
            # The cache is one argument of `forward`.
            options = {"dynamic_shapes": (*shapes[:3], tuple(shapes[3:])) if has_cache else shapes}
        else:
            options = {"dynamic_axes": axes, "opset_version": int(exporter[-2:]), "dynamo": False}
        torch.onnx.export(
            models.randomize(self.build()).eval(),
            tuple(torch.from_numpy(value) for value in feeds.values()),
            str(path),
            input_names=list(feeds),
            verbose=False,
            **options,
        )


TRANSFORMERS = {
    "minilm": Transformer(lambda: models.bert(6, 384), [text(2, 9), text(3, 70)], 6, 13, 6),
    "bert-base": Transformer(lambda: models.bert(12, 768), [text(2, 9), text(1, 33)], 12, 25, 12),
    "vit-b16": Transformer(lambda: models.vision("vit_b_16"), [models.image()], 12, 25, 12),
    "whisper-encoder": Transformer(whisper_encoder, [models.noise(1, 80, 3000)], 4, 9, 6),
    "gpt2": Transformer(
        lambda: decoder("gpt2"),
        [text(2, 9, positions=True), text(1, 20, positions=True)],
        12,
        25,
        12,
        is_encoder=False,
    ),
    "llama": Transformer(
        llama,
        [text(b, s, p, 4, positions=True) for b, s, p in [(2, 5, 7), (1, 1, 40), (3, 21, 0)]],
        4,
        9,
        4,
        is_encoder=False,
    ),
}

"""Exports a language model from PyTorch, with its KV cache as inputs and outputs.

python export.py model.onnx [HuggingFaceTB/SmolLM2-135M-Instruct]
"""

import sys
import warnings
from typing import Any

import torch
import transformers

DEFAULT = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Decoder(torch.nn.Module):  # type: ignore[misc]
    """Takes its cache as flat inputs, and gives it back after the logits."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any, position_ids: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache()
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, layer)
            # Updating an empty cache would put a concatenation with nothing into the graph.
            cache.layers[layer].keys, cache.layers[layer].values = key, value
        result = self.model(
            input_ids=input_ids,
            attention_mask=attention_mask,
            position_ids=position_ids,
            past_key_values=cache if past else None,
            use_cache=bool(past),
        )
        return result.logits, *(t for layer in cache.layers for t in (layer.keys, layer.values))


def export(path: str, name: str = DEFAULT) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    size = getattr(config, "head_dim", config.hidden_size // config.num_attention_heads)
    caches = [f"{i}.{kind}" for i in range(config.num_hidden_layers) for kind in ("key", "value")]

    batch, past, seq = 2, 7, 5
    inputs = {
        "input_ids": (torch.ones(batch, seq, dtype=torch.long), {1: "seq"}),
        "attention_mask": (torch.ones(batch, past + seq, dtype=torch.long), {1: "total"}),
        "position_ids": (torch.arange(past, past + seq).repeat(batch, 1), {1: "seq"}),
    }
    for cache in caches:
        inputs[f"past_key_values.{cache}"] = (torch.zeros(batch, heads, past, size), {2: "past"})
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Decoder(model).eval(),
            tuple(example for example, _ in inputs.values()),
            path,
            input_names=list(inputs),
            output_names=["logits", *(f"present.{cache}" for cache in caches)],
            dynamic_axes={name: {0: "batch"} | axes for name, (_, axes) in inputs.items()},
            opset_version=17,
            dynamo=False,
        )


if __name__ == "__main__":
    export(*sys.argv[1:])

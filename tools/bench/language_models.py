"""Writes one decoder's weights both as ONNX and as GGUF, in f32 or in Q4_0.

The ONNX graph has the ops that ONNX Runtime's model builder writes for a CPU.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from onnx import TensorProto, helper, numpy_helper, save_model

Array = npt.NDArray[Any]
Weights = Callable[[str, tuple[int, ...]], Array]
"""Gives a tensor by its name in transformers, and its shape."""

BLOCK = 32
POSITIONS = 4096


def trained(source: str) -> Weights:
    import torch
    import transformers

    state = transformers.AutoModel.from_pretrained(source, dtype=torch.float32).state_dict()
    return lambda name, _: np.asarray(state[f"{name}.weight"])


def random_weights(name: str, shape: tuple[int, ...]) -> Array:
    values = np.random.default_rng(list(name.encode())).standard_normal(shape, np.float32)
    return 0.02 * values if shape[1:] else 1 + 0.1 * values


@dataclass(frozen=True)
class Decoder:
    name: str
    source: str | None
    """None for random weights."""
    architecture: str
    layers: int
    width: int
    inner: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    theta: float
    epsilon: float

    def weights(self) -> Weights:
        return trained(self.source) if self.source else random_weights

    def layer_shapes(self) -> dict[str, tuple[int, ...]]:
        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        norms = ("q_norm", "k_norm") if self.architecture == "qwen3" else ()
        return {
            "input_layernorm": (self.width,),
            "self_attn.q_proj": (queries, self.width),
            "self_attn.k_proj": (keys, self.width),
            "self_attn.v_proj": (keys, self.width),
            "self_attn.o_proj": (self.width, queries),
            **{f"self_attn.{norm}": (self.head_size,) for norm in norms},
            "post_attention_layernorm": (self.width,),
            "mlp.gate_proj": (self.inner, self.width),
            "mlp.up_proj": (self.inner, self.width),
            "mlp.down_proj": (self.width, self.inner),
        }


DECODERS = {
    decoder.name: decoder
    for decoder in (
        Decoder(
            "smollm2",
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            "llama",
            layers=30,
            width=576,
            inner=1536,
            heads=9,
            kv_heads=3,
            head_size=64,
            vocabulary=49152,
            theta=1e5,
            epsilon=1e-5,
        ),
        Decoder(
            "qwen3",
            None,
            "qwen3",
            layers=28,
            width=1024,
            inner=3072,
            heads=16,
            kv_heads=8,
            head_size=128,
            vocabulary=151936,
            theta=1e6,
            epsilon=1e-6,
        ),
    )
}


def as_q4_0(matrix: Array) -> Array:
    import gguf

    blocks: Array = gguf.quantize(matrix, gguf.GGMLQuantizationType.Q4_0)
    return blocks


def write_gguf(decoder: Decoder, is_quantized: bool, path: Path) -> None:
    import gguf

    writer = gguf.GGUFWriter(path, decoder.architecture)
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(decoder.vocabulary)
    writer.add_context_length(POSITIONS)
    writer.add_block_count(decoder.layers)
    writer.add_embedding_length(decoder.width)
    writer.add_feed_forward_length(decoder.inner)
    writer.add_head_count(decoder.heads)
    writer.add_head_count_kv(decoder.kv_heads)
    writer.add_key_length(decoder.head_size)
    writer.add_value_length(decoder.head_size)
    writer.add_rope_freq_base(decoder.theta)
    writer.add_layer_norm_rms_eps(decoder.epsilon)

    shapes = {"embed_tokens": (decoder.vocabulary, decoder.width), "norm": (decoder.width,)} | {
        f"layers.{layer}.{name}": shape
        for layer in range(decoder.layers)
        for name, shape in decoder.layer_shapes().items()
    }
    weights = decoder.weights()
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[decoder.architecture.upper()], decoder.layers)
    for name, shape in shapes.items():
        tensor, own = weights(name, shape), names.get_name(f"model.{name}") + ".weight"
        if decoder.architecture == "llama" and name.endswith(("q_proj", "k_proj")):
            # There, the two elements that rotate together are neighbours.
            halves = tensor.reshape(-1, 2, decoder.head_size // 2, decoder.width)
            tensor = halves.swapaxes(1, 2).reshape(shape)
        if is_quantized and tensor.ndim == 2:
            writer.add_tensor(own, as_q4_0(tensor), raw_dtype=gguf.GGMLQuantizationType.Q4_0)
        else:
            writer.add_tensor(own, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class OnnxWriter:
    def __init__(self, decoder: Decoder, is_quantized: bool) -> None:
        self.decoder, self.is_quantized = decoder, is_quantized
        self.weights = decoder.weights()
        self.graph = helper.make_graph([], decoder.name, [], [])

    def constant(self, values: npt.ArrayLike) -> str:
        name = f"w{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def op(self, kind: str, *inputs: str, outputs: list[str] | None = None, **options: Any) -> str:
        domain, _, kind = kind.rpartition(".")
        names = outputs or [f"t{len(self.graph.node)}"]
        self.graph.node.append(helper.make_node(kind, inputs, names, domain=domain, **options))
        return names[0]

    def blocks(self, matrix: Array) -> list[str]:
        """The codes and the scales of Q4_0. A byte there has the codes `i` and `i + 16`."""
        blocks = as_q4_0(matrix).reshape(len(matrix), -1, 2 + BLOCK // 2)
        codes = np.concatenate([blocks[..., 2:] & 15, blocks[..., 2:] >> 4], -1)
        scales = blocks[..., :2].copy().view(np.float16)[..., 0].astype(np.float32)
        return [self.constant(codes[..., ::2] | codes[..., 1::2] << 4), self.constant(scales)]

    def product(
        self, x: str, matrix: Array, blocks: list[str] | None = None, **options: Any
    ) -> str:
        if not self.is_quantized:
            return self.op("MatMul", x, self.constant(matrix.T), **options)
        options |= {"N": len(matrix), "K": matrix.shape[1], "block_size": BLOCK}
        blocks = blocks or self.blocks(matrix)
        return self.op("com.microsoft.MatMulNBits", x, *blocks, accuracy_level=4, **options)

    def norm(self, x: str, scale: Array) -> str:
        epsilon = self.decoder.epsilon
        return self.op("SimplifiedLayerNormalization", x, self.constant(scale), epsilon=epsilon)

    def layer(self, index: int, x: str, shared: list[str]) -> str:
        """`shared` are the lengths and the rotary tables."""
        decoder = self.decoder
        own = {
            name.rpartition(".")[2]: self.weights(f"layers.{index}.{name}", shape)
            for name, shape in decoder.layer_shapes().items()
        }
        normed = self.norm(x, own["input_layernorm"])
        parts = {part: self.product(normed, own[f"{part}_proj"]) for part in "qkv"}
        for part in "qk" if "q_norm" in own else "":
            heads = self.op("Reshape", parts[part], self.constant([0, 0, -1, decoder.head_size]))
            heads = self.norm(heads, own[f"{part}_norm"])
            parts[part] = self.op("Reshape", heads, self.constant([0, 0, -1]))

        caches = [f"{index}.key", f"{index}.value"]
        for ports, prefix, length in (
            (self.graph.input, "past_key_values", "past"),
            (self.graph.output, "present", "total"),
        ):
            shape = [1, decoder.kv_heads, length, decoder.head_size]
            ports.extend(
                helper.make_tensor_value_info(f"{prefix}.{cache}", TensorProto.FLOAT, shape)
                for cache in caches
            )
        mixed = self.op(
            "com.microsoft.GroupQueryAttention",
            *parts.values(),
            *(f"past_key_values.{cache}" for cache in caches),
            *shared,
            outputs=[f"mixed.{index}", *(f"present.{cache}" for cache in caches)],
            num_heads=decoder.heads,
            kv_num_heads=decoder.kv_heads,
            do_rotary=1,
        )
        x = self.op("Add", x, self.product(mixed, own["o_proj"]))
        normed = self.norm(x, own["post_attention_layernorm"])
        gate, up = (self.product(normed, own[name]) for name in ("gate_proj", "up_proj"))
        gated = self.op("Mul", self.op("Mul", gate, self.op("Sigmoid", gate)), up)
        return self.op("Add", x, self.product(gated, own["down_proj"]))

    def write(self, path: Path) -> None:
        decoder = self.decoder
        for name, length in ("input_ids", "seq"), ("attention_mask", "total"):
            port = helper.make_tensor_value_info(name, TensorProto.INT64, [1, length])
            self.graph.input.append(port)
        shape = [1, "seq", decoder.vocabulary]
        self.graph.output.append(helper.make_tensor_value_info("logits", TensorProto.FLOAT, shape))

        one = self.constant([1])
        counts = self.op("Sub", self.op("ReduceSum", "attention_mask", one, keepdims=0), one)
        total = self.op("Gather", self.op("Shape", "attention_mask"), self.constant(1))
        rates = decoder.theta ** -np.arange(0, 1, 2 / decoder.head_size)
        angles = np.outer(np.arange(POSITIONS), rates)
        shared = [self.op("Cast", length, to=TensorProto.INT32) for length in (counts, total)]
        shared += [self.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]

        table = self.weights("embed_tokens", (decoder.vocabulary, decoder.width))
        tied = self.blocks(table) if self.is_quantized else None
        if tied:
            codes = self.op("Reshape", tied[0], self.constant([decoder.vocabulary, -1]))
            lookup = "com.microsoft.GatherBlockQuantized"
            x = self.op(lookup, codes, "input_ids", tied[1], block_size=BLOCK)
        else:
            x = self.op("Gather", self.constant(table), "input_ids")
        for index in range(decoder.layers):
            x = self.layer(index, x, shared)
        x = self.norm(x, self.weights("norm", (decoder.width,)))
        self.product(x, table, tied, outputs=["logits"])

        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(helper.make_graph([], "", [], []), opset_imports=opsets)
        model.ir_version = 10
        model.graph.CopyFrom(self.graph)
        save_model(model, path, save_as_external_data=True, location=f"{path.stem}.data")

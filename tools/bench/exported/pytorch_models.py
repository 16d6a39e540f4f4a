"""Published architectures at a tiny size, and the code that people write around them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torchvision
import transformers
from torch import nn
from torch.nn import functional

from exported.store import Input, floats, fractions, indices, padding_mask


class Network(nn.Module):  # type: ignore[misc]
    """A function of some layers and then the inputs."""

    def __init__(self, apply: Callable[..., Any], *layers: Any) -> None:
        super().__init__()
        self.function = apply
        self.layers = nn.ModuleList(layers)

    def forward(self, *inputs: Any) -> Any:
        return self.function(*self.layers, *inputs)


@dataclass(frozen=True)
class Model:
    build: Callable[[], Network]
    inputs: dict[str, Input]
    least_opset: int


MODELS: dict[str, Model] = {}


def network(
    layers: Callable[[], list[Any]] = list, least_opset: int = 0, **inputs: Input
) -> Callable[[Callable[..., Any]], None]:
    """Declares a model by a function that takes the layers and then the inputs."""

    def declare(apply: Callable[..., Any]) -> None:
        name = apply.__name__.replace("_", "-")
        MODELS[name] = Model(lambda: Network(apply, *layers()), inputs, least_opset)

    return declare


def stack(x: Input) -> Callable[[Callable[[], list[Any]]], None]:
    """Declares a model by a function that lists its layers."""

    def declare(layers: Callable[[], list[Any]]) -> None:
        MODELS[layers.__name__.replace("_", "-")] = Model(
            lambda: Network(lambda body, x: body(x), nn.Sequential(*layers())), {"x": x}, 0
        )

    return declare


IMAGE = floats("batch", 3, 16, 16)
ANY_IMAGE = floats("batch", 3, "height", "width")
SERIES = floats("batch", "steps", 8)
TOKENS = indices(40, "batch", "steps")
TEXT = {"input_ids": TOKENS, "attention_mask": padding_mask("batch", "steps")}

# Transformers

TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
WORDS = {"vocab_size": 40, "pad_token_id": 0, "use_cache": False}


def published(name: str, head: str, inputs: dict[str, Input], **settings: Any) -> None:
    """Declares a model of Hugging Face, whose first output is kept."""

    def build() -> Network:
        config = transformers.AutoConfig.for_model(name, **settings)
        model = getattr(transformers, f"AutoModel{head}").from_config(config)
        return Network(lambda body, *xs: body(**dict(zip(inputs, xs, strict=True)))[0], model)

    MODELS[name] = Model(build, inputs, 0)


def language(name: str, head: str, inputs: dict[str, Input] = TEXT, **settings: Any) -> None:
    published(name, head, inputs, **TINY, **WORDS, **settings)


language("bert", "ForSequenceClassification", intermediate_size=32)
language("deberta-v2", "", intermediate_size=32, relative_attention=True, position_buckets=8)
language("gpt2", "ForCausalLM")
language("llama", "ForCausalLM", intermediate_size=32, num_key_value_heads=1)
language("bloom", "ForCausalLM")
language("mpnet", "ForMaskedLM", intermediate_size=32)
language("t5", "ForTextEncoding", d_ff=32, d_kv=8, attn_implementation="eager")
language(
    "gemma2",
    "",
    intermediate_size=32,
    num_key_value_heads=1,
    head_dim=8,
    sliding_window=4,
    attn_implementation="eager",
)
PIXELS = {"pixel_values": IMAGE}
published(
    "vit",
    "ForImageClassification",
    PIXELS,
    **TINY,
    intermediate_size=32,
    image_size=16,
    patch_size=4,
)
published("convnext", "", PIXELS, num_stages=2, hidden_sizes=[8, 16], depths=[1, 1])
published(
    "wav2vec2",
    "ForCTC",
    {"input_values": floats("batch", 200)},
    **TINY,
    intermediate_size=32,
    conv_dim=[8, 8],
    conv_stride=[5, 2],
    conv_kernel=[10, 3],
    num_conv_pos_embeddings=8,
    num_conv_pos_embedding_groups=2,
)


@network(
    lambda: [nn.TransformerDecoderLayer(8, 2, 16, batch_first=True)],
    x=SERIES,
    memory=floats("batch", "other", 8),
)
def decoder_layer(layer: Any, x: Any, memory: Any) -> Any:
    later = torch.full((x.size(1), x.size(1)), -torch.inf).triu(1)
    return layer(x, memory, tgt_mask=later)


@network(lambda: [nn.Linear(8, 24)], x=SERIES, past=floats(2, "batch", 2, "other", 4))
def cached_attention(project: Any, x: Any, past: Any) -> Any:
    q, k, v = project(x).unflatten(-1, (3, 2, 4)).permute(2, 0, 3, 1, 4).unbind(0)
    k, v = torch.cat([past[0], k], 2), torch.cat([past[1], v], 2)
    y = functional.scaled_dot_product_attention(q, k, v)
    return y.transpose(1, 2).flatten(2), torch.stack([k, v])


@network(lambda: [nn.Linear(8, 4), nn.Linear(8, 32)], x=SERIES)
def experts(router: Any, layers: Any, x: Any) -> Any:
    weights, chosen = router(x).softmax(-1).topk(2)
    gates = torch.zeros_like(x[..., :4]).scatter(-1, chosen, weights)
    return torch.einsum("bse,bsed->bsd", gates, functional.silu(layers(x)).unflatten(-1, (4, 8)))


@network(lambda: [nn.Linear(8, 8), nn.LayerNorm(8, bias=False)], x=SERIES)
def linear_attention(project: Any, norm: Any, x: Any) -> Any:
    keys = functional.elu(project(norm(x))) + 1
    states = (keys.unsqueeze(-1) * x.unsqueeze(-2)).cumsum(1)
    return torch.einsum("...k,...kv->...v", keys, states) / keys.cumsum(1).sum(-1, keepdim=True)


# Vision


@stack(ANY_IMAGE)
def resnet() -> list[Any]:
    stem = [nn.Conv2d(3, 8, 7, 2, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    block = torchvision.models.resnet.BasicBlock(8, 8)
    return [*stem, block, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)]


@stack(ANY_IMAGE)
def mobilenet() -> list[Any]:
    family = torchvision.models.mobilenetv3
    settings = family.InvertedResidualConfig(8, 5, 16, 8, True, "HS", 1, 1, 1.0)
    return [nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU6(), family.InvertedResidual(settings, nn.BatchNorm2d)]


@stack(IMAGE)
def shufflenet() -> list[Any]:
    block = torchvision.models.shufflenetv2.InvertedResidual
    return [block(3, 8, 2), block(8, 8, 1), nn.AvgPool2d(3, 2, ceil_mode=True)]


@stack(IMAGE)
def squeezenet() -> list[Any]:
    stem = [nn.Conv2d(3, 8, 3), nn.LocalResponseNorm(3), nn.MaxPool2d(3, 2, ceil_mode=True)]
    return [*stem, torchvision.models.squeezenet.Fire(8, 4, 4, 4), nn.LPPool2d(2, 2)]


@stack(floats(1, 6, 6, 8))
def swin() -> list[Any]:
    family = torchvision.models.swin_transformer
    return [family.SwinTransformerBlock(8, 2, [4, 4], [2, 2]), family.PatchMerging(8)]


@stack(ANY_IMAGE)
def style_transfer() -> list[Any]:
    down = [nn.ReflectionPad2d(1), nn.Conv2d(3, 8, 3, 2), nn.InstanceNorm2d(8, affine=True)]
    return [*down, nn.PReLU(8), nn.Conv2d(8, 12, 3, padding="same"), nn.PixelShuffle(2), nn.Tanh()]


@stack(floats("batch", 2, 4, 8, 8))
def video() -> list[Any]:
    down = [nn.Conv3d(2, 4, 3, padding=1), nn.BatchNorm3d(4), nn.ELU(), nn.MaxPool3d((1, 2, 2))]
    return [*down, nn.ConvTranspose3d(4, 2, 2, 2), nn.Upsample(scale_factor=2, mode="trilinear")]


@network(
    lambda: [
        nn.Conv2d(3, 8, 3, 2, 1),
        nn.GroupNorm(2, 8),
        nn.Linear(8, 8),
        nn.ConvTranspose2d(8, 3, 4, 2, 1),
    ],
    x=ANY_IMAGE,
    time=fractions("batch"),
)
def diffusion(down: Any, norm: Any, embed: Any, up: Any, x: Any, time: Any) -> Any:
    angles = 10 * time[:, None] * torch.exp(-torch.arange(4.0))
    shift = embed(torch.cat([angles.sin(), angles.cos()], 1))[..., None, None]
    return x - up(functional.silu(norm(down(x) + shift)))


@network(lambda: [nn.Conv2d(3, 4, 3, 2, 1), nn.Conv2d(4, 4, 3, 2, 1)], x=ANY_IMAGE)
def segmentation(first: Any, second: Any, x: Any) -> Any:
    fine = first(x)
    coarse = functional.interpolate(
        second(fine), scale_factor=2, mode="bilinear", align_corners=True
    )
    y = functional.interpolate(fine + coarse, x.shape[2:], mode="bicubic")
    return y.log_softmax(1), functional.interpolate(fine, scale_factor=1.5, mode="nearest")


@network(lambda: [nn.Conv2d(3, 14, 4, 4)], x=ANY_IMAGE)
def yolo_head(conv: Any, x: Any) -> Any:
    y = conv(x).unflatten(1, (2, 7)).permute(0, 1, 3, 4, 2).sigmoid()
    rows, columns = torch.meshgrid(torch.arange(y.size(2)), torch.arange(y.size(3)), indexing="ij")
    y[..., :2] = (y[..., :2] * 2 + torch.stack([columns, rows], -1)) * 4
    y[..., 2:4] = (y[..., 2:4] * 2) ** 2
    return y.flatten(1, 3)


@network(least_opset=16, x=floats(1, 3, 16, 16), corners=fractions(20, 2), scores=fractions(20))
def region_proposals(x: Any, corners: Any, scores: Any) -> Any:
    boxes = torch.cat([corners * 8, corners * 8 + 6], 1)
    boxes = boxes[torchvision.ops.nms(boxes, scores, 0.4)]
    regions = functional.pad(boxes, (1, 0))
    return boxes, torchvision.ops.roi_align(x, regions, 3, sampling_ratio=2, aligned=True)


@network(least_opset=20, x=IMAGE, theta=floats("batch", 2, 3))
def spatial_transformer(x: Any, theta: Any) -> Any:
    grid = functional.affine_grid(theta, [x.size(0), 3, 8, 8], align_corners=False)
    return functional.grid_sample(x, grid, padding_mode="border", align_corners=False)


@network(lambda: [nn.Linear(12, 12)], least_opset=18, x=IMAGE)
def unfolded_patches(mix: Any, x: Any) -> Any:
    patches = mix(functional.unfold(x, 2, stride=2).transpose(1, 2)).transpose(1, 2)
    return functional.fold(patches, (16, 16), 2, stride=2).flip(3).roll(2, 2)


# Sequences and sound


@network(
    lambda: [nn.Embedding(40, 8), nn.LSTM(8, 6, 2, batch_first=True, bidirectional=True)], x=TOKENS
)
def lstm_tagger(embed: Any, lstm: Any, x: Any) -> Any:
    y, (hidden, _) = lstm(embed(x))
    return y.log_softmax(-1), hidden[-1]


@network(
    lambda: [nn.GRU(8, 6, batch_first=True)], x=floats("batch", 5, 8), state=floats(1, "batch", 6)
)
def streaming_gru(gru: Any, x: Any, state: Any) -> Any:
    return gru(x, state)


@network(lambda: [nn.LSTMCell(8, 4)], x=floats("batch", 3, 8))
def unrolled_cell(cell: Any, x: Any) -> Any:
    state = x.new_zeros(x.size(0), 4), x.new_zeros(x.size(0), 4)
    for step in x.unbind(1):
        state = cell(step, state)
    return state


@stack(floats("batch", 8, "steps"))
def vocoder() -> list[Any]:
    up = nn.utils.parametrizations.weight_norm(nn.ConvTranspose1d(8, 8, 8, 4, 2))
    dilated = nn.Conv1d(4, 4, 3, dilation=3, padding=3, padding_mode="replicate")
    return [up, nn.LeakyReLU(0.1), nn.GLU(1), dilated, nn.Mish(), nn.AvgPool1d(2, 2, 1)]


@network(lambda: [nn.Linear(17, 6)], least_opset=17, x=floats("batch", 128))
def spectrogram(mel: Any, x: Any) -> Any:
    bins = torch.stft(x, 32, 16, window=torch.hann_window(32), return_complex=False)
    return mel(bins.square().sum(-1).clamp(min=1e-3).log10().transpose(1, 2))


@network(x=SERIES, mask=padding_mask("batch", "steps"))
def sentence_pooling(x: Any, mask: Any) -> Any:
    weights = mask.unsqueeze(-1).expand_as(x).float()
    mean = functional.normalize((x * weights).sum(1) / weights.sum(1).clamp(min=1e-9))
    last = x[torch.arange(x.size(0)), mask.sum(1) - 1]
    return mean, last, x.masked_fill(weights == 0, -torch.inf).amax(1), x.std(1)


@network(logits=floats("batch", 30))
def nucleus_filter(logits: Any) -> Any:
    ordered, order = logits.sort(descending=True)
    dropped = ordered.softmax(-1).cumsum(-1) > 0.8
    return logits.scatter(1, order, torch.where(dropped, -100.0, ordered)), logits.argmax(-1)


# Tables, graphs and points


@stack(floats("batch", 10))
def mlp() -> list[Any]:
    activations = [nn.SELU(), nn.Softplus(), nn.GELU("tanh"), nn.CELU(), nn.Hardtanh()]
    hidden = [layer for one in activations for layer in (nn.Linear(10, 10), one)]
    return [nn.BatchNorm1d(10), *hidden, nn.Dropout(), nn.LayerNorm(10), nn.LogSigmoid()]


@network(
    lambda: [nn.EmbeddingBag(40, 8), nn.Linear(4, 8)],
    items=indices(40, "batch", 5),
    dense=floats("batch", 4),
)
def recommender(bag: Any, project: Any, items: Any, dense: Any) -> Any:
    features = torch.stack([bag(items), project(dense)], 1)
    return (features @ features.transpose(1, 2)).tril().flatten(1), functional.one_hot(
        items % 3, 3
    ).sum(1)


@network(lambda: [nn.Linear(8, 8)], least_opset=16, x=floats(10, 8), edges=indices(10, 2, "steps"))
def graph_convolution(mix: Any, x: Any, edges: Any) -> Any:
    source, target = edges
    messages = mix(x).index_select(0, source)
    return x.scatter_add(0, target[:, None].expand_as(messages), messages).relu()


@network(points=floats("batch", 12, 3), centres=floats("batch", 4, 3))
def point_groups(points: Any, centres: Any) -> Any:
    distances, nearest = (centres[:, :, None] - points[:, None]).norm(dim=-1).topk(3, largest=False)
    grouped = points.gather(1, nearest.flatten(1)[..., None].repeat(1, 1, 3))
    return distances, torch.atan2(grouped[..., 0], grouped[..., 1]), grouped.norm(dim=-1)


@network(x=floats("steps", 6))
def confident_rows(x: Any) -> Any:
    scores, labels = x.max(1)
    keep = scores > 1
    return x[keep], labels[keep], keep.nonzero(), x.repeat_interleave(2, 0)[1::3]


@network(logits=floats("batch", 6), labels=indices(6, "batch"))
def losses(logits: Any, labels: Any) -> Any:
    entropy = functional.cross_entropy(logits, labels, ignore_index=5, reduction="none")
    return entropy, logits.logsumexp(1), functional.cosine_similarity(logits, logits.flip(1))


@network(x=floats("steps", 6), at=indices(6, "steps"))
def assignments(x: Any, at: Any) -> Any:
    y = x.clone()
    y[torch.arange(x.size(0)), at] = 0.5
    y[y < -1] = -1.0
    y[1:, ::2] += x[:-1, 1::2]
    return y, torch.div(at - 3, 2, rounding_mode="floor"), x.diff(dim=0), x.prod(1), x.fmod(0.7)


@network(lambda: [nn.Embedding(12, 4)], x=floats("batch", 4, "steps"))
def vector_quantizer(codebook: Any, x: Any) -> Any:
    rows = x.transpose(1, 2).reshape(-1, 4)
    codes = (codebook.weight.square().sum(1) - 2 * rows @ codebook.weight.T).argmin(1)
    first, second = codebook(codes).view(x.size(0), -1, 4).chunk(2, -1)
    return codes, functional.pad(first * second, (0, 0, 1, 2), "circular"), x.var((0, 2))


@network(lambda: [nn.Conv2d(3, 4, 3, padding=1)], x=IMAGE)
def segnet(conv: Any, x: Any) -> Any:
    pooled, where = functional.max_pool2d(conv(x), 2, return_indices=True)
    y = functional.max_unpool2d(pooled.relu(), where, 2)
    return functional.pixel_unshuffle(y, 2), functional.adaptive_avg_pool2d(y, 4), where


@network(
    lambda: [nn.Conv2d(3, 4, 3), nn.RNN(4, 5, nonlinearity="relu")],
    x=floats("batch", 3, 8, "width"),
)
def text_recognizer(conv: Any, rnn: Any, x: Any) -> Any:
    columns = functional.max_pool2d(conv(x), (6, 1)).squeeze(2).permute(2, 0, 1)
    return rnn(columns)[0].softmax(2)

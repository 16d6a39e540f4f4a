"""Architectures from vision, speech and text, at their usual sizes, with random weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

from models import Feeds, Model, noise, tokens, untrained

SAMPLES_PER_SECOND = 16000


def first_output(module: Any, names: list[str] | None = None) -> Any:
    """Wraps a module that gives a dict or a tuple, or takes its inputs by these names."""
    import torch

    class FirstOutput(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = module

        def forward(self, *inputs: Any) -> Any:
            named = dict(zip(names, inputs, strict=True)) if names else {}
            result = self.model(**named) if names else self.model(*inputs)
            return next(iter(result.values())) if isinstance(result, dict) else result

    return FirstOutput()


def picture(side: int = 224) -> Callable[[], Feeds]:
    return partial(noise, 1, 3, side, side)


def from_torchvision(name: str, side: int = 224, **settings: Any) -> Model:
    def build() -> Any:
        import torchvision

        return first_output(torchvision.models.get_model(name, **settings))

    return untrained(name, build, picture(side))


def from_timm(name: str, side: int = 224) -> Model:
    def build() -> Any:
        import timm

        return timm.create_model(name)

    return untrained(name, build, picture(side))


def from_transformers(
    name: str,
    kind: str,
    feeds: Callable[[], Feeds],
    free_axes: dict[int, str] | None = None,
    **settings: Any,
) -> Model:
    def build() -> Any:
        import transformers

        model = getattr(transformers, kind)
        names = list(feeds())
        return first_output(model(model.config_class(**settings)), names if names[1:] else None)

    return untrained(name, build, feeds, free_axes)


def part(
    name: str, kind: str, member: str, feeds: Callable[[], Feeds], free_axes: dict[int, str] | None
) -> Model:
    """The encoder or the decoder of a model with default settings."""

    def build() -> Any:
        import transformers

        model = getattr(transformers, kind)
        return first_output(getattr(model(model.config_class()), member))

    return untrained(name, build, feeds, free_axes)


def text(name: str, kind: str, **settings: Any) -> Model:
    return from_transformers(name, kind, tokens, {1: "seq"}, **settings)


def speech(name: str, kind: str, seconds: int = 3, **settings: Any) -> Model:
    sound = partial(noise, 1, seconds * SAMPLES_PER_SECOND)
    return from_transformers(name, kind, sound, {1: "samples"}, **settings)


def layers(count: int, width: int, heads: int) -> dict[str, Any]:
    return {
        "num_hidden_layers": count,
        "hidden_size": width,
        "num_attention_heads": heads,
        "intermediate_size": 4 * width,
    }


FIRST_DOZEN = (
    from_torchvision("mobilenet_v3_large"),
    from_torchvision("shufflenet_v2_x1_0"),
    from_torchvision("inception_v3", 299, aux_logits=False, init_weights=False),
    from_torchvision("deeplabv3_mobilenet_v3_large", 512, weights_backbone=None),
    from_timm("mobilevit_xs", 256),
    from_transformers("segformer", "SegformerForSemanticSegmentation", picture(512)),
    speech("wav2vec2", "Wav2Vec2ForCTC"),
    speech("conformer", "Wav2Vec2ConformerForCTC", **layers(8, 256, 4), vocab_size=32),
    from_transformers("hifigan", "SpeechT5HifiGan", partial(noise, 1, 64, 80), {1: "frames"}),
    text(
        "deberta",
        "DebertaV2Model",
        **layers(12, 384, 6),
        vocab_size=30522,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        position_biased_input=False,
    ),
    text("mobilebert", "MobileBertModel"),
    text("distilgpt2", "GPT2Model", n_layer=6, use_cache=False),
)

SECOND_DOZEN = (
    from_torchvision("mnasnet1_0"),
    from_timm("ghostnet_100"),
    from_torchvision("resnext50_32x4d"),
    from_torchvision("squeezenet1_1"),
    from_timm("levit_128"),
    from_timm("mixer_s16_224"),
    speech("sew", "SEWForCTC", **layers(12, 512, 8)),
    speech("wavlm", "WavLMModel", **layers(6, 768, 12)),
    from_transformers(
        "ast", "ASTModel", partial(noise, 1, 512, 128), **layers(12, 192, 3), max_length=512
    ),
    text("albert", "AlbertModel", **layers(6, 768, 12), vocab_size=30522),
    text("convbert", "ConvBertModel", **layers(12, 256, 4), embedding_size=128),
    text("roformer", "RoFormerModel", **layers(6, 384, 6), vocab_size=30522),
)

THIRD_DOZEN = (
    from_torchvision("googlenet", aux_logits=False, init_weights=False),
    from_timm("hrnet_w18_small"),
    from_timm("poolformer_s12"),
    from_timm("rexnet_100"),
    from_timm("edgenext_small", 256),
    from_timm("deit_tiny_patch16_224"),
    part("speech2text", "Speech2TextModel", "encoder", partial(noise, 1, 400, 80), {1: "frames"}),
    from_transformers(
        "w2v-bert",
        "Wav2Vec2BertModel",
        partial(noise, 1, 150, 160),
        {1: "frames"},
        **layers(6, 512, 8),
        output_hidden_size=512,
    ),
    part("encodec", "EncodecModel", "decoder", partial(noise, 1, 128, 75), None),
    text("electra", "ElectraModel"),
    text("squeezebert", "SqueezeBertModel", num_hidden_layers=6),
    text("mpnet", "MPNetModel", **layers(6, 384, 12)),
)

ARCHITECTURES = {model.name: model for model in FIRST_DOZEN + SECOND_DOZEN + THIRD_DOZEN}

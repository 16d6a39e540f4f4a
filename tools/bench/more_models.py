"""Other sizes and other architectures than the suite's, to show that its speed is general."""

from functools import partial
from typing import Any

from models import SUITE, bert, image, noise, tokens, untrained, vision


def distilbert() -> Any:
    import torch
    import transformers

    class Encoder(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = transformers.DistilBertModel(transformers.DistilBertConfig())

        def forward(self, input_ids: Any, attention_mask: Any) -> Any:
            return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state

    return Encoder()


def unet(width: int = 32, levels: int = 4) -> Any:
    import torch
    from torch import nn

    def block(before: int, after: int) -> Any:
        return nn.Sequential(
            *(
                layer
                for channels in (before, after)
                for layer in (
                    nn.Conv2d(channels, after, 3, padding=1),
                    nn.BatchNorm2d(after),
                    nn.ReLU(),
                )
            )
        )

    class Level(nn.Module):  # type: ignore[misc]
        def __init__(self, before: int, own: int, below: int) -> None:
            super().__init__()
            self.down = block(before, own)
            self.inner = nn.Sequential(
                nn.MaxPool2d(2),
                Level(own, 2 * own, below - 1) if below else block(own, 2 * own),
                nn.ConvTranspose2d(2 * own, own, 2, stride=2),
            )
            self.up = block(2 * own, own)

        def forward(self, x: Any) -> Any:
            skip = self.down(x)
            return self.up(torch.cat([skip, self.inner(skip)], 1))

    return nn.Sequential(Level(3, width, levels - 1), nn.Conv2d(width, 1, 1), nn.Sigmoid())


images = partial(noise, 8, 3, 224, 224)

MORE_MODELS = {
    model.name: model
    for model in (
        untrained("resnet50-batch8", partial(vision, "resnet50"), images),
        untrained("mobilenetv2-batch8", partial(vision, "mobilenet_v2"), images),
        untrained("minilm-batch8", partial(bert, 6, 384), partial(tokens, 8), {1: "seq"}),
        *(
            SUITE[name].fed(f"{name}-{length}", partial(tokens, 1, length))
            for name in ("minilm", "bert-base")
            for length in (16, 512)
        ),
        *(
            untrained(name, partial(vision, name), image)
            for name in (
                "efficientnet_b0",
                "convnext_tiny",
                "densenet121",
                "regnet_y_800mf",
                "swin_t",
            )
        ),
        untrained("unet", unet, partial(noise, 1, 3, 256, 256), {2: "height", 3: "width"}),
        untrained("distilbert", distilbert, tokens, {1: "seq"}),
    )
}

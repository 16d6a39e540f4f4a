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
        untrained("distilbert", distilbert, tokens, {1: "seq"}),
    )
}

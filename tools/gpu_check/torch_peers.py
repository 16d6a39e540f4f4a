"""The timed cases in eager PyTorch, in f16 and with random weights. They need only torch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn


class Residual(nn.Module):  # type: ignore[misc]
    """A block of ResNet-18, with its batch norms folded as they are in the ONNX file."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(before, after, 3, after // before, 1)
        self.second = nn.Conv2d(after, after, 3, 1, 1)
        self.skip = nn.Identity() if before == after else nn.Conv2d(before, after, 1, 2)

    def forward(self, x: Any) -> Any:
        return (self.second(self.first(x).relu_()) + self.skip(x)).relu_()


def resnet18() -> Any:
    layers = [nn.Conv2d(3, 64, 7, 2, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    for width in 64, 128, 256, 512:
        layers += [Residual(max(width // 2, 64), width), Residual(width, width)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


def minilm() -> Any:
    layer = nn.TransformerEncoderLayer(384, 12, 1536, activation="gelu", batch_first=True)
    return nn.Sequential(
        nn.Embedding(2048, 384), nn.LayerNorm(384), nn.TransformerEncoder(layer, 6)
    )


def prepare(case: str, inputs: list[Any]) -> Callable[[], None]:
    """Like a run of onnxc, a call returns when the GPU is done."""
    tensors = [torch.from_numpy(array).cuda() for array in inputs]
    tensors = [tensor.half() if tensor.is_floating_point() else tensor for tensor in tensors]
    torch.backends.cudnn.benchmark = True
    if case in ("matmul", "attention"):
        function = torch.matmul if case == "matmul" else nn.functional.scaled_dot_product_attention
    else:
        function = {"resnet18": resnet18, "minilm": minilm}[case]().eval().half().cuda()
        tensors = tensors[:1]

    def run() -> None:
        with torch.inference_mode():
            function(*tensors)
        torch.cuda.synchronize()

    return run

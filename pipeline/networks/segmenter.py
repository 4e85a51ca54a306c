"""The one architecture behind every map: a trimmed ResNet-18 encoder and a light decoder.

Its layers are made elsewhere: of floats to train it, and of integers to run it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.networks.designs import Design


@dataclass(frozen=True)
class Convolution:
    """A layer takes its input and perhaps an addend, which joins the sum before that is rectified."""

    inputs: int
    outputs: int
    kernel: int = 3
    stride: int = 1
    gives: Literal["rectified", "addend", "logits"] = "rectified"
    normed: bool = True  # in training
    is_first: bool = False


type MakeLayer = Callable[[Convolution], nn.Module]


class Residual(nn.Module):
    def __init__(self, layer: MakeLayer, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = layer(Convolution(inputs, outputs, stride=stride))
        self.second = layer(Convolution(outputs, outputs))
        self.shortcut = layer(Convolution(inputs, outputs, 1, stride, "addend")) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.second(self.first(x), self.shortcut(x))
        return output


class Merge(nn.Module):
    """One decoder level: coarse features, enlarged, joined with the encoder's."""

    def __init__(self, layer: MakeLayer, coarse: int, skip: int, outputs: int) -> None:
        super().__init__()
        self.coarse = layer(Convolution(coarse, outputs, 1, gives="addend", normed=False))
        self.skip = layer(Convolution(skip, outputs, 1, normed=False))
        self.mix = layer(Convolution(outputs, outputs))

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        enlarged = F.interpolate(self.coarse(coarse), size=skip.shape[2:], mode="nearest")
        output: Tensor = self.mix(self.skip(skip, enlarged))
        return output


class Segmenter(nn.Module):
    """Flattened views to logits: maps (n, maps, rows, columns) and whole-picture classes (n, classes)."""

    def __init__(self, design: Design, layer: MakeLayer) -> None:
        super().__init__()
        skips = [64, 64, 128, 256] + [128] * design.context_levels
        widths = [16, 48, 64, 96] + [128] * design.context_levels
        self.stem = layer(Convolution(3, 64, 7, 2, is_first=True))
        down = range(len(skips) - 1)
        self.encoder = nn.ModuleList(Residual(layer, skips[i], skips[i + 1], 2 if i else 1) for i in down)
        up = range(len(skips) - 2, -1 if design.stride == 2 else 0, -1)
        self.decoder = nn.ModuleList(Merge(layer, widths[i + 1], skips[i], widths[i]) for i in up)
        self.subpixels = design.stride == 2
        self.head = layer(
            Convolution(widths[up[-1]], design.maps * (4 if self.subpixels else 1), gives="logits", normed=False)
        )
        self.classifier = nn.Linear(128, design.classes) if design.classes else None

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        skips = [self.stem(x)]
        x = torch.maximum(skips[0][:, :, ::2], skips[0][:, :, 1::2])  # torch cannot pool bytes
        x = torch.maximum(x[..., ::2], x[..., 1::2])
        for level in self.encoder:
            x = level(x)
            skips.append(x)
        deepest, classes = skips.pop(), x.new_empty((len(x), 0))
        if self.classifier:
            classes = self.classifier(deepest.mean(dim=(2, 3), dtype=self.classifier.weight.dtype))
        for level in self.decoder:
            x = level(x, skips.pop())
        maps = self.head(x).float()
        return _shuffled(maps) if self.subpixels else maps.contiguous(), classes


def _shuffled(maps: Tensor) -> Tensor:
    """`F.pixel_shuffle` by 2, contiguous. Moving two neighbours as one complex number is four times as fast."""
    pairs = torch.unflatten(maps.contiguous(memory_format=torch.channels_last), 1, (-1, 2, 2)).permute(0, 1, 4, 2, 5, 3)
    return torch.view_as_real(torch.view_as_complex(pairs).contiguous()).flatten(4).flatten(2, 3)

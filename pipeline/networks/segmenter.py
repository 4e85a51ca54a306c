"""The one architecture behind every map: a trimmed ResNet-18 encoder and a light decoder."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SIDE_MULTIPLE = 32
LESION_BIAS = 5  # taken off the lesion logits: lesions are rare, and training starts from that


@dataclass(frozen=True)
class Design:
    name: str
    maps: int
    stride: int  # of the decoder's last level: 2 gives maps at the input's size, 4 at a quarter of it
    cell: int  # illumination is estimated on a grid this coarse, in pixels
    even_contrast: bool
    context_levels: int  # levels below the encoder's last, each halving again
    classes: int = 0
    keeps_level: bool = False  # the picture is grey, and its last channel holds its brightness about 128


VESSELS = Design("vessels", maps=3, stride=2, cell=16, even_contrast=True, context_levels=1)
LANDMARKS = Design("landmarks", maps=4, stride=4, cell=16, even_contrast=True, context_levels=2, classes=6)
LESIONS = Design("lesions", maps=4, stride=2, cell=32, even_contrast=False, context_levels=1)
ANGIOGRAMS = Design("angiograms", maps=3, stride=2, cell=32, even_contrast=True, context_levels=1, keeps_level=True)


def _local_mean(values: Tensor, coverage: Tensor, cell: int) -> Tensor:
    """A smooth mean over the field alone. `values` is zero outside it; `coverage` is its share of each cell."""
    small = torch.cat([F.avg_pool2d(values, cell), coverage], dim=1)
    for _ in range(2):
        small = F.avg_pool2d(small, 3, stride=1, padding=1)
    return small[:, :-1] / (small[:, -1:] + 1e-6)


def flatten_illumination(views: Tensor, design: Design) -> Tensor:
    """From uint8 (n, rows, columns, 3), zero outside the field, to each channel's contrast with its surroundings.

    A ratio cancels the camera's colour balance, exposure and shading.
    """

    def enlarge(small: Tensor) -> Tensor:
        small = small.contiguous(memory_format=torch.channels_last)
        return F.interpolate(small, scale_factor=design.cell, mode="bilinear")

    values = views.permute(0, 3, 1, 2).float()
    inside = values[:, :1].sign()
    level = (values[:, 2:] - 128) * inside / 32 if design.keeps_level else None
    if level is not None:
        values = values[:, :2]
    coverage = F.avg_pool2d(inside, design.cell)
    background = _local_mean(values, coverage, design.cell)
    gain = 8 / (background + 0.25 * background.mean(dim=1, keepdim=True) + 8)
    contrast = (values - enlarge(background)).mul_(inside)
    if design.even_contrast:
        spread = _local_mean(contrast[:, 1:2].abs(), coverage, design.cell) * gain[:, 1:2]
        gain = gain * 0.8 / (spread + 0.1)
    contrast = contrast.mul_(enlarge(gain)).clamp_(-8, 8)
    return contrast if level is None else torch.cat([contrast, level], dim=1)


class ConvNorm(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, groups: int = 1) -> None:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = ConvNorm(inputs, outputs, stride=stride)
        self.second = ConvNorm(outputs, outputs)
        self.shortcut = ConvNorm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.second(self.first(x).relu_()).add_(self.shortcut(x)))


class Merge(nn.Module):
    """One decoder level: coarse features, enlarged, joined with the encoder's."""

    def __init__(self, coarse: int, skip: int, outputs: int) -> None:
        super().__init__()
        self.coarse = nn.Conv2d(coarse, outputs, 1, bias=False)
        self.skip = nn.Conv2d(skip, outputs, 1)
        self.mix = ConvNorm(outputs, outputs)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        enlarged = F.interpolate(self.coarse(coarse), size=skip.shape[2:], mode="nearest")
        return torch.relu_(self.mix(self.skip(skip).add_(enlarged).relu_()))


class Segmenter(nn.Module):
    """Flattened views to logits: maps (n, maps, rows, columns) and whole-picture classes (n, classes)."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        skips = [64, 64, 128, 256] + [128] * design.context_levels
        widths = [16, 48, 64, 96] + [128] * design.context_levels
        self.stem = ConvNorm(3, 64, 7, 2)
        self.encoder = nn.ModuleList(Residual(skips[i], skips[i + 1], 2 if i else 1) for i in range(len(skips) - 1))
        levels = range(len(skips) - 2, -1 if design.stride == 2 else 0, -1)
        self.decoder = nn.ModuleList(Merge(widths[i + 1], skips[i], widths[i]) for i in levels)
        self.subpixels = 2 if design.stride == 2 else 1
        self.head = nn.Conv2d(widths[levels[-1]], design.maps * self.subpixels**2, 3, padding=1)
        self.classifier = nn.Linear(128, design.classes) if design.classes else None

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        skips = [self.stem(x).relu_()]
        x = F.max_pool2d(skips[0], 2)
        for level in self.encoder:
            x = level(x)
            skips.append(x)
        pooled = skips.pop().mean(dim=(2, 3))
        for level in self.decoder:
            x = level(x, skips.pop())
        classes = self.classifier(pooled) if self.classifier else pooled[:, :0]
        return F.pixel_shuffle(self.head(x), self.subpixels), classes

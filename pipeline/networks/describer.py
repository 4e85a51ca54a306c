"""EfficientNet-B0 (Tan and Le 2019), as ImageNet left it, to describe a whole picture.

It was never tuned to retinas, so it keeps apart things that no retinal set holds.
"""

from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional as F

STAGES = ((16, 3, 1, 1), (24, 3, 2, 2), (40, 5, 2, 2), (80, 3, 2, 3), (112, 5, 1, 3), (192, 5, 2, 4), (320, 3, 1, 1))
"""Width, kernel, stride and number of blocks."""
_MEAN, _DEVIATION = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)


class ConvNorm(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, groups: int = 1) -> None:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs))


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int, expansion: int) -> None:
        super().__init__()
        wide = inputs * expansion
        self.expand = nn.Sequential(ConvNorm(inputs, wide, 1), nn.SiLU(True)) if expansion > 1 else nn.Identity()
        self.filter = ConvNorm(wide, wide, kernel, stride, groups=wide)
        self.squeeze, self.excite = nn.Conv2d(wide, inputs // 4, 1), nn.Conv2d(inputs // 4, wide, 1)
        self.project = ConvNorm(wide, outputs, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The output, and each hidden channel's mean."""
        hidden = F.silu(self.filter(self.expand(x)), inplace=True)
        means = hidden.mean(dim=(2, 3), keepdim=True)
        output = self.project(hidden.mul_(self.excite(F.silu(self.squeeze(means))).sigmoid()))
        return output.add_(x) if output.shape == x.shape else output, means.flatten(1)


class Describer(nn.Module):
    """uint8 views (n, rows, columns, 3) to the mean activations of each stage's last block, and of the last layer."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = ConvNorm(3, 32, 3, 2)
        self.stages, inputs = nn.ModuleList(), 32
        for width, kernel, stride, count in STAGES:
            first = InvertedResidual(inputs, width, kernel, stride, 6 if self.stages else 1)
            others = [InvertedResidual(width, width, kernel, 1, 6) for _ in range(count - 1)]
            self.stages.append(nn.ModuleList([first, *others]))
            inputs = width
        self.top = ConvNorm(inputs, 1280, 1)

    @cached_property
    def _norm(self) -> Tensor:
        return next(self.parameters()).new_tensor([_MEAN, _DEVIATION])

    def forward(self, views: Tensor) -> Tensor:
        x = (views - self._norm[0]) / self._norm[1]
        x, described = F.silu(self.stem(x.permute(0, 3, 1, 2))), []
        for stage in self.stages:
            for block in stage.children():
                x, means = block(x)
            described.append(means)
        return torch.cat([*described, F.silu(self.top(x)).mean(dim=(2, 3))], dim=1)

"""The vessel network of Alvarado-Carrillo et al. (2022). Its forward pass is also the speed benchmark's yardstick."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _level(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.Conv2d(outputs, outputs, 3, padding=1), nn.ReLU()
    )


class UNet(nn.Module):
    """Grey (n, 1, rows, columns) in 0..1, sides a multiple of 4, to vessel logits (n, rows, columns)."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([_level(1, 32), _level(32, 64)])
        self.bottom = _level(64, 128)
        self.up = nn.ModuleList([_level(128 + 64, 64), _level(64 + 32, 32)])
        self.head = nn.Conv2d(32, 1, 1)

    def forward(self, grey: Tensor) -> Tensor:
        x, skips = (grey - 0.5) * 4, []
        for level in self.down:
            skips.append(level(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for level in self.up:
            x = level(torch.cat([F.interpolate(x, scale_factor=2), skips.pop()], dim=1))
        return torch.squeeze(self.head(x), 1)

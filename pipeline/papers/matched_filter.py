"""The thick-vessel detector of Soto-Álvarez et al.: Gaussian matched filters at five scales, and a small perceptron."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.arrays import Values

SIGMAS = (1.8, 1.9, 2.0, 2.1, 2.2)
ORIENTATIONS = 12
_LENGTH, _WIDTH = 13, 15
_REACH = 9  # of a turned template's corner


def templates() -> Values:
    """(scales, orientations, rows, columns): a dark Gaussian ridge, with zero mean and unit norm."""
    y, x = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1]
    turns = np.linspace(0, np.pi, ORIENTATIONS, endpoint=False)[:, None, None]
    across, along = x * np.cos(turns) + y * np.sin(turns), y * np.cos(turns) - x * np.sin(turns)
    inside = (np.abs(across) <= _WIDTH / 2) & (np.abs(along) <= _LENGTH / 2)
    ridges = -np.exp(-(across**2) / (2 * np.reshape(SIGMAS, (-1, 1, 1, 1)) ** 2))
    ridges = (ridges - ridges.mean(axis=(2, 3), where=inside, keepdims=True)) * inside
    return np.asarray(ridges / np.linalg.norm(ridges, axis=(2, 3), keepdims=True), np.float32)


class MatchedFilter(nn.Module):
    """Grey (1, 1, rows, columns), zero outside the field, to logits (1, rows, columns) of the thickest vessel."""

    templates: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("templates", torch.from_numpy(templates()).flatten(0, 1)[:, None], persistent=False)
        self.perceptron = nn.Sequential(
            nn.Linear(len(SIGMAS), 3), nn.Tanh(), nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1)
        )

    def responses(self, grey: Tensor) -> Tensor:
        """(1, rows, columns, scales): the best orientation's, standardised; zero where a template leaves the field."""
        filtered = F.conv2d(grey, self.templates, padding=_REACH)
        best = torch.unflatten(filtered, 1, (len(SIGMAS), ORIENTATIONS)).amax(dim=2)
        outside = F.pad((grey == 0).float(), (_REACH,) * 4, value=1)
        for window in ((1, 2 * _REACH + 1), (2 * _REACH + 1, 1)):
            outside = F.max_pool2d(outside, window, stride=1)
        best = best * (1 - outside)
        spread = (best.square().sum(dim=(2, 3), keepdim=True) / (1 + (1 - outside).sum())).sqrt()
        return torch.movedim(best / (spread + 1e-3), 1, 3)

    def forward(self, grey: Tensor) -> Tensor:
        return torch.squeeze(self.perceptron(self.responses(grey)), 3)

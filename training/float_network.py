"""The segmenter in floats, as it is trained."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from pipeline.arrays import Pixels, Values
from pipeline.networks.describer import ConvNorm
from pipeline.networks.designs import STEPS, ZERO, Design
from pipeline.networks.illumination import flatten_illumination
from pipeline.networks.runner import Runner, choose_device
from pipeline.networks.segmenter import Convolution, Segmenter

FLOAT_WEIGHTS = Path(__file__).parent / "weights"


class FloatLayer(nn.Module):
    shape: Convolution

    def forward(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        output: Tensor = super().forward((x.float() - ZERO) / STEPS if self.shape.is_first else x)
        if addend is not None:
            output = output + addend
        return output.relu() if self.shape.gives == "rectified" else output


class NormedLayer(FloatLayer, ConvNorm):
    pass


class PlainLayer(FloatLayer, nn.Conv2d):
    pass


def float_layer(shape: Convolution) -> FloatLayer:
    sizes = shape.inputs, shape.outputs, shape.kernel, shape.stride
    layer = NormedLayer(*sizes) if shape.normed else PlainLayer(*sizes, shape.kernel // 2, bias=shape.gives != "addend")
    layer.shape = shape
    return layer


class FloatRunner(Runner):
    """Takes views as they are."""

    def __init__(self, design: Design, weights: Path | None = None) -> None:
        network = Segmenter(design, float_layer).eval()
        network.load_state_dict(load_file(weights or FLOAT_WEIGHTS / f"{design.name}.safetensors"))
        network.to(memory_format=torch.channels_last)
        super().__init__(design, choose_device(None), network)

    def __call__(self, views: Sequence[Pixels]) -> list[tuple[Values, Values]]:
        return super().__call__([flatten_illumination(view, self.design) for view in views])

"""Layers of 8-bit integers, which give the same bits on every device.

A layer's output is (sum of products) × scale + bias + addend × addend_scale, rounded and clamped to a byte; the clamp
at 0 is the rectifier. `training.quantise` chooses scales and biases with so few digits that none of this is inexact
in float32, in whatever order it is done.
"""

from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.networks.designs import ZERO
from pipeline.networks.segmenter import Convolution

LARGEST_WEIGHT = 64
"""AVX2 adds two products in 16 bits, which larger weights would overflow."""


class IntegerLayer(nn.Module):
    """For any device. It holds the integers in floats; a GPU's TF32 has digits enough for them."""

    weight: Tensor
    scale: Tensor
    bias: Tensor
    addend_scale: Tensor

    def __init__(self, shape: Convolution) -> None:
        super().__init__()
        self.shape, self.zero = shape, ZERO if shape.is_first else 0
        self.register_buffer("weight", torch.empty(shape.outputs, shape.inputs, shape.kernel, shape.kernel))
        self.register_buffer("scale", torch.empty(shape.outputs))
        self.register_buffer("bias", torch.empty(shape.outputs))
        self.register_buffer("addend_scale", torch.empty(()))

    @cached_property
    def _kernels(self) -> Tensor:
        return self.weight.to(torch.float32, memory_format=torch.channels_last)

    def forward(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        if self.zero:
            x = x.float() - self.zero
        sums = F.conv2d(x, self._kernels, None, self.shape.stride, self.shape.kernel // 2)
        sums.round_()  # some of a GPU's algorithms are a little inexact
        output = torch.addcmul(self.bias[:, None, None], sums, self.scale[:, None, None])
        if addend is not None:
            output.addcmul_(addend, self.addend_scale)
        return output if self.shape.gives == "logits" else output.round_().clamp_(0, 255)


class OneDnnLayer(IntegerLayer):
    """For x86 processors, in bytes, by the operators that torch's own compiler emits. It overwrites the addend."""

    @cached_property
    def _window(self) -> tuple[list[int], list[int], list[int], int]:
        return [self.shape.stride] * 2, [self.shape.kernel // 2] * 2, [1, 1], 1

    @cached_property
    def _packed(self) -> tuple[Tensor, Tensor, Tensor]:
        kernels = torch.ops.onednn.qconv_prepack(self.weight, self.scale, 1.0, self.zero, *self._window, None)
        return kernels, self.scale, torch.zeros_like(self.scale, dtype=torch.int64)

    def forward(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        given = x, 1.0, self.zero, *self._packed
        wanted = self.bias, *self._window, 1.0, 0, torch.float32 if self.shape.gives == "logits" else None
        if addend is None:
            output: Tensor = torch.ops.onednn.qconv_pointwise(*given, *wanted, "none", [], "")
        else:
            added: tuple[object, ...] = self.addend_scale.item(), 0, "sum", 1.0, "none", [], ""
            output = torch.ops.onednn.qconv2d_pointwise.binary(*given, addend, *wanted, *added)
        return output

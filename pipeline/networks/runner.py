"""Loads weights and runs networks, the same way on a CPU and on a GPU."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from pipeline.arrays import Pixels, Values
from pipeline.networks.segmenter import ConvNorm, Design, Segmenter, flatten_illumination

WEIGHTS = Path(__file__).parent.parent / "weights"
_GPU_BATCH = 8


def choose_device(name: str | None) -> torch.device:
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    offered = ["cpu", *(["cuda"] if gpus else []), *gpus]
    if name not in offered:
        raise ValueError(f"There is no device {name!r} here; choose from {', '.join(offered)}.")
    return torch.device(name)


def fastest_precision(device: torch.device) -> torch.dtype:
    if device.type != "cpu":
        return torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def _fold_norms(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, ConvNorm):
            setattr(module, name, fuse_conv_bn_eval(child[0], child[1]))  # type: ignore[arg-type, type-var]
        else:
            _fold_norms(child)


class Runner:
    """One network, ready on one device."""

    def __init__(self, design: Design, device: torch.device, weights: Path | None = None) -> None:
        self.design, self.device, self.precision = design, device, fastest_precision(device)
        with torch.device("meta"):
            self.network = Segmenter(design).eval()
        state = load_file(weights or WEIGHTS / f"{design.name}.safetensors")
        self.network.load_state_dict({key: value.float() for key, value in state.items()}, assign=True)
        _fold_norms(self.network)
        self.network.to(device, self.precision, memory_format=torch.channels_last)  # type: ignore[call-overload]
        # A CPU is fastest on one picture at a time, which stays in its cache.
        self.batch = 1 if device.type == "cpu" else _GPU_BATCH

    def __call__(self, views: Sequence[Pixels]) -> list[tuple[Values, Values]]:
        """For each view, float32 logits: its maps (maps, rows, columns) and its classes."""
        outputs: dict[int, tuple[Values, Values]] = {}
        while waiting := [index for index in range(len(views)) if index not in outputs]:
            alike = [index for index in waiting if views[index].shape == views[waiting[0]].shape][: self.batch]
            try:
                maps, classes = self.forward([views[index] for index in alike])
            except torch.OutOfMemoryError:
                if self.batch == 1:
                    raise
                self.batch //= 2
                continue
            outputs |= zip(alike, zip(maps.cpu().numpy(), classes.cpu().numpy(), strict=True), strict=True)
        return [outputs[index] for index in range(len(views))]

    @torch.inference_mode()
    def forward(self, views: Sequence[Pixels]) -> tuple[Tensor, Tensor]:
        # Always a full batch: kernels are chosen by shape, and a result must not depend on its company.
        staged = torch.zeros((self.batch, *views[0].shape), dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        np.stack(views, out=staged.numpy()[: len(views)])
        flattened = flatten_illumination(staged.to(self.device, non_blocking=True), self.design)
        maps, classes = self.network(flattened.to(self.precision))
        maps, classes = maps[: len(views)], classes[: len(views)]
        return maps.to(torch.float32, memory_format=torch.contiguous_format), classes.float()

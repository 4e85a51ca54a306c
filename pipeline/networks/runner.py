"""Loads weights and runs networks, the same way on a CPU and on a GPU."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from pipeline.arrays import Pixels, Values
from pipeline.networks.describer import Describer
from pipeline.networks.fitted import WEIGHTS
from pipeline.networks.segmenter import ConvNorm, Design, Segmenter, flatten_illumination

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


def _load(network: nn.Module, weights: Path, device: torch.device, precision: torch.dtype) -> None:
    network.load_state_dict({key: value.float() for key, value in load_file(weights).items()}, assign=True)
    _fold_norms(network)
    network.to(device, precision, memory_format=torch.channels_last)  # type: ignore[call-overload]


class DescriberRunner:
    """In full precision on every device: distances between descriptions would magnify rounding."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        with torch.device("meta"):
            self.network = Describer().eval()
        _load(self.network, WEIGHTS / "describer.safetensors", device, torch.float32)

    @torch.inference_mode()
    def __call__(self, view: Pixels) -> Values:
        return np.asarray(self.network(torch.from_numpy(view[None]).to(self.device).float())[0].cpu())


class Runner:
    """One network, ready on one device."""

    def __init__(self, design: Design, device: torch.device, weights: Path | None = None) -> None:
        self.design, self.device, self.precision = design, device, fastest_precision(device)
        with torch.device("meta"):
            self.network = Segmenter(design).eval()
        _load(self.network, weights or WEIGHTS / f"{design.name}.safetensors", device, self.precision)
        # A CPU is fastest on one picture at a time, which stays in its cache.
        self.batch = 1 if device.type == "cpu" else _GPU_BATCH

    def __call__(self, views: Sequence[Pixels]) -> list[tuple[Values, Values]]:
        """For each view, float32 logits: its maps (maps, rows, columns) and its classes."""
        outputs: dict[int, tuple[Values, Values]] = {}
        while waiting := [index for index in range(len(views)) if index not in outputs]:
            batch = self.batch  # another thread may halve it meanwhile
            alike = [index for index in waiting if views[index].shape == views[waiting[0]].shape][:batch]
            try:
                maps, classes = self.forward([views[index] for index in alike], batch)
            except torch.OutOfMemoryError:
                if batch == 1:
                    raise
                self.batch = min(self.batch, batch // 2)
                continue
            outputs |= zip(alike, zip(maps.cpu().numpy(), classes.cpu().numpy(), strict=True), strict=True)
        return [outputs[index] for index in range(len(views))]

    @torch.inference_mode()
    def forward(self, views: Sequence[Pixels], batch: int | None = None) -> tuple[Tensor, Tensor]:
        # Always a full batch: kernels are chosen by shape, and a result must not depend on its company.
        shape = (batch or len(views), *views[0].shape)
        staged = torch.zeros(shape, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        np.stack(views, out=staged.numpy()[: len(views)])
        flattened = flatten_illumination(staged.to(self.device, non_blocking=True), self.design)
        maps, classes = self.network(flattened.to(self.precision))
        maps, classes = maps[: len(views)], classes[: len(views)]
        return maps.to(torch.float32, memory_format=torch.contiguous_format), classes.float()

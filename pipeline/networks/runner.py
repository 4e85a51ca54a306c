"""Loads weights and runs networks, the same way on a CPU and on a GPU."""

from collections.abc import Sequence

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from pipeline.arrays import Pixels, Values
from pipeline.networks.describer import ConvNorm, Describer
from pipeline.networks.designs import DESIGNS, Design
from pipeline.networks.fitted import WEIGHTS, read_floats
from pipeline.networks.integer import IntegerLayer, OneDnnLayer
from pipeline.networks.segmenter import Segmenter

_GPU_BATCH = 8


def choose_device(name: str | None) -> torch.device:
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    offered = ["cpu", *(["cuda"] if gpus else []), *gpus]
    if name not in offered:
        raise ValueError(f"There is no device {name!r} here; choose from {', '.join(offered)}.")
    return torch.device(name)


def _fold_norms(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, ConvNorm):
            setattr(module, name, fuse_conv_bn_eval(child[0], child[1]))  # type: ignore[arg-type, type-var]
        else:
            _fold_norms(child)


class DescriberRunner:
    """In float32: distances between descriptions would magnify coarser rounding."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        with torch.device("meta"):
            self.network = Describer().eval()
        self.network.load_state_dict(
            {key: torch.from_numpy(value) for key, value in read_floats("describer").items()}, assign=True
        )
        _fold_norms(self.network)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def __call__(self, view: Pixels) -> Values:
        return np.asarray(self.network(torch.from_numpy(view[None]).to(self.device).float())[0].cpu())


class Runner:
    """One segmenter, ready on one device. `network` stands in for the shipped one."""

    def __init__(self, design: Design, device: torch.device, network: Segmenter | None = None) -> None:
        self.design, self.device = design, device
        is_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        layer = OneDnnLayer if is_x86 else IntegerLayer
        self.network = (network or load_segmenter(design, layer)).to(device)
        # A CPU is fastest on one picture at a time, which stays in its cache.
        self.batch = 1 if device.type == "cpu" else _GPU_BATCH

    def __call__(self, views: Sequence[Pixels]) -> list[tuple[Values, Values]]:
        """For each flattened view, float32 logits: its maps (maps, rows, columns) and its classes."""
        outputs: dict[int, tuple[Values, Values]] = {}
        while waiting := [index for index in range(len(views)) if index not in outputs]:
            alike = [index for index in waiting if views[index].shape == views[waiting[0]].shape][: self.batch]
            try:
                maps, classes = self.forward([views[index] for index in alike])
            except torch.OutOfMemoryError:
                if len(alike) == 1:
                    raise
                self.batch = min(self.batch, len(alike) // 2)
                continue
            outputs |= zip(alike, zip(maps.cpu().numpy(), classes.cpu().numpy(), strict=True), strict=True)
        return [outputs[index] for index in range(len(views))]

    @torch.inference_mode()
    def forward(self, views: Sequence[Pixels]) -> tuple[Tensor, Tensor]:
        maps, classes = self.network(torch.from_numpy(np.stack(views)).to(self.device).permute(0, 3, 1, 2))
        return maps, classes.float()


def load_segmenter(design: Design, layer: type[IntegerLayer]) -> Segmenter:
    with torch.device("meta"):
        network = Segmenter(design, layer)
    network.load_state_dict(load_file(WEIGHTS / f"{design.name}.safetensors"), assign=True)
    return network


class LocalNetworks:
    """`device` None means CUDA where there is one; `threads` None means torch's choice."""

    def __init__(self, device: str | None = None, threads: int | None = None) -> None:
        self.device = choose_device(device)
        if threads:
            torch.set_num_threads(threads)
        self.threads = torch.get_num_threads()
        self._runners = {design: Runner(design, self.device) for design in DESIGNS}
        self._describer = DescriberRunner(self.device)

    def segment(self, design: Design, flattened: Sequence[Pixels]) -> list[tuple[Values, Values]]:
        return self._runners[design](flattened)

    def describe(self, views: Sequence[Pixels]) -> list[Values]:
        return [self._describer(view) for view in views]

"""Loads weights and runs networks, the same way on a CPU and on a GPU."""

from abc import ABC, abstractmethod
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


class _Batches(ABC):
    """Runs views of one size together."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        # A CPU is fastest on one picture at a time, which stays in its cache.
        self.batch = 1 if device.type == "cpu" else _GPU_BATCH

    @abstractmethod
    def forward(self, views: Sequence[Pixels]) -> Sequence[Tensor]: ...

    def _run(self, views: Sequence[Pixels]) -> list[tuple[Values, ...]]:
        outputs: dict[int, tuple[Values, ...]] = {}
        while waiting := [index for index in range(len(views)) if index not in outputs]:
            alike = [index for index in waiting if views[index].shape == views[waiting[0]].shape][: self.batch]
            try:
                tensors = self.forward([views[index] for index in alike])
            except torch.OutOfMemoryError:
                if len(alike) == 1:
                    raise
                self.batch = min(self.batch, len(alike) // 2)
                continue
            outputs |= zip(alike, zip(*self._to_host(tensors), strict=True), strict=True)
        return [outputs[index] for index in range(len(views))]

    def _to_device(self, views: Sequence[Pixels]) -> Tensor:
        batch = torch.empty((len(views), *views[0].shape), dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        np.stack(views, out=batch.numpy())
        return batch.to(self.device, non_blocking=True)

    def _to_host(self, tensors: Sequence[Tensor]) -> list[Values]:
        copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
        if self.device.type == "cuda":  # a plain copy would wait by spinning, on a core that the tracing needs
            copied = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
            copied.record(torch.cuda.current_stream(self.device))
            copied.synchronize()
        return [copy.numpy() for copy in copies]


class DescriberRunner(_Batches):
    """Distances between descriptions magnify rounding. A GPU's convolutions would cut float32 to ten bits."""

    def __init__(self, device: torch.device, precision: torch.dtype | None = None) -> None:
        super().__init__(device)
        self._precision = precision or (torch.float32 if device.type == "cpu" else torch.float64)
        self.network = Describer().eval()
        self.network.load_state_dict(
            {key: torch.from_numpy(value) for key, value in read_floats("describer").items()}, assign=True
        )
        _fold_norms(self.network)
        self.network.to(device, self._precision).to(memory_format=torch.channels_last)

    def __call__(self, views: Sequence[Pixels]) -> list[Values]:
        return [description for (description,) in self._run(views)]

    @torch.inference_mode()
    def forward(self, views: Sequence[Pixels]) -> tuple[Tensor]:
        return (self.network(self._to_device(views).to(self._precision)).float(),)


class Runner(_Batches):
    """One segmenter, ready on one device. `network` stands in for the shipped one."""

    def __init__(self, design: Design, device: torch.device, network: Segmenter | None = None) -> None:
        super().__init__(device)
        self.design = design
        is_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        layer = OneDnnLayer if is_x86 else IntegerLayer
        self.network = (network or load_segmenter(design, layer)).to(device)

    def __call__(self, views: Sequence[Pixels]) -> list[tuple[Values, Values]]:
        """For each flattened view, float32 logits: its maps (maps, rows, columns) and its classes."""
        return [(maps, classes) for maps, classes in self._run(views)]

    @torch.inference_mode()
    def forward(self, views: Sequence[Pixels]) -> tuple[Tensor, Tensor]:
        maps, classes = self.network(self._to_device(views).permute(0, 3, 1, 2))
        return maps, classes.float()


def load_segmenter(design: Design, layer: type[IntegerLayer]) -> Segmenter:
    network = Segmenter(design, layer)  # not on the meta device, whose first use imports sympy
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
        return self._describer(views)

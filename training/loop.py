"""The training loop that every network shares."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from numpy.random import Generator
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from pipeline.arrays import Values
from pipeline.networks.designs import Design
from pipeline.networks.illumination import flatten_illumination
from pipeline.networks.segmenter import Segmenter
from training.float_network import float_layer

Draw = Callable[[Generator], tuple[Values, ...]]
"""Makes one example: its view, then its targets."""


def command_line(description: str | None, steps: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds the public sets")
    parser.add_argument("out", type=Path, help="the weight file to write; also the checkpoint")
    parser.add_argument("--start", type=Path, help="weights to go on from (default: ImageNet's)")
    parser.add_argument("--keep-stem", action="store_true", help="leave the first layer as it is, which is quicker")
    parser.add_argument("--steps", type=int, default=steps)
    parser.add_argument("--minutes", type=float, default=float("inf"), help="shorten the schedule to end by then")
    parser.add_argument("--rate", type=float, default=2e-3)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    return parser


def _load_imagenet(network: Segmenter) -> None:
    source = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    names = {"stem.0": "conv1", "stem.1": "bn1"}
    for level in range(3):
        for ours, theirs in [
            ("first.0", "conv1"),
            ("first.1", "bn1"),
            ("second.0", "conv2"),
            ("second.1", "bn2"),
            ("shortcut.0", "downsample.0"),
            ("shortcut.1", "downsample.1"),
        ]:
            names[f"encoder.{level}.{ours}"] = f"layer{level + 1}.0.{theirs}"
    for key, value in network.state_dict().items():
        module, _, kind = key.rpartition(".")
        if module in names:
            value.copy_(source[f"{names[module]}.{kind}"])
    # Batch norm makes a kernel's length irrelevant, except to how fast it learns: give all the same.
    for name in names:
        if isinstance(conv := dict(network.named_modules()).get(name), nn.Conv2d):
            conv.weight.data *= 0.04 / conv.weight.data.std()


class _Muon(torch.optim.Optimizer):
    """Momentum made orthogonal (Jordan 2024). torch's own works in bfloat16, which takes seconds on older CPUs."""

    def __init__(self, kernels: list[nn.Parameter], rate: float) -> None:
        super().__init__(kernels, {"lr": rate})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        rate = self.param_groups[0]["lr"]
        for kernel in self.param_groups[0]["params"]:
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel)).lerp_(kernel.grad, 0.05)
            update = kernel.grad.lerp(momentum, 0.95).flatten(1)
            update /= update.norm() + 1e-7
            for _ in range(4):
                gram = update @ update.T
                update = torch.addmm(
                    update, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), update, beta=3.4445
                )
            kernel.mul_(1 - 0.05 * rate).sub_(update.view(kernel.shape), alpha=0.2 * rate * max(update.shape) ** 0.5)


def _optimisers(network: nn.Module, rate: float) -> list[torch.optim.Optimizer]:
    """Muon for the hidden kernels, which halves the steps needed, and AdamW for the rest."""
    kernels = [p for name, p in network.named_parameters() if p.ndim == 4 and not name.startswith(("stem", "head"))]
    others = [p for p in network.parameters() if all(p is not kernel for kernel in kernels)]
    return [_Muon(kernels, rate), torch.optim.AdamW(others, rate, weight_decay=0)]


def save(network: nn.Module, path: Path, steps: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    state = {k: (v.half() if v.ndim > 1 else v).cpu().contiguous() for k, v in network.state_dict().items()}
    save_file(state, path.with_suffix(".part"), {"steps": str(steps)})
    path.with_suffix(".part").replace(path)


def train(design: Design, draw: Draw, loss: Callable[..., Tensor], batch: int, arguments: argparse.Namespace) -> None:
    """`loss` takes the network's maps and classes, then the examples' targets."""
    torch.set_num_threads(arguments.threads)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    torch.manual_seed(arguments.seed)
    rng = np.random.default_rng(arguments.seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    has_bfloat16 = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    network = Segmenter(design, float_layer)
    if arguments.start:
        network.load_state_dict(load_file(arguments.start))
    else:
        _load_imagenet(network)
    if arguments.keep_stem:
        network.stem.requires_grad_(False).eval()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimisers = _optimisers(network, arguments.rate)
    began, step, progress, losses = time.monotonic(), 0, 0.0, []
    while progress < 1:
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = arguments.rate * min((step + 1) / 40, 1, (1 - progress) / 0.7)
        examples = [draw(rng) for _ in range(batch)]
        examples = [(flatten_illumination(view, design), *targets) for view, *targets in examples]
        views, *targets = (torch.from_numpy(np.stack(part)).to(device) for part in zip(*examples, strict=True))
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16):
            maps, classes = network(views.permute(0, 3, 1, 2))
        error = loss(maps.float(), classes.float(), *targets)
        network.zero_grad()
        torch.autograd.backward(error)
        nn.utils.clip_grad_norm_(network.parameters(), 2)
        for optimiser in optimisers:
            optimiser.step()
        losses.append(error.item())
        step, minutes = step + 1, (time.monotonic() - began) / 60
        progress = max(step / arguments.steps, minutes / arguments.minutes)
        if step % 100 == 0 or progress >= 1:
            print(f"step {step}, {minutes:.1f} min: loss {np.mean(losses[-100:]):.4f}", flush=True)
            save(network, arguments.out, step)

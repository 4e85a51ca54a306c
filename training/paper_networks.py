"""Trains the two networks of the arcade papers on DRIVE: the U-Net, and the matched filters' perceptron."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.papers.matched_filter import MatchedFilter
from pipeline.papers.unet import UNet
from pipeline.papers.views import SIDE, equalised_grey, green
from training.datasets import Sample, training_part
from training.loop import save

PATCH = 48


def _optimise(network: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float) -> None:
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps, pct_start=0.15)
    losses = []
    for step in range(1, steps + 1):
        error = loss()
        optimiser.zero_grad()
        torch.autograd.backward(error)
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        schedule.step()
        losses.append(error.item())
        if step % (steps // 5 or 1) == 0:
            print(f"step {step}: loss {np.mean(losses[-50:]):.4f}", flush=True)


def _patches(samples: list[Sample], rng: Generator) -> Iterator[Tensor]:
    """Endless (2, rows, columns): the grey patch, and its vessels."""
    squares = [sample.square(SIDE, ("vessel",)) for sample in samples]
    pairs = [np.stack([equalised_grey(view), labels[..., 0] / 255], dtype=np.float32) for view, labels, _ in squares]
    while True:
        top, left = rng.integers(SIDE - PATCH + 1, size=2)
        patch = pairs[rng.integers(len(pairs))][:, top : top + PATCH, left : left + PATCH]
        patch = np.rot90(patch, int(rng.integers(4)), axes=(1, 2)).copy()
        patch[0] **= rng.uniform(0.7, 1.4)
        if patch[1].any():
            yield torch.from_numpy(patch)


def train_unet(samples: list[Sample], rng: Generator, steps: int) -> nn.Module:
    network = UNet()
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer is not network.head:
            nn.init.kaiming_normal_(layer.weight)
    network.to(memory_format=torch.channels_last)
    patches = _patches(samples, rng)

    def loss() -> Tensor:
        batch = torch.stack([next(patches) for _ in range(8)])
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(batch[:, :1].contiguous(memory_format=torch.channels_last))
        return F.binary_cross_entropy_with_logits(logits.float(), batch[:, 1])

    _optimise(network, loss, steps, 1.5e-3)
    return network


def train_perceptron(samples: list[Sample], rng: Generator, steps: int) -> nn.Module:
    """The ophthalmologist's tracing of the arcade stands for the thickest vessel."""
    network = MatchedFilter()
    on, off = [], []
    for view, labels, _ in (sample.square(SIDE, ("arcade",)) for sample in samples if sample.has("arcade")):
        responses = network.responses(torch.from_numpy(green(view))[None, None])[0]
        traced = torch.from_numpy(labels[..., 0] > 127)
        on.append(responses[traced])
        off.append(responses[~traced])
    # Three to one, not the photos' own eighty to one, at which nothing would be marked.
    classes = [(torch.cat(on), 256), (torch.cat(off), 768)]
    wanted = (torch.arange(1024) < 256).float()

    def loss() -> Tensor:
        batch = torch.cat([pixels[rng.integers(len(pixels), size=count)] for pixels, count in classes])
        return F.binary_cross_entropy_with_logits(network.perceptron(batch)[:, 0], wanted)

    _optimise(network, loss, steps, 2e-2)
    return network


if __name__ == "__main__":
    trainers = {"paper_unet": (train_unet, 1200), "paper_perceptron": (train_perceptron, 1000)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=trainers)
    parser.add_argument("data", type=Path, help="the folder that holds the public sets")
    parser.add_argument("out", type=Path, help="the weight file to write")
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    drive = training_part(arguments.data / "drive")
    trainer, usual_steps = trainers[arguments.network]
    steps = arguments.steps or usual_steps
    save(trainer(drive, np.random.default_rng(0), steps), arguments.out, steps)

"""Turns the trained segmenters into the integer ones that ship.

Each channel's byte spans what it reaches on training images. Weights are rounded one by one, and those still to come
make up for the error (Frantar 2023).
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from pipeline import geometry
from pipeline.arcade.gradability import check_landmarks
from pipeline.arcade.measure import frame_of
from pipeline.arrays import Pixels
from pipeline.landmarks import landmark_views, read_landmarks
from pipeline.networks.designs import ANGIOGRAMS, DESIGNS, LANDMARKS, STEPS, VESSELS, ZERO, Design
from pipeline.networks.fitted import WEIGHTS
from pipeline.networks.integer import LARGEST_WEIGHT
from pipeline.photo import Photo
from pipeline.retinopathy.evidence import working_view
from pipeline.scene import Scene
from pipeline.terms import Kind
from pipeline.vessels import frame
from training.datasets import training_part
from training.float_network import FloatLayer, FloatRunner, NormedLayer

PHOTOS = {
    "idrid-lesions": 14,
    "idrid": 14,
    "deepdrid": 24,
    "mexico": 24,
    "hrf": 6,
    "drive": 6,
    "chase": 4,
    "infants": 4,
}
SCANS = {"fa-diagnosis": 16, "fa-nonperfusion": 8, "octa-faz": 12}
_PATCHES_A_VIEW = 500
_DAMPING = 0.02
_SCALE_BITS = 4
_FINEST_SCALE_BIT = 2.0**-15  # with 9 bits before the point, float32's 24 are used up


class Statistics:
    """What one layer met: its output's reach in each view, and the moments of its input's patches."""

    def __init__(self) -> None:
        self.reaches: list[Tensor] = []
        self.count, self.sums, self.products = 0, torch.zeros(()), torch.zeros(())

    def note(self, layer: FloatLayer, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        shape, x = layer.shape, inputs[0][0].float()
        x = F.pad((x - ZERO) / STEPS if shape.is_first else x, [shape.kernel // 2] * 4)
        patches = x.unfold(1, shape.kernel, shape.stride).unfold(2, shape.kernel, shape.stride)
        chosen = torch.randperm(output[0, 0].numel())[:_PATCHES_A_VIEW]
        rows = patches[:, chosen // output.shape[3], chosen % output.shape[3]].transpose(0, 1).flatten(1)
        self.reaches.append(output.abs().amax(dim=(0, 2, 3)).cpu())
        self.count += len(rows)
        self.sums, self.products = self.sums + rows.sum(dim=0).cpu(), self.products + (rows.T @ rows).cpu()

    @property
    def reach(self) -> Tensor:
        """A channel that hardly stirred here may do more on another camera's photos."""
        reach = torch.stack(self.reaches).amax(dim=0).double()
        return reach.clamp_min(0.25 * reach.median()).clamp_min(1e-4)


def observe(runner: FloatRunner, views: Iterable[Pixels]) -> dict[str, Statistics]:
    torch.manual_seed(0)
    layers = {name: each for name, each in runner.network.named_modules() if isinstance(each, FloatLayer)}
    seen = {name: Statistics() for name in layers}
    hooks = [layer.register_forward_hook(seen[name].note) for name, layer in layers.items()]
    for view in views:
        runner([view])
    for hook in hooks:
        hook.remove()
    return seen


def _wiring(names: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The layers whose outputs are each layer's input, and its addend."""
    depth = sum(name.endswith("second") for name in names)
    skips = ["stem", *(f"encoder.{i}.second" for i in range(depth))]
    inputs, addends, last = {"classifier": skips[-1]}, {}, skips[-1]
    for i in range(depth):
        first, second, shortcut = (f"encoder.{i}.{part}" for part in ("first", "second", "shortcut"))
        inputs |= {first: skips[i], second: first, shortcut: skips[i]}
        addends[second] = shortcut if shortcut in names else skips[i]
    for i in range(sum(name.endswith("mix") for name in names)):
        coarse, skip, mix = (f"decoder.{i}.{part}" for part in ("coarse", "skip", "mix"))
        inputs |= {coarse: last, skip: skips[-2 - i], mix: skip}
        addends[skip], last = coarse, mix
    return inputs | {"head": last}, addends


def _rounded(weights: Tensor, covariance: Tensor) -> Tensor:
    order = covariance.diag().argsort(descending=True)
    damped = covariance[order][:, order] + _DAMPING * covariance.diag().mean() * torch.eye(len(order))
    spread = torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(damped)), upper=True)
    columns = weights.T[order].contiguous()
    for i, column in enumerate(columns):
        whole = column.round().clamp(-LARGEST_WEIGHT, LARGEST_WEIGHT)
        columns[i + 1 :].addr_(spread[i, i + 1 :], (whole - column) / spread[i, i])
        columns[i] = whole
    return columns[order.argsort()].T


def _last_bit(scale: Tensor) -> Tensor:
    return torch.exp2(scale.log2().floor() - _SCALE_BITS + 1)


def _integer_layer(
    layer: FloatLayer, seen: Statistics, given: Tensor, step: Tensor, offset: float
) -> dict[str, Tensor]:
    """`given` and `step` are what 1 stands for in each channel of the input, and of the output."""
    plain = fuse_conv_bn_eval(layer[0], layer[1]) if isinstance(layer, NormedLayer) else layer  # type: ignore[arg-type, type-var]
    assert isinstance(plain, nn.Conv2d)
    given = given.repeat_interleave(layer.shape.kernel**2)
    mean = seen.sums / seen.count / given
    covariance = seen.products / seen.count / given.outer(given) - mean.outer(mean)
    weights = plain.weight.flatten(1) * given / step[:, None]
    scale = (weights.abs().amax(dim=1) / LARGEST_WEIGHT).clamp_min(1e-12)
    bit = _last_bit(scale) if layer.shape.gives == "logits" else _last_bit(scale).clamp_min(_FINEST_SCALE_BIT)
    scale = (scale / bit).ceil() * bit
    whole = _rounded(weights / scale[:, None], covariance)
    bias = (0 if plain.bias is None else plain.bias / step) + (weights - whole * scale[:, None]) @ mean + offset
    bias = (bias / bit).round() * bit
    return {"weight": whole.view(plain.weight.shape).to(torch.int8), "scale": scale.float(), "bias": bias.float()}


@torch.no_grad()
def quantise(network: nn.Module, seen: dict[str, Statistics]) -> dict[str, Tensor]:
    layers: dict[str, FloatLayer] = {name: network.get_submodule(name) for name in seen}  # type: ignore[misc]
    inputs, addends = _wiring(list(seen))
    zeros = {name: ZERO * (layer.shape.gives == "addend") for name, layer in layers.items()}
    steps = {name: seen[name].reach / (255 - zeros[name]) for name in seen}
    steps["head"] = torch.ones_like(steps["head"])
    ratios = {}
    for name, addend in addends.items():  # oneDNN has one addend_scale for all channels
        ratios[name] = float(((steps[addend] / steps[name]).median() * 4).round().clamp_min(1) / 4)
        steps[name] = torch.maximum(steps[name], steps[addend] / ratios[name])
        steps[addend] = steps[name] * ratios[name]
    state: dict[str, Tensor] = {}
    for name, layer in layers.items():
        given = torch.full((3,), 1 / STEPS).double() if layer.shape.is_first else steps[inputs[name]]
        offset = zeros[name] - (ratios[name] * zeros[addends[name]] if name in addends else 0)
        parts = _integer_layer(layer, seen[name], given, steps[name], offset)
        parts["addend_scale"] = torch.tensor(ratios.get(name, 0.0))
        state |= {f"{name}.{key}": value.contiguous() for key, value in parts.items()}
    if isinstance(classifier := network.classifier, nn.Linear):
        state["classifier.weight"] = classifier.weight * steps[inputs["classifier"]]
        state["classifier.bias"] = classifier.bias.double()
    return state


def _scenes(data: Path, counts: dict[str, int]) -> Iterator[tuple[Scene, Kind]]:
    landmarks, rng = FloatRunner(LANDMARKS), np.random.default_rng(0)
    for name, count in counts.items():
        samples = training_part(data / name)
        kind = Kind.COLOUR if name in PHOTOS else Kind.OCTA if name.startswith("octa") else Kind.FA
        for index in rng.permutation(len(samples))[:count]:
            pixels, field = samples[index].pixels(), samples[index].field
            found = read_landmarks(landmarks(landmark_views(pixels, field)), field)
            yield Scene(Photo(pixels, geometry.size_of(pixels)), field, found), kind


def training_views(data: Path, design: Design) -> Iterator[Pixels]:
    counts = PHOTOS | SCANS if design is LANDMARKS else SCANS if design is ANGIOGRAMS else PHOTOS
    for scene, kind in _scenes(data, counts):
        if design is LANDMARKS:
            yield from landmark_views(scene.photo.pixels, scene.field)
        elif design is not VESSELS:
            yield working_view(scene, kind)[0]
        elif not check_landmarks(scene):
            yield scene.view(frame_of(scene), frame.SIZE)


if __name__ == "__main__":
    designs = {design.name: design for design in DESIGNS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the public sets")
    parser.add_argument("--only", choices=designs, action="append")
    arguments = parser.parse_args()
    for name in arguments.only or designs:
        runner = FloatRunner(designs[name])
        seen = observe(runner, training_views(arguments.data, designs[name]))
        save_file(quantise(runner.network.cpu(), seen), WEIGHTS / f"{name}.safetensors")

"""Trains the vessel network's second stage, in the disc-fovea frame, where it also learns which vein is the arcade.

The first stage (`--start`) model-labels the vessels of every set without such labels, and the tracer model-labels the
arcade where it is sure. The network then has to find the same in a degraded copy, often with the field cut short.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from pipeline import geometry
from pipeline.arcade import tracing, veins
from pipeline.arrays import Pixels, Points, Values
from pipeline.networks.designs import VESSELS
from pipeline.vessels import frame
from pipeline.vessels.frame import VesselMaps
from training import augment, vessels
from training.datasets import Sample, training_part
from training.float_network import FloatRunner
from training.landmarks import known_points
from training.loop import command_line, train

SHARES = {"hrf": 0.2, "drive": 0.09, "les-av": 0.07, "chase": 0.03, "infants": 0.1, "idrid": 0.26, "deepdrid": 0.25}
ROWS = 288  # an example is the upper or the lower part of the frame
ON_ARCADE, OFF_ARCADE, UNKNOWN = 255, 0, 128


@dataclass(frozen=True)
class Example:
    view: Pixels
    labels: Pixels  # vessel, artery, vein, arcade


def label_vessels(sample: Sample, view: Pixels, to_frame: Values, teacher: FloatRunner) -> VesselMaps:
    upright, flipped = teacher([view, view[::-1, ::-1]])
    taught = frame.read_vessels((upright[0] + flipped[0][:, ::-1, ::-1]) * 0.6, view)

    def given(label: str) -> Values:
        return augment.as_float(geometry.warp(sample.label(label), to_frame, frame.SIZE)) * taught.inside

    vessel = given("vessel") if sample.has("vessel") else taught.vessel
    if sample.has("vein"):
        vein_share = (given("vein") + 0.01) / (given("vein") + given("artery") + 0.02)
    else:
        vein_share = (taught.vein + 0.01) / (taught.vessel + 0.02)
    return VesselMaps(taught.green, taught.inside, vessel, vessel * vein_share, np.ones_like(vessel))


def label_arcade(sample: Sample, maps: VesselMaps, to_frame: Values) -> Pixels:
    if sample.has("arcade"):
        traced = geometry.warp(sample.label("arcade"), to_frame, frame.SIZE) > 127
        return cv2.dilate(traced.astype(np.uint8) * np.uint8(ON_ARCADE), np.ones((7, 7), np.uint8))
    labels = np.full(maps.inside.shape, OFF_ARCADE, np.uint8)
    middle = len(labels) // 2
    for half, vein in zip((tracing.SUPERIOR, tracing.INFERIOR), veins.trace_veins(maps), strict=True):
        # Unless the field reaches well past the disc, a larger vein may be running just out of sight.
        beyond = np.rint(frame.DISC + frame.D * np.array([0.02, 0.75 * half])).astype(int)
        if vein.followed and not vein.uncertain and vein.purity > 0.8 and maps.inside[beyond[1], beyond[0]]:
            cv2.polylines(labels, [np.rint(vein.line).astype(np.int32)], False, ON_ARCADE, 9)
        else:
            labels[slice(None, middle) if half == tracing.SUPERIOR else slice(middle, None)] = UNKNOWN
    return labels


def label(sample: Sample, points: Points, teacher: FloatRunner) -> Example:
    to_frame = frame.to_frame(*points)
    view = sample.field.view(sample.pixels(), to_frame, frame.SIZE)
    maps = label_vessels(sample, view, to_frame, teacher)
    levels = np.rint(np.dstack([maps.vessel, maps.artery, maps.vein]).clip(0, 1) * 255).astype(np.uint8)
    return Example(view, np.dstack([levels, label_arcade(sample, maps, to_frame)]))


class Frames:
    def __init__(self, data: Path, teacher: FloatRunner) -> None:
        points = {name: xy for name, xy in known_points(data).items() if np.isfinite(xy).all()}
        self.sets = [
            [label(s, points[s.name], teacher) for s in training_part(data / name) if s.name in points]
            for name in SHARES
        ]

    def __call__(self, rng: Generator) -> tuple[Values, ...]:
        examples = self.sets[rng.choice(len(SHARES), p=list(SHARES.values()))]
        example = examples[rng.integers(len(examples))]
        top = 0 if rng.random() < 0.5 else frame.SIZE[1] - ROWS
        disc = frame.DISC + rng.normal(0, 3, 2) - [0, top]
        stretch = np.diag([1, rng.choice([-1, 1], p=[0.4, 0.6]) * rng.uniform(0.88, 1.12)])
        affine = geometry.similarity(np.zeros(2), disc, rng.uniform(0.92, 1.15), rng.normal(0, 0.06))
        affine = geometry.compose(affine, np.column_stack([stretch, -stretch @ frame.DISC]))
        size = (frame.SIZE[0], ROWS)
        view, inside = augment.crop(example.view, affine, size)
        if (choice := rng.random()) < 0.4:
            radius = frame.D * rng.uniform(1, 1.35)
            reach = radius - frame.D * rng.uniform(0.05, 0.35) if choice < 0.27 else frame.D * rng.uniform(-0.1, 0.3)
            centre = disc + np.array([reach, rng.normal(0, 20)])
            inside &= augment.blob(inside.shape, centre, np.full(2, radius)) > np.exp(-1)
        labels = cv2.warpAffine(example.labels, affine, size) * inside[..., None]
        if rng.random() < 0.15:
            image = augment.as_float(view)
            augment.add_shadow(rng, image, rng.uniform(0, ROWS, 2), rng.uniform(40, 120))
            view = np.maximum(view * 0.25, image * 255).astype(np.uint8)
        return vessels.photograph(rng, view, inside), labels


def loss(maps: Tensor, classes: Tensor, labels: Tensor) -> Tensor:
    arcade = (labels[..., 3] > 200).float()
    known = labels[..., 0] / 255 * ((labels[..., 3].float() - UNKNOWN).abs() > 100) * (1 + arcade)
    chosen = F.binary_cross_entropy_with_logits(maps[:, 2], arcade, known, reduction="sum") / (known.sum() + 1000)
    return vessels.loss(maps, classes, labels[..., :3]) + chosen


if __name__ == "__main__":
    arguments = command_line(__doc__, steps=8000).parse_args()
    train(VESSELS, Frames(arguments.data, FloatRunner(VESSELS, arguments.start)), loss, 4, arguments)

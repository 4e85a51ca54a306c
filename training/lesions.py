"""Trains the lesion network on IDRiD's outlined photos, with healthy eyes from every camera as counter-examples.

Healthy patches are cut mostly where the network that it starts from is wrong. IDRiD's lesions are also grafted onto
them, or the network would learn that only one camera ever shows disease.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from pipeline.arrays import Affine, Mask, Pixels, Points, Values
from pipeline.networks.designs import LESION_BIAS, LESIONS, SIDE_MULTIPLE
from training import artefacts, augment
from training.datasets import Sample, read_set, training_part
from training.float_network import FloatRunner
from training.loop import command_line, train

PATCH = 160
STORED_SIDE = 1280
LABELS = ("microaneurysm", "haemorrhage", "hard_exudate", "soft_exudate")
HEALTHY_SHARES = {"idrid": 0.22, "deepdrid": 0.27, "mexico": 0.37, "hrf": 0.07, "chase": 0.07}
_GRAFT_STEPS = 80  # of a stored graft, per unit of log contrast
_ARTEFACTS = {
    artefacts.add_choroid: 0.05,
    artefacts.add_dark_patch: 0.09,
    artefacts.add_lashes: 0.03,
    artefacts.add_flare: 0.03,
    artefacts.add_reflexes: 0.06,
    artefacts.add_dust: 0.25,
    augment.add_glare: 0.04,
    augment.add_sheen: 0.05,
    augment.add_text: 0.02,
}


@dataclass(frozen=True)
class Healthy:
    view: Pixels
    mistakes: Points
    weights: Values  # how wrong each is

    @classmethod
    def of(cls, view: Pixels, evidence: Values) -> Healthy:
        """`evidence` is the strongest of any class, at a quarter of the view's size."""
        peaks = (evidence == cv2.dilate(evidence, np.ones((9, 9), np.uint8))) & (evidence > -3)
        return cls(view, 4.0 * np.argwhere(peaks)[:, ::-1], (evidence[peaks].clip(max=5) + 3.0).astype(float) ** 2)


def healthy_samples(data: Path, name: str) -> list[Sample]:
    samples = [s for s in read_set(data / name) if s.teaches_lesions or name in ("hrf", "chase")]
    return [s for s in samples if s.is_healthy]


def find_mistakes(sample: Sample, runner: FloatRunner | None) -> Healthy:
    view = sample.square(int(np.clip(1.2 * sample.field.diameter, 640, 1024)) // SIDE_MULTIPLE * SIDE_MULTIPLE)[0]
    logits = runner([view])[0][0].max(axis=0) if runner else np.zeros(view.shape[:2], np.float32)
    evidence = logits * (view[..., 0] > 0) - LESION_BIAS
    return Healthy.of(view, cv2.dilate(evidence, np.ones((4, 4), np.uint8))[::4, ::4].copy())


def graft_of(view: Pixels, labels: Pixels) -> Pixels:
    """The lesions' log contrast with the retina about them, in red and green, stored about 128."""
    lesion = cv2.dilate((labels.max(axis=2) > 60).astype(np.float32), np.ones((5, 5), np.uint8))
    values = view[..., :2].astype(np.float32) + 6
    clear = ((1 - lesion) * (view[..., 0] > 0))[..., None]
    small = cv2.resize(np.dstack([values * clear, clear]), None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    filled = cv2.GaussianBlur(small, (0, 0), 1.2) + 0.02 * cv2.GaussianBlur(small, (0, 0), 10) + 1e-6
    background = cv2.resize(filled[..., :2] / filled[..., 2:], view.shape[1::-1])
    contrast = np.log(values / background) * cv2.GaussianBlur(lesion, (0, 0), 1)[..., None] * (view[..., :1] > 0)
    return np.asarray(np.rint(128 + _GRAFT_STEPS * contrast).clip(0, 255), np.uint8)


class Patches:
    def __init__(self, data: Path, healthy: list[list[Healthy]]) -> None:
        self.diseased = [s.square(STORED_SIDE, LABELS)[:2] for s in training_part(data / "idrid-lesions")]
        self.grafts = [graft_of(*pair) for pair in self.diseased]
        self.healthy = healthy
        places = [[np.argwhere(labels[..., c] > 127)[:, ::-1] for _, labels in self.diseased] for c in range(4)]
        self.places = places
        roots = np.sqrt([[len(found) for found in photos] for photos in places])
        self.odds = roots / roots.sum(axis=1, keepdims=True)

    def __call__(self, rng: Generator) -> tuple[Values, ...]:
        is_idrid = rng.random() < 0.45
        image, inside, targets = self.outlined(rng) if is_idrid else self.counter_example(rng)
        for draw, odds in _ARTEFACTS.items():
            if rng.random() < (0.5 * odds if is_idrid else odds):
                before = image[..., 1] + 0.01
                draw(rng, image)
                if draw is artefacts.add_dark_patch:  # what a shadow hides cannot be found
                    targets *= (image[..., 1] > 0.25 * before)[..., None]
        view = augment.another_camera(rng, image, inside, 0.2 if rng.random() < 0.7 else 0.6)
        return augment.starve(rng, view) if rng.random() < 0.1 else view, targets * inside[..., None]

    def at_a_lesion(self, rng: Generator, side: float) -> tuple[int, Affine]:
        lesion = rng.choice(4, p=[0.27, 0.31, 0.22, 0.2])
        photo = int(rng.choice(len(self.diseased), p=self.odds[lesion]))
        place = rng.choice(self.places[lesion][photo]) + rng.uniform(-0.4, 0.4, 2) * PATCH
        return photo, augment.random_placement(rng, place, PATCH, side / STORED_SIDE)

    def outlined(self, rng: Generator) -> tuple[Values, Mask, Pixels]:
        side = augment.log_uniform(rng, 900, 1170) if rng.random() < 0.85 else rng.uniform(600, 900)
        photo, affine = self.at_a_lesion(rng, side)
        if rng.random() < 0.25:
            affine = augment.random_placement(rng, rng.uniform(0.1, 0.9, 2) * STORED_SIDE, PATCH, side / STORED_SIDE)
        view, labels = self.diseased[photo]
        patch, inside = augment.crop(view, affine, (PATCH, PATCH))
        if rng.random() < 0.35:  # the healthy photos are all enlarged: softness must not mean health
            patch = cv2.GaussianBlur(patch, (0, 0), rng.uniform(0.4, 0.9))
        return augment.as_float(patch), inside, cv2.warpAffine(labels, affine, (PATCH, PATCH))

    def counter_example(self, rng: Generator) -> tuple[Values, Mask, Pixels]:
        photos = self.healthy[rng.choice(len(self.healthy), p=list(HEALTHY_SHARES.values()))]
        wrongness = np.sqrt([photo.weights.sum() + 20 for photo in photos])
        photo = photos[rng.choice(len(photos), p=wrongness / wrongness.sum())]
        place = rng.uniform(0.08, 0.92, 2) * len(photo.view)
        if len(photo.mistakes) and rng.random() < 0.75:
            place = rng.choice(photo.mistakes, p=photo.weights / photo.weights.sum())
        scale = augment.log_uniform(rng, 0.85, 1.25)
        affine = augment.random_placement(rng, place + rng.uniform(-0.3, 0.3, 2) * PATCH, PATCH, scale)
        patch, inside = augment.crop(photo.view, affine, (PATCH, PATCH))
        image = augment.as_float(patch)
        targets: Pixels = np.zeros((PATCH, PATCH, 4), np.uint8)
        if rng.random() < 0.45:
            donor, affine = self.at_a_lesion(rng, scale * len(photo.view) * rng.uniform(0.85, 1.1))
            graft = cv2.warpAffine(self.grafts[donor], affine, (PATCH, PATCH), borderValue=(128, 128))
            contrast = (graft - np.float32(128)) * np.float32(rng.uniform(0.6, 1.1) / _GRAFT_STEPS)
            contrast = cv2.GaussianBlur(contrast, (0, 0), rng.uniform(0.3, 0.9))
            image *= np.exp(np.dstack([contrast, contrast[..., 1] * np.float32(rng.uniform(0.2, 0.8))]))
            readable = (patch[..., 1:2] > 18) & (patch[..., 1:2] < 215)
            targets = cv2.warpAffine(self.diseased[donor][1], affine, (PATCH, PATCH)) * readable
        return image, inside, targets


def loss(maps: Tensor, _classes: Tensor, labels: Tensor) -> Tensor:
    truth = labels.permute(0, 3, 1, 2) / 255
    logits = maps - LESION_BIAS
    found = logits.sigmoid()
    slack = torch.tensor([30, 300, 200, 300], device=maps.device)
    dice = (2 * (found * truth).sum((0, 2, 3)) + slack) / ((found + truth).sum((0, 2, 3)) + slack)
    # One wrong speck costs few pixels and raises a whole eye, so peaks far from any lesion are charged apart.
    clear = F.max_pool2d(F.max_pool2d(truth.amax(dim=1, keepdim=True), 8), 3, 1, 1) == 0
    specks = (F.softplus(F.max_pool2d(logits, 8)) * clear).mean()
    return 15 * F.binary_cross_entropy_with_logits(logits, truth) + (1 - dice).mean() + 8 * specks


if __name__ == "__main__":
    arguments = command_line(__doc__, steps=12000).parse_args()
    last = FloatRunner(LESIONS, arguments.start) if arguments.start else None
    sets = [[find_mistakes(s, last) for s in healthy_samples(arguments.data, name)] for name in HEALTHY_SHARES]
    train(LESIONS, Patches(arguments.data, sets), loss, 16, arguments)

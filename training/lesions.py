"""Trains the lesion network on IDRiD's outlined photos, with healthy eyes from every camera as counter-examples."""

from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from pipeline.arrays import Pixels, Values
from pipeline.networks.segmenter import LESION_BIAS, LESIONS
from training import augment
from training.datasets import training_part
from training.loop import command_line, train

PATCH = 192
STORED_SIDE = 1280
LABELS = ("microaneurysm", "haemorrhage", "hard_exudate", "soft_exudate")


def healthy_sets(data: Path) -> list[list[Pixels]]:
    sets = [
        [s for s in training_part(data / "idrid") if s.row["grade"] == "0"],
        [s for s in training_part(data / "deepdrid") if s.row["grade"] == "0"],
        [s for s in training_part(data / "hrf") if s.row["diagnosis"] != "dr"],
        training_part(data / "chase") + training_part(data / "les-av"),
        training_part(data / "infants"),
    ]
    return [[s.square(min(1024, round(s.field.diameter)))[0] for s in samples] for samples in sets]


class Patches:
    def __init__(self, data: Path) -> None:
        self.diseased = [s.square(STORED_SIDE, LABELS)[:2] for s in training_part(data / "idrid-lesions")]
        self.healthy = healthy_sets(data)
        places = [[np.argwhere(labels[..., c] > 127)[:, ::-1] for _, labels in self.diseased] for c in range(4)]
        self.places = places
        roots = np.sqrt([[len(found) for found in photos] for photos in places])
        self.odds = roots / roots.sum(axis=1, keepdims=True)

    def __call__(self, rng: Generator) -> tuple[Values, ...]:
        # Small photos are analysed at a smaller size, down to a field of 640 px.
        side = augment.log_uniform(rng, 880, 1200) if rng.random() < 0.75 else rng.uniform(600, 880)
        labels, place = None, rng.uniform(0.08, 0.92, 2)
        if (choice := rng.random()) < 0.3:
            photos = self.healthy[rng.choice(5, p=[0.4, 0.25, 0.12, 0.18, 0.05])]
            view = photos[rng.integers(len(photos))]
            side = min(side, 1.35 * len(view))
        elif choice < 0.5:
            view, labels = self.diseased[rng.integers(len(self.diseased))]
        else:
            lesion = rng.choice(4, p=[0.25, 0.3, 0.2, 0.25])
            photo = rng.choice(len(self.diseased), p=self.odds[lesion])
            view, labels = self.diseased[photo]
            place = (rng.choice(self.places[lesion][photo]) + rng.uniform(-0.4, 0.4, 2) * PATCH) / len(view)
        affine = augment.random_placement(rng, place * len(view), PATCH, side / len(view))
        patch, inside = augment.crop(view, affine, (PATCH, PATCH))
        if labels is None:
            targets: Pixels = np.zeros((PATCH, PATCH, 4), np.uint8)
        else:
            targets = cv2.warpAffine(labels, affine, (PATCH, PATCH)) * inside[..., None]
            if rng.random() < 0.5:  # the healthy photos are all enlarged: softness must not mean health
                patch = cv2.GaussianBlur(patch, (0, 0), rng.uniform(0.4, 0.9))
        image = augment.as_float(patch)
        if rng.random() < 0.1:
            augment.add_glare(rng, image)
        if rng.random() < 0.03:
            augment.add_text(rng, image)
        if rng.random() < (0.25 if labels is None else 0.06):
            augment.add_sheen(rng, image)
        view = augment.another_camera(rng, image, inside, 0.25 if rng.random() < 0.6 else 0.7)
        return augment.starve(rng, view) if rng.random() < (0.3 if labels is None else 0.12) else view, targets


def loss(maps: Tensor, _classes: Tensor, labels: Tensor) -> Tensor:
    truth = labels.permute(0, 3, 1, 2) / 255
    logits = maps - LESION_BIAS
    found = logits.sigmoid()
    slack = torch.tensor([30, 300, 200, 300], device=maps.device)
    dice = (2 * (found * truth).sum((0, 2, 3)) + slack) / ((found + truth).sum((0, 2, 3)) + slack)
    return 15 * F.binary_cross_entropy_with_logits(logits, truth) + (1 - dice).mean()


if __name__ == "__main__":
    arguments = command_line(__doc__, steps=12000).parse_args()
    train(LESIONS, Patches(arguments.data), loss, 12, arguments)

"""Trains the angiogram network: the avascular zone, non-perfusion and hyperfluorescence.

No public set outlines hyperfluorescence, so that map learns from spots and leaks drawn onto healthy angiograms.
"""

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from pipeline.arrays import Map, Mask, Pixels, Points, Values
from pipeline.networks.designs import ANGIOGRAMS, LESION_BIAS
from pipeline.retinopathy.evidence import level_of
from training import augment, counter_examples, drawn_angiograms
from training.datasets import training_part
from training.loop import command_line, train

PATCH = 192
SIDE = 512


class Patches:
    def __init__(self, data: Path) -> None:
        self.scans = [s.square(384, ("faz",))[:2] for s in training_part(data / "octa-faz")]
        self.occluded = [s.square(SIDE, ("nonperfusion",))[:2] for s in training_part(data / "fa-nonperfusion")]
        self.healthy = [
            s.square(SIDE)[0] for s in training_part(data / "fa-diagnosis") if s.row["diagnosis"] == "normal"
        ]
        self.photos = [s.square(SIDE)[0] for s in training_part(data / "hrf") if s.row["diagnosis"] == "h"]
        self.photos += [s.square(SIDE)[0] for s in training_part(data / "idrid") if s.row["grade"] == "0"][:40]

    def __call__(self, rng: Generator) -> tuple[Values, ...]:
        targets = np.zeros((3, PATCH, PATCH), np.float32)
        centre, scale = rng.uniform(0.15, 0.85, 2) * SIDE, augment.log_uniform(rng, 0.75, 1.35)
        if (choice := rng.random()) < 0.13:
            grey, targets[0] = drawn_angiograms.drawn_scan(rng, PATCH, 288)
            view, inside, known = np.dstack([np.uint8(255 * grey)] * 3), np.ones(grey.shape, bool), [1, 0, 0]
        elif choice < 0.3:
            view, labels = self.scans[rng.integers(len(self.scans))]
            scale = rng.triangular(0.3, 0.75, 1.0)  # down to the zone's size on a 6 mm scan
            grey, inside, targets[0] = self.cut(rng, view, labels, rng.normal(192, 22 / scale, 2), scale)
            known = [1, 0, 0]
        elif choice < 0.68:
            view, labels = self.occluded[rng.integers(len(self.occluded))]
            if rng.random() < 0.4:
                centre = np.flip(rng.choice(np.argwhere(labels[..., 0] > 127))) + rng.normal(0, 30, 2)
            grey, inside, targets[1] = self.cut(rng, view, labels, centre, scale)
            if rng.random() < 0.5:
                drawn_angiograms.vary_nonperfusion(rng, grey, targets[1])
            known = [0, 1, 0]
        else:
            views = self.healthy if choice < 0.95 else self.photos
            view = views[rng.integers(len(views))]
            grey, inside, _ = self.cut(rng, view, view, centre, scale)
            if views is self.photos:
                grey = counter_examples.as_angiogram(rng, np.dstack([grey] * 3))[..., 0].copy()
            elif rng.random() < 0.45:
                targets[1] = drawn_angiograms.draw_nonperfusion(rng, grey) * inside
            if rng.random() < 0.6:
                targets[2] = drawn_angiograms.draw_hyperfluorescence(rng, grey) & inside
            known = [0, 1, 1]
        usual = float(np.median(grey) if choice >= 0.95 else np.median(view[..., 1][view[..., 0] > 0]) / 255)
        shading = np.exp(0.2 * rng.random() * augment.clouds(rng, grey.shape, 3) + rng.normal(0, 0.15))
        level = level_of(grey * shading, usual) * inside
        # Film-like cameras compress the bright end, scanning lasers do not.
        grey = grey.clip(1e-3, 1) ** np.float32(augment.log_uniform(rng, 0.4, 1.3))
        grey += rng.standard_normal(grey.shape, np.float32) * np.float32(0.03 * rng.random() ** 2)
        image = np.dstack([grey * np.float32(0.8)] * 3)
        if rng.random() < 0.05:
            augment.add_text(rng, image)
        view = augment.another_camera(rng, image, inside, 0.4)
        return np.dstack([view[..., 1], view[..., 1], level]), targets, np.array(known, np.float32)

    @staticmethod
    def cut(rng: Generator, view: Pixels, labels: Pixels, centre: Points, scale: float) -> tuple[Map, Mask, Map]:
        affine = augment.random_placement(rng, centre, PATCH, scale)
        if scale < 0.7:
            view = cv2.GaussianBlur(view, (0, 0), 0.35 / scale) * (view > 0)
        patch, inside = augment.crop(view, affine, (PATCH, PATCH))
        label = cv2.warpAffine(labels[..., 0], affine, (PATCH, PATCH)) * inside
        return augment.as_float(patch[..., 1]), inside, augment.as_float(label)


def loss(maps: Tensor, _classes: Tensor, truth: Tensor, known: Tensor) -> Tensor:
    logits, weight = maps - LESION_BIAS, known[..., None, None]
    found = logits.sigmoid() * weight
    dice = (2 * (found * truth).sum((0, 2, 3)) + 50) / ((found + truth).sum((0, 2, 3)) + 50)
    return 5 * F.binary_cross_entropy_with_logits(logits, truth, weight) + (1 - dice).mean()


if __name__ == "__main__":
    arguments = command_line(__doc__, steps=3000).parse_args()
    train(ANGIOGRAMS, Patches(arguments.data), loss, 8, arguments)

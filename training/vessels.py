"""Trains the vessel network's first stage: vessels, and vein against artery, on labelled patches."""

from pathlib import Path

import cv2
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from pipeline.arrays import Pixels, Values
from pipeline.networks.designs import VESSELS
from training import augment
from training.datasets import training_part
from training.loop import command_line, train

PATCH = 192
# Each set's share of the patches, and the field's diameter at which disc and fovea lie about 200 px apart.
SETS = {"drive": (0.2, 540), "hrf": (0.42, 640), "les-av": (0.2, 380), "chase": (0.06, 420), "infants": (0.12, 900)}


def photograph(rng: Generator, view: Pixels, inside: Pixels) -> Pixels:
    image = augment.as_float(view)
    if rng.random() < 0.25:
        augment.add_spots(rng, image, 35)
    if rng.random() < 0.15:
        augment.add_glare(rng, image)
    if rng.random() < 0.05:
        augment.add_text(rng, image)
    return augment.another_camera(rng, image, inside)


class Patches:
    def __init__(self, data: Path) -> None:
        self.sets = [
            [s.square(side, ("vessel", "artery", "vein"))[:2] for s in training_part(data / name) if s.has("vessel")]
            for name, (_, side) in SETS.items()
        ]

    def __call__(self, rng: Generator) -> tuple[Values, ...]:
        photos = self.sets[rng.choice(len(SETS), p=[share for share, _ in SETS.values()])]
        view, labels = photos[rng.integers(len(photos))]
        centres = rng.uniform(0.15, 0.85, (30, 2)) * len(view)
        centre = centres[labels[centres[:, 1].astype(int), centres[:, 0].astype(int), 0].argmax()]
        affine = augment.random_placement(rng, centre, PATCH, augment.log_uniform(rng, 0.75, 1.25))
        patch, inside = augment.crop(view, affine, (PATCH, PATCH))
        targets = cv2.warpAffine(labels, affine, (PATCH, PATCH)) * inside[..., None]
        return photograph(rng, patch, inside), targets


def loss(maps: Tensor, _classes: Tensor, labels: Tensor) -> Tensor:
    vessel, artery, vein = (labels / 255).unbind(dim=3)
    found = F.binary_cross_entropy_with_logits(maps[:, 0], vessel, 1 + vessel)
    known = (vein - artery).abs()  # nothing at crossings, nor in sets without these labels
    told_apart = F.binary_cross_entropy_with_logits(maps[:, 1], (vein > artery).float(), known, reduction="sum")
    return 3 * found + told_apart / (known.sum() + 1000)


if __name__ == "__main__":
    arguments = command_line(__doc__, steps=5000).parse_args()
    train(VESSELS, Patches(arguments.data), loss, 8, arguments)

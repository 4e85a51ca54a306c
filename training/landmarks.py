"""Trains the network that tells the kind of picture and finds the disc and the fovea.

IDRiD's points are its graders'. Those of the other sets are model-labelled: see `label_landmarks.py`.
"""

import csv
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from pipeline import geometry
from pipeline.arrays import Mask, Pixels, Points, Values
from pipeline.landmarks import CELL, SIDE, VECTOR_UNIT, Picture
from pipeline.networks.designs import LANDMARKS
from training import augment, counter_examples
from training.datasets import Sample, training_part
from training.loop import command_line, train

LABELS = Path(__file__).with_name("landmarks.csv")
STORED_SIDE = 320
SHARES = {
    "idrid": 8,
    "deepdrid": 5,
    "infants": 3,
    "hrf": 1,
    "drive": 0.6,
    "chase": 0.6,
    "les-av": 0.4,
    "fa-diagnosis": 0.6,
}
UNKNOWN = np.full((2, 2), np.nan)


def known_points(data: Path) -> dict[str, Points]:
    """Disc and fovea by image name, NaN where unknown."""
    points = {s.name: np.array([s.point("disc"), s.point("fovea")]) for s in training_part(data / "idrid")}
    for sample in training_part(data / "infants"):
        if sample.has("disc"):
            points[sample.name] = np.array([np.argwhere(sample.label("disc") > 127).mean(axis=0)[::-1], UNKNOWN[1]])
    if LABELS.exists():
        with LABELS.open(newline="") as file:
            points |= {name: np.array(xy, float).reshape(2, 2) for name, *xy in list(csv.reader(file))[1:]}
    return points


@dataclass(frozen=True)
class Stored:
    view: Pixels
    extended: Pixels  # the field's colours carried on past its edge, for views that the camera did not take
    points: Points
    picture: Picture


def store(sample: Sample, points: Points, picture: Picture) -> Stored:
    view, _, affine = sample.square(STORED_SIDE)
    small = cv2.resize(view, (40, 40), interpolation=cv2.INTER_AREA)
    outside = cv2.resize((view[..., 0] == 0).astype(np.float32), (40, 40), interpolation=cv2.INTER_AREA) > 0
    smooth = cv2.inpaint(small, outside.astype(np.uint8), 3, cv2.INPAINT_NS)
    smooth = cv2.resize(cv2.GaussianBlur(smooth, (0, 0), 1), view.shape[:2], interpolation=cv2.INTER_CUBIC)
    depth = cv2.distanceTransform(np.pad(view[..., 0], 1), cv2.DIST_L2, 3)[1:-1, 1:-1, None]
    extended = smooth + (depth / 10).clip(0, 1) * (view.astype(np.float32) - smooth)
    return Stored(view, extended.astype(np.uint8), geometry.apply(affine, points), picture)


def random_field(rng: Generator) -> Mask:
    across = np.abs(np.arange(SIDE) - (SIDE - 1) / 2) / (SIDE / 2)
    radius = 0.976 if rng.random() < 0.85 else 2
    height = 1 if rng.random() < 0.55 else rng.uniform(0.68, 0.95)
    return np.asarray((np.hypot(across, across[:, None]) < radius) & (across[:, None] < height))


class Views:
    def __init__(self, data: Path) -> None:
        points = known_points(data)
        self.sets, shares = [], []
        for name, share in SHARES.items():
            picture = Picture.ANGIOGRAM if name.startswith("fa-") else Picture.RETINA
            if stored := [store(s, points[s.name], picture) for s in training_part(data / name) if s.name in points]:
                self.sets.append(stored)
                shares.append(share)
        angiograms = training_part(data / "fa-diagnosis") + training_part(data / "fa-nonperfusion")
        self.sets.append([store(s, UNKNOWN, Picture.ANGIOGRAM) for s in angiograms])
        self.sets.append([store(s, UNKNOWN, Picture.OCT_ANGIOGRAM) for s in training_part(data / "octa-faz")])
        self.odds = np.array([*shares, 0.04 * sum(shares), 0.03 * sum(shares)]) / (1.07 * sum(shares))
        self.everyday = counter_examples.everyday_pictures()

    def __call__(self, rng: Generator) -> tuple[Values, ...]:
        inside = random_field(rng)
        if rng.random() < 0.05:
            image, points, picture = counter_examples.no_retina(rng, self.everyday, SIDE), UNKNOWN, Picture.OTHER
        else:
            photos = self.sets[rng.choice(len(self.sets), p=self.odds)]
            stored = photos[rng.integers(len(photos))]
            image, points = self.reframe(rng, stored)
            picture = stored.picture
            if picture is Picture.RETINA:
                self.add_faults(rng, image, points)
                if rng.random() < 0.04:
                    image, picture = counter_examples.as_angiogram(rng, image), Picture.ANGIOGRAM
        if rng.random() < 0.08:
            augment.add_text(rng, image)
        view = augment.another_camera(rng, image, inside, rng.uniform(0.3, 1))
        if picture in (Picture.ANGIOGRAM, Picture.OCT_ANGIOGRAM) or rng.random() < (
            0.3 if picture is Picture.OTHER else 0.04
        ):
            view = cv2.cvtColor(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        return view, points.astype(np.float32), np.array(picture.value)

    @staticmethod
    def reframe(rng: Generator, stored: Stored) -> tuple[Values, Points]:
        """As another lens, aimed elsewhere, would have seen it."""
        centre = np.full(2, STORED_SIDE / 2) + rng.normal(0, 14, 2)
        scale = SIDE / STORED_SIDE * augment.log_uniform(rng, 0.92, 1.25)
        border = cv2.BORDER_REPLICATE
        if stored.picture is Picture.OCT_ANGIOGRAM:  # other scanners cover more of the retina, or less
            scale, border = scale * augment.log_uniform(rng, 0.5, 1.5), cv2.BORDER_REFLECT
        if np.isfinite(stored.points).all() and rng.random() < 0.45:
            disc, fovea = stored.points
            distance = float(np.linalg.norm(fovea - disc))
            centre = disc + (fovea - disc) * rng.uniform(-0.2, 1.3) + rng.normal(0, 0.18 * distance, 2)
            scale = float(np.clip(augment.log_uniform(rng, 50, 160) / distance, 0.42, 1.4))
        affine = augment.random_placement(rng, centre, SIDE, scale, 0.3 if rng.random() < 0.9 else 0.8)
        if rng.random() < 0.15:  # upside down: more variety, at the price of the fovea's usual dip
            affine = geometry.compose(np.array([[1.0, 0, 0], [0, -1, SIDE - 1]]), affine)
        source = cv2.GaussianBlur(stored.extended, (0, 0), 0.35 / scale) if scale < 0.7 else stored.extended
        image = cv2.warpAffine(source, affine, (SIDE, SIDE), borderMode=border)
        return augment.as_float(image), geometry.apply(affine, stored.points)

    @staticmethod
    def add_faults(rng: Generator, image: Values, points: Points) -> None:
        if np.isfinite(points).all() and rng.random() < 0.12:
            augment.add_atrophy(rng, image, points[0], points[1] - points[0])
        if rng.random() < 0.2:
            augment.add_spots(rng, image, 16)
        if rng.random() < 0.3:
            over_macula = np.isfinite(points[1]).all() and rng.random() < 0.6
            centre = points[1] + rng.normal(0, 16, 2) if over_macula else rng.uniform(0, SIDE, 2)
            augment.add_shadow(rng, image, centre, rng.uniform(14, 70))
        while rng.random() < 0.25:
            augment.add_glare(rng, image)


def loss(maps: Tensor, classes: Tensor, points: Tensor, pictures: Tensor) -> Tensor:
    """Each landmark is one softmax over every cell and "outside the picture"."""
    known = points.isfinite().all(dim=2)
    points = points.nan_to_num()
    cells = (torch.arange(SIDE // CELL, device=maps.device) + 0.5) * CELL - 0.5
    x, y = cells - points[..., :1], cells - points[..., 1:]
    bump = (-(x[:, :, None] ** 2 + y[..., None] ** 2) / (2 * 3.0**2)).flatten(2).softmax(dim=2)
    outside = ((points - (SIDE - 1) / 2).norm(dim=2, keepdim=True) > 0.52 * SIDE).float()
    target = torch.cat([bump * (1 - outside), outside], dim=2)
    logits = torch.cat([maps[:, :2].flatten(2), 4 * classes[:, -2:, None]], dim=2)
    placed = (F.kl_div(logits.log_softmax(dim=2), target, reduction="none").sum(dim=2) * known).mean()
    vector = (maps[:, 2:].flatten(2) * bump[:, :1]).sum(dim=2)
    miss = F.smooth_l1_loss(vector, (points[:, 1] - points[:, 0]) / VECTOR_UNIT, beta=0.1, reduction="none")
    pointed: Tensor = (miss.sum(dim=1) * known.all(dim=1) * (1 - outside[:, 0, 0])).mean()
    return placed + 2 * pointed + 0.5 * F.cross_entropy(classes[:, :-2], pictures)


if __name__ == "__main__":
    arguments = command_line(__doc__, steps=6000).parse_args()
    train(LANDMARKS, Views(arguments.data), loss, 8, arguments)

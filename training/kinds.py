"""Fits what retinas, dye angiograms and OCT angiograms look like to the describer. It sees nothing that is none."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from safetensors.numpy import save_file

from pipeline.appearance import FEATURES
from pipeline.arrays import Pixels, Values
from pipeline.field import find_field
from pipeline.landmarks import SIDE, Picture, landmark_views
from pipeline.networks.fitted import WEIGHTS
from pipeline.networks.runner import DescriberRunner, choose_device
from training import artefacts, augment, counter_examples, drawn_angiograms
from training.datasets import Sample, training_part

PHOTO_SETS = ("idrid", "deepdrid", "mexico", "hrf", "drive", "infants", "chase", "les-av")
ANGIOGRAM_SETS = ("fa-diagnosis", "fa-nonperfusion")
_COMPONENTS = 64
_RIDGE = 2000


def _field(rng: Generator, round_odds: float) -> Pixels:
    across = np.abs(np.arange(SIDE) - (SIDE - 1) / 2) / (SIDE / 2)
    radius = rng.choice([0.984, 0.984, 0.984, 1.15]) if rng.random() < round_odds else 2
    height = 0.984 if rng.random() < 0.65 else rng.uniform(0.68, 0.95)
    return np.asarray((np.hypot(across, across[:, None]) < radius) & (across[:, None] < height) & (across < 0.984))


def varied(rng: Generator, view: Pixels, picture: Picture) -> Pixels:
    """Through another camera and lens, and for a photo often behind blood, haze or a lid."""
    inside = _field(rng, 0.1 if picture is Picture.OCT_ANGIOGRAM else 0.75)
    if picture is Picture.OCT_ANGIOGRAM:
        zoom = augment.log_uniform(rng, 1.05, 1.9)
    else:
        zoom = rng.uniform(1.45, 1.8) if inside[8:-8, 8].sum() > SIDE / 2 else rng.uniform(1.03, 1.3)
    affine = augment.random_placement(rng, np.full(2, len(view) / 2), SIDE, zoom * SIDE / len(view), 0.15)
    patch, seen = augment.crop(view, affine, (SIDE, SIDE))
    image = augment.as_float(patch)
    if picture is Picture.RETINA:
        for draw in (artefacts.add_dark_patch, artefacts.add_lashes, artefacts.add_flare, artefacts.add_reflexes):
            if rng.random() < 0.1:
                draw(rng, image)
        while rng.random() < 0.3:
            augment.add_spots(rng, image, 16)
        if rng.random() < 0.3:
            artefacts.add_veil(rng, image)
    else:
        image = image.clip(1e-3) ** np.float32(augment.log_uniform(rng, 0.5, 1.6))
        image *= np.float32(rng.uniform(0.15, 0.5) / image[seen].mean())
    if rng.random() < 0.15:
        augment.add_text(rng, image)
    view = augment.another_camera(rng, image, inside & seen, rng.uniform(0.3, 1))
    return view if picture is Picture.RETINA and rng.random() < 0.85 else np.dstack([view[..., 1]] * 3)


def made_up(rng: Generator, data: Path) -> Iterator[tuple[Picture, Pixels]]:
    def some(names: tuple[str, ...], count: int) -> Iterator[Pixels]:
        sets: list[list[Sample]] = [training_part(data / name) for name in names]
        odds = np.sqrt([len(samples) for samples in sets])
        for index in rng.choice(len(sets), count, p=odds / odds.sum()):
            yield sets[index][rng.integers(len(sets[index]))].square(SIDE * 5 // 4)[0]

    for view in some(PHOTO_SETS, 360):
        yield Picture.RETINA, varied(rng, view, Picture.RETINA)
    for view in some(ANGIOGRAM_SETS, 130):
        yield Picture.ANGIOGRAM, varied(rng, view, Picture.ANGIOGRAM)
    for view in some(("hrf", "idrid", "drive"), 40):
        dyed = cv2.convertScaleAbs(counter_examples.as_angiogram(rng, augment.as_float(view)), alpha=255)
        yield Picture.ANGIOGRAM, varied(rng, dyed.clip(1) * (view > 0), Picture.ANGIOGRAM)
    for view in some(("octa-faz",), 80):
        yield Picture.OCT_ANGIOGRAM, varied(rng, view, Picture.OCT_ANGIOGRAM)
    for _ in range(60):
        scan = np.uint8(1 + 254 * drawn_angiograms.drawn_scan(rng, SIDE, 0.75 * SIDE)[0])
        yield Picture.OCT_ANGIOGRAM, varied(rng, np.dstack([scan] * 3), Picture.OCT_ANGIOGRAM)


def out_of_focus(rng: Generator, data: Path) -> Iterator[tuple[Picture, Pixels]]:
    """Blurred together with the field's rim, as by a shaken camera or a poor copy."""
    samples = [sample for name in PHOTO_SETS for sample in training_part(data / name)]
    for index in rng.choice(len(samples), 80):
        view = np.pad(samples[index].square(SIDE)[0], ((margin := int(rng.integers(0, 30)), margin),) * 2 + ((0, 0),))
        blurred = cv2.GaussianBlur(view, (0, 0), SIDE * augment.log_uniform(rng, 0.008, 0.04))
        yield Picture.RETINA, landmark_views(blurred, find_field(blurred))[0]


def as_taken(data: Path) -> Iterator[tuple[Picture, Pixels]]:
    sets = {Picture.RETINA: PHOTO_SETS, Picture.ANGIOGRAM: ANGIOGRAM_SETS, Picture.OCT_ANGIOGRAM: ("octa-faz",)}
    for picture, names in sets.items():
        yield from ((picture, sample.square(SIDE)[0]) for name in names for sample in training_part(data / name))


def fit(descriptions: Values, pictures: Values) -> dict[str, Values]:
    """The principal components of all that is known, and a ridge regression from the features to the kind."""
    features = descriptions[:, FEATURES].astype(float)
    mean, scale = features.mean(axis=0), features.std(axis=0) + 0.3 * np.median(features.std(axis=0))
    standard, kinds = (features - mean) / scale, np.eye(3)[pictures]
    strengths, mixtures = np.linalg.eigh(standard @ standard.T)
    components = (mixtures[:, -_COMPONENTS:] / np.sqrt(strengths[-_COMPONENTS:])).T @ standard
    unexplained = np.square(standard).sum(axis=1) - np.square(standard @ components.T).sum(axis=1)
    slopes = standard.T @ (mixtures / (strengths + _RIDGE) @ (mixtures.T @ (kinds - kinds.mean(axis=0))))
    known = {"mean": mean, "scale": scale, "slopes": slopes, "intercepts": kinds.mean(axis=0)}
    known["usual"] = np.median(unexplained, keepdims=True)
    return {key: value.astype(np.float32, order="C") for key, value in known.items()} | {
        "components": components.astype(np.float16, order="C")
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder, describe = parser.parse_args().data, DescriberRunner(choose_device(None))
    examples = [*as_taken(folder), *made_up(np.random.default_rng(0), folder)]
    examples += out_of_focus(np.random.default_rng(0), folder)
    described = np.array(describe([view for _, view in examples]))
    save_file(fit(described, np.array([picture.value for picture, _ in examples])), WEIGHTS / "kinds.safetensors")

"""Fits the score and the grade, on what the shipped networks make of graded pictures."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from scipy.optimize import minimize
from scipy.special import expit

from pipeline import geometry
from pipeline.analyser import Analyser
from pipeline.appearance import FEATURES
from pipeline.arrays import Values
from pipeline.landmarks import landmark_views
from pipeline.networks.fitted import WEIGHTS
from pipeline.photo import Photo
from pipeline.retinopathy.grading import photo_features
from pipeline.terms import Kind
from training import augment
from training.datasets import Sample, read_set

PHOTO_SETS = ("idrid", "deepdrid", "mexico", "hrf")
_FULLY_GRADED = ("idrid", "deepdrid")
_FOLDS = 5
_LOOK_RIDGE = 1.05
_SHRINKAGE = 3
OPERATING_POINT = 0.2  # logits added to the first step, chosen on the folds


@dataclass(frozen=True)
class Example:
    sample: Sample
    signs: Values
    descriptions: Values  # as taken, and as another camera would have
    side: int


def grade_for_fitting(sample: Sample) -> int | None:
    """Where a set says only that there is retinopathy, 2 stands for it.

    Two groups of `mexico` are left out: the oedema clinic, where the camera gives the label away, and the standard
    camera's diseased eyes, many of whose photos show no lesion.
    """
    if sample.is_healthy or "grade" in sample.row:
        return int(sample.row.get("grade", 0))
    if sample.source in ("mexico, wide-field", "hrf"):
        return {"npdr": 2, "dr": 2, "pdr": 4}.get(sample.row.get("retinopathy") or sample.row.get("diagnosis", ""))
    return None


def describe(analyser: Analyser, samples: list[Sample], kind: Kind) -> list[Example]:
    examples, rng = [], np.random.default_rng(0)
    for sample in samples:
        pixels = sample.pixels()
        ((scene, _),) = analyser.survey([Photo(pixels, geometry.size_of(pixels))])
        if scene and scene.description is not None:
            (reading,) = analyser.read_lesions([(scene, kind)])
            _, mirrored = landmark_views(scene.photo.pixels, scene.field)
            varied = augment.another_camera(rng, augment.as_float(mirrored), mirrored[..., 0] > 0, 0.6)
            descriptions = np.array([scene.description, *analyser.networks.describe([varied])])
            examples.append(Example(sample, reading.grow().signs, descriptions, max(reading.view.shape)))
    return examples


def balanced(groups: Values, diseased: Values) -> Values:
    """Weights under which a camera's healthy and diseased pictures count alike, so that the camera tells nothing."""
    alike = (groups[:, None] == groups) & (diseased[:, None] == diseased)
    return np.asarray(((groups[:, None] == groups).sum(axis=1) / alike.sum(axis=1) / 2).clip(0.5, 2.5))


def ridge(copies: Values, targets: Values, weights: Values) -> Values:
    """Slopes on the raw features, and the intercept as the last row. `copies` is (pictures, copies, features)."""
    features = np.concatenate(copies)
    targets, weights = (np.repeat(each, copies.shape[1], axis=0) for each in (targets, weights))
    mean, scale = features.mean(axis=0), features.std(axis=0) + 0.3 * np.median(features.std(axis=0))
    standard, usual = (features - mean) / scale, np.average(targets, axis=0, weights=weights)
    gram = standard @ standard.T + np.diag(_LOOK_RIDGE * features.shape[1] / weights)
    slopes = standard.T @ np.linalg.solve(gram, targets - usual) / scale[:, None]
    return np.vstack([slopes, usual - mean @ slopes])


def logistic(features: Values, positive: Values, weights: Values, shrinkage: float = _SHRINKAGE) -> Values:
    """Slopes, then the intercept. No slope is negative: no lesion may lower the score."""
    signed = np.where(positive, 1, -1)[:, None] * np.column_stack([features, np.ones(len(features))])
    shrunk = np.append(np.full(features.shape[1], shrinkage), 0)

    def cost(model: Values) -> tuple[float, Values]:
        margins = signed @ model
        slope = 2 * shrunk * model - (weights * expit(-margins)) @ signed
        return float(weights @ np.logaddexp(0, -margins) + shrunk @ model**2), slope

    bounds = [(0, None)] * features.shape[1] + [(None, None)]
    return np.asarray(minimize(cost, np.zeros(len(bounds)), jac=True, bounds=bounds).x)


def fit_photos(examples: list[Example]) -> dict[str, Values]:
    """The look is fitted first. The steps between grades then see it as it is on patients that it did not see."""
    grades = np.array([grade_for_fitting(each.sample) for each in examples])
    sources = np.array([each.sample.source for each in examples])
    folds = np.array([each.sample.lot // 100 % _FOLDS for each in examples])
    weights, beyond = balanced(sources, grades > 0), grades[:, None] > np.array([1, 2, 3])
    described = np.array([each.descriptions[:, FEATURES] for each in examples], float)
    looks = np.zeros(beyond.shape)
    for fold in range(_FOLDS):
        rest = folds != fold
        look = ridge(described[rest], beyond[rest], weights[rest])
        looks[~rest] = described[~rest, 0] @ look[:-1] + look[-1]
    features = np.array(
        [photo_features(each.signs, look, each.side) for each, look in zip(examples, looks, strict=True)]
    )
    # Small photos must not be suspected on less evidence, so the first step is blind to size. Mild disease is neither.
    sizeless = np.column_stack([features[:, :-1], np.zeros(len(features))])
    first = logistic(sizeless[grades != 1], beyond[grades != 1, 0], weights[grades != 1])
    first[-1] += OPERATING_POINT
    diseased = beyond[:, 0] & np.isin(sources, _FULLY_GRADED)
    higher = [logistic(features[diseased], beyond[diseased, step], weights[diseased]) for step in (1, 2)]
    return {"look": ridge(described, beyond, weights), "steps": np.column_stack([first, *higher])}


def fit_angiograms(examples: list[Example]) -> dict[str, Values]:
    diseased = np.array([not each.sample.is_healthy for each in examples])
    signs = np.array([each.signs for each in examples])
    return {"angiogram": logistic(signs, diseased, np.where(diseased, 1.0, 2.0), shrinkage=0.5)}


def save(model: dict[str, Values]) -> None:
    arrays = {key: value.astype(np.float32, order="C") for key, value in model.items()}
    save_file(arrays, WEIGHTS / "grading.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, analyser = parser.parse_args().data, Analyser()

    def usable(*names: str) -> list[Sample]:
        return [sample for name in names for sample in read_set(data / name) if not sample.for_final_score]

    photos = [sample for sample in usable(*PHOTO_SETS) if grade_for_fitting(sample) is not None]
    save(
        fit_photos(describe(analyser, photos, Kind.COLOUR))
        | fit_angiograms(describe(analyser, usable("fa-diagnosis"), Kind.FA))
    )


if __name__ == "__main__":
    main()

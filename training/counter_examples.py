"""Pictures that are no retina, and angiograms made from colour photos."""

import cv2
import numpy as np
from numpy.random import Generator
from skimage import data

from pipeline.arrays import Pixels, Values
from training import augment

# The rest of scikit-image's pictures are kept for the refusal benchmark.
_EVERYDAY = ("astronaut", "brick", "camera", "cell", "coffee", "grass", "hubble_deep_field", "moon", "page")


def everyday_pictures() -> list[Pixels]:
    pictures = [getattr(data, name)() for name in _EVERYDAY]
    return [p if p.ndim == 3 else cv2.cvtColor(p, cv2.COLOR_GRAY2RGB) for p in pictures]


def drawn_outer_eye(rng: Generator, side: int) -> Values:
    """Skin, lids, a veined sclera, iris, pupil and a reflection, as float RGB."""
    skin = np.array([0.8, 0.58, 0.48], np.float32) * rng.uniform(0.35, 1.1)
    centre = rng.uniform(0.35, 0.65, 2) * side
    middle, iris = centre.astype(int).tolist(), int(side * rng.uniform(0.12, 0.4))
    eye = np.full((side, side, 3), rng.uniform(0.7, 0.95), np.float32)
    for _ in range(rng.integers(0, 30)):
        walk = rng.uniform(0, side, 2) + np.cumsum(np.cumsum(rng.normal(0, 1.2, (14, 2)), axis=0), axis=0)
        cv2.polylines(eye, [walk.astype(np.int32)], False, (0.7, 0.3, 0.3), int(rng.integers(1, 3)))
    colour = rng.uniform(0.08, 0.55, 3)
    cv2.circle(eye, middle, iris, colour.tolist(), -1)
    for turn in rng.uniform(0, 2 * np.pi, 90):
        tip = (centre + iris * rng.uniform(0.6, 1) * np.array([np.cos(turn), np.sin(turn)])).astype(int).tolist()
        cv2.line(eye, middle, tip, (colour * rng.uniform(0.5, 1.6)).tolist())
    pupil = (0.8, 0.3, 0.1) if rng.random() < 0.4 else (0.03, 0.03, 0.03)
    cv2.circle(eye, middle, int(iris * rng.uniform(0.25, 0.8)), pupil, -1)
    cv2.circle(eye, rng.normal(centre, iris / 4).astype(int).tolist(), int(rng.integers(2, 12)), (1, 1, 1), -1)
    opening = augment.blob(eye.shape, centre, iris * rng.uniform([2, 0.8], [3, 1.5]), 8)[..., None]
    lids = skin * (1 + 0.05 * augment.clouds(rng, eye.shape, 24))[..., None]
    return np.asarray(lids * (1 - opening) + eye * opening, np.float32)


def no_retina(rng: Generator, pictures: list[Pixels], side: int) -> Values:
    """Often tinted orange, so that colour gives nothing away."""
    choice = rng.random()
    if choice < 0.3:
        return drawn_outer_eye(rng, side)
    if choice < 0.5:
        grain = augment.clouds(rng, (side, side), int(augment.log_uniform(rng, 3, side)))
        image = np.dstack([0.5 + grain * augment.log_uniform(rng, 0.001, 0.3)] * 3)
    else:
        picture = pictures[rng.integers(len(pictures))]
        centre = rng.uniform(0.25, 0.75, 2) * picture.shape[1::-1]
        affine = augment.random_placement(rng, centre, side, augment.log_uniform(rng, 0.45, 1.6))
        image = augment.as_float(cv2.warpAffine(picture, affine, (side, side), borderMode=cv2.BORDER_REFLECT))
    return image * np.array([1, 0.5, 0.25] if rng.random() < 0.4 else [1, 1, 1], np.float32)


def as_angiogram(rng: Generator, image: Values) -> Values:
    """Grey, with the vessels turned bright and the macula left dark."""
    green = cv2.extractChannel(image, 1)
    closed = cv2.morphologyEx(green, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))
    background = cv2.GaussianBlur(closed, (0, 0), 1.5)
    grey = background + rng.uniform(1.5, 6) * (closed - green)
    return cv2.cvtColor(grey * (rng.uniform(0.25, 0.5) / (float(grey.mean()) + 0.02)), cv2.COLOR_GRAY2RGB)

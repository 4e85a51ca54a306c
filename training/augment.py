"""Makes one camera's photo look like another's, faults included."""

import cv2
import numpy as np
from numpy.random import Generator

from pipeline import geometry
from pipeline.arrays import Affine, Map, Mask, Pixels, Points, Values


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_placement(rng: Generator, centre: Points, side: int, scale: float, turn: float = np.pi) -> Affine:
    """Brings `centre` to the middle of a square: mirrored half the time, turned, and slightly stretched."""
    placed = geometry.similarity(centre, np.zeros(2), scale, rng.uniform(-turn, turn), rng.random() < 0.5)
    stretch = np.column_stack([np.eye(2) + rng.normal(0, 0.03, (2, 2)), np.full(2, (side - 1) / 2)])
    return geometry.compose(stretch, placed)


def crop(view: Pixels, affine: Affine, size: tuple[int, int]) -> tuple[Pixels, Mask]:
    """A warped view, and where it is wholly inside the field."""
    _, field = cv2.threshold(cv2.extractChannel(view, 0), 0, 255, cv2.THRESH_BINARY)
    inside = cv2.warpAffine(field, affine, size) == 255
    return cv2.warpAffine(view, affine, size), inside


def clouds(rng: Generator, shape: tuple[int, ...], cells: int) -> Map:
    """Smooth noise of about unit deviation."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def blob(shape: tuple[int, ...], centre: Points, radii: Values, sharpness: float = 1) -> Map:
    """1 at `centre`, falling smoothly to 0 beyond `radii`."""
    x = ((np.arange(shape[1]) - centre[0]) / radii[0]).astype(np.float32) ** 2
    y = ((np.arange(shape[0]) - centre[1]) / radii[1]).astype(np.float32) ** 2
    return np.asarray(np.exp(-np.minimum((x + y[:, None]) ** np.float32(sharpness), 30)))


def _colour(weights: Map, rgb: Values) -> Values:
    return cv2.merge([weights * float(value) for value in rgb])


def add_spots(rng: Generator, image: Values, unit: float) -> None:
    """Laser scars, exudates or haemorrhages, roughly drawn. `unit` is a disc's radius in pixels."""
    spots = np.zeros(image.shape[:2], np.float32)
    centre, spread = rng.uniform(0, image.shape[0], 2), rng.uniform(1, 8) * unit
    radius = unit * log_uniform(rng, 0.08, 0.6)
    for x, y in rng.normal(centre, spread, (rng.integers(3, int(8 + 12 * unit / radius)), 2)):
        axes = np.rint(radius * rng.uniform(0.4, 1.3, 2)).astype(int).tolist()
        cv2.ellipse(spots, (int(x), int(y)), axes, rng.uniform(0, 180), 0, 360, rng.uniform(0.4, 1), -1)
    tint = np.array([[0.2, 0.6, 0.3], [-0.15, -0.45, -0.3], [-0.45, -0.45, -0.3]][rng.integers(3)])
    image *= 1 + _colour(cv2.GaussianBlur(spots, (0, 0), 0.25 * radius + 0.3), tint)


def add_text(rng: Generator, image: Values) -> None:
    text = "".join(rng.choice(list("ABCDEFGHKLMNORSUX0123456789/:- "), rng.integers(2, 16)))
    ink = np.zeros(image.shape[:2], np.uint8)
    corner = rng.integers(0, image.shape[0], 2).tolist()
    cv2.putText(ink, text, corner, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.25, 0.6), 255, 1, cv2.LINE_AA)
    image += (ink[..., None] / np.float32(255)) * (rng.choice([1, 1, 0]) - image)


def add_glare(rng: Generator, image: Values) -> None:
    side = image.shape[0]
    radii = side * log_uniform(rng, 0.02, 0.45) * rng.uniform(0.6, 1.4, 2)
    glare = blob(image.shape, rng.uniform(0, side, 2), radii, rng.uniform(0.8, 2.5))
    image += _colour(glare, rng.uniform(0.1, 0.6) * rng.uniform(0.6, 1, 3))


def add_atrophy(rng: Generator, image: Values, disc: Points, to_fovea: Points) -> None:
    """The pale patch beside a short-sighted eye's disc, which can be larger and brighter than the disc."""
    distance = float(np.linalg.norm(to_fovea))
    reach = rng.uniform(0.05, 0.5)
    centre = disc + reach * to_fovea + rng.normal(0, 0.08 * distance, 2)
    patch = blob(image.shape, centre, distance * (0.15 + 0.6 * reach) * rng.uniform(0.7, 1.3, 2))
    patch = ((patch * (1 + 0.3 * clouds(rng, image.shape, 20)) - 0.35) * 8).clip(0, 1)
    image *= 1 + _colour(patch, rng.uniform(0.3, 1.2) * np.array([0.35, 1, 1.2]))


def add_shadow(rng: Generator, image: Values, centre: Points, radius: float) -> None:
    shadow = blob(image.shape, centre, radius * rng.uniform(0.7, 1.3, 2), rng.uniform(1, 2))
    image *= 1 - _colour(shadow, np.full(3, rng.uniform(0.5, 1)))


def add_sheen(rng: Generator, image: Values) -> None:
    """A young retina's reflections: colourless glints along the vessels."""
    green = cv2.GaussianBlur(image[..., 1], (0, 0), 1)
    vessels = (cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, np.ones((13, 13), np.uint8)) / (green + 0.02) * 6).clip(0, 1)
    beside = cv2.GaussianBlur(np.roll(vessels**2, rng.integers(-6, 7, 2), (0, 1)), (0, 0), rng.uniform(0.5, 2))
    glints = beside * (clouds(rng, image.shape, int(rng.integers(15, 60))) + rng.uniform(-0.8, 0.6)).clip(0)
    image += _colour(glints, rng.uniform(0.1, 0.4) * green.mean() * rng.uniform([0.6, 0.9, 0.8], [1, 1, 1.2]))


def starve(rng: Generator, view: Pixels) -> Pixels:
    """Underexposed, grainy and hard compressed. What is left of the grain is lone dots, much like microaneurysms."""
    taken = cv2.resize(view, None, fx=(scale := rng.uniform(0.85, 1.5)), fy=scale).astype(np.float32)
    grain = cv2.GaussianBlur(rng.standard_normal(taken.shape[:2], np.float32), (0, 0), rng.uniform(0.4, 1.1))
    taken = taken * rng.uniform(0.4, 0.9) + _colour(grain, np.full(3, rng.uniform(0.6, 2.5) / grain.std()))
    saved = _compress(cv2.convertScaleAbs(taken.clip(0)), int(rng.integers(40, 85)))
    return np.asarray(cv2.resize(saved, view.shape[1::-1]).clip(1) * (view[..., :1] > 0))


def _compress(view: Pixels, quality: int) -> Pixels:
    _, jpeg = cv2.imencode(".jpg", view[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))


def another_camera(rng: Generator, image: Values, inside: Mask, strength: float = 1) -> Pixels:
    """From float RGB in 0..1 to a view with other colours, shading, haze, focus, noise and compression."""
    mixing = np.eye(3) + rng.uniform(-0.06, 0.2, (3, 3)) * strength * rng.random()
    mixing *= np.exp(rng.normal(0, [[0.15], [0.15], [0.35]]) * strength) / mixing.sum(axis=1, keepdims=True)
    image = cv2.pow(cv2.max(cv2.transform(image, mixing), (1e-4,) * 4), float(np.exp(rng.normal(0, 0.2 * strength))))
    shading = np.exp(clouds(rng, image.shape, 3) * (0.3 * strength * rng.random()) + rng.normal(0, 0.2))
    image *= _colour(shading, np.ones(3))
    if rng.random() < 0.5 * strength:
        haze = (clouds(rng, image.shape, 3) * 0.12 + rng.uniform(0, 0.6 * strength)).clip(0, 0.8)
        image += _colour(haze, np.ones(3)) * (
            rng.uniform(0.6, 1.1, 3).astype(np.float32) * rng.uniform(0.2, 0.6) - image
        )
    if rng.random() < 0.5:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 0.5 + strength))
    elif rng.random() < 0.3:
        image += (image - cv2.GaussianBlur(image, (0, 0), 1.5)) * rng.uniform(0, 1.2)
    if rng.random() < 0.6:
        image += _colour(rng.standard_normal(image.shape[:2], np.float32), np.full(3, 0.012 * rng.random() ** 2))
    view = cv2.convertScaleAbs(cv2.max(image, (0,) * 4), alpha=255)
    if rng.random() < 0.5:
        view = _compress(view, int(rng.integers(65, 98)))
    return cv2.copyTo(cv2.max(view, (1, 1, 1, 0)), inside.astype(np.uint8))


def as_float(view: Pixels) -> Values:
    return view * np.float32(1 / 255)

"""Draws what is taken for a lesion and is none. Each function changes float RGB in 0..1 in place."""

import cv2
import numpy as np
from numpy.random import Generator

from pipeline.arrays import Map, Values
from training.augment import blob, clouds, log_uniform


def add_dust(rng: Generator, image: Values) -> None:
    """Specks and fibres in the camera. They dim red as much as green, which blood does not."""
    side = image.shape[0]
    dust = np.zeros((2 * side, 2 * side), np.float32)
    for x, y in rng.integers(0, 2 * side, (rng.integers(2, 14), 2)).tolist():
        axes = np.rint(2 * log_uniform(rng, 0.9, 5) * rng.uniform(0.7, 1.3, 2)).astype(int).tolist()
        cv2.ellipse(dust, (x, y), axes, rng.uniform(0, 180), 0, 360, log_uniform(rng, 0.05, 0.4), -1)
    for _ in range(rng.poisson(0.6)):
        walk = rng.uniform(0, 2 * side, 2) + np.cumsum(np.cumsum(rng.normal(0, 2.5, (8, 2)), axis=0), axis=0)
        cv2.polylines(dust, [walk.astype(np.int32)], False, rng.uniform(0.05, 0.25), int(rng.integers(2, 7)))
    dust = cv2.GaussianBlur(cv2.resize(dust, (side, side), interpolation=cv2.INTER_AREA), (0, 0), rng.uniform(0.5, 1.6))
    image *= 1 - dust[..., None] * rng.uniform([0.8, 1, 0.6], [1.2, 1, 1.5]).astype(np.float32)


def _beyond_an_arc(rng: Generator, side: int, softness: float) -> Map:
    """1 on one side of a gently curved line across the picture, and 0 on the other."""
    radius, turn = side * log_uniform(rng, 0.7, 4), rng.uniform(0, 2 * np.pi)
    centre = rng.uniform(0.15, 0.85, 2) * side + radius * np.array([np.cos(turn), np.sin(turn)])
    rows, columns = np.indices((side, side), np.float32)
    beyond = (np.hypot(columns - centre[0], rows - centre[1]) - radius) * rng.choice([-1, 1])
    return np.asarray(0.5 + 0.5 * np.tanh(beyond / softness), np.float32)


def add_dark_patch(rng: Generator, image: Values) -> None:
    """A small pupil's shadow, or a lid. Light scattered in the eye keeps either a dull red."""
    side = image.shape[0]
    if rng.random() < 0.5:
        radii = side * log_uniform(rng, 0.25, 0.9) * rng.uniform(0.7, 1.3, 2)
        shade = blob(image.shape, rng.uniform(0, side, 2), radii, rng.uniform(1, 2.2))
    else:
        shade = _beyond_an_arc(rng, side, log_uniform(rng, 5, 45))
    left = image.mean(axis=(0, 1)) * rng.uniform(0, 0.4) * rng.uniform([1, 0.5, 0.5], [1, 1.1, 1.5])
    image += (shade * rng.uniform(0.6, 1))[..., None] * (left.astype(np.float32) - image)


def add_lashes(rng: Generator, image: Values) -> None:
    side = image.shape[0]
    lashes = np.zeros((side, side), np.float32)
    heading = rng.normal(0, 1, 2)
    for start in rng.uniform(0, side, (rng.integers(2, 9), 2)):
        reach = (heading / np.linalg.norm(heading) + rng.normal(0, 0.2, 2)) * side
        ends = np.array([start, start + reach], np.int32)
        cv2.polylines(lashes, [ends], False, rng.uniform(0.3, 1), int(rng.integers(4, 20)))
    veil = np.zeros(3) if rng.random() < 0.6 else rng.uniform(0.4, 0.8) * rng.uniform(0.8, 1.1, 3)
    lashes = cv2.GaussianBlur(lashes, (0, 0), rng.uniform(2, 8)) * rng.uniform(0.2, 0.8)
    image += lashes[..., None] * (veil.astype(np.float32) - image)


def add_flare(rng: Generator, image: Values) -> None:
    """The bright crescent at the rim of a badly aligned photo."""
    crescent = _beyond_an_arc(rng, image.shape[0], log_uniform(rng, 3, 40))
    image += crescent[..., None] * (rng.uniform(0.1, 0.7) * rng.uniform([0.7, 0.6, 0.1], 1)).astype(np.float32)


def add_reflexes(rng: Generator, image: Values) -> None:
    """Round, colourless light from smears on the lens. It lies over the vessels, and does not hide them."""
    side = image.shape[0]
    light = np.zeros((side, side), np.float32)
    radius = log_uniform(rng, 4, 24)
    for centre in rng.uniform(0, side, (rng.integers(1, 6), 2)):
        radii = radius * rng.uniform(0.7, 1.4) * rng.uniform(0.9, 1.1, 2)
        light += blob(image.shape, centre, radii, rng.uniform(1.2, 4)) * np.float32(rng.uniform(0.3, 1))
    image += light[..., None] * (rng.uniform(0.04, 0.3) * rng.uniform([0.7, 0.9, 0.8], [1.1, 1, 1.3])).astype(
        np.float32
    )


def add_choroid(rng: Generator, image: Values) -> None:
    """A myope's thin retina shows the choroid's orange vessels, with islands of dark pigment between them."""
    side = image.shape[0]
    cells = int(rng.integers(5, 14))
    bands = np.zeros((side, side), np.float32)
    for _ in range(2):
        noise = clouds(rng, (int(side * rng.uniform(1, 3)), side), cells)[:side]
        bands = np.maximum(bands, np.exp(-((noise / rng.uniform(0.3, 0.6)) ** 2)))
    depth = rng.uniform(0.1, 0.4) * rng.uniform([1, 0.4, 0], [1, 1, 0.6])
    image *= 1 + (np.rot90(bands, int(rng.integers(2)))[..., None] - 0.7) * depth.astype(np.float32)


def add_veil(rng: Generator, image: Values) -> None:
    """Blood in the vitreous, or a cataract: it blurs the retina and covers it unevenly, at worst wholly."""
    blood, haze = np.array([0.35, 0.08, 0.04]), np.array([0.6, 0.45, 0.3])
    colour = (blood + (haze - blood) * rng.random() ** 2) * rng.uniform(0.25, 1.5) * rng.uniform(0.85, 1.15, 3)
    cover = (rng.uniform(0.4, 1) + 0.25 * rng.random() * clouds(rng, image.shape, int(rng.integers(3, 10)))).clip(0, 1)
    image[:] = cv2.GaussianBlur(image, (0, 0), len(image) * log_uniform(rng, 0.002, 0.025))
    image += cover[..., None] * (colour.astype(np.float32) - image)

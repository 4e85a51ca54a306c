"""Simulates retinopathy."""

import cv2
import numpy as np

from pipeline.arrays import Pixels, Points

# What each kind multiplies red, green and blue by; its size and its distance from the fovea, in pixels.
_KINDS = (
    ((1.25, 2.0, 1.3), 4, 170),  # hard exudates
    ((0.8, 0.5, 0.55), 8, 380),  # haemorrhages
    ((0.85, 0.6, 0.6), 2, 300),  # microaneurysms
)


def with_lesions(pixels: Pixels, fovea: Points, count: int) -> Pixels:
    """Draws `count` of each kind. A higher count keeps those of a lower one in their places."""
    drawn = pixels.astype(np.float32)
    for seed, (gains, radius, reach) in enumerate(_KINDS):
        chance, cover = np.random.default_rng(seed), np.zeros(pixels.shape[:2], np.float32)
        for _ in range(count):
            place = reach * chance.uniform(0.4, 1) * np.exp(1j * chance.uniform(-2.2, 2.2))
            for x, y in fovea + np.array([place.real, place.imag]) + chance.normal(0, radius * 0.6, (3, 2)):
                cv2.circle(cover, (round(x), round(y)), round(radius * chance.uniform(0.6, 1.3)), 1, -1)
        drawn *= 1 + cv2.GaussianBlur(cover, (0, 0), 1 + radius / 6)[..., None] * (np.array(gains, np.float32) - 1)
    return cv2.convertScaleAbs(drawn)

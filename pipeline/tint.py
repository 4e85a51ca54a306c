"""Tells a colour picture from a grey one, also when the grey one was exported with a tint."""

import numpy as np

from pipeline.arrays import Pixels

_LEAST_COLOUR = 0.06  # the spread between a pixel's channels, as a share of the brightest
_PLACES = 64  # each way
_ONE_HUE = 0.07  # how far a tinted picture's colours stray from shades of one, against their strength


def is_coloured(pixels: Pixels) -> bool:
    rows, columns = (max(1, side // _PLACES) for side in pixels.shape[:2])
    colours = pixels[::rows, ::columns].reshape(-1, 3).astype(float)
    if np.ptp(colours, axis=1).sum() <= _LEAST_COLOUR * colours.max(axis=1).sum():
        return False
    red, green, blue = colours.mean(axis=0)
    _, straying, strength = np.sqrt(np.linalg.eigvalsh(colours.T @ colours).clip(0))
    # Only green counts as a tint: a retina behind blood is shades of one red.
    return not (green > 1.2 * red and green > 0.9 * blue and straying < _ONE_HUE * strength)

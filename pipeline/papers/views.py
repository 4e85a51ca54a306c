"""The grey pictures that the two arcade papers start from, at the scale of the DRIVE photos that they were tuned on."""

import cv2
import numpy as np

from pipeline.arrays import Map, Pixels

SIDE = 536
"""The field's diameter in a DRIVE photo."""


def equalised_grey(view: Pixels) -> Map:
    """For the U-Net: grey, then CLAHE. 0..1, and zero outside the field."""
    equalised = cv2.createCLAHE(clipLimit=2, tileGridSize=(8, 8)).apply(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY))
    return np.asarray(equalised * (view[..., 1] > 0) / 255, np.float32)


def green(view: Pixels) -> Map:
    """For the matched filters: the channel in which vessels are darkest. 0..1, and zero outside the field."""
    return np.asarray(view[..., 1] / 255, np.float32)

"""From decoded samples of any depth and colour space to 8-bit RGB of a sufficient size."""

import cv2
import numpy as np

from pipeline.arrays import Pixels, Values
from pipeline.geometry import halve
from pipeline.photo import SUFFICIENT_SIDE

_USUAL_DEPTHS = (8, 10, 12, 14, 16, 32)
_PLACES_TRIED = 10_000
_CLEAR_TINT = 10  # grey levels between two channels' means


def reduction(width: int, height: int) -> int:
    """The power of two by which a picture may shrink."""
    return 1 << max(0, (min(width, height) // SUFFICIENT_SIDE).bit_length() - 1)


def to_bytes(samples: Values) -> Pixels:
    """Reduced, and scaled to 8 bits by the depth that the values use: 12-bit sensors are often labelled 16."""
    if samples.dtype not in (np.uint8, np.uint16):
        samples = np.nan_to_num(samples.astype(np.float32), posinf=0, neginf=0)
        samples -= min(0, samples.min())
    while reduction(samples.shape[1], samples.shape[0]) > 1:
        samples = halve(samples)
    if samples.dtype == np.uint8:
        return np.ascontiguousarray(samples)
    brightest = float(samples.max())
    white = next((2**bits - 1 for bits in (1, *_USUAL_DEPTHS) if brightest < 2**bits), brightest)
    return cv2.convertScaleAbs(samples, alpha=255 / white)


def to_rgb(pixels: Pixels, labelled_ybr: bool = False) -> Pixels:
    """Converts exactly once, overruling a label that the values contradict."""
    if pixels.ndim == 2:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    if not _is_ybr(pixels, labelled_ybr):
        return pixels
    luma, blue, red = cv2.split(pixels)
    return cv2.cvtColor(cv2.merge([luma, red, blue]), cv2.COLOR_YCrCb2RGB)


def is_planar(samples: Values, labelled_planar: bool) -> bool:
    """Whether a frame's flat run of samples holds one colour after another, whatever its label says.

    Between neighbouring samples, interleaved colours take three different steps in turn; planes take one.
    """
    if len(samples) < _PLACES_TRIED:
        return labelled_planar
    # At random places, because even ones would fall in step with the blocks that a JPEG leaves behind.
    starts = 3 * np.random.default_rng(0).integers(len(samples) // 3 - 1, size=_PLACES_TRIED)
    runs = np.diff(samples[starts[:, None] + np.arange(4)].astype(np.float32))
    steps, whole = np.abs(runs).mean(axis=0), np.abs(runs.sum(axis=1)).mean()
    if steps.max() > 1.5 * steps.min():
        return False
    return bool(whole > 1.1 * steps.max()) or labelled_planar


def is_sheared(samples: Values, stated_row: int, other_row: int) -> bool:
    """Whether a flat run of samples has rows of the other length: a sample is most like the one below it."""
    if other_row == stated_row or other_row >= len(samples):
        return False
    places = np.random.default_rng(0).integers(len(samples) - other_row, size=10 * _PLACES_TRIED)
    here = samples[places].astype(np.float32)
    return bool(np.abs(samples[places + other_row] - here).mean() < np.abs(samples[places + stated_row] - here).mean())


def _is_ybr(pixels: Pixels, labelled: bool) -> bool:
    """A retina is reddish or grey, and true YCbCr stays inside the RGB cube, which RGB's black border leaves."""
    first, second, third = _sparse(pixels).T
    blue, red = second - 128, third - 128
    as_rgb = np.array([first + 1.402 * red, first - 0.344 * blue - 0.714 * red, first + 1.772 * blue])
    if (np.abs(as_rgb - 127.5) > 160).any(axis=0).mean() > 0.03:
        return False
    if labelled:
        grey = np.abs(first - second).mean() + np.abs(first - third).mean() < 2
        return not (grey or first.mean() > second.mean() > third.mean() + _CLEAR_TINT)
    neutral = np.abs(blue).mean() + np.abs(red).mean() < 2
    reddish = red.mean() > 0 > blue.mean() and red.mean() - blue.mean() > _CLEAR_TINT
    # RGB with red and blue swapped looks reddish too, but there the second channel varies more than the first.
    return bool((neutral or reddish) and first.std() > second.std())


def _sparse(pixels: Pixels) -> Values:
    return pixels[:: pixels.shape[0] // 48 + 1, :: pixels.shape[1] // 48 + 1].reshape(-1, 3).astype(np.float32)

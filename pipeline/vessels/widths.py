"""The width of vessels, from the photo's own pixels.

A vessel's profile is fitted as a dark bar seen through a blur. The blur is one for the whole photo, so the wide vessels
tell it and the narrow ones are corrected for it: their width at half depth would mostly measure the focus.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy.special import ndtr

from pipeline import geometry
from pipeline.arrays import Affine, Map, Pixels, Points, Values
from pipeline.vessels.frame import VesselMaps

# Lengths are in pixels of the frame.
_SPACING = 0.5
_OFFSETS = np.arange(-10, 10 + _SPACING, _SPACING, dtype=np.float32)
_WIDTHS = np.geomspace(0.8, 15, 28)
_BLURS = np.geomspace(0.25, 3, 8)
_SURROUND = 4  # of retina on each side, which the bar is compared with
_REFLEX = 0.7  # how far a profile's middle is disregarded: light is reflected there
_MAP_WEIGHT = 10  # of the width on the vessel map, which settles what a faint or noisy profile leaves open
_LEAST_MISFIT = 0.01  # share of a profile's variance


@dataclass(frozen=True, eq=False)
class Profiles:
    """Rows across a vessel, each the mean over a short stretch of it."""

    darkness: Values  # minus the photo's green
    own: Values  # the probability of this vessel
    obstacles: Values  # that of another vessel, or 1 beyond the camera's field

    @property
    def map_widths(self) -> Values:
        return np.asarray(self.own.sum(axis=1) * _SPACING).clip(_WIDTHS[0])

    @property
    def clearness(self) -> Values:
        """From 1 for a vessel that runs alone to 0 where another crosses or touches it."""
        beside = (self.obstacles * (np.abs(_OFFSETS) < self.map_widths[:, None] / 2 + 2)).sum(axis=1) * _SPACING
        return np.asarray(1 / (1 + (beside / 0.7) ** 4))


def read_profiles(
    stretches: Points, normals: Points, is_vein: Values, maps: VesselMaps, pixels: Pixels, to_frame: Affine
) -> Profiles:
    """`stretches` and their unit `normals` are (n, points, 2)."""
    grid = (stretches[:, :, None] + normals[:, :, None] * _OFFSETS[:, None]).astype(np.float32)
    grid = grid.reshape(len(grid), -1, 2)

    def mean(values: Map | Pixels, points: Points = grid) -> Values:
        sampled = cv2.remap(values, points, None, cv2.INTER_LINEAR)
        sampled = sampled[..., 1] if sampled.ndim == 3 else sampled
        return np.asarray(sampled.reshape(len(grid), -1, len(_OFFSETS)).mean(axis=1, dtype=np.float32))

    green = mean(pixels, cv2.transform(grid, geometry.invert(to_frame)))
    vessel, vein = mean(maps.vessel), mean(maps.vein)
    own, middle = np.where(is_vein[:, None], vein, vessel - vein), len(_OFFSETS) // 2
    for side in (own[:, middle:], own[:, middle::-1]):  # what lies beyond a dip is a neighbour
        np.minimum.accumulate(side, axis=1, out=side)
    return Profiles(-green, own, np.maximum(vessel - own, 1 - mean(maps.inside.view(np.uint8))))


def fit_widths(profiles: Profiles) -> Values:
    rough = profiles.map_widths
    misfits = _misfits(profiles, rough[:, None] / 2)
    blur = _least((profiles.clearness * rough**2) @ np.log(misfits.min(axis=2)))
    nearness = (1 - np.abs(np.arange(len(_BLURS)) - blur)).clip(0)
    costs = np.log(nearness @ misfits) + _MAP_WEIGHT * np.log(_WIDTHS / rough[:, None]) ** 2
    return np.asarray(_WIDTHS[0] * (_WIDTHS[1] / _WIDTHS[0]) ** _least(costs))


@cache
def _bars() -> Values:
    """(offsets, blurs × widths)"""
    offsets, blurs = _OFFSETS[:, None, None], _BLURS[:, None]
    bars = ndtr((offsets + _WIDTHS / 2) / blurs) - ndtr((offsets - _WIDTHS / 2) / blurs)
    return np.asarray(bars / bars.max(axis=0), np.float32).reshape(len(_OFFSETS), -1)


def _misfits(profiles: Profiles, halves: Values) -> Values:
    """(profiles, blurs, widths): the share of variance that each bar, on a sloping ground, leaves unexplained."""
    weights = (1 - 2 * cv2.dilate(profiles.obstacles, np.ones((1, 5), np.uint8))).clip(0) ** 2
    weights *= ((halves + _SURROUND - np.abs(_OFFSETS)) / 1.5 + 0.5).clip(0, 1)
    weights *= 1 - _REFLEX * np.exp(-((_OFFSETS / (0.45 * halves)) ** 2))
    weights = (weights + 1e-3) / (weights + 1e-3).sum(axis=1, keepdims=True)

    def mean(values: Values) -> Values:
        return np.asarray((weights * values).sum(axis=1, keepdims=True))

    slope = _OFFSETS - mean(_OFFSETS)
    slope /= np.sqrt(mean(slope**2))
    darkness = profiles.darkness - mean(profiles.darkness)
    darkness -= slope * mean(slope * darkness)
    bars = _bars()
    variances = weights @ bars**2 - (weights @ bars) ** 2 - ((weights * slope) @ bars) ** 2
    explained = ((weights * darkness) @ bars).clip(0) ** 2 / (variances.clip(1e-6) * (mean(darkness**2) + 1e-9))
    return np.asarray((1 - explained).clip(0) + _LEAST_MISFIT).reshape(-1, len(_BLURS), len(_WIDTHS))


def _least(costs: Values) -> Values:
    """The place of the minimum along the last axis, between indices: by a parabola through three."""
    index = costs.argmin(axis=-1).clip(1, costs.shape[-1] - 2)[..., None]
    before, at, after = (np.take_along_axis(costs, index + step, axis=-1) for step in (-1, 0, 1))
    return np.asarray(index + ((before - after) / (2 * (before + after - 2 * at).clip(1e-9))).clip(-1, 1))[..., 0]

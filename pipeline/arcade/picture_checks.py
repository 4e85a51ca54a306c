"""Checks a trace and the landmarks against the picture itself, whatever the networks believe."""

import cv2
import numpy as np
from scipy.ndimage import uniform_filter1d

from pipeline.arcade import tracing
from pipeline.arrays import Map, Points, Values
from pipeline.results import ANGLE_RADIUS
from pipeline.terms import Vein
from pipeline.vessels import frame
from pipeline.vessels.frame import VesselMaps

_LEAST_DARKNESS = 0.02  # against the retina on each side
_FEWEST_POINTS = 8
_BLACK = 8  # grey levels added before a logarithm, so that noise in the dark is no contrast


def _brightness(maps: VesselMaps) -> Map:
    return np.log(maps.green + np.float32(_BLACK))


def dark_share(maps: VesselMaps, line: Points) -> float:
    """The share of its way to the circle on which a line is darker than both its sides, as an edge is not."""
    radii = np.linalg.norm(line - frame.DISC, axis=1) / frame.D
    points = tracing.across(line, np.arange(-7.0, 8))[(radii > 0.25) & (radii < ANGLE_RADIUS + 0.05)]
    if len(points) < _FEWEST_POINTS:
        return 0
    whole = tracing.sample(maps.inside.view(np.uint8), points).all(axis=1)
    if whole.sum() < _FEWEST_POINTS:
        return 1  # it runs along the rim, where it has only one side
    profiles = tracing.sample(cv2.GaussianBlur(_brightness(maps), (0, 0), 1), points[whole])
    profiles = uniform_filter1d(profiles, 5, axis=0)
    sides = np.minimum(profiles[:, :3].mean(axis=1), profiles[:, -3:].mean(axis=1))
    return float(np.mean(sides - profiles[:, 6:9].min(axis=1) > _LEAST_DARKNESS))


def disc_contrast(maps: VesselMaps) -> float:
    """The logarithm of the disc's brightness over that of the retina around it."""
    spokes = np.exp(1j * np.linspace(0, 2 * np.pi, 40, endpoint=False))

    def levels(near: float, far: float) -> Values:
        points = frame.D * np.linspace(near, far, 8)[:, None] * spokes
        green = tracing.sample(maps.green, frame.DISC + np.dstack([points.real, points.imag]))
        return np.log(green[green > 0] + np.float32(_BLACK))

    disc, around = levels(0.04, 0.15), levels(0.35, 0.5)
    return float(np.percentile(disc, 75) - np.median(around)) if len(disc) and len(around) else 0


def _usual_course(vein: Vein) -> Points:
    """(radii, bearings, 2): points over the part of the retina that this vein crosses in most eyes."""
    radii, bearings = np.linspace(0.3, 0.85, 24)[:, None, None], np.radians(np.linspace(35, 90, 24))
    return np.asarray(frame.DISC + frame.D * radii * np.column_stack([np.cos(bearings), vein.side * np.sin(bearings)]))


def course_in_field(maps: VesselMaps, vein: Vein) -> float:
    return float(tracing.sample(maps.inside.view(np.uint8), _usual_course(vein)).mean())


def mottling(maps: VesselMaps, vein: Vein) -> float:
    """The contrast of patches on the vein's usual course. Blood and membranes have edges, unlike shadow or glare."""
    bare = (maps.inside & (maps.vessel < 0.3)).astype(np.float32)
    values = _brightness(maps) * bare
    fine, coarse = (cv2.GaussianBlur(values, (0, 0), s) / (cv2.GaussianBlur(bare, (0, 0), s) + 1e-4) for s in (3, 8))
    core = cv2.erode(maps.inside.view(np.uint8), np.ones((25, 25), np.uint8))
    return float(np.percentile(tracing.sample(np.abs(fine - coarse) * core, _usual_course(vein)), 85))

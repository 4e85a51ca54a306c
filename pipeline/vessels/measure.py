"""From a colour photo's vessel maps to its vessel measures."""

from dataclasses import replace

import numpy as np

from pipeline.arcade.gradability import check_landmarks
from pipeline.arcade.measure import frame_of
from pipeline.arrays import Affine, Map, Pixels
from pipeline.results import Result, Vessels
from pipeline.scene import Scene
from pipeline.vessels import calibre, pattern
from pipeline.vessels.centre_lines import CentreLines, centre_lines, polar
from pipeline.vessels.frame import VesselMaps

_LEAST_OF_REGION = 0.85
_DARKEST, _BRIGHTEST = 0.15, 252  # green that shows no vessel: a share of the region's mean, and a level
_TRUNK = 0.4  # the strength of a line that no photo misses
_LEAST_OF_WAY = 0.75
_RING_WIDTH = 0.03  # D


def add_vessels(scene: Scene, result: Result, maps: VesselMaps) -> Result:
    """The measures need the landmarks, which give their regions and their unit, but no arcade."""
    if scene.photo.distortion or check_landmarks(scene):
        return result
    return replace(result, vessels=measure_vessels(maps, scene.photo.pixels, frame_of(scene)))


def measure_vessels(maps: VesselMaps, pixels: Pixels, to_frame: Affine) -> Vessels | None:
    """`to_frame` maps `pixels` onto the maps. None where no measure's region can be read."""
    arteries, veins = centre_lines(maps.artery, maps.vessel), centre_lines(maps.vein, maps.vessel)
    crae, crve = calibre.equivalents(arteries, veins, maps, pixels, to_frame)
    crae, crve = (
        each if _in_both_halves(calibre.ZONE, kind) else None for each, kind in ((crae, arteries), (crve, veins))
    )
    vessels = Vessels(crae, crve, crae / crve if crae and crve else None)
    weights = _readable_region(maps)
    if weights is not None and _in_both_halves((0.3, 0.75), arteries, veins):
        vessels = replace(
            vessels,
            density=pattern.density(maps.vessel, weights),
            fractal_dimension=pattern.fractal_dimension((arteries, veins), weights),
            artery_tortuosity=pattern.tortuosity(arteries, weights),
            vein_tortuosity=pattern.tortuosity(veins, weights),
        )
    return None if vessels == Vessels() else vessels


def _readable_region(maps: VesselMaps) -> Map | None:
    """The region's weights, if the field's edge, shadow and glare leave enough of it."""
    weights = pattern.region() * maps.inside
    least = _LEAST_OF_REGION * pattern.region().sum()
    if weights.sum() < least:
        return None
    sparse, green = weights[::2, ::2], maps.green[::2, ::2]
    lit = (green > _DARKEST * np.average(green, weights=sparse)) & (green < _BRIGHTEST)
    return weights if 4 * sparse[lit].sum() >= least else None


def _in_both_halves(radii: tuple[float, float], *kinds: CentreLines) -> bool:
    """Every retina has a trunk above the disc and one below it. Where one is not found, something hides it."""
    distances, bearings = polar(np.concatenate([each.points[each.strengths > _TRUNK] for each in kinds]))
    rings = round((radii[1] - radii[0]) / _RING_WIDTH)
    halves = np.radians([-125, -10, 10, 125])
    found = np.histogram2d(bearings, distances, (halves, np.linspace(*radii, rings + 1)))[0][::2] > 0
    return bool(found.mean(axis=1).min() >= _LEAST_OF_WAY)

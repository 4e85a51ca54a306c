"""The central retinal artery and vein equivalents (Knudtson 2003)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Affine, Mask, Pixels, Points, Values
from pipeline.vessels import frame, widths
from pipeline.vessels.centre_lines import CentreLines, polar
from pipeline.vessels.frame import VesselMaps

ZONE = (0.28, 0.57)
"""In D from the disc's centre: a quarter to one disc diameter from the rim of a usual disc, which is 0.38 D across."""
SECTOR = np.radians(120)
"""To either side of the fovea's direction. Beyond it, many macula-centred photos end at the disc."""

_ARTERY_BRANCHING, _VEIN_BRANCHING = 0.88, 0.95
_WIDEST = 6
_THINNEST = 0.01  # D, about 45 µm: whether a thinner vessel shows is up to the photo
_LEAST_VESSELS = 2
_RINGS = (np.arange(8) + 0.5) / 8  # across the zone
_LIMITS = SECTOR + np.radians([-8, 0, 8])  # so that a vessel along the sector's edge counts in part
_DISC_RIM = 0.19
_NARROWEST_ZONE = 0.13
_LEAST_REACH = 0.24
_EDGE = 0.025  # D: a profile needs this much field beyond it
_BEARINGS = np.linspace(-_LIMITS[-1], _LIMITS[-1], 53)
_STRETCH = 3  # points of a centre line to a profile
_ALONG = 4  # profiles that a crossing's width is smoothed over, as a deviation


@dataclass(frozen=True, eq=False)
class Sections:
    """Widths along the vessels near the disc, line after line."""

    points: Points
    line: Values
    is_vein: Mask
    widths: Values  # px of the frame
    clearness: Values


def equivalents(
    arteries: CentreLines, veins: CentreLines, maps: VesselMaps, pixels: Pixels, to_frame: Affine
) -> tuple[float | None, float | None]:
    """CRAE and CRVE in D: each the mean over rings across the zone, so that no fork decides it."""
    reach = _reach(maps.inside)
    if reach[np.abs(_BEARINGS) <= _LIMITS[0]].min() < _LEAST_REACH:
        return None, None
    sections = measure_sections(arteries, veins, maps, pixels, to_frame)
    if sections is None:
        return None, None
    radii, bearings = polar(sections.points)
    # Where the field ends within the zone, the same vessels are measured nearer to the disc.
    outer = np.interp(bearings, _BEARINGS, reach).clip(_DISC_RIM + 0.02, ZONE[1])
    inner = (outer - _NARROWEST_ZONE).clip(_DISC_RIM, ZONE[0])
    beyond = (radii - inner) / (outer - inner) > _RINGS[:, None]
    joined = (np.diff(sections.line) == 0) & (np.abs(np.diff(radii)) < 0.04)
    ring, at = np.nonzero((beyond[:, 1:] != beyond[:, :-1]) & joined)
    if not len(at):
        return None, None
    nearness = np.exp(-0.5 * ((np.arange(len(radii)) - at[:, None] - 0.5) / _ALONG) ** 2)
    nearness *= (sections.line == sections.line[at, None]) * (sections.clearness + 1e-3)
    crossing_widths = nearness @ sections.widths / nearness.sum(axis=1) / frame.D
    counted = (ring == np.arange(len(_RINGS))[:, None]) & (np.abs(bearings[at]) < _LIMITS[:, None, None])

    def equivalent(of_kind: Mask, branching: float) -> float | None:
        rows = (counted & of_kind).reshape(-1, len(at))
        rows = rows[rows.sum(axis=1) >= _LEAST_VESSELS]
        if 2 * len(rows) <= len(_RINGS) * len(_LIMITS):
            return None
        return float(trunk_width(rows * crossing_widths, branching, _THINNEST).mean())

    return equivalent(~sections.is_vein[at], _ARTERY_BRANCHING), equivalent(sections.is_vein[at], _VEIN_BRANCHING)


def trunk_width(branches: Values | Sequence[float], branching: float, thinnest: float = 0) -> Values:
    """Joins the six widest along the last axis, the widest with the narrowest, until one is left.

    One that is missing or thinner counts as `thinnest`, so that nothing jumps when a faint vessel is lost.
    """
    left = np.asarray(branches)
    left = np.sort(np.concatenate([np.full((*left.shape[:-1], _WIDEST), thinnest), left], axis=-1))[..., -_WIDEST:]
    while (count := left.shape[-1]) > 1:
        pairs = count // 2
        joined = branching * np.hypot(left[..., :pairs], left[..., : -pairs - 1 : -1])
        left = np.sort(np.concatenate([joined, left[..., pairs : count - pairs]], axis=-1))
    return left[..., 0]


def measure_sections(
    arteries: CentreLines, veins: CentreLines, maps: VesselMaps, pixels: Pixels, to_frame: Affine
) -> Sections | None:
    points = np.concatenate([arteries.points, veins.points])
    numbers = np.concatenate([2 * arteries.numbers, 2 * veins.numbers + 1])
    starts = np.arange(0, len(points) - _STRETCH + 1, _STRETCH)
    starts = starts[numbers[starts] == numbers[starts + _STRETCH - 1]]
    stretches, line = points[starts[:, None] + np.arange(_STRETCH)], numbers[starts]
    radii, bearings = polar(stretches[:, _STRETCH // 2])
    near = (radii > _DISC_RIM - 0.03) & (radii < ZONE[1] + 0.1) & (np.abs(bearings) < _LIMITS[-1] + 0.2)
    if not near.any():
        return None
    stretches, line = stretches[near], line[near]
    normals = (stretches[:, -1:] - stretches[:, :1])[..., ::-1] * [1, -1]
    normals /= np.linalg.norm(normals, axis=2, keepdims=True) + 1e-9
    is_vein = line % 2 == 1
    profiles = widths.read_profiles(stretches, normals, is_vein, maps, pixels, to_frame)
    return Sections(stretches[:, _STRETCH // 2], line, is_vein, widths.fit_widths(profiles), profiles.clearness)


def _reach(inside: Mask) -> Values:
    """How far from the disc's centre widths can be read, at each bearing."""
    radii = np.arange(0, ZONE[1] + 2 * _EDGE, 0.01)
    x = frame.DISC[0] + frame.D * radii * np.cos(_BEARINGS[:, None])
    y = frame.DISC[1] + frame.D * radii * np.sin(_BEARINGS[:, None])
    seen = inside[y.astype(int), x.astype(int).clip(0)] & (x >= 0)
    return np.asarray(radii[np.logical_and.accumulate(seen, axis=1).sum(axis=1).clip(1) - 1] - _EDGE)

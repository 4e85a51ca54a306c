"""Signatures of a drawn eye under a known camera. Points of the retina are complex: the disc is 0, the fovea 1."""

import numpy as np

from pipeline import geometry
from pipeline.comparison.matching import parts, to_unit
from pipeline.comparison.signature import Signature, small_shares, small_vessel_map
from pipeline.terms import Vein
from pipeline.vessels import frame
from tests.support.vessel_maps import SHAPE, drawn, maps_of, parabola

PIXELS_PER_D = 340
SIZE = (1000, 1000)
_MIDDLE = np.array([500.0, 500])


def through_lens(points, gaze):
    """Into the image's pixels, through a lens that enlarges the middle of its field, which is aimed at `gaze`."""
    off = (points - gaze) / (1 + 0.018 * (gaze - 0.5) * (points - 0.5))  # the turning of a sphere
    return _MIDDLE + PIXELS_PER_D * parts(off * (1 - 0.03 * np.abs(off) ** 2))


def turned(degrees):
    """Each arcade about the disc, so that the angle gains this much."""

    def change(points):
        bearing = np.angle(points)
        share = np.sign(bearing) * np.interp(np.abs(np.degrees(bearing)), [0, 25, 110, 170], [0, 1, 1, 0])
        return points * np.exp(1j * share * np.radians(degrees / 2))

    return change


def squeezed(share):
    """The temporal half towards the axis."""
    return lambda points: points - 1j * points.imag * share * (points.real / 0.35).clip(0, 1)


def vessels_of(seed):
    """Both veins, a thinner branch of the superior one, and small vessels that depend on the seed."""
    rng = np.random.default_rng(seed)
    main = [to_unit(parabola(a, half)) for a, half in [(0.3, -1), (0.3, 1), (0.12, -1)]]
    steps = 0.04 * np.exp(1j * (rng.uniform(0, 7, (110, 1)) + np.cumsum(rng.normal(0, 0.25, (110, 14)), axis=1)))
    return main, rng.uniform(-1, 2, (110, 1)) + 1j * rng.uniform(-1.3, 1.3, (110, 1)) + np.cumsum(steps, axis=1)


def photographed(seed=1, change=None, gaze=1.0, disc=0, fovea=1, branch=False, stretch=1, right_eye=False):
    """`disc` and `fovea` are where they were thought to be; `branch` traces the wrong superior vein."""

    def in_image(points):
        scales = [-1 if right_eye else 1, stretch]
        return (through_lens(change(points) if change else points, gaze) - _MIDDLE) * scales + _MIDDLE

    to_frame = frame.to_frame(*in_image(np.array([disc, fovea], complex)))
    main, twigs = ([geometry.apply(to_frame, in_image(line)) for line in lines] for lines in vessels_of(seed))
    centre, radius = geometry.apply(to_frame, _MIDDLE), 1.4 * PIXELS_PER_D * geometry.scale_of(to_frame)
    inside = np.linalg.norm(np.dstack(np.indices(SHAPE)[::-1]) - centre, axis=2) < radius
    maps = maps_of(drawn(*zip(main, (5, 5, 3), strict=True)), drawn(*((twig, 2) for twig in twigs)), inside)
    veins = {Vein.SUPERIOR: main[2 if branch else 0], Vein.INFERIOR: main[1]}
    small = small_vessel_map(maps), to_frame, centre, radius, frame.DISC, frame.FOVEA, veins, small_shares(maps)
    return Signature(*small, SIZE, round_field=True)

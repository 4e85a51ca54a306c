"""Traces both temporal veins, or arteries, in the frame, with the evidence for each trace."""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline.arcade import tracing
from pipeline.arrays import Map, Points
from pipeline.results import ANGLE_RADIUS
from pipeline.vessels import frame
from pipeline.vessels.frame import VesselMaps

_ANY_VEIN = 0.35  # what a vein counts for that the network does not take for the arcade


@dataclass(frozen=True, eq=False)
class Vessel:
    line: Points  # from within the disc, short of where the vessels crowd, to where it is last seen
    lead: float  # over the best rival branch
    in_field: bool  # all the way to the headline circle
    seen: float  # the share of its way to the circle that lies on a vessel
    seen_at_circle: float  # the same, close to the circle
    purity: float  # the share of that vessel which is of the kind sought


def trace_veins(maps: VesselMaps) -> tuple[Vessel, Vessel]:
    """Superior and inferior."""
    return _trace_pair(maps, maps.vein, maps.vein * (_ANY_VEIN + (1 - _ANY_VEIN) * maps.arcade))


def trace_arteries(maps: VesselMaps) -> tuple[Vessel, Vessel]:
    artery = maps.artery
    return _trace_pair(maps, artery, artery)


def width_of(maps: VesselMaps, vein: Points) -> float:
    """In pixels."""
    radii = np.linalg.norm(vein - frame.DISC, axis=1) / frame.D
    profiles = tracing.sample(maps.vein, tracing.across(vein, np.arange(-6.0, 7))[(radii > 0.25) & (radii < 0.8)])
    return float(np.median(profiles.sum(axis=1)))


def _trace_pair(maps: VesselMaps, kind: Map, guide: Map) -> tuple[Vessel, Vessel]:
    strength = tracing.strength_of(guide, maps.inside)
    nearby = cv2.dilate(maps.vessel, np.ones((3, 3), np.uint8))
    inside = maps.inside.astype(np.float32)

    def trace(half: int) -> Vessel:
        path = tracing.follow(strength, half)
        line = tracing.centre_on(kind, maps.vessel, path.line)
        radii = np.linalg.norm(line - frame.DISC, axis=1) / frame.D
        on_way = (radii > 0.25) & (radii < ANGLE_RADIUS + 0.05)
        at_circle = np.abs(radii - ANGLE_RADIUS) < 0.05
        support = tracing.sample(nearby, line)
        in_field = tracing.sample(inside, line) > 0.5
        last_seen = np.cumsum(np.where(np.logical_and.accumulate(in_field | (radii < 0.3)), support - 0.3, -1)).argmax()
        return Vessel(
            line[: max(2, last_seen + 1)],
            path.lead,
            bool(in_field[(radii > 0.3) & (radii < ANGLE_RADIUS + 0.01)].all()),
            float(support[on_way].mean()),
            float(support[at_circle].mean()),
            float(tracing.sample(kind, line)[on_way].sum() / (tracing.sample(maps.vessel, line)[on_way].sum() + 1e-6)),
        )

    return trace(tracing.SUPERIOR), trace(tracing.INFERIOR)

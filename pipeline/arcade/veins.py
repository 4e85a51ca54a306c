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
    rivals: Points  # where other branches cross the circle


def trace_veins(maps: VesselMaps) -> tuple[Vessel, Vessel]:
    """Superior and inferior."""
    return Tracer(maps, maps.vein, maps.vein * (_ANY_VEIN + (1 - _ANY_VEIN) * maps.arcade)).pair()


def trace_arteries(maps: VesselMaps) -> tuple[Vessel, Vessel]:
    artery = maps.artery
    return Tracer(maps, artery, artery).pair()


def width_of(maps: VesselMaps, vein: Points) -> float:
    """In pixels."""
    radii = np.linalg.norm(vein - frame.DISC, axis=1) / frame.D
    profiles = tracing.sample(maps.vein, tracing.across(vein, np.arange(-6.0, 7))[(radii > 0.25) & (radii < 0.8)])
    return float(np.median(profiles.sum(axis=1)))


class Tracer:
    """Chooses its path on `guide`, and centres it on the vessels of `kind`."""

    def __init__(self, maps: VesselMaps, kind: Map, guide: Map) -> None:
        self._maps, self._kind = maps, kind
        self._strength = tracing.strength_of(guide, maps.inside)
        self._nearby = cv2.dilate(maps.vessel, np.ones((3, 3), np.uint8))
        self._inside = maps.inside.astype(np.float32)

    def pair(self) -> tuple[Vessel, Vessel]:
        return self.trace(tracing.SUPERIOR), self.trace(tracing.INFERIOR)

    def trace(self, half: int, via: Points | None = None) -> Vessel:
        """The line runs at least as far as the last of the points that it is to pass."""
        path = tracing.follow(self._strength, half, via)
        line = tracing.centre_on(self._kind, self._maps.vessel, path.line)
        radii = np.linalg.norm(line - frame.DISC, axis=1) / frame.D
        on_way = (radii > 0.25) & (radii < ANGLE_RADIUS + 0.05)
        at_circle = np.abs(radii - ANGLE_RADIUS) < 0.05
        support = tracing.sample(self._nearby, line)
        in_field = tracing.sample(self._inside, line) > 0.5
        last = np.cumsum(np.where(np.logical_and.accumulate(in_field | (radii < 0.3)), support - 0.3, -1)).argmax()
        if via is not None:
            last = max(last, np.linalg.norm(line[:, None] - via, axis=2).argmin(axis=0).max() + 1)
        ours, any_kind = (tracing.sample(each, line)[on_way].sum() for each in (self._kind, self._maps.vessel))
        return Vessel(
            line[: max(2, last + 1)],
            path.lead,
            bool(in_field[(radii > 0.3) & (radii < ANGLE_RADIUS + 0.01)].all()),
            float(support[on_way].mean()),
            float(support[at_circle].mean()),
            float(ours / (any_kind + 1e-6)),
            path.rivals,
        )

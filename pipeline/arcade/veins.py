"""Traces both temporal veins, or arteries, in the frame, with the evidence for each trace."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import uniform_filter1d

from pipeline.arcade import tracing
from pipeline.arcade.polylines import until
from pipeline.arrays import Map, Points, Values
from pipeline.results import ANGLE_RADIUS
from pipeline.vessels import frame
from pipeline.vessels.frame import VesselMaps

_ANY_VEIN = 0.35  # what a vein counts for that the network does not take for the arcade
# From these radii, in D, a vein's own heading finds its crossing to within 2° and 5°, 19 times in 20.
_SURE_REACH, _LEAST_REACH = 0.7, 0.65
_LONGEST_EXTENSION = 0.18
_LEAST_SEEN = 0.65
_LEAST_LEAD = 2
_LIKE_WIDTH = 0.8
_CLEARLY_WIDER = 1.25
_FAR = 1.15  # in D: by here an arcade has turned towards the temple
_ARCHING_DEG = (50, 70)  # its bearing there is surely that of an arcade under the first, and surely not over the second
_WIDTH_STRETCH = (0.25, ANGLE_RADIUS)
BRANCH_STRETCH = (0.7, 1.2)


@dataclass(frozen=True, eq=False)
class Vessel:
    line: Points  # from within the disc, short of where the vessels crowd, to where it is last seen
    followed: bool  # out to the headline circle
    at_rim: bool  # it is plainly seen until it leaves the field
    purity: float  # the share of the vessel under it which is of the kind sought
    uncertain: bool  # another course is about as likely


def trace_veins(maps: VesselMaps) -> tuple[Vessel, Vessel]:
    """Superior and inferior."""
    likeliest = Tracer(maps, maps.vein, maps.vein * (_ANY_VEIN + (1 - _ANY_VEIN) * maps.arcade))
    by_size = Tracer(maps, maps.vein, maps.vein)

    def trace(half: int) -> Vessel:
        first = likeliest.trace(half)
        return _main_of(maps, first, by_size.another(half, [first.line])) if first.followed else first

    return trace(tracing.SUPERIOR), trace(tracing.INFERIOR)


def trace_arteries(maps: VesselMaps) -> tuple[Vessel, Vessel]:
    artery = maps.artery
    tracer = Tracer(maps, artery, artery)
    return tracer.trace(tracing.SUPERIOR), tracer.trace(tracing.INFERIOR)


def _main_of(maps: VesselMaps, first: Vessel, rival: Vessel) -> Vessel:
    """The network expects the usual course, and passes over an arcade that runs close to the macula.

    So a wider vein within its choice takes its place. A wider one outside it mostly runs to the periphery.
    """
    if not rival.followed or _radii(rival.line).max() < 0.9 * min(_FAR, _radii(first.line).max()):
        return first
    (crossing, far), (rival_crossing, rival_far) = (bearings_of(each.line) for each in (first, rival))
    if abs(crossing - rival_crossing) < 5 or rival_far > _ARCHING_DEG[1]:
        return first
    width, rival_width = (float(np.median(widths_along(maps, each.line, BRANCH_STRETCH))) for each in (first, rival))
    ratio = rival_width / (width + 1e-6)
    if ratio > 1 and rival_far < _ARCHING_DEG[0] < far:
        return replace(rival, uncertain=ratio < _CLEARLY_WIDER)
    return replace(first, uncertain=first.uncertain or ratio > _LIKE_WIDTH)


def _radii(line: Points) -> Values:
    return np.asarray(np.linalg.norm(line - frame.DISC, axis=1) / frame.D)


def bearings_of(line: Points) -> Values:
    """In degrees from the axis: at the circle, and far out or at the line's end."""
    x, y = (line - frame.DISC).T
    return np.asarray(np.interp([ANGLE_RADIUS, _FAR], _radii(line), np.degrees(np.arctan2(np.abs(y), x))))


def width_of(maps: VesselMaps, vein: Points) -> float:
    """The mean in pixels, over a stretch that every photo with an angle shows."""
    return float(widths_along(maps, vein, _WIDTH_STRETCH).mean())


def widths_along(maps: VesselMaps, vein: Points, stretch: tuple[float, float]) -> Values:
    radii = _radii(vein)
    points = tracing.across(vein, np.arange(-6.0, 7))[(radii > stretch[0]) & (radii < stretch[1])]
    return np.asarray(tracing.sample(maps.vein, points).sum(axis=1)) if len(points) else np.zeros(1)


class Tracer:
    """Chooses its path on `guide`, and centres it on the vessels of `kind`."""

    def __init__(self, maps: VesselMaps, kind: Map, guide: Map) -> None:
        self._maps, self._kind = maps, kind
        self._strength = tracing.strength_of(guide, maps.inside)
        self._nearby = cv2.dilate(maps.vessel, np.ones((3, 3), np.uint8))

    def trace(self, half: int, via: Points | None = None) -> Vessel:
        """The line runs at least as far as the last of the points that it is to pass."""
        path = tracing.follow(self._strength, half, via)
        vessel = self._along(path.line, via)
        return replace(vessel, uncertain=vessel.uncertain or path.lead < _LEAST_LEAD)

    def another(self, half: int, taken: Sequence[Points]) -> Vessel:
        """The strongest vessel that crosses the circle away from these lines. It may have no gap."""
        vessel = self._along(tracing.follow_another(self._strength, half, taken))
        radii = _radii(vessel.line)
        support = uniform_filter1d(tracing.sample(self._nearby, vessel.line), 5)[(radii > 0.25) & (radii < 1)]
        return replace(vessel, followed=vessel.followed and bool((support > 0.5).all()))

    def _along(self, path: Points, via: Points | None = None) -> Vessel:
        line = tracing.centre_on(self._kind, self._maps.vessel, path)
        radii, support = _radii(line), tracing.sample(self._nearby, line)
        in_field = np.logical_and.accumulate(
            (tracing.sample(self._maps.inside.view(np.uint8), line) > 0) | (radii < 0.3)
        )
        last = int(np.cumsum(np.where(in_field, support - 0.3, -1)).argmax())
        way = (radii > 0.25) & (radii < min(radii[last], ANGLE_RADIUS + 0.05))
        seen = support[way].sum() / max(1, way.sum())
        reach = radii[(radii < ANGLE_RADIUS + 0.1) & in_field & (support > 0.5)].max(initial=0)
        ours, any_kind = (tracing.sample(each, line)[way].sum() for each in (self._kind, self._maps.vessel))
        at_rim = bool(seen > 0.85 and radii[last] > 0.4 and not in_field[min(last + 6, len(line) - 1)])
        if via is not None:
            last = max(last, np.linalg.norm(line[:, None] - via, axis=2).argmin(axis=0).max() + 1)
        line = line[: max(2, last + 1)]
        if _LEAST_REACH < radii[min(last, len(radii) - 1)] < ANGLE_RADIUS + 0.01:
            line = _extended(line)
        followed = bool(seen >= _LEAST_SEEN and reach > _LEAST_REACH and _radii(line).max() > ANGLE_RADIUS)
        return Vessel(line, followed, at_rim, float(ours / (any_kind + 1e-6)), bool(reach < _SURE_REACH))


def _extended(line: Points) -> Points:
    """Straight on to just past the circle, if that is near. The last points of a fading vein are not trusted."""
    heading = line[-3] - line[-11]
    onwards = line[-3] + np.arange(0, _LONGEST_EXTENSION * frame.D, 2)[:, None] * heading / np.linalg.norm(heading)
    onwards = until(onwards, _radii(onwards), ANGLE_RADIUS + 0.01)
    return line if onwards is None else np.vstack([line[:-3], onwards])

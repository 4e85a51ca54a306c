"""Measures a photo again from its signature, as a reviewer has corrected it. Points are in the image's pixels."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial import KDTree

from pipeline import geometry
from pipeline.arcade import assembly
from pipeline.arcade.openness import circle_crossing
from pipeline.arcade.tracing import sample
from pipeline.arcade.veins import Tracer, trace_veins
from pipeline.arrays import Points
from pipeline.comparison.signature import Signature
from pipeline.results import ANGLE_RADIUS, Arcade, Openness
from pipeline.terms import Vein
from pipeline.vessels import frame
from pipeline.vessels.frame import VesselMaps

MOST_BRANCHES = 3
_DISTANCES = (0.2, 1.7)  # disc to fovea, in field radii
_CLICKED_RADII = (0.12, 1.65)  # in D: a trace runs no nearer to the disc, nor further from it
_MOST_MISS = 0.06  # in D, between a point and the trace through it
_SNAP = 0.1
_SAME_CROSSING = 0.05
_ARTERY_WEIGHT = 0.4  # a reviewer may know a vein that the network took for an artery
_ANY_SIZE = (2**16, 2**16)


@dataclass(frozen=True, eq=False)
class Remeasured:
    disc: Points
    fovea: Points
    arcade: Arcade
    openness: Openness
    signature: bytes  # as the reference of a pair, it makes the other photo follow the corrected veins


def remeasure(
    signature: bytes,
    disc: Points | None = None,
    fovea: Points | None = None,
    superior_points: Points | None = None,
    inferior_points: Points | None = None,
) -> Remeasured | str:
    """The new measurement, or a sentence for the reviewer that says why there is none.

    A vein is traced through its points, in any order; one past the fork is enough to choose a branch. Where the vein
    is hidden, they must lead it out to the measuring circle. A vein without points stays as it is, unless a landmark
    has moved and no reviewer chose it.
    """
    photo = _with_landmarks(Signature.from_bytes(signature), disc, fovea)
    if isinstance(photo, str):
        return photo
    maps, lines, corrected = photo.maps(), dict(photo.veins), set(photo.corrected)
    for vein, points in zip(Vein, (superior_points, inferior_points), strict=True):
        if points is not None and len(points):
            line = _through(maps, vein, geometry.apply(photo.to_frame, np.reshape(points, (-1, 2))))
            corrected.add(vein)
        elif vein in lines and circle_crossing(lines[vein], frame.DISC, frame.FOVEA) is not None:
            continue
        else:
            traced = trace_veins(maps)[vein is Vein.INFERIOR]
            line = traced.line if traced.followed else _needs_points(vein)
        if isinstance(line, str):
            return line
        lines[vein] = line
    outcome = assembly.from_veins(lines, maps, geometry.invert(photo.to_frame), photo.size or _ANY_SIZE)
    if isinstance(outcome, str):
        return outcome
    stored = replace(photo, veins=lines, corrected=tuple(sorted(corrected))).to_bytes()
    return Remeasured(photo.in_image(frame.DISC), photo.in_image(frame.FOVEA), *outcome, stored)


def branches(signature: bytes) -> dict[Vein, list[Points]]:
    """Each vein's other courses to the circle, the likeliest first. Give one to `remeasure` as that vein's points."""
    photo = Signature.from_bytes(signature)
    if photo.fovea is None or photo.distortion:
        return {vein: [] for vein in Vein}
    maps = photo.maps()
    tracer, found = _tracer(maps), {}
    for vein, likeliest in zip(Vein, trace_veins(maps), strict=True):
        tried = [photo.veins[vein]] if vein in photo.veins else []
        crossings, lines = [circle_crossing(line, frame.DISC, frame.FOVEA) for line in tried], []
        for attempt in range(MOST_BRANCHES + 1):
            course = tracer.another(vein.side, tried) if attempt else likeliest
            tried.append(course.line)
            crossing = circle_crossing(course.line, frame.DISC, frame.FOVEA)
            if course.followed and crossing is not None and not any(_near(crossing, other) for other in crossings):
                crossings.append(crossing)
                lines.append(photo.in_image(course.line))
        found[vein] = lines[:MOST_BRANCHES]
    return found


def _near(crossing: Points, other: Points | None) -> bool:
    return other is not None and bool(np.linalg.norm(crossing - other) < _SAME_CROSSING * frame.D)


def _with_landmarks(photo: Signature, disc: Points | None, fovea: Points | None) -> Signature | str:
    if photo.distortion:
        return photo.distortion
    new_disc = photo.disc if disc is None else geometry.apply(photo.to_frame, disc)
    new_fovea = photo.fovea if fovea is None else geometry.apply(photo.to_frame, fovea)
    if new_disc is None or new_fovea is None:
        return "The disc and the fovea were not both found in this photo: mark them first."
    if disc is None and fovea is None:
        return photo
    if not _DISTANCES[0] < np.linalg.norm(new_fovea - new_disc) / photo.field_radius < _DISTANCES[1]:
        return "The disc and the fovea cannot lie that far apart, or that close together."
    chosen = {vein: photo.veins[vein] for vein in photo.corrected}
    return replace(photo, veins=chosen).with_landmarks(new_disc, new_fovea)


def _tracer(maps: VesselMaps) -> Tracer:
    guide = maps.vein + _ARTERY_WEIGHT * maps.artery
    return Tracer(maps, maps.vein, guide)


def _through(maps: VesselMaps, vein: Vein, points: Points) -> Points | str:
    radii = np.linalg.norm(points - frame.DISC, axis=1) / frame.D
    used = (radii > _CLICKED_RADII[0]) & (radii < _CLICKED_RADII[1])
    if not used.any():
        return f"Mark the {vein} vein between the disc's rim and a little past the measuring circle."
    points = _snapped(maps, points[used])
    traced = _tracer(maps).trace(vein.side, points)
    misses = np.linalg.norm(traced.line[:, None] - points, axis=2).min(axis=0)
    if misses.max() > _MOST_MISS * frame.D:
        return f"No single vein runs outwards from the disc through those points on the {vein} side."
    if not traced.followed and radii[used].max() < ANGLE_RADIUS:
        return _needs_points(vein)
    return traced.line


def _snapped(maps: VesselMaps, points: Points) -> Points:
    """A point that lies on no vessel goes to a plain vein beside it, if there is one."""
    veins = np.argwhere(cv2.GaussianBlur(maps.vein, (0, 0), 1.5) > 0.5)[:, ::-1]
    distances, nearest = KDTree(veins).query(points)
    astray = sample(cv2.dilate(maps.vessel, np.ones((5, 5), np.uint8)), points) < 0.4
    snapped = points.copy()
    chosen = astray & (distances < _SNAP * frame.D)
    snapped[chosen] = veins[nearest[chosen]]
    return snapped


def _needs_points(vein: Vein) -> str:
    return f"The {vein} vein cannot be followed out to the measuring circle: mark points along it, to just past that."

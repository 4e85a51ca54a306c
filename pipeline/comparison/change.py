"""Measures the change of the arcade on a pair of photos: the same vein, about the same disc, at the same scale."""

from dataclasses import replace

import numpy as np

from pipeline import geometry
from pipeline.arrays import Points, Values
from pipeline.comparison.drawing import traces_for
from pipeline.comparison.following import Followed, follow
from pipeline.comparison.identity import register
from pipeline.comparison.mapping import Mapping
from pipeline.comparison.matching import Matcher, Warp, from_unit, to_unit
from pipeline.comparison.optics import Aperture, Optics
from pipeline.comparison.records import PairedChange
from pipeline.comparison.signature import Signature
from pipeline.terms import Vein
from pipeline.vessels import frame

THRESHOLD_SDS = 3.0
"""A normal law would leave 1 in 50 beyond 2.3, but the errors have longer tails."""

LEAST_THRESHOLD_DEG = 1.5
"""Repeat photos are from one sitting. This leaves room for what years and another camera add."""

_UNSEEN_SD_DEG = 0.8  # of one vein's turn, where next to none of its course at the circle is seen
_LEAST_COVERAGE = 0.02
_MOST_NOISE_DEG = 2.5

ANOTHER_EYE = "Its vessels do not match the baseline's: it may be another patient's eye, or the other eye."
_NO_MATCH = "It shows too little of the same retina as the baseline, or too unclearly, to be matched with it."
_NO_TRACE = "Neither photo shows a temporal vein out to the measuring circle."
_NOT_FOLLOWED = "Neither temporal vein can be followed in both photos."
_TOO_NOISY = "The two photos share too few clear vessels to measure a change."


def compare(reference: bytes, other: bytes) -> PairedChange:
    """Takes two stored signatures."""
    first, second = Signature.from_bytes(reference), Signature.from_bytes(other)
    if first.fovea is None and second.fovea is not None:
        first = _with_landmarks_of(second, first)
    matcher = Matcher(first.vessels, second.vessels)
    same_eye, alignment = register(first, second, matcher)
    if not same_eye:
        return PairedChange(same_eye, _NO_MATCH if same_eye is None else ANOTHER_EYE)
    optics = Optics(alignment, _aperture(first), _aperture(second), first.round_field and second.round_field)
    matched = PairedChange(True, mapping=_mapping(first, second, alignment.warp, optics))
    if reason := first.distortion or second.distortion:
        return replace(matched, reason=reason)

    # The reference says which branch is the arcade, unless it has none or a reviewer said so of the other photo.
    lines = first.veins | {
        vein: from_unit(alignment.warp.back(to_unit(line)))
        for vein, line in second.veins.items()
        if vein not in first.veins or vein in second.corrected
    }
    if not lines or first.fovea is None:
        return replace(matched, reason=_NO_TRACE)
    followed = {vein: follow(lines[vein], matcher, alignment.warp) for vein in Vein if vein in lines}
    followed = {vein: each for vein, each in followed.items() if each.coverage >= _LEAST_COVERAGE}
    if not followed:
        return replace(matched, reason=_NOT_FOLLOWED)
    halves, noise = _measure(followed, optics)
    if noise > _MOST_NOISE_DEG:
        return replace(matched, reason=_TOO_NOISY)
    turns = {vein: vein.side * np.radians(half) for vein, half in halves.items()}
    baseline, today, own = traces_for(second, followed, turns, alignment.warp, optics)
    return replace(
        matched,
        change_deg=sum(halves.values()),
        superior_change_deg=halves.get(Vein.SUPERIOR),
        inferior_change_deg=halves.get(Vein.INFERIOR),
        veins="both" if len(halves) == 2 else next(iter(halves)).value,
        threshold_deg=float(np.hypot(THRESHOLD_SDS * noise, LEAST_THRESHOLD_DEG)),
        noise_sd_deg=noise,
        baseline_trace=baseline,
        followed_trace=today,
        follows_own_trace=own,
    )


def _with_landmarks_of(placed: Signature, unplaced: Signature) -> Signature:
    same_eye, alignment = register(placed, unplaced, Matcher(placed.vessels, unplaced.vessels))
    return unplaced.with_landmarks(*from_unit(alignment.warp(np.array([0j, 1])))) if same_eye else unplaced


def _aperture(signature: Signature) -> Aperture:
    return Aperture(complex(to_unit(signature.field_centre)), signature.field_radius / frame.D)


def _measure(followed: dict[Vein, Followed], optics: Optics) -> tuple[dict[Vein, float], float]:
    """Each vein's turn away from the axis, and the standard deviation of their sum, in degrees."""
    levers = {vein: vein.side * np.degrees(1) * each.levers for vein, each in followed.items()}
    moved = {vein: optics.movements(each.line, each.displacements) for vein, each in followed.items()}
    halves = {vein: float((levers[vein] @ moved[vein]).real) for vein in followed}
    lines = np.concatenate([each.line for each in followed.values()])
    variance = optics.variance(lines, np.concatenate([*levers.values()]))
    for vein, each in followed.items():
        variance += np.degrees(each.scatter(moved[vein])) ** 2 + (_UNSEEN_SD_DEG * (1 - each.coverage)) ** 2
    return halves, float(np.sqrt(variance))


def _mapping(first: Signature, second: Signature, warp: Warp, optics: Optics) -> Mapping:
    """The warp as far as vessels were matched, and beyond that the camera's part alone."""

    def carry(points: Points) -> Points:
        unit: Values = to_unit(geometry.apply(first.to_frame, points))
        by_camera = optics.carry(unit)
        return second.in_image(from_unit(by_camera + (warp(unit) - by_camera) * optics.nearness(unit)))

    radius = first.field_radius / np.linalg.svd(first.to_frame[:, :2], compute_uv=False).min()
    return Mapping.fitted_to(carry, first.in_image(first.field_centre), radius)

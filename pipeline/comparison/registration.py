"""Decides whether two photos measured the same thing: the same eye, the same veins, the same landmarks.

Both vessel maps already share a frame, so patches of one are sought nearby in the other. A smooth warp through the
matches absorbs the lens, the gaze and any real change, and serves only to confirm identity. The angles are never
warped, and the transform handed out is a similarity, which cannot change an angle.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline import geometry
from pipeline.arrays import Affine, Map, Pixels, Points, Values
from pipeline.comparison.signature import Signature
from pipeline.results import ANGLE_RADIUS
from pipeline.vessels import frame

_PATCH = 20  # half a patch's side, in the signature's pixels
SAME_EYE_CORRELATION = 0.45
_SAME_VEIN_DISTANCE = 0.035  # in D
_SAME_DISC_DISTANCE = 0.07
_SAME_SCALE = 0.1
_ANOTHER_EYE = "Its vessels do not match the baseline's: it may be another patient's eye, or the other eye."


@dataclass(frozen=True, eq=False)
class Match:
    reason: str | None  # why the two angles cannot be compared; None when they can
    same_eye: bool
    transform: Affine | None  # from the baseline image's pixels to the other's
    correlation: float  # of the vessel maps once aligned


def compare(baseline: bytes, other: bytes) -> Match:
    first, second = Signature.from_bytes(baseline), Signature.from_bytes(other)
    warp, correlation = align(first.vessels, second.vessels)
    mirrored = np.linalg.det(first.to_frame[:, :2]) * np.linalg.det(second.to_frame[:, :2]) < 0
    if mirrored or correlation < SAME_EYE_CORRELATION:
        return Match(_ANOTHER_EYE, False, None, correlation)

    anchors = frame.DISC + frame.D * np.array([[0, 0], [1, 0], [0.35, -0.65], [0.35, 0.65]])
    rigid = _similarity(anchors, carry(warp, anchors))
    transform = geometry.compose(geometry.invert(second.to_frame), geometry.compose(rigid, first.to_frame))
    disc, fovea = carry(warp, anchors[:2])
    reason = None
    if np.linalg.norm(disc - frame.DISC) > _SAME_DISC_DISTANCE * frame.D:
        reason = "The disc's centre was placed differently from the baseline's."
    elif abs(np.linalg.norm(fovea - disc) / frame.D - 1) > _SAME_SCALE:
        reason = "The fovea was placed differently from the baseline's."
    for name, old, new in [
        ("superior", first.superior, second.superior),
        ("inferior", first.inferior, second.inferior),
    ]:
        at_circle = old[np.abs(np.linalg.norm(old - frame.DISC, axis=1) / frame.D - ANGLE_RADIUS) < 0.04]
        apart = np.linalg.norm(carry(warp, at_circle)[:, None] - new, axis=2).min(axis=1)
        if np.median(apart) > _SAME_VEIN_DISTANCE * frame.D:
            reason = f"A different branch of the {name} vein was measured than at baseline."
    return Match(reason, True, transform, correlation)


def carry(warp: Values, points: Points) -> Points:
    """From the first photo's frame to the second's."""
    return geometry.apply(geometry.DOUBLING, _terms(geometry.apply(geometry.invert(geometry.DOUBLING), points)) @ warp)


def _similarity(source: Points, target: Points) -> Affine:
    old, new = source @ [1, 1j], target @ [1, 1j]
    factor = np.vdot(old - old.mean(), new - new.mean()) / np.vdot(old - old.mean(), old - old.mean())
    return geometry.similarity(source.mean(axis=0), target.mean(axis=0), abs(factor), float(np.angle(factor)))


def _terms(points: Points) -> Values:
    """A warp is a quadratic in each coordinate: these terms times (6, 2) coefficients."""
    x, y = np.moveaxis(points / 100 - [0.9, 1.2], -1, 0)
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)


def _ridges(vessels: Pixels) -> Map:
    values = np.sqrt(vessels.clip(1) - np.float32(1))
    return np.asarray((cv2.GaussianBlur(values, (0, 0), 1.1) - cv2.GaussianBlur(values, (0, 0), 5)) * (vessels > 0))


def align(first: Pixels, second: Pixels) -> tuple[Values, float]:
    """The warp from the first map's pixels to the second's, and the correlation under it."""
    fixed, moving = _ridges(first), _ridges(second)
    grid = np.dstack(np.meshgrid(np.arange(first.shape[1]), np.arange(first.shape[0])))
    terms = _terms(grid).astype(np.float32)
    warp = np.array([[90, 120], [100, 0], [0, 100], [0, 0], [0, 0], [0, 0]], np.float32)
    for reach in (18, 5, 0):
        landing = terms @ warp
        warped = cv2.remap(moving, landing[..., 0], landing[..., 1], cv2.INTER_LINEAR)
        shared = (first > 0) & (cv2.remap(second, landing[..., 0], landing[..., 1], cv2.INTER_NEAREST) > 0)
        if not reach:
            break
        here, there = _match_patches(fixed, warped, shared, reach)
        if len(here) < 8:
            return warp, 0.0
        warp = _fit(here, _terms(there) @ warp, reach).astype(np.float32)
    a, b = fixed[shared], warped[shared]
    return warp, float(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-6))


def _match_patches(fixed: Map, moving: Map, shared: Values, reach: int) -> tuple[Points, Points]:
    padded = np.pad(moving, reach)
    pairs = []
    for y in range(_PATCH, fixed.shape[0] - _PATCH + 1, _PATCH):
        for x in range(_PATCH, fixed.shape[1] - _PATCH + 1, _PATCH):
            window = np.s_[y - _PATCH : y + _PATCH, x - _PATCH : x + _PATCH]
            if shared[window].mean() < 0.7 or fixed[window].std() < 0.3:
                continue
            around = padded[y - _PATCH : y + _PATCH + 2 * reach, x - _PATCH : x + _PATCH + 2 * reach]
            _, best, _, place = cv2.minMaxLoc(cv2.matchTemplate(around, fixed[window], cv2.TM_CCORR_NORMED))
            if best > 0.3:
                pairs.append([x, y, x + place[0] - reach, y + place[1] - reach])
    matched = np.array(pairs, float).reshape(-1, 4)
    return matched[:, :2].copy(), matched[:, 2:].copy()


def _fit(source: Points, target: Points, reach: int) -> Values:
    """Robust least squares, started from the affine map that most matches agree on."""
    _, agreeing = cv2.estimateAffine2D(source, target, ransacReprojThreshold=3 if reach > 5 else 4, maxIters=500)
    terms, weights = _terms(source), agreeing.astype(float) + 1e-6
    stiffness = np.diag([0, 0, 0, 0.1, 0.1, 0.1])
    for _ in range(4):
        warp = np.linalg.solve(terms.T @ (weights * terms) + stiffness, terms.T @ (weights * target))
        weights = 1 / (1 + ((terms @ warp - target) ** 2).sum(axis=1, keepdims=True) / 4) ** 2
    return warp

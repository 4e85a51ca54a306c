"""Finds where the vessels of one photo lie in another.

Points are complex numbers in units of D from the frame's disc, so that 1 is the usual fovea. Patches of one vessel map
are sought in the other, and then gradients refine each small cell to a fraction of a pixel. The warp through them bends
as far as it must: it absorbs the lens, the gaze and any real change, and `optics` tells those apart afterwards.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from pipeline.arrays import Map, Mask, Pixels, Points, Values
from pipeline.vessels import frame

PIXEL = 2 / frame.D  # of a signature's map
_SHAPE = frame.SIZE[1] // 2, frame.SIZE[0] // 2
_DISC = complex(*(frame.DISC - 0.5) / 2)
_PATCH = 18  # half a patch's side, in pixels
_CELL = 8
_FEWEST_PATCHES = 6
_BUMP_SPACING = 0.36
_BUMP_SD = 0.02
_CELL_NOISE = 0.15 * PIXEL  # what is left in a cell however strong its vessels
_MAP_NOISE = 1.0


def to_unit(points: Points) -> Values:
    """From the frame's pixels."""
    return np.asarray((points - frame.DISC) @ [1, 1j] / frame.D)


def from_unit(points: Values) -> Points:
    return np.asarray(frame.DISC + frame.D * parts(points))


def parts(points: Values) -> Points:
    return np.array(points, complex, order="C")[..., None].view(np.float64)


def bumps(points: Values, spacing: float) -> Values:
    """Overlapping bells on a grid over the frame: any smooth field is a sum of them."""
    x, y = np.arange(-0.45, 1.75, spacing), np.arange(-(1.35 // spacing), 1.35 // spacing + 1) * spacing
    across, down = (
        np.exp(-(((at[..., None] - stops) / spacing) ** 2)) for at, stops in [(points.real, x), (points.imag, y)]
    )
    return np.asarray((across[..., None] * down[..., None, :]).reshape(*points.shape, len(x) * len(y)))


def _terms(points: Values) -> Values:
    """Each scaled by how large it may be."""
    x, y = points.real - 0.5, points.imag
    smooth = np.stack([np.ones_like(x), x, y, 0.04 * x * x, 0.04 * x * y, 0.04 * y * y], axis=-1)
    return np.concatenate([smooth, _BUMP_SD * bumps(points, _BUMP_SPACING)], axis=-1)


@dataclass(frozen=True, eq=False)
class Warp:
    """From the first photo's frame to the second's: a similarity, after a smooth displacement."""

    factor: complex = 1
    shift: complex = 0
    weights: Values | None = None
    mirrored: bool = False  # as the frames of a left and a right eye are

    def displacement(self, points: Values) -> Values:
        return np.zeros_like(points) if self.weights is None else np.asarray(_terms(points) @ self.weights)

    def place(self, displaced: Values) -> Values:
        return np.asarray(self.factor * (displaced.conj() if self.mirrored else displaced) + self.shift)

    def unplace(self, points: Values) -> Values:
        displaced = (points - self.shift) / self.factor
        return np.asarray(displaced.conj() if self.mirrored else displaced)

    def __call__(self, points: Values) -> Values:
        return self.place(points + self.displacement(points))

    def back(self, points: Values) -> Values:
        displaced = guess = self.unplace(points)
        for _ in range(8):
            guess = displaced - self.displacement(guess)
        return guess

    def with_weights(self, weights: Values) -> Warp:
        return Warp(self.factor, self.shift, weights, self.mirrored)


@dataclass(frozen=True, eq=False)
class Cells:
    """Measured displacements. A straight vessel tells only how far it moved across itself, hence a matrix each."""

    points: Values
    displacements: Values
    information: Values  # (n, 2, 2): the inverse of each one's covariance


@dataclass(frozen=True, eq=False)
class Alignment:
    warp: Warp
    correlation: float  # of the vessel maps under the warp
    shared_area: float  # in D², of the retina that both show
    cells: Cells | None = None


def ridges(vessels: Pixels) -> Map:
    values = np.sqrt(vessels.clip(1) - np.float32(1))
    return np.asarray((cv2.GaussianBlur(values, (0, 0), 1.1) - cv2.GaussianBlur(values, (0, 0), 5)) * (vessels > 0))


def sample(picture: Map, points: Values) -> Map:
    """A signature's map at a 2-D array of points; zero beyond it."""
    at = (points / PIXEL + _DISC).astype(np.complex64)
    return cv2.remap(picture, at.view(np.float32).reshape(*at.shape, 2), None, cv2.INTER_LINEAR)


@cache
def _cell_grid() -> tuple[Values, Values]:
    """The cells' centres with a border of one more, and the warp's terms there."""
    rows, columns = (np.indices((_SHAPE[0] // _CELL + 2, _SHAPE[1] // _CELL + 2)) - 0.5) * _CELL - 0.5
    centres = (columns + 1j * rows - _DISC) * PIXEL
    return centres, _terms(centres)


class Matcher:
    """Two signatures' vessel maps."""

    def __init__(self, first: Pixels, second: Pixels) -> None:
        self.fixed, self.moving = ridges(first), ridges(second)
        core = np.ones((5, 5), np.uint8)  # vessels are misread on the field's very rim
        self.fixed_inside, self.moving_inside = (cv2.erode(each.clip(0, 1), core) for each in (first, second))

    def align(self, warp: Warp, least_correlation: float = 0) -> Alignment:
        """`warp` must be right to about 0.2 D. It gives up early where the correlation stays under the least."""
        for reach in (18, 6):
            warped, shared = self._warped(warp)
            here, there = _match_patches(self.fixed, warped, shared, reach)
            if len(here) < _FEWEST_PATCHES:
                return Alignment(warp, 0, float(shared.sum() * PIXEL**2))
            warp = warp.with_weights(_fit_patches(here, there + warp.displacement(there) - here, reach))
        for step in range(3):
            warped, shared = self._warped(warp)
            a, b = self.fixed[shared], warped[shared]
            correlation = float(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-6))
            if correlation < least_correlation:
                return Alignment(warp, correlation, len(a) * PIXEL**2)
            cells = _measure_cells(self.fixed, warped, shared, warp)
            if step < 2:
                warp = warp.with_weights(_fit_cells(cells))
        return Alignment(warp, correlation, len(a) * PIXEL**2, cells)

    def turned_about_discs(self, first: complex, second: complex, mirrored: bool) -> Warp:
        """The turn and scale that match best, wherever the foveas were put: both are shifts on a log-polar grid."""
        step, turns, scales = 0.03, 28, 14
        usual = -1 if mirrored else 1
        rings, bearings = np.arange(-45 - scales, 6 + scales), np.arange(-105 - turns, 105 + turns)
        spokes = np.exp(step * (rings[:, None] + 1j * bearings))
        fixed = sample(self.fixed, first + spokes[scales:-scales, turns:-turns])
        moving = sample(self.moving, second + usual * (spokes.conj() if mirrored else spokes))
        bearing, ring = cv2.minMaxLoc(cv2.matchTemplate(moving, fixed, cv2.TM_CCORR))[3]
        factor = usual * np.exp(step * (ring - scales + 1j * usual * (bearing - turns)))
        return Warp(factor, second - factor * (first.conjugate() if mirrored else first), None, mirrored)

    def shifted(self, warp: Warp) -> Warp:
        """The same warp after the shift that matches best, for a photo without a disc."""
        reach = 50
        rows, columns = np.indices((_SHAPE[0] // 2 + 2 * reach, _SHAPE[1] // 2 + 2 * reach)) - reach
        grid = (2 * (columns + 1j * rows) - _DISC) * PIXEL
        fixed = sample(cv2.blur(self.fixed, (3, 3)), grid[reach:-reach, reach:-reach])
        moving = sample(cv2.blur(self.moving, (3, 3)), warp.place(grid))
        x, y = cv2.minMaxLoc(cv2.matchTemplate(moving, fixed, cv2.TM_CCORR))[3]
        shift = warp.place(np.array(2 * PIXEL * complex(x - reach, y - reach)))
        return Warp(warp.factor, complex(shift), None, warp.mirrored)

    def _warped(self, warp: Warp) -> tuple[Map, Mask]:
        centres, terms = _cell_grid()
        landing = warp.place(centres if warp.weights is None else centres + terms @ warp.weights) / PIXEL + _DISC
        dense = cv2.resize(parts(landing).astype(np.float32), None, fx=_CELL, fy=_CELL)[_CELL:-_CELL, _CELL:-_CELL]
        shared = np.logical_and(self.fixed_inside, cv2.remap(self.moving_inside, dense, None, cv2.INTER_NEAREST))
        return cv2.remap(self.moving, dense, None, cv2.INTER_LINEAR), shared


def _match_patches(fixed: Map, moving: Map, shared: Mask, reach: int) -> tuple[Values, Values]:
    """A far search is made at half size."""
    step = 2 if reach > 8 else 1
    if step == 2:
        fixed, moving = (
            cv2.resize(each, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for each in (fixed, moving)
        )
    half, reach = _PATCH // step, reach // step
    padded = np.pad(moving, reach)
    coverage, energy = (
        cv2.blur(each, (2 * half,) * 2) for each in (shared[::step, ::step].astype(np.float32), fixed * fixed)
    )
    pairs = []
    for y in range(half, fixed.shape[0] - half + 1, half):
        for x in range(half, fixed.shape[1] - half + 1, half):
            if coverage[y, x] < 0.6 or energy[y, x] < 0.09:
                continue
            around = padded[y - half : y + half + 2 * reach, x - half : x + half + 2 * reach]
            scores = cv2.matchTemplate(around, fixed[y - half : y + half, x - half : x + half], cv2.TM_CCORR_NORMED)
            _, best, _, place = cv2.minMaxLoc(scores)
            if best > 0.3:
                pairs.append([complex(x, y), complex(x + place[0] - reach, y + place[1] - reach)])
    here, there = (np.array(pairs, complex).reshape(-1, 2).T * step - _DISC - (0.5 + 0.5j)) * PIXEL
    return here, there


def _fit_patches(points: Values, displacements: Values, reach: int) -> Values:
    """Robust least squares, started from the affine map that most matches agree on."""
    _, agreeing = cv2.estimateAffine2D(
        parts(points), parts(points + displacements), ransacReprojThreshold=5 * PIXEL, maxIters=300
    )
    terms, trust = _terms(points), agreeing[:, 0] + 1e-6
    noise = PIXEL * (1.2 if reach > 8 else 0.8)
    for tolerance in (5, 4, 3, 2):
        weighted = terms.T * (trust / noise**2)
        weights = np.linalg.solve(weighted @ terms + np.eye(terms.shape[1]), weighted @ parts(displacements)) @ [1, 1j]
        trust = 1 / (1 + np.abs((terms @ weights - displacements) / (tolerance * PIXEL)) ** 2) ** 2
    return np.asarray(weights)


def _measure_cells(fixed: Map, moving: Map, shared: Mask, warp: Warp) -> Cells:
    """Lucas and Kanade's step in each cell, trusted as far as both maps show the same vessels there."""
    inside = shared.astype(np.float32)
    mean, difference = (fixed + moving) / 2, (fixed - moving) * inside
    gx, gy = (cv2.Sobel(mean, cv2.CV_32F, dx, 1 - dx, scale=1 / 8) * inside for dx in (1, 0))
    products = gx * gx, gx * gy, gy * gy, gx * difference, gy * difference, difference**2, mean * mean * inside
    xx, xy, yy, xd, yd, unlike, energy = (
        cv2.resize(each, None, fx=1 / _CELL, fy=1 / _CELL, interpolation=cv2.INTER_AREA).ravel() * _CELL**2
        for each in products
    )
    used = energy > 20
    structure = np.stack([xx, xy, xy, yy], axis=1)[used].reshape(-1, 2, 2).astype(np.float64)
    pull = np.column_stack([xd, yd])[used]
    steps = np.linalg.solve(structure + 0.3 * np.eye(2), pull[..., None])[..., 0]
    misfit = (unlike[used] - (steps * pull).sum(axis=1)).clip(0)
    variance = (_MAP_NOISE * PIXEL) ** 2 * (0.1 + misfit / _CELL) * (1 + (4 * misfit / energy[used]) ** 2)
    information = np.linalg.solve(variance[:, None, None] * np.eye(2) + _CELL_NOISE**2 * structure, structure)
    points = _cell_grid()[0][1:-1, 1:-1].ravel()[used]
    moved = PIXEL * steps.clip(-2, 2) @ [1, 1j]
    return Cells(points, moved + warp.displacement(points + moved), information)


def _fit_cells(cells: Cells) -> Values:
    terms = _terms(cells.points)
    (xx, xy), (_, yy) = ([(terms.T * cells.information[:, i, j]) @ terms for j in (0, 1)] for i in (0, 1))
    pull = terms.T @ (cells.information @ parts(cells.displacements)[..., None])[..., 0]
    x, y = np.linalg.solve(np.block([[xx, xy], [xy, yy]]) + np.eye(2 * len(xx)), pull.T.ravel()).reshape(2, -1)
    return np.asarray(x + 1j * y)

"""Region growing seeded by fuzzy C-means and a genetic algorithm, as published: intensity alone decides."""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline.arrays import Mask, Pixels, Points, Values
from pipeline.papers.clusters import best_centres, memberships
from pipeline.papers.genetic import Candidates, evolve
from pipeline.retinopathy.growth import grow_regions
from pipeline.terms import GrowthRule, Kind, Region

_DARKEST, _BRIGHTEST = 0, -1
_MOST_SEEDS = 96  # for each class
_USUAL_SIDE = 512


@dataclass(frozen=True)
class _Recipe:
    classes: dict[int, Region]  # by the cluster that they stand for
    smoothing: float  # px at the usual side
    deviations: float
    sigma_floor: float
    grey_levels: float


_RECIPES = {
    Kind.COLOUR: _Recipe({_BRIGHTEST: Region.HARD_EXUDATE}, 0.7, 1.5, 12, 20),
    Kind.FA: _Recipe({_DARKEST: Region.NONPERFUSION, _BRIGHTEST: Region.HYPERFLUORESCENCE}, 1, 1.5, 7, 12),
    Kind.OCTA: _Recipe({_DARKEST: Region.FAZ}, 4, 1.2, 14, 16),
}


def outline_as_published(
    pixels: Pixels,
    kind: Kind,
    field: Mask,
    *,
    rule: GrowthRule = GrowthRule.DEVIATION,
    seeds: Points | None = None,
    anatomy: Mask | None = None,
) -> dict[Region, Mask]:
    """A mask for each class of this kind of picture. Nothing grows outside `field`, nor on `anatomy`.

    Given `seeds` replace the search, which is the paper's baseline.
    """
    recipe = _RECIPES[kind]
    scale = max(field.shape) / _USUAL_SIDE
    grey = _smooth(pixels[..., 1], field, recipe.smoothing * scale)
    allowed = field if anatomy is None else field & ~anatomy
    given = seeds is not None and len(seeds) > 0
    one_central_zone = kind == Kind.OCTA and not given  # the scan is aimed at it, and its edges are often as dark
    if one_central_zone:
        allowed = allowed & _middle(field)
    histogram = cv2.calcHist([grey], [0], allowed.astype(np.uint8), [256], [0, 256]).ravel().astype(np.float64)
    if not histogram.any():
        return {region: np.zeros_like(allowed) for region in recipe.classes.values()}
    centres = best_centres(histogram)
    if seeds is None or not given:
        seeds = _candidate_seeds(grey, allowed, centres, list(recipe.classes), scale)
    tolerance = recipe.deviations if rule == GrowthRule.DEVIATION else recipe.grey_levels
    labels = grow_regions(grey, seeds, rule, tolerance, sigma_floor=recipe.sigma_floor, allowed=allowed)
    candidates, grown = _summarise(grey, labels, histogram, list(recipe.classes))
    chosen = np.ones(len(grown), bool)
    if len(grown) and not given:
        odds = memberships(candidates.means, centres)[candidates.clusters, np.arange(len(grown))]
        chosen = evolve(candidates, centres, odds.clip(0.2, 0.8), np.random.default_rng(0))[1]
    masks = {
        region: np.isin(np.arange(len(seeds) + 1), grown[chosen & (candidates.clusters == cluster)]).take(labels)
        for cluster, region in recipe.classes.items()
    }
    if one_central_zone:
        masks[Region.FAZ] = _largest_patch(masks[Region.FAZ])
    return masks


def _smooth(grey: Pixels, field: Mask, sigma: float) -> Pixels:
    """Without letting the black border darken the field's rim."""
    inside = field.astype(np.float32)
    total, weight = (cv2.GaussianBlur(part, (0, 0), sigma) for part in (grey * inside, inside))
    return cv2.convertScaleAbs(total / (weight + 1e-6))


def _candidate_seeds(grey: Pixels, allowed: Mask, centres: Values, clusters: list[int], scale: float) -> Points:
    """The most extreme local extremes among the pixels of the darkest or the brightest cluster."""
    window = np.ones((2 * round(5 * scale) + 1,) * 2, np.uint8)
    seeds = []
    for cluster in clusters:
        height = cv2.bitwise_not(grey) if cluster == _DARKEST else grey
        least = 255 - centres[:2].mean() if cluster == _DARKEST else centres[-2:].mean()
        height = height * allowed
        peaks = np.flatnonzero((height == cv2.dilate(height, window)) & (height > int(least) + 1))
        y, x = np.divmod(peaks[np.argsort(255 - height.ravel()[peaks], kind="stable")], grey.shape[1])
        # A plateau is all peaks: one to a window is enough.
        firsts = np.unique(y // len(window) * grey.shape[1] + x // len(window), return_index=True)[1]
        seeds.append(np.column_stack([x, y])[np.sort(firsts)[:_MOST_SEEDS]])
    return np.concatenate(seeds)


def _summarise(grey: Pixels, labels: Values, histogram: Values, clusters: list[int]) -> tuple[Candidates, Values]:
    """The regions that grew, and their labels. With two classes, one that is darker than the median is dark."""
    taken = labels > 0
    areas, sums = np.bincount(labels[taken]), np.bincount(labels[taken], grey[taken])
    grown = np.flatnonzero(areas)
    means = sums[grown] / areas[grown]
    median = np.searchsorted(histogram.cumsum(), histogram.sum() / 2)
    return Candidates(histogram, areas[grown], means, np.where(means < median, clusters[0], clusters[-1])), grown


def _middle(field: Mask) -> Mask:
    rows, columns = field.shape
    return cv2.circle(np.zeros(field.shape, np.uint8), (columns // 2, rows // 2), min(rows, columns) // 5, 1, -1) > 0


def _largest_patch(mask: Mask) -> Mask:
    patches = cv2.connectedComponents(mask.astype(np.uint8))[1]
    return np.asarray(mask & (patches == np.bincount(patches[mask].astype(np.intp), minlength=1).argmax()))

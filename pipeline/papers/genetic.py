"""The genetic search for cluster centres and seeds. A whole generation is scored at once, from sums alone."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pipeline.arrays import Values
from pipeline.papers.clusters import LEVELS

POPULATION = 20
MUTATION_RATE = 0.2
GENERATIONS = 40
_CENTRE_STEP = 2.0  # grey levels


@dataclass(frozen=True, eq=False)
class Candidates:
    """The picture, and the disjoint regions that its candidate seeds grow into."""

    histogram: Values
    areas: Values
    means: Values
    clusters: Values  # the cluster that each region would stand for: 0 the darkest, -1 the brightest

    def squared_errors(self, centres: Values, chosen: Values) -> Values:
        """For each individual, the error of the clustered picture plus that of the segmented one.

        In the segmented picture a chosen region takes its cluster's centre, and all the rest takes its own mean.
        """
        clustered = ((LEVELS - centres[..., None]) ** 2).min(axis=1) @ self.histogram
        areas, paint = chosen * self.areas, centres[:, self.clusters]
        rest_sum = self.histogram @ LEVELS - areas @ self.means
        rest_area = np.maximum(self.histogram.sum() - areas.sum(axis=1), 1)
        explained = (areas * paint * (2 * self.means - paint)).sum(axis=1) + rest_sum**2 / rest_area
        return np.asarray(clustered + self.histogram @ LEVELS**2 - explained)


def evolve(candidates: Candidates, centres: Values, odds: Values, rng: Generator) -> tuple[Values, Values]:
    """The best centres and choice of seeds. The first generation lies about `centres`, and takes seeds by `odds`."""
    genes: Values = np.hstack([np.tile(centres, (POPULATION, 1)), rng.random((POPULATION, len(odds))) < odds])
    count, everyone = len(centres), np.arange(POPULATION)
    genes[1:, :count] += rng.normal(0, _CENTRE_STEP, (POPULATION - 1, count))
    for _ in range(GENERATIONS):
        genes[:, :count].sort(axis=1)
        errors = candidates.squared_errors(genes[:, :count], genes[:, count:])
        ranked = genes[errors.argsort(kind="stable")]
        mothers, fathers = ranked[rng.integers(POPULATION, size=(2, 2, POPULATION)).min(axis=0)]  # tournaments of two
        genes = np.where(rng.random(genes.shape) < 0.5, mothers, fathers)
        moved = everyone[rng.random(POPULATION) < MUTATION_RATE]
        genes[moved, rng.integers(count, size=len(moved))] += rng.normal(0, _CENTRE_STEP, len(moved))
        flipped = everyone[rng.random(POPULATION) < MUTATION_RATE]
        seeds = count + rng.integers(len(odds), size=len(flipped))
        genes[flipped, seeds] = 1 - genes[flipped, seeds]
        genes[0] = ranked[0]
    return genes[0, :count], genes[0, count:] > 0

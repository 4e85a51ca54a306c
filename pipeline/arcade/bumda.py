"""BUMDA, the Boltzmann univariate marginal distribution algorithm."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from pipeline.arrays import Values


def bumda(
    fitness: Callable[[Values], Values], people: Values, low: Values, high: Values, generations: int, rng: Generator
) -> Values:
    """The fittest individual found within the bounds, starting from `people` (individuals, parameters).

    Each generation is drawn from normal laws fitted to the better half of the last, and keeps its best.
    """
    for _ in range(generations):
        people = people.clip(low, high)
        scores = fitness(people)
        better = np.argsort(-scores, kind="stable")[: len(people) // 2]
        selected, g = people[better], scores[better] - scores[better[-1]] + 1
        mean = g @ selected / g.sum()
        variance = g @ (selected - mean) ** 2 / (1 + g.sum())
        people = mean + np.sqrt(variance) * rng.standard_normal(people.shape)
        people[0] = selected[0]
    return np.asarray(people[0])

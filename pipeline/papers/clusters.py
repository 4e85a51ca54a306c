"""Fuzzy C-means on a histogram, which gives the same centres as on the pixels at a fraction of the cost."""

import numpy as np

from pipeline.arrays import Values

LEVELS = np.arange(256.0)
CLUSTER_COUNTS = range(6, 11)
_MOST_ROUNDS = 40
_SETTLED = 0.05  # grey levels


def memberships(levels: Values, centres: Values) -> Values:
    """(clusters, levels), each column summing to 1; the fuzzifier is 2."""
    nearness = 1 / ((levels - centres[:, None]) ** 2 + 1e-9)
    return np.asarray(nearness / nearness.sum(axis=0))


def fuzzy_centres(histogram: Values, count: int) -> Values:
    """Ascending. They start evenly spread over the levels in use."""
    used = np.flatnonzero(histogram)
    centres = np.linspace(used[0], used[-1], 2 * count + 1)[1::2]
    for _ in range(_MOST_ROUNDS):
        pull = memberships(LEVELS, centres) ** 2 * histogram
        before, centres = centres, pull @ LEVELS / pull.sum(axis=1)
        if np.abs(centres - before).max() < _SETTLED:
            break
    return np.sort(centres)


def best_centres(histogram: Values) -> Values:
    """Of 6 to 10 clusters, the most compact and best separated, by the Xie-Beni index."""

    def index(centres: Values) -> float:
        spread = (memberships(LEVELS, centres) * (LEVELS - centres[:, None])) ** 2 @ histogram
        return float(spread.sum() / (np.diff(centres).min() ** 2 + 1e-9))

    return min((fuzzy_centres(histogram, count) for count in CLUSTER_COUNTS), key=index)

"""Cuts and joins the polylines of an arcade."""

import numpy as np

from pipeline import geometry
from pipeline.arrays import Affine, Points, Values
from pipeline.vessels import frame


def about_disc(disc: Points, fovea: Points, distance: float = 1) -> Affine:
    """The map that takes the disc to (0, 0) and the fovea to (`distance`, 0)."""
    return geometry.compose(
        geometry.similarity(frame.DISC, np.zeros(2), distance / frame.D), frame.to_frame(disc, fovea)
    )


def until(line: Points, values: Values, limit: float) -> Points | None:
    """The line up to where `values`, one for each point, first rise to `limit`. None if they never do."""
    end = int(np.argmax(values >= limit))
    if end == 0:
        return None
    share = (limit - values[end - 1]) / (values[end] - values[end - 1])
    return np.vstack([line[:end], line[end - 1] + share * (line[end] - line[end - 1])])


def no_further(line: Points, x: float) -> Points:
    """The line up to where it first reaches `x`, or all of it."""
    cut = until(line, line[:, 0], x)
    return line if cut is None else cut


def split_at_disc(curve: Points, disc: Points, fovea: Points) -> tuple[Points, Points]:
    """The superior and the inferior half of a curve, each from its point nearest to the disc outwards."""
    nearest = int(np.hypot(*(curve - disc).T).argmin())
    first, last = curve[nearest::-1], curve[nearest:]
    top, bottom = geometry.apply(about_disc(disc, fovea), curve[[0, -1]])[:, 1]
    return (first, last) if top <= bottom else (last, first)

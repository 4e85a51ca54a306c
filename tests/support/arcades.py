"""Drawn arcades, whose measures are known exactly."""

import numpy as np
from hypothesis import strategies as st

from pipeline import geometry

UNPLACED = np.eye(2, 3)
placements = st.builds(
    lambda x, y, scale, turn, mirror: geometry.similarity(np.zeros(2), np.array([x, y]), scale, turn, mirror),
    st.floats(0, 3000),
    st.floats(0, 3000),
    st.floats(50, 1500),
    st.floats(-1.2, 1.2),
    st.booleans(),
)


def half_parabola(a, side, reach=1.2):
    """y² = 4ax out to x = `reach`; `side` is -1 for superior."""
    y = np.linspace(0, np.sqrt(4 * a * reach), 400)
    return np.column_stack([y**2 / (4 * a), side * y])


def placed(affine, superior, inferior):
    """Disc, fovea and both veins, from the frame in which the disc is (0, 0) and the fovea (1, 0)."""
    return tuple(geometry.apply(affine, part) for part in ([0, 0], [1, 0], superior, inferior))


def parabolic_eye(above, below, affine=UNPLACED, reach=1.2):
    return placed(affine, half_parabola(above, -1, reach), half_parabola(below, 1, reach))


def exact_angle(a, radius=0.75):
    return np.degrees(2 * np.arccos((np.sqrt(4 * a**2 + radius**2) - 2 * a) / radius))

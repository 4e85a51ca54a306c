"""A result as SVG shapes over its photo, in the array indices of the image as it came."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from pipeline.arrays import Points
from pipeline.results import ANGLE_RADIUS, Result
from pipeline.terms import Region

MODEL_NAMES = {"spline": "Spline", "jacobi": "Jacobi", "parabola": "Parabola", "dual_parabola": "Dual parabola"}


@dataclass(frozen=True)
class Angle:
    rays: str
    circle: str
    axis: str
    dots: str
    label_at: list[float]


@dataclass(frozen=True)
class Baseline:
    veins: str
    matrix: str  # takes the baseline's photo onto this one
    size: tuple[int, int] | None


@dataclass
class Layers:
    lesions: dict[Region, str]
    veins: str = ""
    models: dict[str, tuple[str, str]] = field(default_factory=dict)  # name and path
    angle: Angle | None = None
    baseline: Baseline | None = None


def layers(result: Result, baseline: tuple[Result, list[list[float]]] | None) -> Layers:
    """`baseline` comes with the 2×3 transform from its pixels to the result's."""
    regions = result.retinopathy.regions if result.retinopathy else {}
    drawn = Layers({region: _path(each.outlines, closed=True) for region, each in regions.items() if each.count})
    if arcade := result.arcade:
        drawn.veins = _path([arcade.superior, arcade.inferior])
        drawn.models = {key: (MODEL_NAMES.get(key, key), _path([each.curve])) for key, each in arcade.models.items()}
        if result.openness and result.disc is not None and result.fovea is not None:
            drawn.angle = _angle(result.disc, result.fovea, arcade.superior_crossing, arcade.inferior_crossing)
    if baseline and (earlier := baseline[0].arcade):
        matrix = np.array(baseline[1])
        veins = (vein @ matrix[:, :2].T + matrix[:, 2] for vein in (earlier.superior, earlier.inferior))
        drawn.baseline = Baseline(_path(veins), " ".join(f"{each:.6f}" for each in matrix.T.flat), baseline[0].size)
    return drawn


def _angle(disc: Points, fovea: Points, superior: Points, inferior: Points) -> Angle:
    axis = complex(*(fovea - disc))
    start, end = (np.angle(complex(*(crossing - disc)) / axis) for crossing in (superior, inferior))
    arc = ANGLE_RADIUS * axis * np.exp(1j * np.linspace(start, end, 48))
    label = 0.42 * axis * np.exp(0.4j * np.angle(complex(*(superior - disc)) / axis))
    return Angle(
        rays=_path([np.array([superior, disc, inferior])]),
        circle=_path([disc + np.column_stack([arc.real, arc.imag])]),
        axis=_path([np.array([disc, fovea])]),
        dots=_path((point[None] for point in (disc, fovea, superior, inferior)), closed=True),
        label_at=(disc + np.array([label.real, label.imag])).round().tolist(),
    )


def _path(lines: Iterable[Points], closed: bool = False) -> str:
    return "".join(f"M{' '.join(map(str, line.round(1).ravel().tolist()))}{'Z' * closed}" for line in lines)

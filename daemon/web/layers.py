"""A result as SVG shapes over its photo, in the array indices of the image as it came."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from pipeline.arrays import Points
from pipeline.comparison import PairedChange, PairTrace, VeinTrace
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
    crossings: str


@dataclass
class Layers:
    lesions: dict[Region, str]
    landmarks: str = ""  # the disc's x and y, then the fovea's
    veins: str = ""
    machine: str = ""  # its own veins, disc and fovea, where a reviewer has corrected them
    followed: str = ""  # the veins behind the change, where they are not the photo's own trace
    models: dict[str, tuple[str, str]] = field(default_factory=dict)  # name and path
    angle: Angle | None = None
    baseline: Baseline | None = None
    has_baseline_photo: bool = False


def layers(result: Result, machine: Result | None, paired: PairedChange | None) -> Layers:
    regions = result.retinopathy.regions if result.retinopathy else {}
    drawn = Layers({region: _path(each.outlines, closed=True) for region, each in regions.items() if each.count})
    drawn.veins = _path(_veins(result))
    if result.disc is not None and result.fovea is not None:
        drawn.landmarks = " ".join(f"{each:.1f}" for each in (*result.disc, *result.fovea))
        if (arcade := result.arcade) and result.openness:
            drawn.angle = _angle(result.disc, result.fovea, arcade.superior_crossing, arcade.inferior_crossing)
    if arcade := result.arcade:
        drawn.models = {key: (MODEL_NAMES.get(key, key), _path([each.curve])) for key, each in arcade.models.items()}
    if machine:
        axis = (
            [np.array([machine.disc, machine.fovea])] if machine.disc is not None and machine.fovea is not None else []
        )
        drawn.machine = _path([*_veins(machine), *axis])
    if paired:
        drawn.has_baseline_photo = paired.mapping is not None
        if earlier := _traces(paired.baseline_trace):
            crossings = _path((np.array([each.crossing]) for each in earlier), closed=True)
            drawn.baseline = Baseline(_path(np.array(each.line) for each in earlier), crossings)
        if not paired.follows_own_trace:
            drawn.followed = _path(np.array(each.line) for each in _traces(paired.followed_trace))
    return drawn


def _veins(result: Result) -> list[Points]:
    if result.arcade:
        return [result.arcade.superior, result.arcade.inferior]
    return [result.single_vein.line] if result.single_vein else []


def _traces(pair: PairTrace | None) -> list[VeinTrace]:
    return [vein for vein in (pair.superior, pair.inferior) if vein] if pair else []


def _angle(disc: Points, fovea: Points, superior: Points, inferior: Points) -> Angle:
    axis = complex(*(fovea - disc))
    start, end = (np.angle(complex(*(crossing - disc)) / axis) for crossing in (superior, inferior))
    # On a picture that was resized without its aspect, the circle is an ellipse.
    radii = np.linalg.norm([superior - disc, ANGLE_RADIUS * (fovea - disc), inferior - disc], axis=1)
    steps = np.linspace(-1, 1, 48)
    turns = np.interp(steps, [-1, 0, 1], [start, 0, end])
    arc = np.interp(steps, [-1, 0, 1], radii) * axis / abs(axis) * np.exp(1j * turns)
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

"""The traces that show a pair's change on the later photo."""

import numpy as np

from pipeline.arcade.polylines import until
from pipeline.arrays import Values
from pipeline.comparison.following import Followed
from pipeline.comparison.matching import Warp, from_unit, parts, to_unit
from pipeline.comparison.optics import Optics
from pipeline.comparison.records import PairTrace, VeinTrace
from pipeline.comparison.signature import Signature
from pipeline.results import ANGLE_RADIUS
from pipeline.terms import Vein

_SAME_VEIN_DISTANCE = 0.03  # in D
_EVERY = 2  # of a trace's points are kept


def traces_for(
    photo: Signature, followed: dict[Vein, Followed], turns: dict[Vein, float], warp: Warp, optics: Optics
) -> tuple[PairTrace, PairTrace, bool]:
    """The baseline's veins, the same veins in `photo`, and whether those are the photo's own trace.

    A change is a mean along the vein, and is seen at one crossing of a circle that this photo placed. So each of the
    baseline's veins is turned about the disc, by a fraction of a degree as a rule, until the two agree.
    `turns` are in radians, in the reference's frame.
    """
    before = {vein: optics.carry(each.line) for vein, each in followed.items()}
    after = {vein: warp.place(each.line + each.displacements) for vein, each in followed.items()}
    disc, fovea = optics.carry(np.array([0j, 1]))
    if photo.fovea is not None and not warp.mirrored and abs(disc) < 0.2 and abs(fovea - 1) < 0.35:
        disc, fovea = 0, 1
    radius = ANGLE_RADIUS * abs(fovea - disc)

    old, new, own = {}, {}, True
    for vein in followed:
        line = after[vein]
        if vein in photo.veins and _same_course(line - disc, to_unit(photo.veins[vein]) - disc, radius):
            line = to_unit(photo.veins[vein])
        else:
            own = False
        crossing = _crossing(line - disc, radius)
        wanted = crossing * np.exp(1j * turns[vein] * (1 if warp.mirrored else -1))
        baseline = (before[vein] - disc) * wanted / _crossing(before[vein] - disc, radius)
        new[vein], old[vein] = _trace(photo, line, disc + crossing), _trace(photo, disc + baseline, disc + wanted)
    (x, y), (u, v) = photo.in_image(from_unit(np.array([disc, fovea]))).round(2).tolist()
    was, now = (PairTrace((x, y), (u, v), each.get(Vein.SUPERIOR), each.get(Vein.INFERIOR)) for each in (old, new))
    return was, now, own


def _crossing(line: Values, radius: float) -> complex:
    """A line that ends short of the circle is carried on to it straight outwards."""
    inside = until(parts(line), np.abs(line), radius)
    end = line[-1] if inside is None else complex(*inside[-1])
    return complex(end * radius / abs(end))


def _same_course(line: Values, other: Values, radius: float) -> bool:
    near = other[np.abs(np.abs(other) - radius) < 0.04]
    return len(near) > 0 and bool(np.median(np.abs(near[:, None] - line).min(axis=1)) < _SAME_VEIN_DISTANCE)


def _trace(photo: Signature, line: Values, crossing: complex) -> VeinTrace:
    kept = np.append(line[:-1:_EVERY], line[-1])
    return VeinTrace.of(photo.in_image(from_unit(kept)), photo.in_image(from_unit(np.array(crossing))))

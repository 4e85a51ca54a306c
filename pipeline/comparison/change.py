"""Measures the change of the arcade on a pair of photos."""

import numpy as np

from pipeline import geometry
from pipeline.arcade.openness import circle_crossing
from pipeline.arrays import Points
from pipeline.comparison import registration
from pipeline.comparison.mapping import Mapping
from pipeline.comparison.records import PairedChange, PairTrace, VeinTrace
from pipeline.comparison.signature import Signature
from pipeline.vessels import frame


def compare(reference: bytes, other: bytes) -> PairedChange:
    """Takes two stored signatures."""
    match = registration.compare(reference, other)
    if match.transform is None:
        return PairedChange(False, match.reason)
    first, second, transform = Signature.from_bytes(reference), Signature.from_bytes(other), match.transform
    from_first, from_second = geometry.invert(first.to_frame), geometry.invert(second.to_frame)
    centre = geometry.apply(from_first, frame.FOVEA)
    radius = 2 * frame.D * geometry.scale_of(from_first)
    mapping = Mapping.fitted_to(lambda points: geometry.apply(transform, points), centre, radius)
    if match.reason:
        return PairedChange(True, match.reason, mapping=mapping)
    disc, fovea = geometry.apply(from_second, np.array([frame.DISC, frame.FOVEA]))

    def trace(lines: list[Points]) -> tuple[PairTrace, list[float]]:
        crossings = [np.asarray(circle_crossing(line, disc, fovea)) for line in lines]
        x, y = (geometry.apply(second.to_frame, np.array(crossings)) - frame.DISC).T
        veins = [VeinTrace.of(line[::3], crossing) for line, crossing in zip(lines, crossings, strict=True)]
        return PairTrace(tuple(disc.tolist()), tuple(fovea.tolist()), *veins), np.degrees(
            np.arctan2(abs(y), x)
        ).tolist()

    carried = geometry.compose(transform, from_first)
    old, before = trace([geometry.apply(carried, line) for line in (first.superior, first.inferior)])
    new, after = trace([geometry.apply(from_second, line) for line in (second.superior, second.inferior)])
    upper, lower = after[0] - before[0], after[1] - before[1]
    return PairedChange(True, None, upper + lower, upper, lower, "both", 4.0, 1.6, mapping, old, new)

"""What the comparison of two photos returns: plain values, which JSON stores as they are."""

from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np

from pipeline.arrays import Points
from pipeline.comparison.mapping import Mapping

type Point = tuple[float, float]


@dataclass(frozen=True)
class VeinTrace:
    line: tuple[Point, ...]  # from the disc outwards
    crossing: Point  # of the measuring circle

    @classmethod
    def of(cls, line: Points, crossing: Points) -> VeinTrace:
        x, y = np.round(crossing, 2).tolist()
        return cls(tuple((x, y) for x, y in np.round(line, 2).tolist()), (x, y))


@dataclass(frozen=True)
class PairTrace:
    """In the other image's pixels. A vein that could not be followed in both photos is None."""

    disc: Point  # these two set the measuring circle: the other photo's own, or the reference's where it has none
    fovea: Point
    superior: VeinTrace | None
    inferior: VeinTrace | None


@dataclass(frozen=True)
class PairedChange:
    """The other photo against the reference. There is either a `change_deg` or a `reason` why not."""

    same_eye: bool | None  # False for a doubt about identity alone; None where the photos cannot tell
    reason: str | None = None
    change_deg: float | None = None  # other minus reference: the sum of the halves that were followed
    superior_change_deg: float | None = None
    inferior_change_deg: float | None = None
    veins: str | None = None  # "both", or "superior" or "inferior" where `change_deg` is that half's alone
    threshold_deg: float | None = None  # at most 1 unchanged pair in 50 exceeds it
    noise_sd_deg: float | None = None
    mapping: Mapping | None = None  # there whenever `same_eye` is True
    baseline_trace: PairTrace | None = None  # the reference's veins: they cross `change_deg` away from the next
    followed_trace: PairTrace | None = None  # the same veins as they run in the other photo
    follows_own_trace: bool = True  # False where the other photo alone has another branch, or no trace

    def to_json(self) -> dict[str, Any]:
        return _fields(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> PairedChange:
        fields = dict(stored)
        fields["mapping"] = stored["mapping"] and Mapping(**{k: _tuples(v) for k, v in stored["mapping"].items()})
        for name in ("baseline_trace", "followed_trace"):
            fields[name] = stored[name] and _trace(stored[name])
        return cls(**fields)


def _fields(record: object) -> dict[str, Any]:
    """As `asdict`, without copying every point."""
    return {name: _fields(value) if is_dataclass(value) else value for name, value in vars(record).items()}


def _trace(stored: dict[str, Any]) -> PairTrace:
    superior, inferior = (
        vein and VeinTrace(_tuples(vein["line"]), _tuples(vein["crossing"]))
        for vein in (stored["superior"], stored["inferior"])
    )
    return PairTrace(_tuples(stored["disc"]), _tuples(stored["fovea"]), superior, inferior)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value

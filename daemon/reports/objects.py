"""What goes into the building of reports, and what comes out."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum


@dataclass(frozen=True)
class Reference:
    study_uid: str
    series_uid: str
    sop_class_uid: str
    sop_instance_uid: str


@dataclass(frozen=True)
class ChangeStatement:
    """An image's angle against its eye's history."""

    change: str  # baseline, stable, narrowed, widened or not_comparable
    reason: str | None = None  # why it is not comparable
    previous_angle_deg: float | None = None
    previous_date: date | None = None
    change_from_previous_deg: float | None = None
    baseline_angle_deg: float | None = None
    baseline_date: date | None = None
    change_from_baseline_deg: float | None = None
    slope_deg_per_year: float | None = None
    slope_interval: tuple[float, float] | None = None  # 95 %
    threshold_deg: float | None = None  # the change beyond which an arcade has narrowed or widened
    prior_image: Reference | None = None


class ReportKind(StrEnum):
    SR = "sr"
    OVERLAY = "overlay"
    SEGMENTATION = "segmentation"


@dataclass(frozen=True)
class EncodedObject:
    kind: ReportKind
    reference: Reference  # its own UIDs
    transfer_syntax_uid: str
    data: bytes  # a Part 10 file

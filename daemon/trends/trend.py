"""A patient's history as plain records. Their fields are the JSON of `fundusd trend` and of the API."""

import datetime
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from sqlalchemy.orm import Session

from daemon.measures import ANGLE, OPENNESS
from db import models
from db.history import trends
from db.history.change import CHANGE_THRESHOLD_DEG
from db.terms import Change
from pipeline.terms import Region

OTHER_MEASURES = tuple(measure for measure in OPENNESS if measure is not ANGLE)


@dataclass(frozen=True)
class Extent:
    """Every region of one class."""

    count: int
    area_px: int
    field_share: float
    area_mm2: float | None


@dataclass(frozen=True)
class TrendVisit:
    """One study of one eye. `angle_deg` is the median of `photos` photos; `openness` is of the one nearest to it."""

    date: datetime.date | None
    study_uid: str
    angle_deg: float | None
    change_deg: float | None
    change: Change
    change_from_previous_deg: float | None
    reason: str | None
    mismatch: bool
    photos: int
    image_id: int
    openness: dict[str, float | None] | None
    suspected: bool | None
    score: float | None
    regions: dict[Region, Extent]


@dataclass(frozen=True)
class EyeTrend:
    """`change` is the latest comparable visit's, from the baseline. The slope's interval is at 95 %."""

    slope_deg_per_year: float | None
    slope_interval: tuple[float, float] | None
    change: Change | None
    change_deg: float | None
    suspected: bool | None
    mismatch: bool
    visits: list[TrendVisit]

    @property
    def comparable(self) -> list[TrendVisit]:
        """The baseline first."""
        return [visit for visit in self.visits if visit.change is not Change.NOT_COMPARABLE]

    @property
    def regions(self) -> list[Region]:
        """The classes that were found at some visit."""
        found = {region for visit in self.visits for region, extent in visit.regions.items() if extent.count}
        return [region for region in Region if region in found]


@dataclass(frozen=True)
class Trend:
    """`eyes` has the keys R and L, where there are visits. While `updating` is true, it may yet change."""

    patient_id: str
    issuer: str | None
    threshold_deg: float
    updating: bool
    eyes: dict[str, EyeTrend]


def read_trend(session: Session, patient: models.Patient) -> Trend:
    eyes = trends.eyes_of(session, patient.id)
    extents: dict[int, dict[str, Extent]] = defaultdict(dict)
    for visit_id, region, *extent in trends.lesions_of(session, patient.id):
        extents[visit_id][region] = Extent(*extent)
    visits = defaultdict(list)
    for visit in trends.visits_of(session, patient.id, [measure.key for measure in OTHER_MEASURES]):
        visits[visit.eye_id].append(_visit(visit, extents[visit.id]))
    updating = any(eye.outdated for eye in eyes) or patient.priors_due_at or trends.unanalysed(session, patient.id)
    by_side = {eye.side: _eye(eye, visits[eye.id]) for eye in eyes if visits[eye.id]}
    return Trend(patient.identifier, patient.issuer or None, CHANGE_THRESHOLD_DEG, bool(updating), by_side)


def slope_interval(eye: models.EyeHistory) -> tuple[float, float] | None:
    return None if eye.slope_low is None or eye.slope_high is None else (eye.slope_low, eye.slope_high)


def _eye(eye: models.EyeHistory, visits: list[TrendVisit]) -> EyeTrend:
    interval = slope_interval(eye)
    return EyeTrend(eye.slope_deg_per_year, interval, eye.change, eye.change_deg, eye.suspected, eye.mismatch, visits)


def _visit(visit: Any, extents: dict[str, Extent]) -> TrendVisit:
    openness = {measure.key: getattr(visit, measure.key) for measure in OTHER_MEASURES}
    return TrendVisit(
        date=visit.acquired_on,
        study_uid=visit.study_uid,
        angle_deg=visit.angle_deg,
        change_deg=visit.change_deg,
        change=visit.change,
        change_from_previous_deg=visit.change_from_previous_deg,
        reason=visit.reason,
        mismatch=visit.mismatch,
        photos=visit.photos,
        image_id=visit.image_id,
        openness=None if visit.angle_deg is None else openness,
        suspected=visit.suspected,
        score=visit.score,
        regions={region: extents[region] for region in Region if region in extents},
    )

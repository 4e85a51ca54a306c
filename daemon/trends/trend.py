"""A patient's history as plain records. Their fields are the JSON of `fundusd trend` and of the API."""

import datetime
from collections import Counter, defaultdict
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from daemon.measures import ANGLE, OPENNESS, VESSEL_MEASURES
from db import models
from db.history import trends
from db.history.change import CHANGE_THRESHOLD_DEG
from db.queues import priors
from db.terms import Change
from pipeline.terms import Region, View

OTHER_MEASURES = tuple(measure for measure in OPENNESS if measure is not ANGLE)


@dataclass(frozen=True)
class Extent:
    """Every region of one class."""

    count: int
    area_px: int
    field_share: float
    area_mm2: float | None
    new_count: int | None = None
    gone_count: int | None = None
    view: str | None = None  # of the photo that it was measured on


@dataclass(frozen=True)
class TrendImage:
    """A photo's part in its visit."""

    image_id: int
    counted: bool  # towards the angle or its change
    raised: bool  # it bears out the visit's attention
    misfiled: str | None  # why nothing of it enters the verdict
    attention: str | None  # these three are the photo's own
    angle_deg: float | None
    reason: str | None


@dataclass(frozen=True)
class TrendVisit:
    """One study of one eye. `angle_deg` is the baseline's plus `change_deg`; `openness` is of the photo `image_id`."""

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
    threshold_deg: float | None
    veins: str | None
    baseline_date: datetime.date | None
    attention: str | None
    attention_reason: str | None
    grade: int | None
    maculopathy: bool | None
    progressed: bool | None
    graded_by: str | None
    verified_by: str | None
    verified_at: datetime.datetime | None
    verification: str | None
    slope_deg_per_year: float | None  # from the baseline to this visit
    slope_interval: tuple[float, float] | None
    vessels: dict[str, float | None] | None
    images: list[TrendImage]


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
    attention: str | None
    attention_reason: str | None
    grade: int | None
    maculopathy: bool | None

    @property
    def comparable(self) -> list[TrendVisit]:
        """The baseline first."""
        return [visit for visit in self.visits if visit.change is not Change.NOT_COMPARABLE]

    @property
    def series(self) -> list[list[TrendVisit]]:
        """For each baseline, itself and the visits whose angle is measured from it."""
        found: list[list[TrendVisit]] = []
        for visit in self.comparable:
            if visit.change is Change.BASELINE or not found:
                found.append([])
            if visit.angle_deg is not None:
                found[-1].append(visit)
        return [each for each in found if each]

    @property
    def regions(self) -> list[Region]:
        """The classes that were found at some visit."""
        found = {region for visit in self.visits for region, extent in visit.regions.items() if extent.count}
        return [region for region in Region if region in found]

    def is_in_usual_view(self, region: Region, extent: Extent) -> bool:
        """Another view shows other retina, so its areas are no part of the class's trend."""
        return extent.view == self._usual_views[region]

    @cached_property
    def _usual_views(self) -> dict[Region, str | None]:
        counts: dict[Region, Counter[str | None]] = defaultdict(Counter)
        for visit in self.visits:
            for region, extent in visit.regions.items():
                counts[region][extent.view] += 1
        return {region: max(views, key=lambda v: (views[v], v == View.MACULA)) for region, views in counts.items()}


@dataclass(frozen=True)
class Trend:
    """`eyes` has the keys R and L, where there are visits. While `updating` is true, it may yet change."""

    patient_id: str
    issuer: str | None
    threshold_deg: float  # the largest of its comparisons'
    updating: bool
    eyes: dict[str, EyeTrend]


def read_trend(session: Session, patient: models.Patient) -> Trend:
    eyes = trends.eyes_of(session, patient.id)
    extents: dict[int, dict[str, Extent]] = defaultdict(dict)
    for visit_id, region, *extent in trends.lesions_of(session, patient.id):
        extents[visit_id][region] = Extent(*extent)
    images, visits = defaultdict(list), defaultdict(list)
    for visit_id, *image in trends.images_of(session, patient.id):
        images[visit_id].append(TrendImage(*image))
    for visit in trends.visits_of(session, patient.id, [measure.key for measure in OTHER_MEASURES]):
        visits[visit.eye_id].append(_visit(visit, extents[visit.id], images[visit.id]))
    updating = any(eye.outdated for eye in eyes) or trends.unanalysed(session, patient.id)
    updating = updating or bool(session.scalar(select(priors.are_awaited(patient.id))))
    by_side = {eye.side: _eye(eye, visits[eye.id]) for eye in eyes if visits[eye.id]}
    thresholds = [visit.threshold_deg for each in visits.values() for visit in each if visit.threshold_deg]
    threshold = max(thresholds, default=CHANGE_THRESHOLD_DEG)
    return Trend(patient.identifier, patient.issuer or None, threshold, bool(updating), by_side)


def slope_interval(eye: models.EyeHistory | models.Visit) -> tuple[float, float] | None:
    return None if eye.slope_low is None or eye.slope_high is None else (eye.slope_low, eye.slope_high)


def _eye(eye: models.EyeHistory, visits: list[TrendVisit]) -> EyeTrend:
    return EyeTrend(**_with_columns(EyeTrend, eye, slope_interval=slope_interval(eye), visits=visits))


def _visit(visit: Any, extents: dict[str, Extent], images: list[TrendImage]) -> TrendVisit:
    openness, vessels = ({each.key: getattr(visit, each.key) for each in m} for m in (OTHER_MEASURES, VESSEL_MEASURES))
    values = _with_columns(
        TrendVisit,
        visit,
        date=visit.acquired_on,
        baseline_date=visit.baseline_on,
        slope_interval=slope_interval(visit),
        openness=None if visit.angle_deg is None else openness,
        vessels=vessels if any(vessels.values()) else None,
        regions={region: extents[region] for region in Region if region in extents},
        images=images,
    )
    return TrendVisit(**values)


def _with_columns(record: type[Any], row: object, **given: Any) -> dict[str, Any]:
    """The record's other fields are the row's columns of the same name."""
    return {each.name: getattr(row, each.name) for each in fields(record) if each.name not in given} | given

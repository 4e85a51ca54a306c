"""Compares each photo with its eye's history."""

from dataclasses import replace

from sqlalchemy.orm import Session

from daemon.analysis.pairs import register
from daemon.context import Context
from daemon.jobs.scheduler import Stage
from daemon.reports.objects import ChangeStatement, Reference
from db import models
from db.database import Database
from db.history import eyes
from db.history.change import CHANGE_THRESHOLD_DEG, classify, fit_slope
from db.history.eyes import Compare, Matcher
from db.history.timeline import OTHER_VERSION, VisitVerdict, points
from db.terms import Change

NO_PATIENT = "The image has no patient ID, so it joins nobody's history."
PRIORS_BEHIND = "Its earlier visits have not yet been measured by this version of the software."
NO_SIDE = "It is not known which eye this is."


class Comparer(Stage):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._job = context.scheduler.add("Comparison", self._refresh)

    def wake(self) -> None:
        self._job.wake()

    def _refresh(self) -> None:
        context = self._context
        with context.database.read() as session:
            outdated = eyes.outdated(session)
        for eye in outdated:
            with context.monitor.seconds.labels("compare").time():
                eyes.refresh(context.database, eye, context.toolkit.compare)
            self.wake_next()
        if outdated:
            self.wake()
        else:  # a result that belongs to no eye is reported at once
            self.wake_next()


def refresh_outdated(database: Database, patient_id: int | None = None, compare: Compare = register) -> None:
    """Brings the visits and summary of every eye whose results changed up to date."""
    while True:
        with database.read() as session:
            batch = eyes.outdated(session, patient_id)
        if not batch:
            return
        for eye in batch:
            eyes.refresh(database, eye, compare)


def comparison_for(session: Session, result: models.StoredResult, compare: Compare) -> ChangeStatement | None:
    """What a current result's report says of its angle: this photo against the visits before it."""
    angle, image = result.angle_deg, result.image
    if angle is None or image.study_id is None:
        return None
    if image.patient_id is None or result.side is None:
        return ChangeStatement(Change.NOT_COMPARABLE, NO_PATIENT if image.patient_id is None else NO_SIDE)
    timeline = Matcher(compare).timeline(session, image.patient_id, result.side)
    assert timeline is not None  # it holds this result, at least
    photo = next(photo for photo in timeline.photos if photo.result_id == result.id)
    if reason := timeline.exclusion(photo):
        return ChangeStatement(Change.NOT_COMPARABLE, reason)
    place = next(place for place, sitting in enumerate(timeline.sittings) if photo in sitting.photos)
    earlier = [sitting for sitting in timeline.sittings[:place] if sitting.reason is None]
    if not earlier and any(sitting.reason == OTHER_VERSION for sitting in timeline.sittings[:place]):
        return ChangeStatement(Change.NOT_COMPARABLE, PRIORS_BEHIND)
    if not earlier:
        return ChangeStatement(Change.BASELINE, threshold_deg=CHANGE_THRESHOLD_DEG)
    return _against(session, angle, earlier, replace(timeline.sittings[place], angle_deg=angle))


def reference_to(image: models.Image) -> Reference:
    return Reference(
        image.study.uid if image.study else "", image.series_uid, image.sop_class_uid, image.sop_instance_uid
    )


def _against(session: Session, angle: float, earlier: list[VisitVerdict], today: VisitVerdict) -> ChangeStatement:
    (baseline_date, baseline), (previous_date, previous) = points([earlier[0], earlier[-1]])
    slope = fit_slope(points([*earlier, today]))
    return ChangeStatement(
        classify(angle - baseline),
        previous_angle_deg=previous,
        previous_date=previous_date,
        change_from_previous_deg=angle - previous,
        baseline_angle_deg=baseline,
        baseline_date=baseline_date,
        change_from_baseline_deg=angle - baseline,
        slope_deg_per_year=slope.value if slope else None,
        slope_interval=(slope.low, slope.high) if slope else None,
        threshold_deg=CHANGE_THRESHOLD_DEG,
        prior_image=reference_to(session.get_one(models.StoredResult, earlier[-1].shown.result_id).image),
    )

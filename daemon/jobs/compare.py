"""Compares each photo with its eye's history."""

from sqlalchemy.orm import Session

from daemon.context import Context
from daemon.jobs.scheduler import Stage
from daemon.reports.objects import ChangeStatement, Reference
from daemon.trends.trend import read_trend
from daemon.verdicts.refresh import refresh, refresh_outdated  # noqa: F401
from db import models
from db.history import eyes
from db.terms import Change

NO_PATIENT = "The image has no patient ID, so it joins nobody's history."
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
                refresh(context.database, eye.id, context.toolkit.compare)
            self.wake_next()
        if outdated:
            self.wake()
        else:  # a result that belongs to no eye is reported at once
            self.wake_next()


def comparison_for(session: Session, result: models.StoredResult, _: object) -> ChangeStatement | None:
    """What the verdict on its visit says of the arcade."""
    image = result.image
    if result.angle_deg is None or image.study is None:
        return None
    if image.patient is None or result.side is None:
        return ChangeStatement(Change.NOT_COMPARABLE, NO_PATIENT if image.patient_id is None else NO_SIDE)
    eye = read_trend(session, image.patient).eyes.get(result.side)
    visit = next((each for each in (eye.visits if eye else ()) if each.study_uid == image.study.uid), None)
    if eye is None or visit is None:
        return None
    if visit.change_deg is None:
        return ChangeStatement(visit.change, visit.reason)
    earlier = [each for each in eye.comparable[: eye.comparable.index(visit)] if each.angle_deg is not None]
    baseline = next((each for each in earlier if each.date == visit.baseline_date), None)
    previous = earlier[-1] if earlier else None
    return ChangeStatement(
        visit.change,
        None,
        previous.angle_deg if previous else None,
        previous.date if previous else None,
        visit.change_from_previous_deg,
        baseline.angle_deg if baseline else None,
        visit.baseline_date,
        visit.change_deg,
        visit.slope_deg_per_year,
        visit.slope_interval,
        visit.threshold_deg,
        reference_to(session.get_one(models.Image, previous.image_id)) if previous else None,
    )


def reference_to(image: models.Image) -> Reference:
    return Reference(
        image.study.uid if image.study else "", image.series_uid, image.sop_class_uid, image.sop_instance_uid
    )

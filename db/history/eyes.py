"""Keeps each eye's visits and summary in step with its current results."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, fields
from typing import Any

from sqlalchemy import bindparam, delete, func, insert, select, update
from sqlalchemy.orm import Session

from db import worklist
from db.database import Database
from db.history.change import fit_slope
from db.history.timeline import FiledPhoto, Timeline, Verdict, VisitVerdict, points
from db.models import (
    IS_CURRENT,
    Comparison,
    Detail,
    EyeHistory,
    Image,
    Lesion,
    Report,
    StoredResult,
    Visit,
    VisitLesion,
)
from db.terms import State

Compare = Callable[[bytes, bytes], Verdict]
"""Takes the signatures of the reference and of another photo."""

FILED_SIDE = func.coalesce(StoredResult.side, Image.stated_side)
"""A photo whose picture contradicts its header is listed, with that reason, under the header's side."""

_PHOTOS = (
    select(StoredResult.id, Image.study_id, Image.acquired_at, Image.acquired_on)
    .add_columns(*(getattr(StoredResult, field.name) for field in fields(FiledPhoto)[4:]))
    .join(StoredResult.image)
    .where(Image.patient_id == bindparam("patient"), bindparam("side") == FILED_SIDE, Image.study_id.is_not(None))
    .where(~Image.withdrawn, IS_CURRENT, StoredResult.status.in_(("measured", "ungradable")))
)
_OUTDATED = select(EyeHistory).where(EyeHistory.outdated).limit(8)
_AWAITED = _OUTDATED.where(
    EyeHistory.patient_id.in_(
        select(Image.patient_id)
        .select_from(Report)
        .join(Report.result)
        .join(StoredResult.image)
        .where(Report.state == State.PENDING, Report.deadline.is_not(None))
    )
)


def mark_outdated(session: Session, patient_id: int, sides: Iterable[str | None]) -> None:
    for side in {side for side in sides if side}:
        marked = (
            update(EyeHistory).where(EyeHistory.patient_id == patient_id, EyeHistory.side == side).values(outdated=True)
        )
        if not session.connection().execute(marked).rowcount:
            session.execute(insert(EyeHistory), {"patient_id": patient_id, "side": side, "outdated": True})


def mark_patient_outdated(session: Session, patient_id: int) -> None:
    mark_outdated(session, patient_id, "LR")


def image_changed(session: Session, image: Image, former_patient_id: int | None) -> None:
    """After a change of its patient, side, date or study, or of whether it is withdrawn."""
    session.flush()
    worklist.forget(session, image.id)
    result = session.scalar(select(StoredResult).where(StoredResult.image_id == image.id, IS_CURRENT))
    worklist.check_filing(session, image, result)
    for patient_id in {former_patient_id, image.patient_id}:
        if patient_id is not None:
            mark_patient_outdated(session, patient_id)


def outdated(session: Session, patient_id: int | None = None) -> Sequence[EyeHistory]:
    """A few of them; first those for which a live report is waiting."""
    if patient_id is not None:
        return session.scalars(_OUTDATED.where(EyeHistory.patient_id == patient_id)).all()
    return session.scalars(_AWAITED).all() or session.scalars(_OUTDATED).all()


class Matcher:
    """Registers each pair of photos once; the `comparisons` table remembers."""

    def __init__(self, compare: Compare) -> None:
        self._compare = compare
        self._fresh: dict[tuple[int, int], Verdict] = {}

    def timeline(self, session: Session, patient_id: int, side: str) -> Timeline | None:
        photos = [FiledPhoto(*row) for row in session.execute(_PHOTOS, {"patient": patient_id, "side": side})]
        if not photos:
            return None
        ids = {photo.result_id for photo in photos}
        stored = select(Comparison.reference_id, Comparison.result_id, Comparison.reason, Comparison.same_eye)
        rows = session.execute(stored.where(Comparison.result_id.in_(ids)))
        known = {(reference, other): Verdict(reason, same_eye) for reference, other, reason, same_eye in rows}
        self._fresh = {pair: v for pair, v in self._fresh.items() if pair not in known and ids.issuperset(pair)}

        def match(reference: int, other: int) -> Verdict:
            pair = reference, other
            if pair not in known and pair not in self._fresh:
                found = session.execute(select(Detail.result_id, Detail.signature).where(Detail.result_id.in_(pair)))
                signatures = {result_id: signature or b"" for result_id, signature in found}
                self._fresh[pair] = self._compare(signatures[reference], signatures[other])
            return known.get(pair) or self._fresh[pair]

        return Timeline(photos, match)

    def save(self, session: Session) -> None:
        rows = [{"reference_id": a, "result_id": b, **asdict(verdict)} for (a, b), verdict in self._fresh.items()]
        if rows:
            session.execute(insert(Comparison), rows)


def refresh(database: Database, eye: EyeHistory, compare: Compare) -> None:
    matcher = Matcher(compare)
    with database.read() as session:  # registration is slow, so it is done before other writers have to wait
        matcher.timeline(session, eye.patient_id, eye.side)
    with database.write() as session:
        if not session.scalar(select(EyeHistory.outdated).where(EyeHistory.id == eye.id)):
            return
        timeline = matcher.timeline(session, eye.patient_id, eye.side)
        connection = session.connection()
        if timeline is None:
            connection.execute(delete(EyeHistory).where(EyeHistory.id == eye.id))
            return
        matcher.save(session)
        connection.execute(delete(Visit).where(Visit.eye_id == eye.id))
        rows = [_visit(eye.id, number, sitting) for number, sitting in enumerate(timeline.sittings, 1)]
        visit_ids = connection.scalars(insert(Visit).returning(Visit.id, sort_by_parameter_order=True), rows).all()
        if lesions := _lesions(session, timeline, visit_ids):
            connection.execute(insert(VisitLesion), lesions)
        connection.execute(update(EyeHistory).where(EyeHistory.id == eye.id), _summary(timeline))


def _suspected(sitting: VisitVerdict) -> bool | None:
    return max((photo.suspected for photo in sitting.photos if photo.suspected is not None), default=None)


def _visit(eye_id: int, number: int, sitting: VisitVerdict) -> dict[str, Any]:
    copied = ("acquired_on", "angle_deg", "change", "change_deg", "change_from_previous_deg", "reason", "mismatch")
    return {name: getattr(sitting, name) for name in copied} | {
        "eye_id": eye_id,
        "study_id": sitting.shown.study_id,
        "number": number,
        "result_id": sitting.shown.result_id,
        "photos": len(sitting.counted),
        "suspected": _suspected(sitting),
        "score": max((photo.score for photo in sitting.photos if photo.score is not None), default=None),
    }


def _lesions(session: Session, timeline: Timeline, visit_ids: Sequence[int]) -> list[dict[str, Any]]:
    visit_of = {
        photo.result_id: visit_id
        for visit_id, sitting in zip(visit_ids, timeline.sittings, strict=True)
        for photo in sitting.photos
        if timeline.belongs(photo) and photo.fingerprint == timeline.fingerprint
    }
    query = select(Lesion.result_id, Lesion.region, Lesion.count, Lesion.area_px, Lesion.field_share, Lesion.area_mm2)
    found = defaultdict(list)
    for row in session.execute(query.where(Lesion.result_id.in_(visit_of)).order_by(Lesion.field_share)):
        found[visit_of[row.result_id], row.region].append(row._asdict())
    return [rows[len(rows) // 2] | {"visit_id": visit_id} for (visit_id, _), rows in found.items()]


def _summary(timeline: Timeline) -> dict[str, Any]:
    dated = [sitting for sitting in timeline.sittings if sitting.acquired_on]
    comparable = [sitting for sitting in dated if sitting.reason is None]
    baseline, latest = (comparable[0], comparable[-1]) if comparable else (None, None)
    slope = fit_slope(points(comparable))
    newest_first = dated[::-1] or timeline.sittings
    return {
        "outdated": False,
        "fingerprint": timeline.fingerprint,
        "reference_id": timeline.reference and timeline.reference.result_id,
        "visit_count": len(timeline.sittings),
        "last_visit_on": newest_first[0].acquired_on,
        "baseline_on": baseline and baseline.acquired_on,
        "baseline_angle_deg": baseline and baseline.angle_deg,
        "latest_on": latest and latest.acquired_on,
        "latest_angle_deg": latest and latest.angle_deg,
        "change": latest and latest.change,
        "change_deg": latest and latest.change_deg,
        "slope_deg_per_year": slope and slope.value,
        "slope_low": slope and slope.low,
        "slope_high": slope and slope.high,
        "suspected": timeline.suspected(),
        "mismatch": next((sitting.mismatch for sitting in newest_first if sitting.counted), False),
    }

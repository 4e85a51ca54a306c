"""Keeps each eye's rows in step with its current results and with people's decisions."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cache, partial

import numpy as np
from sqlalchemy import delete, insert, select, update
from sqlalchemy.orm import Session

from daemon.analysis.packing import unpack_outlines
from daemon.measures import VESSEL_MEASURES
from daemon.verdicts import findings, lesions
from daemon.verdicts.lesions import CompareLesions, Progress, Row
from daemon.verdicts.pairs import Compare, Pairs
from daemon.verdicts.photos import FiledPhoto, Photos, read_photos
from daemon.verdicts.timeline import VisitVerdict, newest_fingerprint, timeline
from daemon.verdicts.work import update_worklist
from db.database import Database
from db.history import eyes
from db.history.change import Slope
from db.models import Detail, EyeHistory, StoredResult, Visit, VisitLesion, VisitPhoto
from db.queues import reports
from db.terms import Change
from pipeline import comparison
from pipeline.comparison.lesions import compare_lesions
from pipeline.retinopathy.eye import Finding, PhotoFinding


def refresh_outdated(
    database: Database,
    patient_id: int | None = None,
    compare: Compare | None = None,
    compare_lesions: CompareLesions = compare_lesions,
) -> None:
    """At once, for a command or a page that has changed something."""
    while True:
        with database.read() as session:
            batch = eyes.outdated(session, patient_id, due_only=False)
        if not batch:
            return
        for eye in batch:
            refresh(database, eye.id, compare or comparison.compare, compare_lesions)


def refresh(
    database: Database, eye_id: int, compare: Compare, compare_lesions: CompareLesions = compare_lesions
) -> None:
    """Comparing is slow, so all is worked out before other writers have to wait."""
    with database.read() as session:
        eye = session.get(EyeHistory, eye_id)
        if eye is None or not eye.outdated:
            return
        photos = read_photos(session, eye.patient_id, eye.side)
        pairs = Pairs(session, photos, compare)
        other_eye = cache(partial(read_photos, session, eye.patient_id, "R" if eye.side == "L" else "L"))
        detailed = partial(_with_outlines, session)
        visits = timeline(photos, pairs, detailed, lambda study: [p for p in other_eye() if p.study_id == study])
        measured = _measured(visits)
        progress = lesions.progress(session, eye_id, measured, pairs, compare_lesions)
        visits = [replace(visit, progress=each) for visit, each in zip(visits, progress, strict=True)]
        rows = _visit_rows(session, eye_id, visits, measured)
        extents = list(map(_lesion_rows, lesions.extents(session, measured), progress))
    with database.write() as session:
        pairs.save(session)
        marked = select(EyeHistory.refresh_at).where(EyeHistory.id == eye_id, EyeHistory.outdated)
        if session.execute(marked).all() != [(eye.refresh_at,)]:  # it has changed again, or was done elsewhere
            return
        connection = session.connection()
        for study_id in _changed_studies(session, eye_id, rows):
            reports.reconsider(session, study_id)
        if not visits:
            connection.execute(delete(EyeHistory).where(EyeHistory.id == eye_id))
            return
        connection.execute(delete(Visit).where(Visit.eye_id == eye_id))
        ids = connection.scalars(insert(Visit).returning(Visit.id, sort_by_parameter_order=True), rows).all()
        for table, parts in ((VisitLesion, extents), (VisitPhoto, [list(_photo_rows(each)) for each in visits])):
            if children := [row | {"visit_id": id_} for id_, part in zip(ids, parts, strict=True) for row in part]:
                connection.execute(insert(table), children)
        connection.execute(update(EyeHistory).where(EyeHistory.id == eye_id), _eye_row(visits))
        update_worklist(session, eye.side, visits)


def _changed_studies(session: Session, eye_id: int, rows: Sequence[Row]) -> set[int]:
    stored = session.connection().execute(select(Visit).where(Visit.eye_id == eye_id))
    old = {row.study_id: row._asdict() for row in stored}
    same = {row["study_id"] for row in rows if old.get(row["study_id"], {}).items() >= row.items()}
    return {*old, *(row["study_id"] for row in rows)} - same


def _with_outlines(session: Session, photo: FiledPhoto) -> PhotoFinding:
    query = select(StoredResult.width, StoredResult.height, StoredResult.disc_x, StoredResult.disc_y, Detail.geometry)
    width, height, x, y, geometry = session.execute(query.join(Detail).where(StoredResult.id == photo.result_id)).one()
    if x is None or width is None or height is None:
        return findings.own_finding(photo)
    outlines = [outline for packed in geometry["outlines"].values() for outline in unpack_outlines(packed)]
    return replace(findings.own_finding(photo), size=(width, height), disc=np.array([x, y]), outlines=outlines)


def _measured(visits: Sequence[VisitVerdict]) -> list[list[FiledPhoto]]:
    """Each visit's photos whose measures may be set beside those of the others."""
    photos = [photo for visit in visits for photo in visit.photos]
    fingerprint = newest_fingerprint(photos) if photos else None
    return [[photo for photo in visit.own if photo.fingerprint == fingerprint] for visit in visits]


def _visit_rows(session: Session, eye_id: int, visits: Sequence[VisitVerdict], measured: Sequence[Photos]) -> list[Row]:
    query = select(StoredResult.id, *(getattr(StoredResult, measure.key) for measure in VESSEL_MEASURES))
    found = session.execute(query.where(StoredResult.id.in_([photo.result_id for each in measured for photo in each])))
    vessels = {row.id: row._asdict() for row in found}
    copied = ("angle_deg", "change", "change_deg", "change_from_previous_deg", "threshold_deg", "veins", "baseline_on")
    rows = []
    for number, (visit, photos) in enumerate(zip(visits, measured, strict=True), 1):
        row = {name: getattr(visit.arcade, name) for name in (*copied, "reason")}
        for measure in VESSEL_MEASURES:
            values = [value for photo in photos if (value := vessels[photo.result_id][measure.key]) is not None]
            row[measure.key] = statistics.median(values) if values else None
        row |= _finding_columns(visit.finding) | _slope_columns(visit.arcade.slope)
        row |= {
            name: getattr(visit.verification, name, None) for name in ("verified_by", "verified_at", "verification")
        }
        row |= {
            "eye_id": eye_id,
            "study_id": visit.shown.study_id,
            "number": number,
            "acquired_on": visit.day,
            "result_id": visit.shown.result_id,
            "photos": len(visit.arcade.counted),
            "mismatch": bool(visit.misfiled),
            "score": visit.finding and visit.finding.score,
            "graded_by": visit.graded_by,
            "progressed": visit.progress.progressed,
            "lesions_compared": visit.progress.compared,
        }
        rows.append(row)
    return rows


def _finding_columns(finding: Finding | None) -> Row:
    columns = {name: getattr(finding, name, None) for name in ("attention", "grade", "maculopathy", "suspected")}
    return columns | {"attention_reason": finding and finding.reason}


def _slope_columns(slope: Slope | None) -> Row:
    values = asdict(slope).values() if slope else [None] * 3
    return dict(zip(("slope_deg_per_year", "slope_low", "slope_high"), values, strict=True))


def _photo_rows(visit: VisitVerdict) -> Iterator[Row]:
    raised = visit.raised
    for photo in visit.photos:
        reference = visit.arcade.counted.get(photo)
        yield {
            "result_id": photo.result_id,
            "counted": photo in visit.arcade.counted,
            "raised": photo in raised,
            "misfiled": visit.misfiled.get(photo),
            "reference_id": reference and reference.result_id,
        }


def _lesion_rows(extents: list[Row], progress: Progress) -> list[Row]:
    counts = (progress.counts.get(row["region"], (None, None)) for row in extents)
    return [row | {"new_count": new, "gone_count": gone} for row, (new, gone) in zip(extents, counts, strict=True)]


def _eye_row(visits: Sequence[VisitVerdict]) -> Row:
    dated = [visit for visit in visits if visit.day]
    comparable = [visit for visit in dated if visit.arcade.change is not Change.NOT_COMPARABLE]
    baseline = next((visit for visit in reversed(comparable) if visit.arcade.change is Change.BASELINE), None)
    latest = comparable[-1] if comparable else None
    newest_first = dated[::-1] or visits
    return {
        "outdated": False,
        "fingerprint": newest_fingerprint([photo for visit in visits for photo in visit.photos]),
        "reference_id": baseline and baseline.shown.result_id,
        "visit_count": len(visits),
        "last_visit_on": newest_first[0].day,
        "baseline_on": baseline and baseline.day,
        "baseline_angle_deg": baseline and baseline.arcade.angle_deg,
        "latest_on": latest and latest.day,
        "latest_angle_deg": latest and latest.arcade.angle_deg,
        "change": latest and latest.arcade.change,
        "change_deg": latest and latest.arcade.change_deg,
        "mismatch": next((bool(each.misfiled) for each in newest_first if each.misfiled or each.arcade.counted), False),
        **_slope_columns(latest.arcade.slope if latest else None),
        **_finding_columns(findings.standing([(visit.own, visit.finding) for visit in visits])),
    }

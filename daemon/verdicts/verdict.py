"""Works out an eye's rows. Comparing is slow, so this only reads, and can run in any process beside the writers."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import cache, partial

import numpy as np
from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from daemon.analysis.packing import unpack_outlines
from daemon.measures import VESSEL_MEASURES
from daemon.verdicts import findings, lesions
from daemon.verdicts.lesions import CompareLesions, Progress
from daemon.verdicts.pairs import Compare, Pairs, Row
from daemon.verdicts.photos import FiledPhoto, Photos, read_photos
from daemon.verdicts.timeline import VisitVerdict, newest_fingerprint, timeline
from db.history.change import Slope
from db.models import Detail, EyeHistory, StoredResult, Visit
from db.terms import Change
from pipeline.retinopathy.eye import Finding, PhotoFinding

_VISITS = select(Visit).where(Visit.eye_id == bindparam("eye"))
_OUTLINES = (
    select(StoredResult.width, StoredResult.height, StoredResult.disc_x, StoredResult.disc_y, Detail.geometry)
    .join(Detail)
    .where(StoredResult.id == bindparam("result"))
)
_VESSELS = select(StoredResult.id, *(getattr(StoredResult, measure.key) for measure in VESSEL_MEASURES)).where(
    StoredResult.id.in_(bindparam("results", expanding=True))
)


@dataclass(frozen=True)
class VisitRows:
    visit: Row
    lesions: list[Row]
    photos: list[Row]


@dataclass(frozen=True)
class EyeVerdict:
    eye_id: int
    side: str
    marked_at: datetime | None  # the eye's `refresh_at` when it was read
    visits: Sequence[VisitVerdict]
    eye_row: Row | None  # None once it has no photo
    visit_rows: Sequence[VisitRows]
    comparison_rows: Sequence[Row]  # those not yet stored
    changed_studies: set[int]


def work_out(session: Session, eye_id: int, compare: Compare, compare_lesions: CompareLesions) -> EyeVerdict | None:
    """None unless the eye is outdated."""
    eye = session.get(EyeHistory, eye_id)
    if eye is None or not eye.outdated:
        return None
    photos = read_photos(session, eye.patient_id, eye.side)
    pairs = Pairs(session, photos, compare)
    other_eye = cache(partial(read_photos, session, eye.patient_id, "R" if eye.side == "L" else "L"))
    detailed = partial(_with_outlines, session)
    visits = timeline(photos, pairs, detailed, lambda study: [p for p in other_eye() if p.study_id == study])
    measured = _measured(visits)
    progress = lesions.progress(session, eye_id, measured, pairs, compare_lesions)
    visits = [replace(visit, progress=each) for visit, each in zip(visits, progress, strict=True)]
    rows = _visit_rows(session, eye_id, visits, measured)
    extents = map(_lesion_rows, lesions.extents(session, measured), progress, strict=True)
    return EyeVerdict(
        eye_id,
        eye.side,
        eye.refresh_at,
        visits,
        _eye_row(visits) if visits else None,
        list(map(VisitRows, rows, extents, (list(_photo_rows(each)) for each in visits), strict=True)),
        pairs.fresh_rows(),
        _changed_studies(session, eye_id, rows),
    )


def _changed_studies(session: Session, eye_id: int, rows: Sequence[Row]) -> set[int]:
    old = {row.study_id: row._asdict() for row in session.connection().execute(_VISITS, {"eye": eye_id})}
    same = {row["study_id"] for row in rows if old.get(row["study_id"], {}).items() >= row.items()}
    return {*old, *(row["study_id"] for row in rows)} - same


def _with_outlines(session: Session, photo: FiledPhoto) -> PhotoFinding:
    width, height, x, y, geometry = session.execute(_OUTLINES, {"result": photo.result_id}).one()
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
    found = session.execute(_VESSELS, {"results": [photo.result_id for each in measured for photo in each]})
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

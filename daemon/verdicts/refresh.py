"""Keeps each eye's rows in step with its current results and with people's decisions."""

from collections.abc import Sequence

from sqlalchemy import BindParameter, bindparam, delete, insert, select, update
from sqlalchemy.orm import Session

from daemon.verdicts import pairs
from daemon.verdicts.lesions import CompareLesions
from daemon.verdicts.pairs import Compare
from daemon.verdicts.verdict import EyeVerdict, work_out
from daemon.verdicts.work import update_worklist
from db.database import Database
from db.history import eyes
from db.models import EyeHistory, Visit, VisitLesion, VisitPhoto
from db.queues import reports
from pipeline import comparison
from pipeline.comparison.lesions import compare_lesions

EYES_AT_ONCE = 16

_EYES: BindParameter[int] = bindparam("eyes", expanding=True)
_MARKS = select(EyeHistory.id, EyeHistory.refresh_at).where(EyeHistory.id.in_(_EYES), EyeHistory.outdated)
_DROP_EYES, _DROP_VISITS = (
    delete(EyeHistory).where(EyeHistory.id.in_(_EYES)),
    delete(Visit).where(Visit.eye_id.in_(_EYES)),
)
_VISIT_IDS = select(Visit.eye_id, Visit.study_id, Visit.id).where(Visit.eye_id.in_(_EYES))
_ADD_VISIT, _ADD_LESION, _ADD_PHOTO = insert(Visit), insert(VisitLesion), insert(VisitPhoto)
_SET_EYE = update(EyeHistory).where(EyeHistory.id == bindparam("eye"))


def refresh_outdated(
    database: Database,
    patient_id: int | None = None,
    compare: Compare | None = None,
    compare_lesions: CompareLesions = compare_lesions,
) -> None:
    """At once, for a command or a page that has changed something."""
    while True:
        with database.read() as session:
            ids = eyes.outdated(session, EYES_AT_ONCE, patient_id)
            verdicts = [work_out(session, each, compare or comparison.compare, compare_lesions) for each in ids]
        if not verdicts:
            return
        with database.write() as session:
            store(session, list(filter(None, verdicts)))


def store(session: Session, verdicts: Sequence[EyeVerdict]) -> None:
    """Of an eye that has changed again, or was done elsewhere, only the comparisons are kept."""
    connection = session.connection()
    pairs.save(session, [row for each in verdicts for row in each.comparison_rows])
    marks = {(eye, at) for eye, at in connection.execute(_MARKS, {"eyes": [each.eye_id for each in verdicts]})}
    verdicts = [each for each in verdicts if (each.eye_id, each.marked_at) in marks]
    reports.reconsider(session, *{study for each in verdicts for study in each.changed_studies})
    if emptied := [each.eye_id for each in verdicts if not each.eye_row]:
        connection.execute(_DROP_EYES, {"eyes": emptied})
    if verdicts := [each for each in verdicts if each.eye_row]:
        _replace_visits(session, verdicts)
        connection.execute(_SET_EYE, [each.eye_row | {"eye": each.eye_id} for each in verdicts if each.eye_row])
        update_worklist(session, verdicts)


def _replace_visits(session: Session, verdicts: Sequence[EyeVerdict]) -> None:
    connection, of_eyes = session.connection(), {"eyes": [each.eye_id for each in verdicts]}
    visits = [rows for each in verdicts for rows in each.visit_rows]
    connection.execute(_DROP_VISITS, of_eyes)
    connection.execute(_ADD_VISIT, [each.visit for each in visits])
    ids = {(eye, study): visit for eye, study, visit in connection.execute(_VISIT_IDS, of_eyes)}
    keyed = [({"visit_id": ids[each.visit["eye_id"], each.visit["study_id"]]}, each) for each in visits]
    connection.execute(_ADD_PHOTO, [row | key for key, each in keyed for row in each.photos])
    if lesions := [row | key for key, each in keyed for row in each.lesions]:
        connection.execute(_ADD_LESION, lesions)

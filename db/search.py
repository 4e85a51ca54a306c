"""Lists of patients and of eyes, a page at a time."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from enum import StrEnum

from sqlalchemy import ColumnElement, TextClause, func, or_, select, text, true
from sqlalchemy.orm import Session, joinedload

from db.models import EyeHistory, Patient
from db.models.trends import FLAGGED
from db.names import spellings
from db.patients import with_identifier
from db.terms import Change

MOST_WORDS = 8


class Concern(StrEnum):
    """Why an eye is on the worklist."""

    NARROWED = "narrowed"
    SUSPECTED = "suspected"
    MISMATCH = "mismatch"


_CONCERNS: dict[Concern | None, ColumnElement[bool] | TextClause] = {
    None: text(FLAGGED),
    Concern.NARROWED: EyeHistory.change == Change.NARROWED,
    Concern.SUSPECTED: EyeHistory.suspected == true(),
    Concern.MISMATCH: EyeHistory.mismatch == true(),
}


def patients(session: Session, typed: str, offset: int, limit: int) -> list[Patient]:
    """Those with exactly that ID; then, by name, those in whose name or ID every typed word begins a word.

    With nothing typed, everyone, the newest first.
    """
    if not typed:
        everyone = select(Patient).where(_is_unmerged()).order_by(Patient.id.desc())
        return list(session.scalars(everyone.offset(offset).limit(limit)))
    exact = list(with_identifier(session, typed))
    found = exact[offset : offset + limit]
    if words := list(zip(*spellings(typed), strict=True))[:MOST_WORDS]:
        words.sort(key=lambda forms: -len(forms[0]))  # the longest rules out most
        begins = [or_(*(Patient.search_name.like(f"% {form}%") for form in set(forms))) for forms in words]
        query = select(Patient).where(*begins, _is_unmerged(), Patient.id.not_in([each.id for each in exact]))
        query = query.order_by(Patient.search_name, Patient.id).offset(max(0, offset - len(exact)))
        found += session.scalars(query.limit(limit - len(found)))
    return found


def _is_unmerged() -> ColumnElement[bool]:
    """Written so that SQLite does not take the index of merges, which would lead it to nearly every row."""
    return func.coalesce(Patient.merged_into_id, 0) == 0


def eyes_by_patient(session: Session, patient_ids: Collection[int]) -> dict[int, list[EyeHistory]]:
    found = defaultdict(list)
    query = select(EyeHistory).where(EyeHistory.patient_id.in_(patient_ids), EyeHistory.visit_count > 0)
    for eye in session.scalars(query.order_by(EyeHistory.side.desc())):
        found[eye.patient_id].append(eye)
    return found


def count_flagged(session: Session, concern: Concern | None, *conditions: ColumnElement[bool]) -> int:
    return session.scalar(select(func.count()).select_from(EyeHistory).where(_CONCERNS[concern], *conditions)) or 0


def worklist(session: Session, concern: Concern | None, offset: int, limit: int) -> Sequence[EyeHistory]:
    """By last visit, the latest first. Undated eyes are read apart, because the two databases sort them differently."""
    flagged, dated = select(EyeHistory.id).where(_CONCERNS[concern]), EyeHistory.last_visit_on.is_not(None)
    latest_first = flagged.order_by(EyeHistory.last_visit_on.desc(), EyeHistory.id.desc())
    ids = list(session.scalars(latest_first.where(dated).offset(offset).limit(limit)))
    if len(ids) < limit:
        rest = 0 if ids else max(0, offset - count_flagged(session, concern, dated))
        ids += session.scalars(latest_first.where(~dated).offset(rest).limit(limit - len(ids)))
    eyes = session.scalars(select(EyeHistory).where(EyeHistory.id.in_(ids)).options(joinedload(EyeHistory.patient)))
    return sorted(eyes, key=lambda eye: ids.index(eye.id))

"""Lists of patients, a page at a time."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from datetime import date
from itertools import count

from sqlalchemy import ColumnElement, Select, and_, case, false, func, or_, select, true
from sqlalchemy.orm import Session

from db.models import EyeHistory, Patient
from db.names import AS_WRITTEN, WHOLE_ID, id_key, key, words

MOST_WORDS = 6


def patients(session: Session, typed: str, offset: int, limit: int) -> list[Patient]:
    """The closest match first, then by name. With nothing typed, everyone, the newest first.

    A merged patient's name and ID lead to the one who was kept.
    """
    if not typed:
        everyone = select(Patient).where(_is_unmerged()).order_by(Patient.id.desc())
        return list(session.scalars(everyone.offset(offset).limit(limit)))
    matching, wanted = _matching(typed), offset + limit
    for size in (wanted << doublings for doublings in count()):
        rows = session.scalars(matching.limit(size)).all()
        ids = list(dict.fromkeys(rows))
        if len(ids) >= wanted or len(rows) < size:
            break
    ids = ids[offset:wanted]
    return sorted(session.scalars(select(Patient).where(Patient.id.in_(ids))), key=lambda each: ids.index(each.id))


def _matching(typed: str) -> Select[int]:
    """Every typed word begins a key, alone or joined to the words before it: "mc donald", "943 476 5919"."""
    rest, born = _birth_date(typed)
    found = words(rest)[:MOST_WORDS]
    has_id = _has(f"{WHOLE_ID}{id_key(typed)} ") if id_key(typed) else false()
    begun, whole = [], []
    for at, word in enumerate(found):
        year = [_born_in(int(word))] if re.fullmatch(r"(19|20)\d\d", word) else []
        number = [_has(f"{word.lstrip('0')} ")] if re.fullmatch(r"0+[1-9]\d*", word) else []
        begun.append(or_(*(_has(key("".join(found[start : at + 1]))) for start in range(at + 1)), *year, *number))
        runs = ("".join(found[start:end]) for start in range(at + 1) for end in range(at + 1, len(found) + 1))
        whole.append(or_(*(_has(f"{key(run)} ") for run in runs), *year))
    is_match = and_(*begun, *born) if begun or born else false()
    closeness = [
        Patient.identifier == typed,
        has_id,
        and_(true(), *(_has(f"{AS_WRITTEN}{word.casefold()} ") for word in found)),
        and_(false() if typed.isascii() else true(), *(_has(AS_WRITTEN + word.casefold()) for word in found)),
        and_(true(), *whole),
    ]
    rank = case(*((each, number) for number, each in enumerate(closeness)), else_=len(closeness))
    query = select(func.coalesce(Patient.merged_into_id, Patient.id))
    may_be_id = [has_id] if re.search(r"\d", typed) else []
    return query.where(or_(is_match, closeness[0], *may_be_id)).order_by(rank, Patient.search_name, Patient.id)


def _has(start: str) -> ColumnElement[bool]:
    """Keys hold none of LIKE's special characters."""
    return Patient.search_name.like(f"% {start}%") if start.strip() else false()


def _born_in(year: int) -> ColumnElement[bool]:
    return Patient.birth_date.between(date(year, 1, 1), date(year, 12, 31))


def _birth_date(typed: str) -> tuple[str, list[ColumnElement[bool]]]:
    """Takes a whole date out of what was typed. Where day and month could be either way round, both count."""
    found = re.search(r"(?<!\S)(\d{4}|\d\d?)[-./](\d\d?)[-./](\d{4}|\d\d?)(?!\S)", typed)
    if not found:
        return typed, []
    first, second, third = map(int, found.groups())
    days = []
    for reading in [(first, second, third)] if first > 31 else [(third, second, first), (third, first, second)]:
        with suppress(ValueError):
            days.append(date(*reading))
    days = [day for day in days if day.year >= 1900]
    return (typed.replace(found[0], " "), [Patient.birth_date.in_(days)]) if days else (typed, [])


def _is_unmerged() -> ColumnElement[bool]:
    """Written so that SQLite does not take the index of merges, which would lead it to nearly every row."""
    return func.coalesce(Patient.merged_into_id, 0) == 0


def eyes_by_patient(session: Session, patient_ids: Collection[int]) -> dict[int, list[EyeHistory]]:
    found = defaultdict(list)
    query = select(EyeHistory).where(EyeHistory.patient_id.in_(patient_ids), EyeHistory.visit_count > 0)
    for eye in session.scalars(query.order_by(EyeHistory.side.desc())):
        found[eye.patient_id].append(eye)
    return found

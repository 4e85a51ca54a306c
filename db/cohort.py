"""Reads a whole view for an export, a few patients at a time."""

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from db.database import widen_cache
from db.models import EyeHistory, Patient, Run

Rows = Sequence[Sequence[Any]]

_PATIENTS_AT_ONCE = 1000  # whose pages fit the cache
_ROWS_AT_ONCE = 1000
_PERSON = "LENGTH(m.patient_id) || ':' || m.patient_id || COALESCE(m.issuer, '')"


def read(
    session: Session, view: str, sources: Sequence[str], regions: Sequence[str], shuffle: int | None = None
) -> Iterator[tuple[list[int | None], Iterable[Rows]]]:
    """Groups of patients' row ids, each with its rows; last, None with the rows of no patient.

    `sources` is SQL over `m`, the view; `photo`, a visit's own; each region's lesions, under the region's name;
    and, for a visit, the same on the photo that they come from, under REGION_photo.
    Each row begins with its patient's row id, and a text that tells them from all others.
    `shuffle` seeds the order of the patients.
    """
    widen_cache(session)
    query = f"SELECT m.patient_key, {_PERSON}, {', '.join(sources)} FROM {view} m {_joins(view, regions)}"
    keys = (session.scalar(select(func.max(Patient.id))) or 0) + 1
    stride = next(each for each in count(shuffle % keys if shuffle else 1) if math.gcd(each, keys) == 1)
    # No index gives this order, so SQLite does all its work before the first row, without Python's lock.
    order = f"CAST(m.patient_key AS BIGINT) * {pow(stride, -1, keys)} % {keys}"
    order += ", m.visit_date IS NULL, m.visit_date, m.eye IS NULL, m.eye, m.result_key"
    held: list[Rows] = []
    with ThreadPoolExecutor(1) as beside:  # the database works on a group while the last is written
        for start in range(0, keys, _PATIENTS_AT_ONCE):
            among = ", ".join(
                str(place * stride % keys) for place in range(start, min(keys, start + _PATIENTS_AT_ONCE))
            )
            coming = beside.submit(_rows, session, f"{query} WHERE m.patient_key IN ({among}) ORDER BY {order}")
            yield from _with_patients(held)
            held = list(coming.result())
    yield from _with_patients(held)
    yield [None], _rows(session, f"{query} WHERE m.patient_key IS NULL", stream=True)


def _with_patients(parts: list[Rows]) -> Iterator[tuple[list[int | None], list[Rows]]]:
    if parts:
        yield [row[0] for part in parts for row in part], parts


def unfinished(session: Session) -> int:
    """Images that wait for their analysis, and eyes that wait for their verdict."""
    runs = select(func.count()).select_from(Run).where(Run.finished_at.is_(None))
    eyes = select(func.count()).select_from(EyeHistory).where(EyeHistory.outdated)
    return session.scalars(runs).one() + session.scalars(eyes).one()


def _rows(session: Session, query: str, stream: bool = False) -> Iterator[Rows]:
    options = {"stream_results": stream, "no_parameters": True}
    return session.connection().exec_driver_sql(query, execution_options=options).partitions(_ROWS_AT_ONCE)


def _joins(view: str, regions: Sequence[str]) -> str:
    def lesions(table: str, name: str, owner: str, region: str) -> str:
        return f"LEFT JOIN {table} {name} ON {name}.{owner} AND {name}.region = '{region}'"

    if view == "image_measures":
        return " ".join(lesions("lesions", each, "result_id = m.result_key", each) for each in regions)
    joins = ["LEFT JOIN results photo ON photo.id = m.result_key"]
    for each in regions:
        joins.append(lesions("visit_lesions", each, "visit_id = m.visit_key", each))
        joins.append(lesions("lesions", f"{each}_photo", f"result_id = {each}.result_id", each))
    return " ".join(joins)

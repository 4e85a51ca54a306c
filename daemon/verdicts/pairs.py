"""Compares each pair of photos once; the `comparisons` table remembers."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import BindParameter, bindparam, insert, select
from sqlalchemy.orm import Session

from daemon.verdicts.photos import FiledPhoto
from db.models import Comparison, Detail, StoredResult
from pipeline.comparison import PairedChange

log = logging.getLogger(__name__)

Row = dict[str, Any]
Compare = Callable[[bytes, bytes], PairedChange]
"""Takes the signatures of the reference and of another photo."""

_FIGURES = ("same_eye", "reason", "change_deg", "veins", "threshold_deg", "noise_sd_deg", "follows_own_trace")
_KEY = Comparison.reference_id, Comparison.result_id
_RESULTS: BindParameter[int] = bindparam("results", expanding=True)
_STORED = select(*_KEY).where(Comparison.result_id.in_(_RESULTS))
_KNOWN = _STORED.add_columns(*(getattr(Comparison, name) for name in _FIGURES))
_SIGNATURES = select(Detail.result_id, Detail.signature).where(Detail.result_id.in_(_RESULTS))
_ALIVE = select(StoredResult.id).where(StoredResult.id.in_(_RESULTS))
_ADD = insert(Comparison)


class Pairs:
    """Of a stored pair, a call gives the figures alone, without the traces and the mapping."""

    def __init__(self, session: Session, photos: Sequence[FiledPhoto], compare: Compare) -> None:
        self._session = session
        self._compare = compare
        self._fresh: dict[tuple[int, int], PairedChange] = {}
        rows = session.execute(_KNOWN, {"results": [photo.result_id for photo in photos]})
        self._known = {(a, b): PairedChange(**dict(zip(_FIGURES, rest, strict=True))) for a, b, *rest in rows}

    def __call__(self, reference: FiledPhoto, other: FiledPhoto) -> PairedChange:
        key = reference.result_id, other.result_id
        if key not in self._known:
            self._known[key] = self._fresh[key] = self._measure(*key)
        return self._known[key]

    def whole(self, reference: FiledPhoto, other: FiledPhoto) -> PairedChange:
        self(reference, other)
        key = reference.result_id, other.result_id
        return self._fresh.get(key) or PairedChange.from_json(self._session.get_one(Comparison, key).paired)

    def _measure(self, *ids: int) -> PairedChange:
        found = self._session.execute(_SIGNATURES, {"results": ids})
        signatures = {result_id: signature or b"" for result_id, signature in found}
        try:
            return self._compare(*(signatures[each] for each in ids))
        except MemoryError:
            raise
        except Exception:  # one odd pair must not stop every eye behind it
            log.exception("The comparison of two photos failed")
            return PairedChange(None, "It could not be registered to the baseline photo.")

    def fresh_rows(self) -> list[Row]:
        return [
            {"reference_id": a, "result_id": b, "paired": paired.to_json()}
            | {name: getattr(paired, name) for name in _FIGURES}
            for (a, b), paired in self._fresh.items()
        ]


def save(session: Session, rows: Sequence[Row]) -> None:
    """Meanwhile a photo may have been erased, or another process may have compared the same pair."""
    if not rows:
        return
    connection, keyed = session.connection(), {(row["reference_id"], row["result_id"]): row for row in rows}
    ids = {"results": list({each for key in keyed for each in key})}
    alive = set(connection.scalars(_ALIVE, ids))
    stored = {(a, b) for a, b in connection.execute(_STORED, ids)}
    if new := [row for key, row in keyed.items() if alive.issuperset(key) and key not in stored]:
        connection.execute(_ADD, new)

"""What a route works with: the database, and the audit of who looked."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, HTTPException, Path, Query, Request
from sqlalchemy.orm import Session

from daemon.runtime.health import Monitor
from daemon.settings import Settings
from db import audit
from db.database import Database
from db.models import Patient
from db.patients import survivor
from db.terms import Action

LARGEST_ID = 2**31 - 1
SAME_LOOK_SECONDS = 60

RowId = Annotated[int, Path(ge=1, le=LARGEST_ID)]
Offset = Annotated[int, Query(ge=0, le=LARGEST_ID)]
Typed = Annotated[str, Query(max_length=300, description="A patient ID, or the beginnings of words of a name or ID.")]


@dataclass
class Backend:
    settings: Settings
    database: Database
    monitor: Monitor
    fingerprint: str
    _last_looks: dict[str, tuple[int | None, float]] = field(default_factory=dict)

    def record(self, request: Request, what: str, patient_id: int | None = None) -> None:
        """Called before the answer leaves: what cannot be audited is not shown."""
        with self.database.write() as session:
            audit.record(session, request.state.actor, Action.QUERY, what, patient_id)
        self._last_looks[request.state.actor] = patient_id, time.monotonic()

    def record_list(self, request: Request, what: str, patient_ids: Iterable[int]) -> None:
        """Not what was typed, which would outlive an erasure."""
        with self.database.write() as session:
            audit.record_shown(session, request.state.actor, what, patient_ids)
        self._last_looks.pop(request.state.actor, None)

    def record_photo(self, request: Request, image_id: int, patient_id: int | None) -> None:
        """The photos of a page that was just recorded are part of that look, and take no turn from receipt."""
        last_patient, at = self._last_looks.get(request.state.actor, (None, 0))
        if patient_id is None or patient_id != last_patient or time.monotonic() - at > SAME_LOOK_SECONDS:
            self.record(request, f"photo of image {image_id}", patient_id)


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


WithBackend = Annotated[Backend, Depends(_backend)]


def patient_or_404(session: Session, row_id: int) -> Patient:
    patient = session.get(Patient, row_id)
    if patient is None:
        raise HTTPException(404, "There is no such patient. The record may have been erased.")
    return survivor(session, patient)

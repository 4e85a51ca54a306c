"""What a route works with: the database, and the audit of who looked."""

import time
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, HTTPException, Path, Query, Request
from sqlalchemy.orm import Session

from daemon.runtime.health import Monitor
from daemon.settings import Settings
from daemon.verdicts.pairs import Compare
from db import audit
from db.database import Database
from db.history import pictures
from db.history.pictures import ListedImage
from db.models import Decision, Patient
from db.patients import survivor

LARGEST_ID = 2**31 - 1
SAME_LOOK_SECONDS = 60

RowId = Annotated[int, Path(ge=1, le=LARGEST_ID)]
Offset = Annotated[int, Query(ge=0, le=LARGEST_ID)]
Hint = Annotated[int | None, Query(ge=1, le=LARGEST_ID)]
Typed = Annotated[str, Query(max_length=300, description="The beginnings of words of a name or ID; a year of birth.")]


@dataclass
class Backend:
    settings: Settings
    database: Database
    monitor: Monitor
    fingerprint: str
    compare: Compare
    _last_looks: dict[str, tuple[set[int | None], float]] = field(default_factory=dict)

    def record(self, request: Request, what: str, *patient_ids: int | None) -> None:
        """Called before the answer leaves: what cannot be audited is not shown."""
        with self.database.write() as session:
            audit.record_shown(session, request.state.actor, what, patient_ids)
        self._last_looks[request.state.actor] = set(patient_ids), time.monotonic()

    def record_photo(self, request: Request, image_id: int, patient_id: int | None) -> None:
        """The photos of a page that was just recorded are part of that look, and take no turn from receipt."""
        shown, at = self._last_looks.get(request.state.actor, (set(), 0))
        if patient_id is None or patient_id not in shown or time.monotonic() - at > SAME_LOOK_SECONDS:
            with self.database.write() as session:
                audit.record_shown(session, request.state.actor, f"photo of image {image_id}", [patient_id])


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


WithBackend = Annotated[Backend, Depends(_backend)]


def patient_or_404(session: Session, row_id: int) -> Patient:
    patient = session.get(Patient, row_id)
    if patient is None:
        raise HTTPException(404, "There is no such patient. The record may have been erased.")
    return survivor(session, patient)


def picture_or_404(session: Session, image_id: int) -> ListedImage:
    shown = pictures.picture(session, image_id)
    if shown is None:
        raise HTTPException(404, "There is no such image. It may have been erased.")
    return shown


def own_decision(session: Session, request: Request, row_id: int | None) -> Decision | None:
    """The one that led to this page, which offers to undo it."""
    decision = session.get(Decision, row_id) if row_id else None
    return decision if decision and decision.actor == request.state.actor and not decision.undone_at else None

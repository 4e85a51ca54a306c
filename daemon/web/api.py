"""The JSON API."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from fastapi.security import HTTPBearer

from daemon.trends.trend import Trend, read_trend
from daemon.web import listings
from daemon.web.backend import Offset, RowId, Typed, WithBackend, patient_or_404
from daemon.web.choice import Chosen
from daemon.web.listings import Page, PatientSummary, WorklistEntry
from db import search

Limit = Annotated[int, Query(ge=1, le=200)]

# `Authentication` checks the token; this only tells OpenAPI about it.
BEARER = Depends(HTTPBearer(auto_error=False))

router = APIRouter(prefix="/api", dependencies=[BEARER])


@router.get("/patients")
def patients(
    backend: WithBackend, request: Request, q: Typed = "", offset: Offset = 0, limit: Limit = 50
) -> Page[PatientSummary]:
    """Those that match, the closest first; without `q`, everyone, the newest first."""
    return listings.patients(backend, request, q, offset, limit)


@router.get("/patients/{id}")
def patient(backend: WithBackend, request: Request, id: RowId) -> PatientSummary:
    """One patient, with a summary of each eye."""
    with backend.database.read() as session:
        found = patient_or_404(session, id)
        summary = listings.with_eyes(found, search.eyes_by_patient(session, [found.id])[found.id])
    backend.record(request, "summary", found.id)
    return summary


@router.get("/patients/{id}/trend")
def trend(backend: WithBackend, request: Request, id: RowId) -> Trend:
    """What `fundusd trend --json` prints."""
    with backend.database.read() as session:
        found = patient_or_404(session, id)
        history = read_trend(session, found)
    backend.record(request, "trend", found.id)
    return history


@router.get("/worklist")
def worklist(
    backend: WithBackend, request: Request, choice: Chosen, offset: Offset = 0, limit: Limit = 50
) -> Page[WorklistEntry]:
    """Everything that waits for a person: recent photos before history, then the most urgent, then the oldest."""
    return listings.waiting(backend, request, choice, offset, limit)

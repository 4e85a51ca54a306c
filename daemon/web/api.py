"""The JSON API."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from fastapi.security import HTTPBearer

from daemon.trends.records import Trend, read_trend
from daemon.web import listings
from daemon.web.desk import AtDesk, Offset, RowId, Typed, patient_or_404
from daemon.web.listings import FlaggedEye, Page, Patient
from db import search
from db.search import Concern

Limit = Annotated[int, Query(ge=1, le=200)]

# The gate checks the token; this only tells OpenAPI about it.
router = APIRouter(prefix="/api", dependencies=[Depends(HTTPBearer(auto_error=False))])


@router.get("/patients")
def patients(desk: AtDesk, request: Request, q: Typed = "", offset: Offset = 0, limit: Limit = 50) -> Page[Patient]:
    """Those that match, by name; without `q`, everyone, the newest first."""
    return listings.patients(desk, request, q, offset, limit)


@router.get("/patients/{id}")
def patient(desk: AtDesk, request: Request, id: RowId) -> Patient:
    """One patient, with a summary of each eye."""
    with desk.database.read() as session:
        found = patient_or_404(session, id)
        summary = listings.with_eyes(found, search.eyes_by_patient(session, [found.id])[found.id])
    desk.record(request, "summary", found.id)
    return summary


@router.get("/patients/{id}/trend")
def trend(desk: AtDesk, request: Request, id: RowId) -> Trend:
    """What `fundusd trend --json` prints."""
    with desk.database.read() as session:
        found = patient_or_404(session, id)
        history = read_trend(session, found)
    desk.record(request, "trend", found.id)
    return history


@router.get("/worklist")
def worklist(
    desk: AtDesk, request: Request, concern: Concern | None = None, offset: Offset = 0, limit: Limit = 50
) -> Page[FlaggedEye]:
    """Eyes that narrowed, have suspected retinopathy or did not match their baseline; the latest visit first."""
    return listings.worklist(desk, request, concern, offset, limit)

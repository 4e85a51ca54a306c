"""The worklist, the search and a patient's page."""

from fastapi import APIRouter, Request, Response

from daemon.trends.spreadsheet import to_csv
from daemon.trends.trend import read_trend
from daemon.web import listings
from daemon.web.backend import Offset, RowId, Typed, WithBackend, patient_or_404
from daemon.web.charts import charts
from daemon.web.rendering import page
from db import search
from db.clock import now
from db.history import pictures
from db.queues import priors
from db.search import Concern

ROWS = 25
MOST_OTHER_PICTURES = 24

router = APIRouter(include_in_schema=False)


@router.get("/")
def worklist(backend: WithBackend, request: Request, concern: Concern | None = None, offset: Offset = 0) -> Response:
    with backend.database.read() as session:
        counts = {each: search.count_flagged(session, each) for each in (None, *Concern)}
    listed = listings.worklist(backend, request, concern, offset, ROWS)
    return page(request, "worklist.html", listed=listed, counts=counts, concern=concern, offset=offset, rows=ROWS)


@router.get("/patients")
def patients(backend: WithBackend, request: Request, q: Typed = "", offset: Offset = 0) -> Response:
    listed = listings.patients(backend, request, q, offset, ROWS)
    return page(request, "patients.html", listed=listed, typed=q.strip(), offset=offset, rows=ROWS)


@router.get("/patients/{row_id}")
def patient(backend: WithBackend, request: Request, row_id: RowId) -> Response:
    with backend.database.read() as session:
        found = patient_or_404(session, row_id)
        trend = read_trend(session, found)
        others = pictures.outside_visits(session, found.id, MOST_OTHER_PICTURES)
        priors_error = priors.last_error(session, found.id)
    backend.record(request, "patient page", found.id)
    today = now().astimezone(backend.settings.time_zone).date()
    return page(
        request,
        "patient.html",
        person=listings.person(found),
        trend=trend,
        charts=charts(trend),
        others=others,
        today=today,
        priors_error=priors_error,
    )


@router.get("/patients/{row_id}/trend.csv")
def export(backend: WithBackend, request: Request, row_id: RowId) -> Response:
    with backend.database.read() as session:
        found = patient_or_404(session, row_id)
        text = to_csv(read_trend(session, found))
    backend.record(request, "CSV export", found.id)
    headers = {"Content-Disposition": f'attachment; filename="fundusd-trend-{found.id}.csv"'}
    return Response(text.encode("utf-8-sig"), media_type="text/csv", headers=headers)  # Excel needs the mark

"""The worklist, the search and a patient's page."""

from fastapi import APIRouter, Request, Response

from daemon.trends.spreadsheet import to_csv
from daemon.trends.trend import read_trend
from daemon.web import listings
from daemon.web.backend import Hint, Offset, RowId, Typed, WithBackend, own_decision, patient_or_404
from daemon.web.charts import charts
from daemon.web.choice import Chosen
from daemon.web.rendering import page
from db import worklist
from db.clock import now
from db.history import pictures
from db.queues import priors
from db.terms import Age, Concern

ROWS = 25
MOST_OTHER_PICTURES = 48

router = APIRouter(include_in_schema=False)


@router.get("/")
def waiting(backend: WithBackend, request: Request, choice: Chosen, offset: Offset = 0, done: Hint = None) -> Response:
    with backend.database.read() as session:
        counts, decision = worklist.counts(session, choice.with_concerns(())), own_decision(session, request, done)

    def tally(concern: Concern | None) -> list[str]:
        """Of recent photos, and of older ones."""
        recent, *older = (counts[concern, age] for age in Age)
        most = worklist.MOST_COUNTED
        return [f"{most}+" if count > most else str(count) for count in (recent, sum(older))]

    listed = listings.waiting(backend, request, choice, offset, ROWS)
    return page(
        request, "worklist.html", listed=listed, tally=tally, choice=choice, offset=offset, rows=ROWS, done=decision
    )


@router.get("/patients")
def patients(backend: WithBackend, request: Request, q: Typed = "", offset: Offset = 0) -> Response:
    listed = listings.patients(backend, request, q, offset, ROWS)
    return page(request, "patients.html", listed=listed, typed=q.strip(), offset=offset, rows=ROWS)


@router.get("/patients/{row_id}")
def patient(backend: WithBackend, request: Request, row_id: RowId) -> Response:
    with backend.database.read() as session:
        found = patient_or_404(session, row_id)
        trend = read_trend(session, found)
        visits = [visit for eye in trend.eyes.values() for visit in eye.visits]
        parts = {image.image_id: image for visit in visits for image in visit.images}
        tiled = {visit.image_id for visit in visits} | {key for key, part in parts.items() if part.counted}
        others = pictures.of_patient(session, found.id, tiled, MOST_OTHER_PICTURES)
        pictureless = set(parts) - pictures.with_preview(session, parts)
        items = worklist.items(session, worklist.Filter(patient_id=found.id), 0, ROWS)
        priors_error = priors.last_error(session, found.id)
    backend.record(request, "patient page", found.id)
    today = now().astimezone(backend.settings.time_zone).date()
    return page(
        request,
        "patient.html",
        person=listings.person(found),
        trend=trend,
        charts=charts(trend),
        others=[(each, parts[each.image.id].misfiled if each.image.id in parts else None) for each in others],
        pictureless=pictureless,
        items=items,
        former_names=found.former_names,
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

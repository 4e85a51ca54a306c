"""The JSON API for one image, and for what reviewers decide."""

import datetime
from dataclasses import dataclass
from typing import Any, Literal

from fastapi import APIRouter, Request

from daemon.analysis.result_json import to_json
from daemon.analysis.rows import to_analysis
from daemon.review import trace
from daemon.web import listings, reviewing
from daemon.web.api import BEARER
from daemon.web.backend import RowId, WithBackend, picture_or_404
from daemon.web.corrections import CORRECTIONS, MOST_CLICKS, Correction, Note, Point
from daemon.web.listings import PatientIdentity
from daemon.web.roles import needs
from db import decisions, worklist
from db.history import pictures
from db.roles import Role
from db.terms import Act
from pipeline.terms import Vein

router = APIRouter(prefix="/api", dependencies=[BEARER])
deciding = APIRouter(prefix="/api", dependencies=[BEARER, needs(Role.REVIEWER)])


@dataclass(frozen=True)
class DecisionEntry:
    id: int
    kind: Act
    value: dict[str, Any]
    note: str | None
    actor: str
    at: datetime.datetime
    undone_at: datetime.datetime | None
    undone_by: str | None


@dataclass(frozen=True)
class ImageState:
    """`result` is as `fundusd analyze --json` prints it. `machine_result` is there if a reviewer has corrected that."""

    id: int
    version: int
    sop_instance_uid: str
    patient: PatientIdentity | None
    eye: str | None
    date: datetime.date | None
    withdrawn: bool
    identity_doubt: str | None
    result: dict[str, Any] | None
    machine_result: dict[str, Any] | None
    items: list[int]
    decisions: list[DecisionEntry]


@router.get("/images/{id}")
def image(backend: WithBackend, request: Request, id: RowId) -> ImageState:
    """With the ids of the worklist's items on it and its eye, and its decisions, the newest first."""
    with backend.database.read() as session:
        shown = picture_or_404(session, id)
        found, result = shown.image, shown.result
        machine = trace.machine_result(session, id) if result and result.corrected else None
        state = ImageState(
            id=id,
            version=pictures.version(session, shown),
            sop_instance_uid=found.sop_instance_uid,
            patient=listings.person(found.patient) if found.patient else None,
            eye=shown.side,
            date=found.acquired_on,
            withdrawn=found.withdrawn,
            identity_doubt=found.identity_doubt,
            result=to_json(to_analysis(result).result) if result else None,
            machine_result=to_json(to_analysis(machine).result) if machine else None,
            items=[item.id for item in worklist.about(session, found, shown.side)],
            decisions=[
                DecisionEntry(*(getattr(each, name) for name in DecisionEntry.__dataclass_fields__))
                for each in decisions.of_image(session, id)
            ],
        )
    backend.record(request, f"image {id}", pictures.whose(found))
    return state


@deciding.get("/images/{id}/branches")
def branches(backend: WithBackend, request: Request, id: RowId) -> dict[Vein, list[list[Point]]]:
    """The other courses that each vein might take, the likeliest first. Give one to `trace` as that vein's points."""
    with backend.database.read() as session:
        whose = pictures.whose(picture_or_404(session, id).image)
    backend.record_photo(request, id, whose)
    found = reviewing.other_branches(backend, id)
    return {vein: [line[:: len(line) // MOST_CLICKS + 1].round(1).tolist() for line in found[vein]] for vein in Vein}


@deciding.post("/worklist/{id}/{verdict}")
def clear(
    backend: WithBackend, request: Request, id: RowId, verdict: Literal["confirm", "dismiss"], body: Note | None = None
) -> ImageState:
    """Takes an item off the worklist. If someone else has, or its finding has changed, the answer is 409."""
    decision = reviewing.clear(backend, request, id, verdict == "confirm", body.note if body else None)
    return image(backend, request, decision.image_id)


@deciding.post("/decisions/{id}/undo")
def undo(backend: WithBackend, request: Request, id: RowId) -> ImageState:
    """The decision stays on record, marked as undone."""
    return image(backend, request, reviewing.take_back(backend, request, id).id)


def _add_route(kind: str, model: type[Correction]) -> None:
    def correct(backend: WithBackend, request: Request, id: RowId, body: Correction) -> ImageState:
        reviewing.correct(backend, request, id, body)
        return image(backend, request, id)

    correct.__annotations__["body"] = model  # FastAPI reads the body as this type
    deciding.post(f"/images/{{id}}/{kind}", name=kind, description=model.__doc__)(correct)


for _kind, _model in CORRECTIONS.items():
    _add_route(_kind, _model)

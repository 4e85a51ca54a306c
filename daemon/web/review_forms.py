"""Where a reviewer's forms go."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData

from daemon.web import listings, reviewing
from daemon.web.backend import Backend, Hint, RowId, WithBackend, picture_or_404
from daemon.web.choice import Choice, Chosen
from daemon.web.corrections import CORRECTIONS, Note, Refiling
from daemon.web.rendering import page
from daemon.web.roles import needs
from db import worklist
from db.models import WorkItem
from db.patients import with_identifier
from db.roles import Role

router = APIRouter(include_in_schema=False)
deciding = APIRouter(include_in_schema=False, dependencies=[needs(Role.REVIEWER)])


async def _fields(request: Request) -> FormData:
    return await request.form(max_files=0, max_fields=20)


Fields = Annotated[FormData, Depends(_fields)]


@router.get("/worklist/{item_id}/next")
def skip(backend: WithBackend, item_id: RowId, choice: Chosen) -> Response:
    with backend.database.read() as session:
        item = session.get(WorkItem, item_id)
    return _go_on(backend, choice, item)


@deciding.post("/worklist/{item_id}/{verdict}")
def clear(
    backend: WithBackend,
    request: Request,
    item_id: RowId,
    verdict: Literal["confirm", "dismiss"],
    choice: Chosen,
    fields: Fields,
) -> Response:
    with backend.database.read() as session:
        item = session.get(WorkItem, item_id)
    decision = reviewing.clear(backend, request, item_id, verdict == "confirm", Note.model_validate(dict(fields)).note)
    return _go_on(backend, choice, item, decision.id)


@deciding.post("/images/{image_id}/{kind}")
def correct(
    backend: WithBackend,
    request: Request,
    image_id: RowId,
    kind: str,
    choice: Chosen,
    fields: Fields,
    item: Hint = None,
) -> Response:
    if kind not in CORRECTIONS:
        raise HTTPException(404)
    unticked = {"maculopathy": False} if kind == "grade" else {}
    given = {name: value for name, value in fields.items() if name not in ("tool", "sure")}
    correction = CORRECTIONS[kind].model_validate(unticked | given)
    if isinstance(correction, Refiling) and (question := _ask_whose(backend, request, image_id, correction, fields)):
        return question
    reviewing.correct(backend, request, image_id, correction)
    return RedirectResponse(choice.address(f"/images/{image_id}", item=item), 303)


@deciding.post("/decisions/{decision_id}/undo")
def undo(backend: WithBackend, request: Request, decision_id: RowId, choice: Chosen) -> Response:
    return RedirectResponse(choice.address(f"/images/{reviewing.take_back(backend, request, decision_id).id}"), 303)


def _go_on(backend: Backend, choice: Choice, item: WorkItem | None, done: int | None = None) -> Response:
    with backend.database.read() as session:
        following = worklist.following(session, choice, item)
    return RedirectResponse(choice.address_of(following, done) if following else choice.address("/", done=done), 303)


def _ask_whose(backend: Backend, request: Request, image_id: int, asked: Refiling, fields: FormData) -> Response | None:
    """A mistyped ID is someone else's, so the reviewer sees whose before the photo goes there."""
    if not asked.patient_id or "sure" in fields:
        return None
    with backend.database.read() as session:
        image = picture_or_404(session, image_id).image
        found = list(with_identifier(session, asked.patient_id.strip(), asked.issuer))
    if len(found) > 1 or [each.id for each in found] == [image.patient_id]:
        return None
    backend.record(request, f"refiling of image {image_id}", *(each.id for each in found))
    person = listings.person(found[0]) if found else None
    return page(request, "refile.html", image=image, person=person, asked=asked, fields=fields, url=request.url)

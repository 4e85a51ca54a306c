"""The FHIR routes."""

from collections.abc import Callable, Collection
from typing import Annotated
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from sqlalchemy.orm import Session

from daemon.trends.trend import read_trend
from daemon.web.backend import Backend, WithBackend
from daemon.web.fhir import resources, search
from daemon.web.fhir.observations import observations
from daemon.web.fhir.parameters import Parameters
from daemon.web.fhir.resources import Json
from daemon.web.fhir.search import OBSERVATION_PARAMETERS, PATIENT_PARAMETERS, Matches
from db import patients
from db.clock import now

LARGEST_FORM_BYTES = 16_384


async def _json_only(request: Request) -> None:
    wanted = request.query_params.get("_format") or request.headers.get("accept", "*")
    if "json" not in wanted and "*" not in wanted:
        raise HTTPException(406, f"Only {resources.MEDIA_TYPE} is served.")


async def _pairs(request: Request) -> list[tuple[str, str]]:
    """A search by POST keeps an identifier out of proxies' logs."""
    form = b""
    async for chunk in request.stream():
        if len(form := form + chunk) > LARGEST_FORM_BYTES:
            raise HTTPException(413, "That search is too long.")
    return request.query_params.multi_items() + parse_qsl(form.decode(errors="replace"), keep_blank_values=True)


Pairs = Annotated[list[tuple[str, str]], Depends(_pairs)]

router = APIRouter(prefix="/fhir", dependencies=[Depends(_json_only)], include_in_schema=False)


@router.get("/metadata")
def metadata(backend: WithBackend, request: Request) -> Response:
    parameters = {"Patient": PATIENT_PARAMETERS, "Observation": OBSERVATION_PARAMETERS}
    return _answer(resources.capabilities(_base(backend, request), now(), parameters))


@router.get("/Patient")
@router.post("/Patient/_search")
def search_patients(backend: WithBackend, request: Request, pairs: Pairs) -> Response:
    return _search(backend, request, "Patient", pairs, PATIENT_PARAMETERS, search.find_patients)


@router.get("/Observation")
@router.post("/Observation/_search")
def search_observations(backend: WithBackend, request: Request, pairs: Pairs) -> Response:
    known = [*OBSERVATION_PARAMETERS, "patient.identifier", "_sort"]
    return _search(backend, request, "Observation", pairs, known, search.find_observations)


@router.get("/Patient/{resource_id}")
def read_patient(backend: WithBackend, request: Request, resource_id: str) -> Response:
    with backend.database.read() as session:
        if not (patient := search.by_reference(session, resource_id)):
            raise HTTPException(404, "There is no such patient. The record may have been erased.")
        kept, *merged = patients.records_of(session, patient.id)
    backend.record(request, "FHIR Patient", kept.id)
    return _answer(resources.patient_resource(patient, merged if patient is kept else []))


@router.get("/Observation/{resource_id}")
def read_observation(backend: WithBackend, request: Request, resource_id: str) -> Response:
    with backend.database.read() as session:
        patient = search.by_reference(session, resource_id.partition("-")[0])
        listed = observations(patient, read_trend(session, patient)) if patient else ()
        found = next((each for each in listed if each["id"] == resource_id), None)
    if patient is None or found is None:
        raise HTTPException(404, "There is no such observation. Its images may have been withdrawn or moved.")
    backend.record(request, "FHIR Observation", patient.id)
    return _answer(found)


def _search(
    backend: Backend,
    request: Request,
    resource: str,
    pairs: list[tuple[str, str]],
    known: Collection[str],
    find: Callable[[Session, Parameters], Matches],
) -> Response:
    with backend.database.read() as session:
        found = find(session, Parameters(pairs, known))
    backend.record(request, f"FHIR {resource} search", *found.patient_ids)
    base = _base(backend, request)
    following = [*(pair for pair in pairs if pair[0] != "_page"), ("_page", found.next_page)]
    links = {
        "self": f"{base}/{resource}?{urlencode(pairs)}".removesuffix("?"),
        "next": found.next_page and f"{base}/{resource}?{urlencode(following)}",
    }
    return _answer(resources.bundle(base, found.resources, found.total, links))


def _base(backend: Backend, request: Request) -> str:
    """A proxy provides HTTPS, and speaks plain HTTP to us."""
    return f"{'https' if backend.settings.http_proxies else request.url.scheme}://{request.url.netloc}/fhir"


def _answer(resource: Json) -> Response:
    return JSONResponse(resources.without_empty(resource), media_type=resources.MEDIA_TYPE)

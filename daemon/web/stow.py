"""The STOW-RS routes."""

import asyncio
import logging
from contextlib import closing

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from daemon.dicomweb.multipart import BrokenBody, WrongMediaType
from daemon.dicomweb.stow import Upload, to_xml
from daemon.ingest.arrival import Arrival
from daemon.ingest.incoming import Reception
from daemon.settings import Settings
from daemon.web.roles import needs
from db.roles import Role
from db.terms import Origin

log = logging.getLogger(__name__)

WRITE_BYTES = 2**20
"""How much is gathered for each hand-over to a thread."""

RETRY_AFTER = {"Retry-After": "30"}


def stow_router(settings: Settings, reception: Reception) -> APIRouter:
    router = APIRouter(prefix="/dicom-web", dependencies=[needs(Role.SENDER)], include_in_schema=False)
    places = asyncio.Semaphore(settings.max_associations)

    def refuse(arrival: Arrival, status: int, why: str) -> HTTPException:
        log.warning("Refused a STOW-RS request from %s: %s", arrival.actor, why)
        reception.monitor.failures.labels("receipt").inc()
        return HTTPException(status, why, RETRY_AFTER if status == 503 else None)

    @router.post("/studies")
    @router.post("/studies/")
    @router.post("/studies/{study_uid}")
    async def store_instances(request: Request) -> Response:
        name, _, address = request.state.actor.rpartition("@")
        arrival = Arrival(Origin.PUSHED, name, address, wants_report=bool(settings.destinations))
        if places.locked():
            raise refuse(arrival, 503, f"More than {settings.max_associations} requests are sending at once")
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise refuse(arrival, 415, "The body must have no Content-Encoding")
        content_type, study_uid = request.headers.get("content-type", ""), request.path_params.get("study_uid")
        try:
            async with places:
                upload = Upload(reception, arrival, content_type, study_uid)
                await _receive(request, upload, settings.network_timeout_seconds)
            status, answer = upload.outcome()
        except WrongMediaType as error:
            raise refuse(arrival, 415, str(error)) from None
        except BrokenBody as error:
            raise refuse(arrival, 400, str(error)) from None
        except TimeoutError, ClientDisconnect:
            raise refuse(arrival, 408, "The body did not arrive whole") from None
        accept, headers = request.headers.get("accept", ""), RETRY_AFTER if status == 503 else None
        if "xml" in accept and "json" not in accept:
            return Response(to_xml(answer), status, headers, "application/dicom+xml")
        return Response(answer.to_json(), status, headers, "application/dicom+json")

    return router


async def _receive(request: Request, upload: Upload, silent_seconds: float) -> None:
    chunks, gathered = request.stream(), bytearray()
    with closing(upload.body) as body:
        while chunk := await asyncio.wait_for(anext(chunks), silent_seconds):
            gathered += chunk
            if len(gathered) >= WRITE_BYTES:
                await run_in_threadpool(body.write, bytes(gathered))
                gathered.clear()
        await run_in_threadpool(body.write, bytes(gathered))
        await run_in_threadpool(body.finish)

"""The web application."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from daemon.exceptions import Conflict, Problem
from daemon.measures import DISCLAIMER
from daemon.runtime.health import Monitor
from daemon.settings import Settings
from daemon.verdicts.pairs import Compare
from daemon.web import agreement, api, operations, pages, photos, review_api, review_forms, study_pdf, visit
from daemon.web.authentication import Authentication
from daemon.web.backend import Backend
from daemon.web.body_limit import BodyLimit
from daemon.web.fhir import routes as fhir
from daemon.web.health import health_router, metrics_router
from daemon.web.rendering import compile_templates, failure, is_for_a_program, no_database
from daemon.web.roles import needs
from db.database import Database
from db.errors import DatabaseError
from db.roles import Role

NO_PAGE = "There is no page at this address."


def create_app(settings: Settings, database: Database, monitor: Monitor, fingerprint: str, compare: Compare) -> FastAPI:
    app = FastAPI(
        title="fundusd",
        version=version("fundusd"),
        description=DISCLAIMER,
        docs_url=None,  # that page would load its scripts from the internet
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # addresses and errors can name patients
    )
    app.router.redirect_slashes = False  # behind a proxy it would redirect to plain HTTP
    app.state.backend = Backend(settings, database, monitor, fingerprint, compare)
    app.state.counts = operations.CountCache(app.state.backend)
    app.add_middleware(BodyLimit)
    app.middleware("http")(Authentication(settings, database))
    for routes in (pages, visit, photos, study_pdf, review_forms, agreement, operations, api, review_api, fhir):
        app.include_router(routes.router, dependencies=[needs(Role.VIEWER)])
    app.include_router(review_forms.deciding)
    app.include_router(review_api.deciding)
    app.include_router(health_router(monitor))
    app.include_router(metrics_router(monitor))
    app.exception_handler(HTTPException)(_refused)
    app.exception_handler(RequestValidationError)(_misaddressed)
    app.exception_handler(ValidationError)(_misfilled)
    app.exception_handler(Problem)(_not_done)
    app.exception_handler(DatabaseError)(no_database)
    app.exception_handler(Exception)(_broken)
    compile_templates()
    return app


async def _refused(request: Request, error: HTTPException) -> Response:
    response = failure(request, error.status_code, NO_PAGE if error.detail == "Not Found" else error.detail)
    response.headers.update(error.headers or {})
    return response


async def _misaddressed(request: Request, error: RequestValidationError) -> Response:
    if is_for_a_program(request):
        described = [{key: each[key] for key in ("type", "loc", "msg")} for each in error.errors()]
        return JSONResponse({"detail": described}, 422)  # without the input, which JSON may be unable to hold
    if error.errors()[0]["type"] == "string_too_long":
        return failure(request, 400, "That is too long to search for.")
    return failure(request, 404, NO_PAGE)


async def _misfilled(request: Request, error: ValidationError) -> Response:
    first = error.errors()[0]
    return failure(request, 422, f"{first['loc'][0]}: {first['msg']}.".capitalize())


async def _not_done(request: Request, problem: Problem) -> Response:
    return failure(request, 409 if isinstance(problem, Conflict) else 422, f"{str(problem).removesuffix('.')}.")


async def _broken(request: Request, _: Exception) -> Response:
    """The server logs the exception afterwards."""
    return failure(request, 500, "This page could not be made. The service's log says why.")

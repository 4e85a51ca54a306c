"""The web application."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import request_validation_exception_handler
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from daemon.measures import DISCLAIMER
from daemon.runtime.health import Monitor
from daemon.settings import Settings
from daemon.web import api, operations, pages, visit
from daemon.web.authentication import Authentication
from daemon.web.backend import Backend
from daemon.web.health import health_router, metrics_router
from daemon.web.rendering import compile_templates, failure, is_for_a_program, no_database
from daemon.web.roles import needs
from db.database import Database
from db.errors import DatabaseError
from db.roles import Role

NO_PAGE = "There is no page at this address."


def create_app(settings: Settings, database: Database, monitor: Monitor, fingerprint: str) -> FastAPI:
    # No /docs: that page would load its scripts from the internet.
    app = FastAPI(title="fundusd", version=version("fundusd"), description=DISCLAIMER, docs_url=None, redoc_url=None)
    app.router.redirect_slashes = False  # behind a proxy it would redirect to plain HTTP
    app.state.backend = Backend(settings, database, monitor, fingerprint)
    app.state.counts = operations.CountCache(app.state.backend)
    app.middleware("http")(Authentication(settings, database))
    for routes in (pages, visit, operations, api):
        app.include_router(routes.router, dependencies=[needs(Role.VIEWER)])
    app.include_router(health_router(monitor))
    app.include_router(metrics_router(monitor))
    app.exception_handler(HTTPException)(_refused)
    app.exception_handler(RequestValidationError)(_misaddressed)
    app.exception_handler(DatabaseError)(no_database)
    app.exception_handler(Exception)(_broken)
    compile_templates()
    return app


async def _refused(request: Request, error: HTTPException) -> Response:
    return failure(request, error.status_code, NO_PAGE if error.detail == "Not Found" else error.detail)


async def _misaddressed(request: Request, error: RequestValidationError) -> Response:
    if is_for_a_program(request):
        return await request_validation_exception_handler(request, error)
    if error.errors()[0]["type"] == "string_too_long":
        return failure(request, 400, "That is too long to search for.")
    return failure(request, 404, NO_PAGE)


async def _broken(request: Request, _: Exception) -> Response:
    """The server logs the exception afterwards."""
    return failure(request, 500, "This page could not be made. The service's log says why.")

"""Routes for monitoring."""

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from daemon.runtime.health import Monitor


def health_router(monitor: Monitor) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.api_route("/healthz", methods=["GET", "HEAD"])
    def healthz() -> JSONResponse:
        checks = monitor.health()
        healthy = all(checks.values())
        return JSONResponse({"status": "ok" if healthy else "unhealthy", "checks": checks}, 200 if healthy else 503)

    return router


def metrics_router(monitor: Monitor) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(monitor.registry), media_type=CONTENT_TYPE_LATEST)

    return router

"""The web application."""

from fastapi import FastAPI

from daemon.monitor import Monitor
from daemon.settings import Settings
from daemon.web.health import health_router, metrics_router
from db.database import Database


def create_app(settings: Settings, database: Database, monitor: Monitor) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.include_router(health_router(monitor))
    app.include_router(metrics_router(monitor))
    return app

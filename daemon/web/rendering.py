"""Pages, failures, and the headers that go with them. Styles and script are in each page: it loads only photos."""

import base64
import hashlib
import logging
import re
from datetime import date
from http import HTTPStatus
from pathlib import Path
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from daemon import measures
from daemon.runtime.logs import describe
from daemon.trends import words
from daemon.web import wording
from daemon.web.fhir import resources as fhir
from db import audit
from db.errors import DatabaseError
from db.names import readable

log = logging.getLogger(__name__)

LONGEST_NOTE = 500

_HERE = Path(__file__).parent
_STYLE = "".join(
    (_HERE / "static" / f"{name}.css").read_text("utf-8") for name in ("frame", "findings", "review", "print")
)
_SCRIPT = "".join((_HERE / "static" / f"{name}.js").read_text("utf-8") for name in ("site", "viewer"))
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def _allow(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": f"default-src 'none'; img-src 'self' data:; style-src {_allow(_STYLE)};"
    f" script-src {_allow(_SCRIPT)}; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with none at all, a form would not name its origin
    "X-Content-Type-Options": "nosniff",
}


def day(when: date | None) -> str:
    """With the month's name, which reads the same on both sides of the Atlantic."""
    return f"{when.day} {_MONTHS[when.month - 1]} {when.year}" if when else "Undated"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


_templates = Environment(
    loader=FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"STYLE": Markup(_STYLE), "SCRIPT": Markup(_SCRIPT), "LONGEST_NOTE": LONGEST_NOTE}
_templates.globals |= {"measures": measures, "wording": wording, "words": words}
_templates.filters |= {
    "angle": words.angle,
    "counted": _counted,
    "day": day,
    "eye_name": words.eye_name,
    "name": lambda name: readable(name) or "No name",
    "number": "{:,}".format,
    "percent": words.percent,
    "person": audit.person,
    "signed": lambda degrees: words.signed(degrees).replace("-", "−"),
    "waited": wording.waited,
}


def compile_templates() -> None:
    """At start, so that no reader waits for it."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    user = getattr(request.state, "caller", None)
    return HTMLResponse(_templates.get_template(template).render(user=user, **values), status, HEADERS)


def is_for_a_program(request: Request) -> bool:
    return bool(request.scope["path"].startswith(("/api/", "/dicom-web", "/fhir", "/metrics", "/openapi.json")))


def failure(request: Request, status: int, why: str) -> Response:
    if request.scope["path"].startswith("/fhir"):
        return JSONResponse(fhir.outcome(status, why), status, HEADERS, fhir.MEDIA_TYPE)
    if is_for_a_program(request):
        return JSONResponse({"detail": why}, status, HEADERS)
    photo = re.search(r"/images/\d+(\?.*)?$", request.headers.get("referer", "")) if request.method == "POST" else None
    heading = "Nothing was changed" if photo else HTTPStatus(status).phrase.capitalize()
    return page(request, "failure.html", status, heading=heading, why=why, photo=photo and photo[0])


def no_database(request: Request, error: DatabaseError) -> Response:
    log.error("A page could not be shown: %s", describe(error))
    return failure(request, 503, "The database does not answer. Try again in a moment.")

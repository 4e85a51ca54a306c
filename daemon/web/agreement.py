"""How often people overrule the machine. It names no patient."""

from dataclasses import dataclass
from itertools import groupby

from fastapi import APIRouter, Request, Response
from sqlalchemy import text

from daemon.web.api import BEARER
from daemon.web.backend import WithBackend
from daemon.web.rendering import page
from daemon.web.wording import CONCERN_NAMES

FINDING_NAMES = [*CONCERN_NAMES.items(), ("grade", "Grade, where set"), ("trace", "Trace, where corrected")]
MONTHS_SHOWN = 12

router = APIRouter()


@dataclass(frozen=True)
class Overruling:
    """Of the decisions that stand. `finding` is a kind of worklist item, `grade` or `trace`."""

    month: str
    finding: str
    reviewed: int
    overruled: int


@router.get("/api/agreement", dependencies=[BEARER])
def agreement(backend: WithBackend) -> list[Overruling]:
    """The view `overrulings`, the latest month first."""
    with backend.database.read() as session:
        rows = session.execute(text("SELECT month, finding, reviewed, overruled FROM overrulings ORDER BY 1 DESC, 2"))
        return [Overruling(*row) for row in rows]


@router.get("/agreement", include_in_schema=False)
def agreement_page(backend: WithBackend, request: Request) -> Response:
    rows = agreement(backend)
    findings = {name: [row for row in rows if row.finding == key] for key, name in FINDING_NAMES}
    of_items = [row for row in rows if row.finding in CONCERN_NAMES]
    months = [(month, list(each)) for month, each in groupby(of_items, lambda row: row.month)][:MONTHS_SHOWN]
    return page(request, "agreement.html", findings=[each for each in findings.items() if each[1]], months=months)

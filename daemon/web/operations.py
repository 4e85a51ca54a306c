"""The page for those who run the service. It names no patient."""

from datetime import UTC

from fastapi import APIRouter, Request, Response

from daemon.nightly import is_night
from daemon.web.desk import AtDesk
from daemon.web.rendering import page
from db import throughput
from db.clock import now
from db.overview import overview

HOURS = 24

router = APIRouter(include_in_schema=False)


@router.get("/operations")
def operations(desk: AtDesk, request: Request) -> Response:
    moment, zone = now(), desk.settings.time_zone
    this_hour = moment.astimezone(zone).replace(minute=0, second=0, microsecond=0).astimezone(UTC)
    starts = [this_hour - back * throughput.HOUR for back in reversed(range(HOURS))]
    with desk.database.read() as session:
        state, stale = overview(session), throughput.stale(session, desk.fingerprint)
        hours = list(zip(starts, throughput.by_hour(session, starts), strict=True))
    values = {"state": state, "stale": stale, "hours": hours, "now": moment, "zone": zone}
    night = is_night(desk.settings, moment)
    return page(request, "operations.html", health=desk.monitor.health(), desk=desk, is_night=night, **values)

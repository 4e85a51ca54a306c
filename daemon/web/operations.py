"""The page for those who run the service. It names no patient."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from fastapi import APIRouter, Request, Response

from daemon.jobs.nightly import is_night
from daemon.runtime.disk import DiskForecast, forecast
from daemon.web.backend import Backend, WithBackend
from daemon.web.rendering import page
from db.clock import now
from db.queues import throughput
from db.queues.overview import Overview, overview, problems

HOURS = 24
RELOAD_SECONDS = 30
MANY_IMAGES = 100_000
FRESH = timedelta(seconds=10)

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class Count:
    at: datetime
    state: Overview
    stale: int
    hours: list[tuple[datetime, int]]
    disk: DiskForecast | None


class CountCache:
    """A large archive takes too long to count, so its page shows the last count and reloads for the next."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._thread = ThreadPoolExecutor(1, "counting")
        self._last: Count | None = None
        self._counting: Future[Count] = self._thread.submit(self._count)

    def latest(self) -> Count:
        last = self._last
        if last is None or last.state.images < MANY_IMAGES:
            return self._count()
        if self._counting.done() and now() - last.at > FRESH:
            self._counting = self._thread.submit(self._count)
        return last

    def _count(self) -> Count:
        backend, moment = self._backend, now()
        hour = moment.astimezone(backend.settings.time_zone).replace(minute=0, second=0, microsecond=0).astimezone(UTC)
        starts = [hour - back * throughput.HOUR for back in reversed(range(HOURS))]
        with backend.database.read() as session:
            hours = list(zip(starts, throughput.by_hour(session, starts), strict=True))
            stale, disk = throughput.stale(session, backend.fingerprint), forecast(session, backend.settings)
            self._last = count = Count(moment, overview(session), stale, hours, disk)
        return count


@router.get("/operations")
def operations(backend: WithBackend, request: Request) -> Response:
    count, moment = request.app.state.counts.latest(), now()
    checks = {name: check() for name, check in list(backend.monitor.checks.items())}
    with backend.database.read() as session:
        wrong = dict.fromkeys(filter(None, (*checks.values(), *problems(session))))
    is_old = moment - count.at > FRESH
    return page(
        request,
        "operations.html",
        checks=checks,
        problems=list(wrong),
        backend=backend,
        zone=backend.settings.time_zone,
        is_night=is_night(backend.settings, moment),
        is_old=is_old,
        reload_seconds=2 if is_old else RELOAD_SECONDS,
        **vars(count),
    )

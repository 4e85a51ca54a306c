"""How long the data folder's disk will last."""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from daemon.runtime.store import Store
from daemon.settings import Settings
from db.clock import now
from db.models import Image
from db.terms import Origin

LOOK_BACK = timedelta(days=14)
DAY = timedelta(days=1)
RESULT_BYTES = 200_000
"""What an analysed picture adds to its own file: its preview, its measures and its share of an SR."""


@dataclass(frozen=True)
class DiskForecast:
    free_bytes: int
    bytes_a_day: int
    days: int | None  # until senders are refused; None where nothing has arrived lately


def forecast(session: Session, settings: Settings) -> DiskForecast | None:
    """At the rate of the last two weeks, but for imports, which do not recur. None without the data folder."""
    try:
        free = Store(settings).free_bytes()
    except OSError:
        return None
    recent = select(func.sum(Image.size_bytes), func.count() - func.count(Image.skip_reason))
    recent = recent.where(Image.received_at > now() - LOOK_BACK, Image.origin != Origin.IMPORTED)
    size, analysed = session.execute(recent).one()
    first = session.scalar(select(func.min(Image.received_at))) or now()
    rate = round((int(size or 0) + analysed * RESULT_BYTES) * (DAY / max(DAY, min(LOOK_BACK, now() - first))))
    return DiskForecast(free, rate, max(0, free - settings.min_free_mb * 2**20) // rate if rate else None)

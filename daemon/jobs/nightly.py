"""Queues images with an old fingerprint for the night. Their runs are handed out only inside the window."""

import logging
from datetime import datetime

from apscheduler.triggers.cron import CronTrigger

from daemon.settings import Settings
from db.database import Database
from db.queues import reprocessing
from db.queues.reprocessing import Selection
from db.terms import Priority

log = logging.getLogger(__name__)


def is_night(settings: Settings, moment: datetime) -> bool:
    return settings.nightly and settings.nightly_window.contains(moment, settings.time_zone)


def trigger(settings: Settings) -> CronTrigger:
    """Hourly, from the window's start: a clock change may skip or repeat that time, and queueing twice is harmless."""
    start = settings.nightly_window.start
    return CronTrigger(minute=start.minute, second=start.second, timezone=settings.time_zone)


def queue_stale(settings: Settings, database: Database, fingerprint: str, moment: datetime) -> None:
    if not is_night(settings, moment):
        return
    if queued := reprocessing.queue(database, Selection(other_than=fingerprint), Priority.NIGHTLY):
        log.info("Nightly reprocessing: %d images were measured by an older pipeline", queued)

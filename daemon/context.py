"""What the parts of the running service share."""

from dataclasses import dataclass

from daemon.jobs.scheduler import Scheduler
from daemon.runtime.health import Monitor
from daemon.runtime.store import Store
from daemon.settings import Settings
from daemon.workers.tasks import Toolkit
from db.database import Database


@dataclass(frozen=True)
class Context:
    settings: Settings
    database: Database
    store: Store
    monitor: Monitor
    scheduler: Scheduler
    toolkit: Toolkit

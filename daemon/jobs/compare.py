"""Has workers compare each photo with its eye's history, and stores the verdicts."""

import logging
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy.orm import Session

from daemon.context import Context
from daemon.jobs.dispatcher import Batch, Dispatcher
from daemon.verdicts.refresh import EYES_AT_ONCE, store
from daemon.workers.base import Worker
from daemon.workers.local_tasks import ComparedEye, compare_eyes
from db.clock import now
from db.history import eyes

log = logging.getLogger(__name__)

RETRY_AFTER = timedelta(minutes=1)
TIMEOUT_SECONDS = 3600
"""A test patient's ID may hold thousands of photos."""


class ComparisonDispatcher(Dispatcher[None, ComparedEye]):
    stage = "comparison"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._failure: tuple[datetime, str] | None = None
        self._suspects: set[int] = set()  # the eyes of a batch that failed; each goes alone until it succeeds

    def failure(self) -> str | None:
        """For as long as an eye keeps failing."""
        return self._failure[1] if self._failure and now() - self._failure[0] < 2 * RETRY_AFTER else None

    def claim(self, session: Session, worker: Worker, in_flight: Collection[int]) -> Batch[None] | None:
        ids, is_awaited = eyes.due(session, EYES_AT_ONCE, in_flight)
        sound = [each for each in ids if each not in self._suspects]
        return Batch(dict.fromkeys(sound or ids[:1]), is_awaited) if ids else None

    def perform(self, worker: Worker, batch: Batch[None]) -> dict[int, ComparedEye]:
        task = partial(compare_eyes, self.context.settings, self.context.toolkit, list(batch.tasks))
        return {each.eye_id: each for each in worker.run(task, TIMEOUT_SECONDS)}

    def record(self, outcomes: Sequence[ComparedEye]) -> None:
        with self.context.database.write() as session:
            store(session, [each.verdict for each in outcomes if each.verdict])
            for each in outcomes:
                if each.failure:
                    self._postpone(session, each.eye_id, each.failure)
        for each in outcomes:
            self._suspects.discard(each.eye_id)
            self.context.monitor.seconds.labels("compare").observe(each.seconds)
        self.wake()  # an eye may have changed again while it was in flight

    def count_failure(self, session: Session, ids: Collection[int], reason: str, is_machines: bool) -> None:
        for eye_id in self._suspects.intersection(ids):
            self._postpone(session, eye_id, reason)
        self._suspects.update(ids)

    def _postpone(self, session: Session, eye_id: int, reason: str) -> None:
        """So that it holds up no other eye."""
        self._failure = now(), f"The photos of eye {eye_id} cannot be compared: {reason}"
        log.error("%s", self._failure[1])
        eyes.postpone(session, eye_id, RETRY_AFTER)

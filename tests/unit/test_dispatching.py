"""The dispatcher, with a queue in memory and workers whose answers the test gives."""

import queue
from datetime import UTC
from unittest.mock import MagicMock

import pytest
from sqlalchemy import func, select

from daemon.jobs import recorder
from daemon.jobs.dispatcher import Batch, Dispatcher
from daemon.jobs.scheduler import Scheduler
from daemon.workers.base import Allocation, WorkFailed
from tests.support.waiting import wait_for


class Numbers(Dispatcher):
    stage = "test"

    def __init__(self, scheduler, count, device, database=None):
        super().__init__(MagicMock(scheduler=scheduler, database=database or MagicMock()))
        self.pending, self.transactions, self.failed, self.unstorable = list(range(count)), [], [], None
        self.given = queue.Queue()
        self.add_worker(MagicMock(allocation=Allocation(device)))

    def claim(self, session, worker, in_flight):
        first = [each for each in self.pending if each not in in_flight][:1]
        return Batch(dict.fromkeys(first), False, first[0] in self.failed) if first else None

    def perform(self, worker, batch):
        self.given.put((*batch.tasks, answer := queue.Queue()))
        if error := answer.get(timeout=60):
            raise error
        return {each: each for each in batch.tasks}

    def record(self, outcomes):
        if self.unstorable in outcomes:
            raise ValueError
        self.pending = [each for each in self.pending if each not in outcomes]
        self.transactions.append(outcomes)

    def count_failure(self, session, ids, reason, is_machines):
        self.failed += ids
        self.pending = [each for each in self.pending if each != self.unstorable]

    def take(self, count):
        """The answers that the worker owes, by task."""
        return dict(self.given.get(timeout=60) for _ in range(count))


@pytest.fixture
def scheduler(monkeypatch):
    monkeypatch.setattr(recorder, "HOLD_SECONDS", 3600)
    scheduler = Scheduler(UTC)
    scheduler.start()
    yield scheduler
    scheduler.stop(5)


def test_a_gpu_has_its_next_batch_in_hand_and_a_crash_is_blamed_on_the_one_under_way(scheduler):
    stage = Numbers(scheduler, 3, "cuda")
    owed = stage.take(2)
    owed.pop(0).put(None)
    owed |= stage.take(1)
    assert sorted(owed) == [1, 2]
    for answer in owed.values():
        answer.put(WorkFailed("crashed"))
    stage.take(1)[1].put(None)
    stage.take(1)[2].put(None)
    wait_for(lambda: not stage.pending)
    assert stage.failed == [1]


@pytest.mark.parametrize(("unstorable", "failed"), [(None, []), (1, [1])])
def test_a_backlog_is_recorded_together_and_one_bad_outcome_fails_alone(scheduler, unstorable, failed):
    stage = Numbers(scheduler, 3, "cpu")
    stage.unstorable = unstorable
    wait_for(lambda: not any(job.busy for job in scheduler.jobs() if job.name.startswith("Recording")))
    for number in range(3):
        stage.take(1)[number].put(None)
    wait_for(lambda: not stage.pending)
    assert (stage.transactions, stage.failed) == ([[0], [2]] if failed else [[0, 1, 2]], failed)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_task_is_taken_again_when_the_database_goes_away_just_after_its_claim(database, scheduler):
    class Cut(Numbers):
        def claim(self, session, worker, in_flight):
            if (batch := super().claim(session, worker, in_flight)) and not cut:
                with database.engine.connect() as other:
                    own = session.scalar(select(func.pg_backend_pid()))
                    cut.append(other.scalar(select(func.pg_terminate_backend(own, 60_000))))
            return batch

    cut = []
    stage = Cut(scheduler, 1, "cpu", database)
    stage.take(1)[0].put(None)
    wait_for(lambda: not stage.pending)
    assert (cut, stage.failed) == ([True], [])

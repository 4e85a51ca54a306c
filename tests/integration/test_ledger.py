from datetime import date, timedelta

import pytest
from sqlalchemy import select, update

from daemon.verdicts.arcade import OTHER_VERSION, PRIORS_BEHIND
from db.clock import after_failures, now
from db.models import Delivery, Detail, Output, Report, Run, StoredResult, Visit
from db.queues import deliveries, priors, reports, reprocessing, runs, tasks
from db.queues.reprocessing import Selection
from db.terms import Origin, Priority, State
from tests.support.histories import add_image, add_photo, add_result


def queue(database, lowest=Priority.NIGHTLY):
    """The image ids of every batch, in the order in which they would be handed out."""
    batches, in_flight = [], []
    with database.read() as session:
        while jobs := runs.next_batch(session, 3, lowest, in_flight):
            batches.append([job.image_id for job in jobs])
            in_flight += [job.run_id for job in jobs]
    return batches


def ready(database):
    """The study whose report is due, once its photos' pictures are written."""
    with database.write() as session:
        while ids := reports.next_ready(session, [], timedelta(0)):
            if not (report := session.get_one(Report, ids[0])).result:
                return report.study_id
            reports.drop(session, {report.id: report.revision})
    return None


def test_live_work_goes_first_and_what_failed_goes_alone_and_last(database):
    imported = [add_image(database, origin=Origin.IMPORTED) for _ in range(4)]
    live = [add_image(database) for _ in range(2)]
    assert queue(database) == [live, imported[:3], imported[3:]]
    with database.write() as session:
        tasks.fail(session, Run, imported[1:2], "crash")
    assert queue(database) == [live, [imported[0], *imported[2:]], imported[1:2]]
    with database.write() as session:
        tasks.fail(session, Run, live[:1], "crash")
    assert queue(database)[:2] == [live[1:], live[:1]]


def test_a_run_is_recorded_once(database):
    add_photo(database, "P1", "2025-01-01", 130)
    with database.write() as session:
        assert not runs.record(session, {1: runs.NewResult({"fingerprint": "one", "status": "failed"}, {}, [])})
        assert session.scalars(select(StoredResult.status)).all() == ["measured"]


def test_the_night_goes_patient_by_patient_and_finishes_whom_it_began(database):
    for year in (2023, 2024):
        for patient in "AB":
            add_photo(database, patient, f"{year}-01-01", 130, fingerprint="old")
    add_photo(database, "C", "2024-01-01", 130, fingerprint="new")
    stale = Selection(other_than="new")
    assert [reprocessing.queue(database, stale, Priority.NIGHTLY) for _ in range(2)] == [4, 0]
    assert (queue(database), queue(database, Priority.BACKLOG)) == ([[2, 4, 1], [3]], [])
    add_result(database, 2, 140, fingerprint="new")
    assert queue(database, Priority.BACKLOG) == [[4]]
    with database.read() as session:
        assert session.scalars(
            select(StoredResult.angle_deg).filter_by(image_id=2).order_by(StoredResult.id)
        ).all() == [130, 140]
        assert session.scalar(select(Detail.signature).filter_by(result_id=2)) is None


def test_a_live_image_pulls_its_stale_priors_forward_and_its_report_waits_for_them(database):
    add_photo(database, "P1", "2023-01-01", 130, fingerprint="old")
    add_photo(database, "P1", "2023-01-01", 130, fingerprint="old", side="R")
    add_photo(database, "P2", "2023-01-01", 130, fingerprint="old")
    add_photo(database, "P1", "2025-01-01", 110, fingerprint="new", image={"wants_report": True})
    visits = select(Visit.change, Visit.reason).filter_by(eye_id=1).order_by(Visit.number)
    with database.read() as session:
        assert session.execute(visits).all() == [("not_comparable", OTHER_VERSION), ("not_comparable", PRIORS_BEHIND)]
    assert (queue(database, Priority.PRIOR), queue(database), ready(database)) == ([[1]], [[1], [2]], None)
    add_result(database, 1, 111, fingerprint="new")
    assert ready(database) == 4  # the other eye is not waited for
    with database.read() as session:
        assert session.execute(visits).all() == [("baseline", None), ("stable", None)]


def test_a_live_report_waits_for_fetched_priors_but_not_for_ever(database):
    add_photo(database, "P1", "2025-01-01", 110, image={"wants_report": True})
    with database.write() as session:
        priors.want(session, 1, study_id=None)
    assert ready(database) is None
    with database.write() as session:
        session.execute(update(Report).values(deadline=now()))
    assert ready(database) == 1


def test_selections(database):
    for patient, day in [("A", "2023-06-01"), ("A", "2024-06-01"), ("B", "2024-12-31"), (None, None)]:
        add_photo(database, patient, day, 130)
    with database.read() as session:
        assert reprocessing.count(session, Selection()) == (4, 2)
        assert reprocessing.count(session, Selection(other_than="one")) == (0, 0)
        assert reprocessing.count(session, Selection(patient_id=1)) == (2, 1)
        assert reprocessing.count(session, Selection(since=date(2024, 6, 1), until=date(2024, 12, 31))) == (2, 2)


def test_work_is_set_aside_after_a_few_tries_until_it_is_revived(database):
    add_image(database)
    for _ in range(tasks.MOST_TRIES):
        assert queue(database) == [[1]]
        with database.write() as session:
            tasks.fail(session, Run, [1], "crash")
    assert queue(database) == []
    with database.write() as session:
        assert session.scalar(select(Run.state)) is State.SET_ASIDE
        assert tasks.revive(session, Run) == 1
    assert queue(database) == [[1]]


def test_a_new_report_is_sent_before_those_that_were_refused(database):
    for number in (1, 2):
        add_photo(database, f"P{number}", "2025-01-01", 130, image={"wants_report": True})
        names = ("kind", "file_name", "series_uid", "sop_class_uid", "sop_instance_uid", "transfer_syntax_uid")
        with database.write() as session:
            report_id = session.scalar(select(Report.id).filter_by(result_id=number))
            reports.record(session, report_id, 0, [Output(**dict.fromkeys(names, str(number)), statement={})], ["PACS"])
    with database.write() as session:
        deliveries.refused(session, deliveries.due(session, "PACS")[0], "No")
    with database.write() as session:
        tasks.hasten(session, Delivery)
    with database.read() as session:
        assert [delivery.study_id for delivery in deliveries.due(session, "PACS")] == [2, 1]


def test_back_off_doubles_up_to_its_cap():
    waits = [(after_failures(count, timedelta(minutes=1)) - now()).total_seconds() for count in (1, 2, 6, 7, 10**6)]
    assert waits == pytest.approx([1, 2, 32, 60, 60], abs=0.9)

"""What reaches the worklist, and what takes it off."""

from datetime import timedelta

import pytest
from sqlalchemy import func, select, text

from daemon.exceptions import Conflict, Problem
from daemon.review import findings
from daemon.trends.trend import read_trend
from daemon.verdicts.refresh import refresh_outdated, store
from daemon.verdicts.verdict import work_out
from db import worklist
from db.clock import now
from db.history import eyes
from db.models import Comparison, Decision, Image, Patient
from db.queues import reprocessing
from db.terms import Origin, Priority
from pipeline.results import Retinopathy
from pipeline.terms import Attention
from tests.support import histories
from tests.support.histories import add_image, add_photo, add_result
from tests.support.standin import compare

TODAY = str(now().date())


def graded(grade):
    attention = [Attention.NONE, Attention.NONE, Attention.REVIEW, Attention.URGENT, Attention.URGENT][grade]
    found = Retinopathy(grade > 1, grade / 4, {}, grade, False)
    return {"retinopathy": found, "attention": attention, "attention_reason": f"Grade {grade}."}


def in_study(uid="1.1", **columns):
    return {"image": {"study_uid": uid, **columns}}


def items(database):
    with database.read() as session:
        return worklist.items(session, worklist.Filter(), 0, 100)


def concerns(database):
    return [item.concern for item in items(database)]


def act(database, function, *arguments):
    with database.write() as session:
        done = function(session, *(each(session) if callable(each) else each for each in arguments), "Ann@127.0.0.1")
    refresh_outdated(database, compare=compare)
    return done


def row(table, key):
    return lambda session: session.get_one(table, key)


def visits(database):
    with database.read() as session:
        return read_trend(session, session.get_one(Patient, 1)).eyes["L"].visits


def reprocess(database, image_id, angle, **changes):
    reprocessing.queue(database, reprocessing.Selection(), Priority.BACKLOG)
    add_result(database, image_id, angle, fingerprint="two", **changes)


def test_only_a_person_clears_an_item(database):
    add_photo(database, "P1", "2024-01-01", 130, **graded(2))
    add_photo(database, "P1", "2025-01-01", 130, **graded(0))
    reprocess(database, 1, 130, **graded(0))
    (item,) = items(database)
    assert (item.concern, item.image_id, item.reason, item.lapsed) == ("review", 1, "Grade 2.", True)
    act(database, findings.clear, item.id, False)
    assert items(database) == []


def test_only_a_new_or_worse_finding_brings_an_eye_back(database):
    add_photo(database, "P1", "2024-01-01", 130, **graded(2), **in_study())
    act(database, findings.clear, items(database)[0].id, True)
    reprocess(database, 1, 130, **graded(2))
    add_photo(database, "P1", "2020-01-01", 130, fingerprint="two", **graded(2))
    add_photo(database, "P1", "2024-01-01", 130, fingerprint="two", **graded(2), **in_study())
    assert concerns(database) == []
    add_photo(database, "P1", "2024-01-01", 130, fingerprint="two", **graded(3), **in_study())
    assert concerns(database) == ["urgent"]
    act(database, findings.clear, items(database)[0].id, True)
    add_photo(database, "P1", "2025-01-01", 130, fingerprint="two", **graded(2))
    assert concerns(database) == ["review"]


def test_nobody_clears_what_another_has_cleared_or_what_has_grown_worse(database):
    add_photo(database, "P1", "2024-01-01", 130, **graded(2), **in_study())
    (seen,) = items(database)
    add_photo(database, "P1", "2024-01-01", 130, **graded(4), **in_study())
    with pytest.raises(Conflict):
        act(database, findings.clear, seen.id, False)
    (worse,) = items(database)
    assert (worse.concern, worse.image_id, worse.raised_at) == ("urgent", 2, seen.raised_at)
    act(database, findings.clear, worse.id, True)
    with pytest.raises(Conflict):
        act(database, findings.clear, worse.id, False)


def test_a_dismissal_overrules_the_prompt_until_it_is_undone(database):
    add_photo(database, "P1", "2024-01-01", 130, **graded(3))
    (item,) = items(database)
    decision = act(database, findings.clear, item.id, False)
    (visit,) = visits(database)
    assert (visit.attention, visit.suspected, visit.images[0].attention) == ("none", False, "urgent")
    assert (visit.verified_by, visit.verification) == ("Ann", "Ann dismissed the prompt for review.")
    act(database, findings.undo, row(Decision, decision.id))
    assert [(each.concern, each.raised_at) for each in items(database)] == [("urgent", item.raised_at)]
    assert (visits(database)[0].attention, visits(database)[0].verified_by) == ("urgent", None)


def test_a_set_grade_survives_reprocessing_but_hides_no_later_photo(database):
    add_photo(database, "P1", "2024-01-01", 130, **graded(2), **in_study())
    act(database, findings.set_grade, row(Image, 1), 0, None)
    reprocess(database, 1, 130, **graded(3))
    assert [(each.grade, each.attention, each.graded_by) for each in visits(database)] == [(0, "none", "Ann")]
    add_photo(database, "P1", "2024-01-01", 130, fingerprint="two", **graded(4), **in_study())
    assert [(each.grade, each.attention, each.verified_by) for each in visits(database)] == [(4, "urgent", None)]
    act(database, findings.clear, items(database)[0].id, True)
    with database.read() as session:
        counts = session.execute(text("SELECT month, finding, reviewed, overruled FROM overrulings ORDER BY 2")).all()
    assert counts == [(TODAY[:7], "grade", 1, 1), (TODAY[:7], "urgent", 1, 0)]


def test_an_undone_grade_takes_its_item_with_it(database):
    add_photo(database, "P1", "2024-01-01", 130, **graded(2))
    decision = act(database, findings.set_grade, row(Image, 1), 3, None)
    assert concerns(database) == ["urgent"]
    act(database, findings.undo, row(Decision, decision.id))
    assert concerns(database) == ["review"]


def test_a_new_baseline_starts_the_trend_afresh(database):
    for year, angle in enumerate((130, 115, 114), 2022):
        add_photo(database, "P1", f"{year}-01-01", angle, **graded(0))
    assert [item.reason for item in items(database)] == ["The arcade has narrowed by 16.0° since 2022-01-01."]
    decision = act(database, findings.start_baseline, row(Image, 2))
    assert [(each.change, each.change_deg) for each in visits(database)] == [*[("baseline", None)] * 2, ("stable", -1)]
    act(database, findings.undo, row(Decision, decision.id))
    assert [each.change for each in visits(database)] == ["baseline", "narrowed", "narrowed"]


def test_a_strangers_prompt_stays_with_the_photo_until_a_person_vouches_for_it(database):
    add_photo(database, "P1", "2024-01-01", 100, person=2, **graded(3), **in_study())
    for _ in range(2):
        add_photo(database, "P1", "2024-01-01", 130, **graded(0), **in_study())
    (item,) = items(database)
    assert (item.concern, item.image_id, item.rank) == ("misfiled", 1, 0) and item.reason.endswith("Grade 3.")
    assert [(each.attention, each.mismatch, each.angle_deg) for each in visits(database)] == [("none", True, 130)]
    with pytest.raises(Problem, match="file it first"):
        act(database, findings.set_grade, row(Image, 1), 0, None)
    act(database, findings.clear, item.id, False)
    assert concerns(database) == ["urgent"]


def test_a_retake_is_met_by_a_good_shot_of_the_same_visit_only(database):
    add_photo(database, "P1", "2024-01-01", None, **in_study())
    assert concerns(database) == ["retake"]
    add_photo(database, "P1", "2024-01-01", 130, **graded(0), **in_study())
    assert concerns(database) == []
    add_photo(database, "P1", "2025-01-01", None)
    add_photo(database, "P1", "2026-01-01", 130, **graded(0))
    assert [(item.concern, item.lapsed) for item in items(database)] == [("retake", True)]


def test_todays_patients_come_before_history_and_then_the_most_urgent_first(database):
    add_photo(database, "OLD", "2015-01-01", 130, **graded(4), image={"origin": Origin.IMPORTED})
    add_photo(database, "BLURRED", TODAY, None)
    add_photo(database, "UNDATED", None, 130, **graded(2))
    add_photo(database, "SICK", TODAY, 130, **graded(3))
    add_photo(database, "WELL", TODAY, 130, **graded(1))
    listed = [(item.image.patient.identifier, item.concern) for item in items(database)]
    assert listed == [("SICK", "urgent"), ("UNDATED", "not_filed"), ("BLURRED", "retake"), ("OLD", "urgent")]


@pytest.mark.parametrize(("database_url", "seconds_apart"), [(None, 0), (None, 50)])
def test_visits_that_arrive_newest_first_are_compared_once_they_have_all_come(database, monkeypatch, seconds_apart):
    def as_the_daemon(database, compare, compare_lesions):
        with database.write() as session:
            store(session, [work_out(session, eye, compare, compare_lesions) for eye in eyes.due(session, 2)[0]])

    monkeypatch.setattr(histories, "refresh_outdated", as_the_daemon)
    monkeypatch.setattr(eyes, "QUIET", timedelta(hours=not seconds_apart))
    for year in range(2024, 2004, -1):
        image_id = add_image(database, "P1", f"{year}-01-01")
        with database.write() as session:
            session.get_one(Image, image_id).received_at -= timedelta(seconds=seconds_apart * (year - 2004))
        add_result(database, image_id, 130)
    refresh_outdated(database, compare=compare)
    assert [each.change for each in visits(database)] == ["baseline", *["stable"] * 19]
    with database.read() as session:
        assert session.scalar(select(func.count()).select_from(Comparison)) < 50  # in place of 190

"""A reviewer's trace, and lesions over time, with the shipped pipeline's results in a database."""

from functools import cache

import cv2
import numpy as np
import pytest
from sqlalchemy import select

from daemon.analysis.result import Analysis
from daemon.analysis.rows import pack
from daemon.demo.lesions import with_lesions
from daemon.demo.visits import DISC, FOVEA
from daemon.demo.warp import narrow
from daemon.exceptions import Problem
from daemon.review import trace
from daemon.trends.trend import read_trend
from daemon.verdicts.refresh import refresh_outdated
from db import worklist
from db.models import IS_CURRENT, Decision, Image, Patient, Run, StoredResult
from db.queues import reprocessing, runs
from db.terms import Priority
from pipeline.analyser import Analyser
from pipeline.photo import Photo
from pipeline.terms import Options
from tests.support.histories import add_image
from tests.support.photos import retina

analyser = cache(lambda: Analyser("cpu"))


@cache
def analysed(narrowing=0, lesions=0):
    pixels = narrow(with_lesions(retina(), FOVEA, lesions), DISC, FOVEA, narrowing)
    return analyser().analyse(
        [Photo(cv2.resize(pixels, (940, 940), interpolation=cv2.INTER_AREA), (940, 940))], Options()
    )[0]


def record(database, image_id, result):
    with database.write() as session:
        run_id = session.scalar(select(Run.id).where(Run.image_id == image_id, Run.finished_at.is_(None)))
        trace.keep_corrections(session, runs.record(session, {run_id: pack(Analysis(result), "one")}))
    refresh_outdated(database)


def visits(database):
    refresh_outdated(database)
    with database.read() as session:
        return read_trend(session, session.get_one(Patient, 1)).eyes["L"].visits


def correct(database, **points):
    with database.write() as session:
        return trace.correct_trace(session, session.get_one(Image, 1), "Ann", **points).id


def test_a_correction_holds_through_reprocessing_until_it_is_undone(database):
    for year, narrowing in ((2024, 0), (2025, 8)):
        record(database, add_image(database, day=f"{year}-01-01"), analysed(narrowing))
    before = visits(database)
    decision = correct(database, disc=(analysed().disc + np.array([12, 0])).tolist())
    after = visits(database)
    assert abs(after[0].angle_deg - before[0].angle_deg) > 2 and after[0].verification == "Ann corrected the trace."
    assert (after[1].change, after[1].change_deg) == ("narrowed", pytest.approx(-8, abs=2))
    reprocessing.queue(database, reprocessing.Selection(), Priority.BACKLOG)
    record(database, 1, analysed())
    assert [each.angle_deg for each in visits(database)] == [each.angle_deg for each in after]
    with database.write() as session:
        assert trace.machine_result(session, 1).angle_deg == analysed().openness.angle_deg
        trace.undo(session, session.get_one(Decision, decision), "Ann")
    assert visits(database) == before


def test_a_moved_fovea_moves_the_numbers_and_a_senseless_one_changes_nothing(database):
    record(database, add_image(database), result := analysed(0, 30))
    for points, why in [
        ({"fovea": [5000, 1]}, "outside"),
        ({"fovea": result.disc + 3}, "close"),
        ({}, "Mark"),
        ({"other_branch": ["inferior"]}, "no other branch"),
    ]:
        with pytest.raises(Problem, match=why):
            correct(database, **points)
    exudate = min(
        np.concatenate(result.retinopathy.regions["hard_exudate"].outlines), key=lambda at: np.hypot(*at - result.fovea)
    )
    correct(database, fovea=exudate.tolist())
    with database.read() as session:
        row = session.scalars(select(StoredResult).where(IS_CURRENT)).one()
        distance = next(each.fovea_distance_d for each in row.lesions if each.region == "hard_exudate")
    assert (row.corrected, row.fovea_x, distance) == (True, pytest.approx(exudate[0]), pytest.approx(0, abs=0.01))
    assert (row.maculopathy, row.attention) == (True, "urgent") and row.angle_deg != result.openness.angle_deg


def test_new_lesions_are_counted_and_put_the_eye_on_the_worklist(database):
    for year, lesions in enumerate((0, 30, 30), 2023):
        record(database, add_image(database, day=f"{year}-01-01"), analysed(0, lesions))
    found = [(each.progressed, sum(part.new_count or 0 for part in each.regions.values())) for each in visits(database)]
    assert found == [(None, 0), (True, pytest.approx(55, abs=35)), (False, 0)]
    with database.read() as session:
        (item,) = worklist.items(session, worklist.Filter(["progressed"]), 0, 10)
    assert item.image_id == 2 and "haemorrhages" in item.reason

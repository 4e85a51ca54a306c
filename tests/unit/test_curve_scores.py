from dataclasses import astuple

import cv2
import numpy as np
import pytest

from benchmarks.arcade import row
from benchmarks.curve_scores import CurveScores, disc_is_on_left, score_curve
from pipeline import geometry
from tests.support.arcades import parabolic_eye


def score(*lines, disc_on_left=True):
    tracing = np.zeros((100, 200), bool)
    tracing[50] = True
    return score_curve([np.array(line, float) for line in lines], tracing, disc_on_left)


def test_the_tracing_itself_scores_perfectly():
    assert astuple(score([[0, 50], [199, 50]])) == pytest.approx((0, 0, 0, 1, 1, 1))


def test_an_offset_shows_in_every_distance():
    assert astuple(score([[0, 54], [199, 54]])) == pytest.approx((4, 4, 4, 0, 0, 0.495), abs=1e-3)


def test_a_short_curve_pays_only_in_reverse_distance_and_recall():
    assert astuple(score([[0, 50], [49, 50]])) == pytest.approx((0, 0, 12.75, 1, 0.5, 0.75))


def test_only_the_discs_half_counts():
    lines = [[0, 50], [99, 50]], [[100, 70], [199, 70]]
    assert (score(*lines).hausdorff, score(*lines, disc_on_left=False).hausdorff) == (0, 20)
    assert score(lines[1]) is None


@pytest.mark.parametrize("left", [True, False])
def test_the_tracing_tells_the_discs_side(left):
    affine = geometry.similarity(np.zeros(2), np.array([60 if left else 340, 200]), 150, 0.15, mirror=not left)
    veins = [vein.astype(np.int32) for vein in parabolic_eye(0.2, 0.05, affine, reach=1.8)[2:]]
    assert disc_is_on_left(cv2.polylines(np.zeros((400, 400), np.uint8), veins, False, 1, 4) > 0) == left


def test_a_row_averages_the_scored_photos_and_counts_the_refused():
    scores = [CurveScores(1, 2, 3, 0.1, 0.2, 0.3), None, CurveScores(3, 4, 5, 0.3, 0.4, 0.5)]
    assert row("Ours", scores, 0.25) == "| Ours | 2 | 1 | 2.00 | 3.00 | 4.00 | 0.200 | 0.300 | 0.400 | 0.25 |"

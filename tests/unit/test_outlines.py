import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import geometry
from pipeline.retinopathy.evidence import Growth, grow
from pipeline.retinopathy.outlines import Ruler, outline
from pipeline.terms import Region


def ruler(size, spacing=None, disc=None, fovea=None):
    return Ruler(geometry.resizing((100, 100), size), size, size[0] * size[1], spacing, disc, fovea)


def disc_mask(centre, radius):
    return cv2.circle(np.zeros((100, 100), np.uint8), centre, radius, 1, -1).view(bool)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(70, 400))
def test_the_outlines_redraw_exactly_the_area_that_is_reported(seed, side):
    mask = cv2.GaussianBlur(np.random.default_rng(seed).random((100, 100)), (0, 0), 1.5) > 0.52
    lesions = outline(Region.HAEMORRHAGE, mask, ruler((side, side)))
    assert lesions.mask((side, side)).sum() == lesions.area_px
    assert lesions.field_share == pytest.approx(mask.mean(), rel=0.12)


def test_a_round_zone_has_a_circles_measures():
    zone = outline(Region.FAZ, disc_mask((50, 50), 30), ruler((300, 300), np.array([0.01, 0.01])))
    radius = np.sqrt(zone.area_px / np.pi)
    assert zone.count == 1 and radius == pytest.approx(90, abs=1)
    assert zone.perimeter_px == pytest.approx(2 * np.pi * radius, rel=0.015)
    assert zone.perimeter_mm == pytest.approx(zone.perimeter_px / 100)
    assert zone.area_mm2 == pytest.approx(zone.area_px / 1e4)
    assert 0.97 < zone.circularity <= 1


@pytest.mark.parametrize(("fovea_x", "distance"), [(60, 0.6), (20, 0)])
def test_an_exudates_distance_to_the_fovea(fovea_x, distance):
    fovea = np.array([fovea_x, 50.0])
    exudate = outline(Region.HARD_EXUDATE, disc_mask((20, 50), 10), ruler((100, 100), None, fovea - [0, 50], fovea))
    assert exudate.fovea_distance_d == pytest.approx(distance)
    assert exudate.fovea_distance_mm is None and exudate.area_mm2 is None


def test_weak_evidence_joins_a_seed_but_makes_no_region_alone():
    evidence = np.full((100, 100), -5, np.float32)
    evidence[disc_mask((25, 50), 10) | disc_mask((75, 50), 10)] = 0.5
    evidence[disc_mask((25, 50), 3)] = 9
    allowed = np.ones((100, 100), bool)
    allowed[:45] = False
    assert (grow(evidence, Growth(seed=2, floor=0), allowed) == disc_mask((25, 50), 10) & allowed).all()

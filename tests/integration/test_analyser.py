"""The shipped weights on scikit-image's photo of a healthy left eye, and on pictures made from it."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from skimage import data

from benchmarks.robustness import turned
from daemon.analysis.result_json import to_json
from daemon.demo.lesions import with_lesions
from daemon.demo.visits import FOVEA
from daemon.demo.warp import narrow
from pipeline import geometry
from pipeline.analyser import Analyser
from pipeline.comparison import compare
from pipeline.networks.designs import LESIONS
from pipeline.photo import Photo
from pipeline.results import Retinopathy
from pipeline.terms import Eye, Kind, Method, Options, Region, Status
from training import augment
from training.counter_examples import as_angiogram, drawn_outer_eye

RETINA = cv2.resize(data.retina(), (706, 706), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="module")
def analyser():
    return Analyser("cpu")


@pytest.fixture(scope="module")
def analyse(analyser):
    def run(pixels, method=Method.DEFAULT, size=None, **header):
        return analyser.analyse([Photo(pixels, size or geometry.size_of(pixels), **header)], Options(method))[0]

    return run


@pytest.fixture(scope="module")
def plain(analyse):
    return analyse(RETINA)


def test_new_lesions_are_read_against_the_earlier_anatomy(analyser, monkeypatch):
    pictures = with_lesions(data.retina(), FOVEA, 30), cv2.GaussianBlur(RETINA, (0, 0), 7)
    photos = [Photo(each, geometry.size_of(each)) for each in pictures]
    whole, segment, run = analyser.analyse(photos, Options()), analyser.networks.segment, []
    assert whole[0].retinopathy.suspected and whole[1].survey["hazy"]
    stale = {"retinopathy": Retinopathy(True, 1.0, {}, 4), "attention": None, "macula_readable": False}
    earlier = [replace(each, survey=json.loads(json.dumps(each.survey)), **stale) for each in whole]
    monkeypatch.setattr(analyser.networks, "segment", lambda *given: run.append(given[0]) or segment(*given))
    again = analyser.analyse([replace(p, earlier=e) for p, e in zip(photos, earlier, strict=True)], Options())
    assert run == [LESIONS]
    for result, expected in zip(again, whole, strict=True):
        assert to_json(replace(result, seconds={})) == to_json(replace(expected, seconds={}))
        assert result.signature == expected.signature


def test_a_healthy_left_eye(plain):
    assert (plain.status, plain.kind, plain.eye) == (Status.MEASURED, Kind.COLOUR, Eye.LEFT)
    assert (plain.view, plain.uncertain_veins, plain.single_vein) == ("macula", (), None)
    assert plain.disc == pytest.approx([105, 325], abs=8)
    assert plain.fovea == pytest.approx([353, 352], abs=8)
    assert plain.openness.angle_deg == pytest.approx(138.5, abs=1)
    assert plain.arcade.superior_crossing[1] < plain.disc[1] < plain.arcade.inferior_crossing[1]
    assert set(plain.arcade.models) == {"spline", "jacobi", "parabola", "dual_parabola"}
    assert plain.retinopathy.suspected is False


def with_text(pixels):
    pixels = pixels.copy()
    for row in (30, 60, 690):
        cv2.putText(pixels, "DOE^JANE OS 2025-01-01", (5, row), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 2)
    return pixels


@pytest.mark.parametrize(
    "change",
    [
        lambda p: cv2.flip(p, 1),
        lambda p: cv2.resize(p, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA),
        lambda p: cv2.resize(p, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC),
        lambda p: turned(p, 10),
        lambda p: turned(p, -10),
        lambda p: p // 3,
        lambda p: np.pad(p, ((0, 90), (200, 30), (0, 0))),
        with_text,
    ],
    ids=["mirrored", "smaller", "larger", "turned", "turned back", "dark", "off centre", "burned-in text"],
)
def test_the_angle_survives(analyse, plain, change):
    assert analyse(change(RETINA)).openness.angle_deg == pytest.approx(plain.openness.angle_deg, abs=1.5)


def test_a_reduced_decode_is_reported_in_the_pixels_of_the_original(analyse, plain):
    result = analyse(RETINA, size=(1412, 1412))
    assert result.disc == pytest.approx(2 * plain.disc + 0.5)
    assert result.arcade.superior == pytest.approx(2 * plain.arcade.superior + 0.5)


def test_a_result_does_not_depend_on_its_batch(analyser, plain):
    others = [data.chelsea(), np.zeros((8, 8, 3), np.uint8), RETINA, cv2.flip(RETINA, 1)]
    results = analyser.analyse([Photo(p, geometry.size_of(p)) for p in others], Options())
    assert [r.eye for r in results] == [None, None, Eye.LEFT, Eye.RIGHT]
    assert results[2].openness == plain.openness
    assert results[2].retinopathy.score == plain.retinopathy.score


def test_a_narrowing_is_measured_and_still_the_same_eye(analyse, plain):
    narrowed = analyse(narrow(RETINA, plain.disc, plain.fovea, 8))
    assert narrowed.openness.angle_deg - plain.openness.angle_deg == pytest.approx(-8, abs=1.5)
    assert compare(plain.signature, narrowed.signature).change_deg == pytest.approx(-8, abs=0.8)
    assert compare(plain.signature, analyse(cv2.flip(RETINA, 0)).signature).same_eye is False


@pytest.mark.parametrize("size", [(706, 794), (706, 660), (1060, 706)])
def test_a_picture_resized_without_its_aspect_is_restored(analyse, plain, size):
    result = analyse(cv2.resize(RETINA, size, interpolation=cv2.INTER_CUBIC))
    assert result.openness.angle_deg == pytest.approx(plain.openness.angle_deg, abs=1)
    assert result.fovea == pytest.approx(plain.fovea * size / 706, abs=4)
    assert compare(plain.signature, result.signature).change_deg == pytest.approx(0, abs=0.5)


def test_a_signature_of_the_first_version_still_compares(analyse, plain):
    stored = (Path(__file__).parents[1] / "data/signature_version_1.npz").read_bytes()
    narrowed = analyse(narrow(RETINA, plain.disc, plain.fovea, 6)).signature
    assert compare(stored, plain.signature).change_deg == pytest.approx(0, abs=0.3)
    assert compare(stored, narrowed).change_deg == pytest.approx(-6, abs=0.8)
    assert compare(narrowed, stored).change_deg == pytest.approx(6, abs=0.8)


def test_a_wide_field_gets_a_closer_look(analyse, plain):
    inner = cv2.erode(np.uint8(RETINA.max(axis=2) > 40), np.ones((31, 31), np.uint8))
    weight = np.pad(cv2.GaussianBlur(np.float32(inner), (0, 0), 6), 450)[..., None]
    periphery = cv2.circle(np.zeros((1606, 1606, 3), np.uint8), (803, 803), 790, (190, 75, 50), -1)
    result = analyse(np.uint8(np.pad(RETINA, ((450, 450), (450, 450), (0, 0))) * weight + periphery * (1 - weight)))
    assert result.fovea == pytest.approx(plain.fovea + 450, abs=6)


def test_a_fovea_far_outside_the_photo_sets_no_circle(analyse):
    shifted = cv2.warpAffine(RETINA, np.float32([[1, 0, 420], [0, 1, 0]]), (706, 706), borderMode=cv2.BORDER_REPLICATE)
    result = analyse(np.where(RETINA.max(axis=2, keepdims=True) > 20, shifted.clip((90, 35, 20)), 0).astype(np.uint8))
    assert (result.openness, result.single_vein, result.fovea) == (None, None, None)


def test_a_hidden_vein_leaves_a_half_angle_and_a_half_change(analyse, plain):
    cover = cv2.GaussianBlur(cv2.circle(np.zeros((706, 706)), (190, 150), 135, 1, -1), (0, 0), 5)[..., None]
    cover *= RETINA.max(axis=2, keepdims=True) > 20
    result = analyse(np.uint8(RETINA * (1 - cover) + cover * [150, 60, 40]))
    assert (result.openness, result.single_vein.vein) == (None, "inferior")
    assert result.single_vein.angle_deg == pytest.approx(plain.openness.inferior_angle_deg, abs=2)
    assert compare(plain.signature, result.signature).inferior_change_deg == pytest.approx(0, abs=0.7)


def test_a_hidden_fovea_is_estimated_and_says_so(analyse, plain):
    shadow = augment.blob(RETINA.shape, plain.fovea + np.array([25, 15]), np.array([130, 150]), 3)
    result = analyse(np.uint8(RETINA * (1 - 0.97 * shadow[..., None])))
    assert (plain.fovea_estimated, result.fovea_estimated) == (False, True)
    assert result.fovea == pytest.approx(plain.fovea, abs=35)


def test_a_header_that_contradicts_the_picture_is_not_settled(analyse, plain):
    result = analyse(RETINA, eye=Eye.RIGHT)
    assert (result.status, result.eye, result.openness) == (Status.UNGRADABLE, None, None)
    assert "header says right" in result.reason
    assert compare(plain.signature, result.signature).same_eye


def test_a_montage_gets_lesions_but_no_angle_and_no_millimetres(analyse):
    result = analyse(RETINA, distortion="A montage.", pixel_spacing_mm=(0.02, 0.02))
    assert (result.reason, result.openness) == ("A montage.", None)
    assert result.retinopathy.regions[Region.HARD_EXUDATE].area_mm2 is None


@pytest.mark.parametrize(("spacing", "believed"), [(0.02, True), (0.5, False), (0.001, False)])
def test_millimetres_need_a_plausible_spacing(analyse, spacing, believed):
    lesions = analyse(RETINA, pixel_spacing_mm=(spacing, spacing)).retinopathy.regions[Region.HAEMORRHAGE]
    assert (lesions.area_mm2 is not None) == believed


@pytest.mark.parametrize(
    "pixels",
    [
        data.chelsea(),
        data.rocket(),
        np.zeros((500, 500, 3), np.uint8),
        np.full((500, 500, 3), 255, np.uint8),
        np.random.default_rng(0).integers(0, 256, (500, 500, 3), np.uint8),
        cv2.convertScaleAbs(drawn_outer_eye(np.random.default_rng(5), 512), alpha=255),
        cv2.GaussianBlur(RETINA, (0, 0), 9),
        np.dstack([RETINA[..., 1]] * 3),
        RETINA[..., ::-1].copy(),
        RETINA[:, 250:].copy(),
        cv2.rotate(RETINA, cv2.ROTATE_90_CLOCKWISE),
        np.ones((1, 5000, 3), np.uint8),
    ],
    ids=[
        "cat",
        "rocket",
        "black",
        "white",
        "noise",
        "outer eye",
        "blurred",
        "red-free",
        "swapped",
        "no disc",
        "on its side",
        "a line",
    ],
)
def test_no_angle_and_a_reason(analyse, pixels):
    result = analyse(pixels)
    assert result.status in (Status.UNGRADABLE, Status.UNSUPPORTED)
    assert result.reason and result.openness is None and result.arcade is None


def test_drawn_exudates_are_outlined(analyse):
    pixels, truth = cv2.resize(data.retina(), (1024, 1024), interpolation=cv2.INTER_AREA), np.zeros((1024, 1024), "f4")
    for x, y in np.random.default_rng(0).normal([640, 520], 30, (40, 2)).astype(int).tolist():
        cv2.circle(truth, (x, y), 3, 1, -1)
    pixels = (pixels + cv2.GaussianBlur(truth, (0, 0), 1)[..., None] * [35, 70, 20]).clip(0, 255).astype(np.uint8)
    found = analyse(pixels).retinopathy
    mask = found.regions[Region.HARD_EXUDATE].mask((1024, 1024))
    assert 2 * (mask * truth).sum() / (mask.sum() + truth.sum()) > 0.6
    assert found.suspected


def test_an_angiogram_gets_its_own_classes_and_no_arcade(analyse):
    small = cv2.resize(RETINA, (400, 400), interpolation=cv2.INTER_AREA)
    result = analyse(cv2.convertScaleAbs(as_angiogram(np.random.default_rng(0), augment.as_float(small)), alpha=255))
    assert (result.status, result.kind, result.arcade) == (Status.MEASURED, Kind.FA, None)
    assert set(result.retinopathy.regions) == {Region.NONPERFUSION, Region.HYPERFLUORESCENCE, Region.FAZ}
    assert result.retinopathy.regions[Region.FAZ].mask((400, 400))[199, 200]


@pytest.mark.parametrize("shadow", [0, 55])
def test_the_avascular_zone_of_a_drawn_scan(analyse, shadow):
    speckle = cv2.GaussianBlur(np.random.default_rng(0).normal(110, 170, (400, 400)), (0, 0), 1)
    zone = cv2.ellipse(np.zeros((400, 400), np.uint8), (210, 190), (50, 40), 20, 0, 360, 1, -1) > 0
    dark = cv2.circle(zone.astype(np.uint8), (85, 310), shadow, 1, -1)
    scan = np.dstack([(speckle * np.where(dark, 0.12, 1)).clip(0, 255).astype(np.uint8)] * 3)
    result = analyse(scan, kind=Kind.OCTA)
    mask = result.retinopathy.regions[Region.FAZ].mask((400, 400))
    assert 2 * (mask & zone).sum() / (mask.sum() + zone.sum()) > 0.88


@pytest.mark.parametrize("method", [Method.SPLINE, Method.JACOBI])
def test_a_paper_as_published_gives_its_own_curve(analyse, plain, method):
    result = analyse(RETINA, method)
    assert set(result.arcade.models) == {method.value}
    assert result.openness.angle_deg == pytest.approx(plain.openness.angle_deg, abs=30)


def test_region_growing_as_published_draws_and_leaves_the_score(analyse, plain):
    found = analyse(RETINA, Method.REGION_GROWING).retinopathy
    assert set(found.regions) == {Region.HARD_EXUDATE} and found.score == plain.retinopathy.score

"""The shipped weights on disease, artefacts and strangers, drawn onto scikit-image's photo of a healthy eye."""

import cv2
import numpy as np
import pytest
from skimage import data

from daemon.demo.lesions import with_lesions
from pipeline import geometry
from pipeline.analyser import Analyser
from pipeline.photo import Photo
from pipeline.terms import Eye, Options, Region
from training import augment, strangers
from training.drawn_angiograms import drawn_scan

RETINA = data.retina()
FOVEA = np.array([706, 704])
FIELD = RETINA.max(axis=2, keepdims=True) > 20


@pytest.fixture(scope="module")
def analyse():
    analyser = Analyser("cpu")

    def run(pixels, side=760, **header):
        pixels = cv2.resize(np.uint8(pixels), (side, side), interpolation=cv2.INTER_AREA)
        return analyser.analyse([Photo(pixels, geometry.size_of(pixels), **header)], Options())[0]

    return run


def spots(centres, radius, gains):
    cover = np.zeros(RETINA.shape[:2], np.float32)
    for centre in np.int32(centres).tolist():
        cv2.circle(cover, centre, radius, 1, -1)
    return (RETINA * (1 + cv2.GaussianBlur(cover, (0, 0), 1.5)[..., None] * (np.array(gains) - 1))).clip(0, 255)


def test_a_healthy_eye_is_cleared(analyse):
    result = analyse(RETINA)
    assert (result.attention, result.macula_readable) == ("none", True)
    assert (result.retinopathy.grade, result.retinopathy.maculopathy) == (0, False)
    assert result.quality > 0.5


def test_the_noise_of_an_underexposed_shot_is_no_disease(analyse):
    dark = cv2.imdecode(cv2.imencode(".jpg", RETINA // 12)[1], cv2.IMREAD_COLOR)
    result = analyse(dark, side=1411)
    assert (result.attention, result.retinopathy) == ("retake", None) and "too dark" in result.attention_reason


def test_more_disease_scores_higher_and_a_disputed_side_hides_none(analyse):
    some, much = (analyse(with_lesions(RETINA, FOVEA, count), eye=Eye.RIGHT) for count in (4, 40))
    assert 0.5 < some.retinopathy.score < much.retinopathy.score
    assert (much.status, much.attention) == ("ungradable", "urgent") and "haemorrhages" in much.attention_reason


@pytest.mark.parametrize(("offset", "attention"), [(90, "urgent"), (400, "review")])
def test_exudate_is_urgent_only_at_the_fovea(analyse, offset, attention):
    ring = np.random.default_rng(0).normal(FOVEA + np.array([offset, 0]), 35, (30, 2))
    result = analyse(spots(ring, 5, (1.2, 1.8, 1.3)))
    assert (result.attention, result.retinopathy.maculopathy) == (attention, attention == "urgent")


@pytest.mark.parametrize(("gains", "is_blood"), [((0.95, 0.7, 0.8), True), ((0.78, 0.78, 0.78), False)])
def test_red_specks_are_lesions_and_grey_ones_are_dust(analyse, gains, is_blood):
    found = analyse(spots(np.random.default_rng(1).uniform(350, 1050, (30, 2)), 4, gains)).retinopathy
    count = found.regions[Region.MICROANEURYSM].count + found.regions[Region.HAEMORRHAGE].count
    assert found.suspected is is_blood and (count > 15 if is_blood else count < 4)


def test_a_shadow_over_the_macula_is_a_retake_and_no_bleed(analyse):
    result = analyse(RETINA * (1 - 0.93 * augment.blob(RETINA.shape, FOVEA, np.array([300, 340]), 2)[..., None]))
    assert (result.attention, result.macula_readable, result.retinopathy.maculopathy) == ("retake", False, None)
    assert result.retinopathy.regions[Region.HAEMORRHAGE].field_share < 0.001


def test_a_photo_too_small_to_show_disease_is_not_cleared(analyse):
    result = analyse(RETINA, side=300)
    assert result.attention == "retake" and "too few pixels" in result.attention_reason


@pytest.mark.parametrize("veil", [(90, 20, 10), (170, 130, 90)], ids=["blood", "haze"])
def test_a_hidden_retina_is_a_retake(analyse, veil):
    result = analyse((0.12 * cv2.blur(RETINA, (61, 61)) + 0.88 * np.array(veil)) * FIELD)
    assert (result.attention, result.openness) == ("retake", None)


def test_an_outer_eye_or_a_slide_gets_nothing(analyse):
    pictures = [picture for _, picture in strangers.outer_eyes(np.random.default_rng(0), 3)]
    for picture in (*pictures, data.immunohistochemistry()):
        result = analyse(picture, side=512)
        assert (result.status, result.attention, result.retinopathy) == ("unsupported", None, None)


def test_a_red_free_photo_in_green_is_not_taken_for_colour(analyse):
    assert analyse(RETINA[..., 1:2] * [0.33, 1, 0.33]).status == "unsupported"


def test_an_oct_angiogram_is_known_without_a_header(analyse):
    scan, zone = drawn_scan(np.random.default_rng(0), 304, 304)
    result = analyse(np.dstack([255 * scan] * 3), side=304)
    mask = result.retinopathy.regions[Region.FAZ].mask((304, 304))
    assert (result.kind, result.attention, result.retinopathy.grade) == ("octa", "none", None)
    assert 2 * (mask & zone).sum() / (mask.sum() + zone.sum()) > 0.88

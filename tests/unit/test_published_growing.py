import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.overlap import Overlap
from pipeline.papers.clusters import best_centres, fuzzy_centres
from pipeline.papers.genetic import Candidates, evolve
from pipeline.papers.region_growing import outline_as_published
from pipeline.terms import GrowthRule, Kind, Region

seeded = settings(derandomize=True, deadline=None, max_examples=15)


def spot(x, y, radius):
    return cv2.circle(np.zeros((256, 256), np.uint8), (x, y), radius, 1, -1) > 0


FIELD, DARK, BRIGHT, OTHER_BRIGHT = spot(128, 128, 125), spot(120, 130, 30), spot(190, 90, 12), spot(70, 70, 12)


def picture():
    grey = np.select([~FIELD, DARK, BRIGHT | OTHER_BRIGHT], [0, 30, 230], 120) + np.random.default_rng(0).normal(
        0, 4, FIELD.shape
    )
    return np.dstack([cv2.convertScaleAbs(grey * FIELD)] * 3)


def dice(found, truth):
    return Overlap.of(found, truth).measures()["dice"]


def test_clustering_the_histogram_equals_clustering_the_pixels():
    pixels = np.random.default_rng(0).normal(np.repeat(np.arange(6) * 40 + 25, 200), 6).astype(int)
    centres = np.linspace(10, 240, 6) + 0.1
    for _ in range(100):
        distances = np.abs(pixels - centres[:, None])
        membership = 1 / ((distances[:, None] / distances) ** 2).sum(axis=1)
        centres = (membership**2 @ pixels) / (membership**2).sum(axis=1)
    assert fuzzy_centres(np.bincount(pixels, minlength=256), 6) == pytest.approx(centres, abs=0.05)


@pytest.mark.parametrize("count", [6, 8, 10])
def test_the_number_of_clusters_follows_the_picture(count):
    peaks = np.linspace(20, 235, count)
    pixels = np.rint(np.random.default_rng(0).normal(np.repeat(peaks, 300), 2)).astype(int)
    assert best_centres(np.bincount(pixels, minlength=256)) == pytest.approx(peaks, abs=1)


def candidates_of(pixels, labels, clusters):
    areas = np.bincount(labels)[1:]
    return Candidates(np.bincount(pixels, minlength=256), areas, np.bincount(labels, pixels)[1:] / areas, clusters)


@seeded
@given(st.integers(0, 2**32))
def test_a_generation_is_scored_as_if_each_picture_were_painted(seed):
    rng = np.random.default_rng(seed)
    pixels, labels, clusters = rng.integers(256, size=300), rng.integers(5, size=300), np.array([0, -1, 0, -1])
    centres, chosen = np.sort(rng.uniform(0, 255, (3, 6))), rng.random((3, 4)) < 0.5
    expected = []
    for own_centres, own_choice in zip(centres, chosen, strict=True):
        clustered = own_centres[np.abs(pixels[:, None] - own_centres).argmin(axis=1)]
        taken = np.append(False, own_choice)[labels]
        segmented = np.where(taken, own_centres[clusters][labels - 1], pixels[~taken].mean())
        expected.append(((pixels - clustered) ** 2).sum() + ((pixels - segmented) ** 2).sum())
    assert candidates_of(pixels, labels, clusters).squared_errors(centres, chosen) == pytest.approx(expected)


def test_the_search_keeps_dark_regions_drops_ordinary_ones_and_improves_the_centres():
    areas = [5000] + [100] * 8
    pixels, labels = np.repeat([120] + [20, 110] * 4, areas), np.repeat(np.arange(9), areas)
    candidates = candidates_of(pixels, labels, np.zeros(8, int))
    centres, chosen = evolve(candidates, np.array([26.0, 110, 120]), np.full(8, 0.5), np.random.default_rng(0))
    assert chosen.tolist() == [True, False] * 4
    assert centres[0] == pytest.approx(20, abs=2)


@pytest.mark.parametrize("rule", GrowthRule)
@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (Kind.FA, {Region.NONPERFUSION: DARK, Region.HYPERFLUORESCENCE: BRIGHT | OTHER_BRIGHT}),
        (Kind.COLOUR, {Region.HARD_EXUDATE: BRIGHT | OTHER_BRIGHT}),
        (Kind.OCTA, {Region.FAZ: DARK}),
    ],
)
def test_each_kind_of_picture_gets_its_regions(kind, expected, rule):
    masks = outline_as_published(picture(), kind, FIELD, rule=rule)
    assert masks.keys() == expected.keys()
    assert min(dice(masks[region], expected[region]) for region in expected) > 0.88


def test_nothing_grows_on_anatomy():
    masks = outline_as_published(picture(), Kind.COLOUR, FIELD, anatomy=spot(70, 70, 15))
    assert dice(masks[Region.HARD_EXUDATE], BRIGHT) > 0.9


def test_given_seeds_replace_the_search():
    masks = outline_as_published(picture(), Kind.FA, FIELD, seeds=np.array([[190, 90], [0, 0], [900, 5]]))
    assert dice(masks[Region.HYPERFLUORESCENCE], BRIGHT) > 0.88
    assert not masks[Region.NONPERFUSION].any()


@pytest.mark.parametrize("kind", [Kind.FA, Kind.COLOUR, Kind.OCTA])
@pytest.mark.parametrize("field", [FIELD, np.zeros_like(FIELD)])
@pytest.mark.parametrize("level", [0, 90, 255])
def test_a_blank_picture_has_no_regions(kind, field, level):
    masks = outline_as_published(np.full((256, 256, 3), level, np.uint8), kind, field)
    assert not np.any(list(masks.values()))


def test_the_eight_measures_pool_over_a_set():
    found, truth = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [6, 4, 2, 8], axis=1).astype(bool)
    first = np.arange(20) % 3 == 0
    pooled = sum((Overlap.of(found, truth, part) for part in (first, ~first)), Overlap())
    assert list(pooled.measures().values()) == pytest.approx([6 / 8, 8 / 12, 0.6, 0.7, 4 / 12, 12 / 18, 0.5, 0.25])
    assert math.isnan(Overlap(rejections=5).measures()["dice"])

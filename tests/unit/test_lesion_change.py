"""Lesions drawn on a drawn eye, across views and visits."""

from functools import cache

import numpy as np
import pytest

from pipeline.comparison import compare
from pipeline.comparison.lesions import OutlinedPhoto, compare_lesions
from pipeline.terms import Region
from tests.support.drawn_eyes import SIZE, photographed, through_lens

MACULA, DISC = 1.0, 0.0
RING = np.exp(1j * np.linspace(0, 2 * np.pi, 12))
CENTRAL = [complex(x, y) for x in (0.2, 0.4, 0.6, 0.8) for y in (-0.5, -0.3, 0.1, 0.3, 0.5)]
NASAL, TEMPORAL = [-0.9, -0.8 + 0.3j], [1.8, 1.9 + 0.3j, 1.7 - 0.4j]


@cache
def signature(gaze, seed=1, hazy=False):
    photo = photographed(seed, gaze=gaze)
    if hazy:
        photo.vessels[:125] = photo.vessels[:125].clip(0, 1)
    return photo.to_bytes()


paired = cache(compare)


def photo(gaze, spots, region=Region.HAEMORRHAGE, radius=0.015, **eye):
    shown = [spot for spot in spots if abs(spot - gaze) < 1.3]
    outlines = {Region.HAEMORRHAGE: [], Region.MICROANEURYSM: [], Region.HARD_EXUDATE: []}
    outlines[region] = [np.int32(through_lens(spot + radius * RING, gaze)) for spot in shown]
    return OutlinedPhoto(signature(gaze, **eye), SIZE, outlines)


def change(earlier, later):
    pairs = {(i, j): paired(a.signature, b.signature) for i, a in enumerate(earlier) for j, b in enumerate(later)}
    return compare_lesions(earlier, later, pairs)


def counts(found, region=Region.HAEMORRHAGE):
    return found.classes[region].new_count, found.classes[region].gone_count


def test_what_only_one_view_shows_is_neither_new_nor_gone():
    spots = CENTRAL + NASAL + TEMPORAL
    found = change([photo(MACULA, spots)], [photo(DISC, spots)])
    assert (counts(found), found.classes[Region.HAEMORRHAGE].kept_count, found.progressed) == ((0, 0), 20, False)


def test_all_views_count_and_each_lesion_once():
    earlier, later = (
        [photo(gaze, spots) for gaze in (MACULA, DISC)] for spots in (CENTRAL[:2], CENTRAL[1:] + NASAL + TEMPORAL)
    )
    found = change(earlier, later)
    assert (counts(found), found.progressed) == ((23, 1), True)
    assert found.shared_area_d2 > 1.3 * change(earlier[:1], later[:1]).shared_area_d2
    assert (counts(change(later, earlier)), change(later, earlier).progressed) == ((1, 23), False)


@pytest.mark.parametrize(("region", "new"), [(Region.MICROANEURYSM, 0), (Region.HARD_EXUDATE, 20)])
def test_a_lesion_may_change_its_class_but_not_its_colour(region, new):
    assert counts(change([photo(MACULA, CENTRAL)], [photo(MACULA, CENTRAL, region)]), region) == (new, 0)


def test_nothing_is_new_where_the_earlier_photo_could_not_have_shown_it():
    above = [spot for spot in CENTRAL if spot.imag < 0]
    assert counts(change([photo(MACULA, [], hazy=True)], [photo(MACULA, [*above, 0.6 + 0.6j])])) == (1, 0)


@pytest.mark.parametrize(
    ("region", "before", "after", "progressed"),
    [
        (Region.HAEMORRHAGE, 0, 7, False),
        (Region.HAEMORRHAGE, 0, 8, True),
        (Region.HAEMORRHAGE, 10, 20, False),
        (Region.HARD_EXUDATE, 0, 20, False),
    ],
)
def test_progression_needs_more_than_repeat_photos_differ_by(region, before, after, progressed):
    earlier, later = ([photo(MACULA, CENTRAL[:count], region)] for count in (before, after))
    assert change(earlier, later).progressed == progressed


def test_another_eye_is_not_compared():
    assert change([photo(MACULA, [])], [photo(MACULA, CENTRAL, seed=2)]) is None

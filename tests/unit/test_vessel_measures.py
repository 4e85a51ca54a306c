"""The vessel measures, on drawn vessels of known size."""

import cv2
import numpy as np
import pytest

from benchmarks.vessels import maps_of_masks
from pipeline.vessels import frame, pattern
from pipeline.vessels.calibre import trunk_width
from pipeline.vessels.centre_lines import STEP, centre_lines
from pipeline.vessels.measure import measure_vessels

D, DISC, SIZE = 450, np.array([400.0, 600]), (1100, 1200)
TO_FRAME = frame.to_frame(DISC, DISC + np.array([D, 0]))
ARTERIES = {-100: 11, -65: 12, -25: 7, 15: 6, 55: 13, 90: 9}  # bearing in degrees: width in px
VEINS = {-82: 18, -45: 10, -5: 7, 35: 9, 72: 19, 104: 12}


def spokes(widths, wave=0.0, wavelength=90):
    """Each runs from the disc's rim outwards, as a sine of this amplitude in px."""
    canvas = np.zeros((2 * SIZE[1], 2 * SIZE[0]), np.uint8)
    along = np.arange(0.15 * D, 1.3 * D)
    course = along + 1j * wave * np.sin(2 * np.pi * along / wavelength)
    normal = 1j * np.gradient(course) / np.abs(np.gradient(course))
    for bearing, width in widths.items():
        half = (width / 2 - 0.25) * normal  # filling takes in the outline's own pixels
        outline = np.concatenate([course + half, (course - half)[::-1]]) * np.exp(1j * np.radians(bearing))
        corners = (np.column_stack([outline.real, outline.imag]) + DISC) * 2 + 0.5
        cv2.fillPoly(canvas, [np.rint(corners * 16).astype(np.int32)], 255, shift=4)
    return cv2.resize(canvas, SIZE, interpolation=cv2.INTER_AREA)


def measure(artery, vein, inside=None, blur=0.7, shown=None):
    """`shown` is the pair of masks that the photo has, where it differs from the maps."""
    inside = np.ones(frame.SIZE[::-1], bool) if inside is None else inside
    pale, dark = shown or (artery, vein)
    green = cv2.GaussianBlur((150 - 0.12 * pale - 0.2 * dark).astype(np.float32), (0, 0), blur)
    green = green * np.linspace(0.7, 1.1, SIZE[0]) + np.random.default_rng(0).normal(0, 1, green.shape)
    maps = maps_of_masks(artery, vein, np.maximum(artery, vein), inside, TO_FRAME)
    return measure_vessels(maps, cv2.merge([green.astype(np.uint8)] * 3), TO_FRAME)


@pytest.fixture(scope="module")
def straight():
    return spokes(ARTERIES), spokes(VEINS)


def test_knudtsons_formula_joins_the_widest_with_the_narrowest():
    first, second, third = (0.88 * np.hypot(*pair) for pair in ((100, 50), (90, 60), (80, 70)))
    by_hand = 0.88 * np.hypot(0.88 * np.hypot(first, third), second)
    assert trunk_width([60, 100, 5, 80, 50, 90, 70], 0.88) == pytest.approx(by_hand)
    assert trunk_width([100, 90, 80], 0.88) == pytest.approx(trunk_width([100, 90, 80, 1, 1, 1], 0.88), rel=1e-3)


@pytest.mark.parametrize("blur", [0.7, 3])
def test_the_equivalents_are_those_of_the_drawn_widths_whatever_the_focus(straight, blur):
    crae, crve = trunk_width([*ARTERIES.values()], 0.88) / D, trunk_width([*VEINS.values()], 0.95) / D
    found = measure(*straight, blur=blur)
    assert (found.crae_d, found.crve_d, found.avr) == pytest.approx((crae, crve, crae / crve), rel=0.03)


def test_widths_follow_the_photos_own_pixels(straight):
    narrowed = spokes({bearing: 0.85 * width for bearing, width in ARTERIES.items()})
    before, after = measure(*straight), measure(*straight, shown=(narrowed, straight[1]))
    assert after.crae_d / before.crae_d == pytest.approx(0.85, abs=0.05)
    assert after.crve_d == pytest.approx(before.crve_d, rel=0.02)


def test_density_is_the_share_that_is_drawn():
    stripes = np.zeros(SIZE[::-1], np.uint8)
    stripes[np.arange(SIZE[1]) % 60 < 9] = 255
    assert measure(stripes, np.zeros_like(stripes)).density == pytest.approx(9 / 60, rel=0.02)


def test_a_line_has_one_dimension_and_a_fine_mesh_two():
    line, mesh = np.zeros((2, *frame.SIZE[::-1]), np.float32)
    line[200:204] = mesh[np.arange(len(mesh)) % 8 < 4] = 1
    middle = np.zeros_like(line)
    middle[100:380, 60:230] = 1
    found = [pattern.fractal_dimension([centre_lines(each, each)], middle) for each in (line, mesh)]
    assert found == pytest.approx([1, 2], abs=0.03)


def test_sierpinskis_triangle_has_its_known_dimension():
    rows, columns = np.indices((256, 256))
    triangle = np.pad((rows & columns == 0).astype(np.float32), 64)
    assert pattern.box_dimension(triangle, np.ones_like(triangle), pattern.BOXES // 2) == pytest.approx(
        np.log2(3), abs=0.08
    )


@pytest.mark.parametrize("wave", [4, 8, 14])
def test_tortuosity_is_the_drawn_length_over_the_straight_distance(wave, straight):
    along = np.arange(0, 900, 0.1)
    course = along + 1j * wave * np.sin(2 * np.pi * along / 90)
    lengths = np.concatenate([[0], np.cumsum(np.abs(np.diff(course)))])
    stretch = pattern.STRETCH * STEP * D / frame.D
    chords = np.abs(np.interp(lengths[:4500] + stretch, lengths, course) - course[:4500])
    found = measure(spokes(ARTERIES, wave), straight[1])
    assert found.artery_tortuosity - 1 == pytest.approx(np.mean(stretch / chords) - 1, rel=0.25)
    assert found.vein_tortuosity == pytest.approx(1, abs=0.001)


def test_a_vessel_stays_one_line_under_a_crossing_and_a_loop_ends():
    artery, vein = np.zeros((2, *frame.SIZE[::-1]), np.float32)
    cv2.line(artery, (20, 100), (270, 200), 1, 3)
    cv2.line(vein, (200, 60), (150, 310), 1, 5)
    cv2.circle(vein, (220, 370), 40, 1, 3)
    vessels = np.maximum(artery, vein)
    arteries, veins = centre_lines(vessels - vein, vessels), centre_lines(vein, vessels)
    assert set(arteries.numbers) == {0}
    assert np.ptp(arteries.points, axis=0) == pytest.approx([250, 100], abs=6)
    assert sorted(np.bincount(veins.numbers) * STEP) == pytest.approx([251, 259], abs=10)


def test_each_measure_is_given_where_its_own_region_is_in_the_photo(straight):
    whole = measure(*straight)
    rows, columns = (np.indices(frame.SIZE[::-1]) - frame.DISC[::-1, None, None]) / frame.D
    no_macula = measure(*straight, inside=np.hypot(rows, columns) < 0.62)
    assert (no_macula.crae_d, no_macula.density) == (pytest.approx(whole.crae_d, rel=0.01), None)
    half_a_disc = measure(*straight, inside=columns > -0.05)
    assert (half_a_disc.crae_d, half_a_disc.avr) == (None, None)
    assert half_a_disc.density == pytest.approx(whole.density, rel=0.05)
    assert measure(*straight, inside=rows > 0) is None


def test_a_hidden_trunk_or_a_shadow_gives_no_measure_rather_than_a_low_one(straight):
    upper_arteries = spokes({bearing: width for bearing, width in ARTERIES.items() if bearing < 0})
    found = measure(upper_arteries, straight[1])
    assert (found.crae_d, found.avr) == (None, None) and found.crve_d and found.density
    assert measure(upper_arteries, spokes({-82: 18, -45: 10})) is None
    maps = maps_of_masks(*straight, np.maximum(*straight), np.ones(frame.SIZE[::-1], bool), TO_FRAME)
    maps.green[:, 185:] = 5
    shaded = measure_vessels(maps, 200 - straight[1] // 4, TO_FRAME)
    assert shaded.crve_d and (shaded.density, shaded.fractal_dimension) == (None, None)


def test_a_bare_retina_has_no_measure():
    assert measure(*np.zeros((2, *SIZE[::-1]), np.uint8)) is None

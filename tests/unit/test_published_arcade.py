import cv2
import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from pipeline import geometry
from pipeline.field import find_field
from pipeline.papers.arcade import PublishedArcade, draw_splines, vessel_weights
from pipeline.papers.matched_filter import MatchedFilter, templates
from pipeline.papers.unet import UNet
from pipeline.terms import Method
from tests.support.arcades import parabolic_eye

PAPERS = [Method.SPLINE, Method.JACOBI]


@pytest.fixture(scope="module")
def papers():
    return PublishedArcade(torch.device("cpu"))


def drawn_eye(lines):
    shade = np.ones((600, 600), np.float32)
    for line, width, darkness in lines:
        cv2.polylines(shade, [np.rint(line).astype(np.int32)], False, 1 - darkness, width)
    field = cv2.circle(np.zeros_like(shade), (300, 300), 270, 1, -1)
    return np.uint8((cv2.GaussianBlur(shade, (0, 0), 1.2) * field)[..., None] * [200, 110, 60])


@pytest.mark.parametrize("method", PAPERS)
def test_each_paper_finds_the_thick_arcade_in_a_reduced_picture(papers, method):
    affine = geometry.similarity(np.zeros(2), np.array([100, 300]), 200)
    veins, twigs = parabolic_eye(0.17, 0.17, affine)[2:], parabolic_eye(0.02, 0.02, affine)[2:]
    pixels = drawn_eye([(twig, 1, 0.2) for twig in twigs] + [(vein, 6, 0.35) for vein in veins])
    curve = papers.fit(method, pixels, find_field(pixels), (1200, 1200)).curve / 2
    assert KDTree(np.vstack(veins)).query(curve)[0].mean() < 8
    assert np.ptp(curve[:, 1]) > 300


@pytest.mark.parametrize("method", PAPERS)
def test_a_field_without_vessels_has_no_curve(papers, method):
    pixels = drawn_eye([])
    assert papers.fit(method, pixels, find_field(pixels), (600, 600)) is None


def test_the_papers_spline_passes_its_knots_smoothly_and_starts_with_no_slope():
    knots = np.array([[300.0, 20], [180, 90], [100, 260], [150, 400], [330, 500]])
    curve = draw_splines(knots[None], 4000)[0]
    slopes = np.diff(curve[:, 0]) / np.diff(curve[:, 1])
    assert curve[::1000] == pytest.approx(knots)
    assert slopes[0] == pytest.approx(0, abs=0.01) and np.abs(np.diff(slopes)).max() < 0.01
    assert np.diff(slopes[1000:2000], 2) == pytest.approx(0, abs=1e-9)


def test_thick_and_dark_vessels_weigh_most():
    vessels, grey = np.zeros((20, 20), bool), np.full((20, 20), 0.6, np.float32)
    vessels[:, [1, 3, 8, 9, 10]] = True
    grey[:, [3, 9]] = 0.2
    assert vessel_weights(vessels, grey)[10, [0, 1, 3, 9]] == pytest.approx([0, 0, 0.5, 1], abs=1e-4)


def test_matched_filters_ignore_brightness_and_answer_a_vessel_at_any_heading():
    assert templates().sum(axis=(2, 3)) == pytest.approx(0, abs=1e-5)
    grey = np.full((120, 120), 0.6, np.float32)
    y, x = np.mgrid[:120, :120]
    radius = np.hypot(x - 60, y - 60)
    grey -= 0.2 * np.exp(-((radius - 40) ** 2) / 8)
    responses = MatchedFilter().responses(torch.from_numpy(grey)[None, None])[0].numpy()
    on_ring = responses[np.abs(radius - 40) < 0.3]
    assert on_ring.min() > 0.9 * on_ring.max() > 100 * np.abs(responses[radius < 20]).max()


def test_the_unet_has_the_papers_widths():
    widths = [layer.in_channels for layer in UNet().modules() if isinstance(layer, torch.nn.Conv2d)]
    assert widths == [1, 32, 32, 64, 64, 128, 128 + 64, 64, 64 + 32, 32, 32]

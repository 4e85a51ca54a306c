"""Rules that read the networks' evidence over more than they see at once."""

import cv2
import numpy as np
import pytest

from pipeline.retinopathy.evidence import GROWTH, grow, with_confluence
from pipeline.retinopathy.shadows import shadows_among
from pipeline.terms import Region


@pytest.mark.parametrize(("side", "found"), [(240, True), (30, False)])
def test_doubtful_nonperfusion_counts_only_where_it_is_wide(side, found):
    evidence, inside = np.full((512, 512), -9, np.float32), np.ones((512, 512), bool)
    evidence[100 : 100 + side, 100 : 100 + side] = -2
    mask = grow(with_confluence(evidence, inside), GROWTH[Region.NONPERFUSION], inside)
    assert (mask.sum() > 0.7 * side**2) == found and not mask[evidence < -2].any()


@pytest.mark.parametrize(("softness", "is_shadow"), [(1.5, False), (80, True)])
def test_a_dark_patch_is_blood_only_if_it_has_an_edge(softness, is_shadow):
    patch = cv2.GaussianBlur(cv2.circle(np.zeros((640, 640), np.float32), (320, 320), 170, 1, -1), (0, 0), softness)
    view = np.uint8((1 - 0.9 * patch[..., None]) * [180, 90, 40])
    assert shadows_among(patch > 0.8, view).any() == is_shadow

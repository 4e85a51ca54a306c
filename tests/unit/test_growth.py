import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pipeline
from pipeline.retinopathy.growth import grow_regions
from pipeline.terms import GrowthRule


def grow_plainly(image, seeds, rule, tolerance, sigma_floor, allowed, max_area):
    free = {(x, y) for y, x in np.argwhere(allowed)}
    labels = np.zeros(image.shape, int)
    for label, seed in enumerate(map(tuple, seeds), start=1):
        region = [seed] if seed in free else []
        free -= {seed}
        for x, y in region:
            labels[y, x] = label
            for row, column in itertools.product((y - 1, y, y + 1), (x - 1, x, x + 1)):
                if (column, row) not in free or len(region) == max_area:
                    continue
                values = np.array([image[j, i] for i, j in region], float)
                unit = max(values.std(), sigma_floor) if rule == GrowthRule.DEVIATION else 1
                if abs(image[row, column] - values.mean()) <= tolerance * unit:
                    region.append((column, row))
                    free.remove((column, row))
    return labels


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.integers(0, 2**32),
    st.sampled_from(GrowthRule),
    st.sampled_from([np.uint8, np.float32]),
    st.sampled_from([None, 1, 12]),
)
def test_compiled_growth_matches_the_plain_version(seed, rule, dtype, max_area):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 15, 2)
    image = (rng.normal(0, 2, shape).cumsum(axis=1) + 128).astype(dtype)
    seeds, allowed = rng.integers(-1, 13, (6, 2)), rng.random(shape) < 0.85
    tolerance, floor = rng.uniform(1, 3.5), rng.uniform(0.3, 2)
    np.testing.assert_array_equal(
        grow_regions(image, seeds, rule, tolerance, sigma_floor=floor, allowed=allowed, max_area=max_area),
        grow_plainly(image, seeds, rule, tolerance, floor, allowed, max_area),
    )


def test_a_region_crosses_corners():
    image = np.eye(5, dtype=np.uint8) * 200
    np.testing.assert_array_equal(grow_regions(image, [[0, 0]], GrowthRule.GREY_LEVELS, 10), np.eye(5))


def test_the_floor_lets_a_region_leave_its_seed():
    image = np.array([[100, 101, 99, 102, 160]], np.uint8)
    areas = [grow_regions(image, [[0, 0]], GrowthRule.DEVIATION, 2.5, sigma_floor=floor).sum() for floor in (0, 1)]
    assert areas == [1, 4]


def test_no_seeds_grow_nothing():
    assert not grow_regions(np.ones((3, 3), np.uint8), [], GrowthRule.DEVIATION, 2).any()


def test_a_mask_of_another_shape_is_refused():
    with pytest.raises(ValueError, match="mask of its shape"):
        grow_regions(np.ones((4, 4), np.uint8), [[0, 0]], GrowthRule.DEVIATION, 2, allowed=np.ones((2, 2), bool))


def test_growth_works_where_no_cache_can_be_written(tmp_path):
    shutil.copytree(
        Path(pipeline.__file__).parent, tmp_path / "pipeline", ignore=shutil.ignore_patterns("__pycache__", "weights")
    )
    # A file in each cache folder's place stops even root, which permissions would not.
    blocked = tmp_path / "pipeline/retinopathy/__pycache__"
    blocked.touch()
    script = (
        "from pipeline.retinopathy.growth import *;"
        "print(grow_regions(np.eye(3), [[0, 0]], GrowthRule.DEVIATION, 0.5).sum())"
    )
    environment = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert output.strip() == "3"

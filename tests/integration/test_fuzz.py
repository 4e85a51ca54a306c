"""A short fuzz run. `python -m benchmarks.fuzz` is the long one."""

import pytest

from tests.support.fuzzing import PARSERS, fuzz


@pytest.mark.parametrize("name", PARSERS)
def test_damaged_input_is_read_or_refused_within_the_caps(name, tmp_path):
    outcomes, _ = fuzz(name, tmp_path, seed=1, count=60 if name == "intake" else 150)
    assert outcomes["read"] and outcomes["refused"]

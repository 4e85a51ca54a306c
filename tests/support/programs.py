"""Programs outside Python that some tests need."""

import shutil

import pytest


def require(program):
    """Its path. Skips the test if it is not installed."""
    return shutil.which(program) or pytest.skip(f"needs the program {program}")

"""Processes that are killed at the worst moment: halfway through an answer, which their pool is reading."""

import subprocess
import sys

import pytest

from tests.support.daemon import ROOT


@pytest.mark.parametrize(("user", "printed"), [("daemon", "WorkerLost 0"), ("analyze", "BrokenProcessPool")])
def test_a_worker_killed_halfway_through_its_answer_is_known_to_be_lost(user, printed):
    command = [sys.executable, "-m", "tests.support.dying", user]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=120)
    assert done.stdout.split() == printed.split(), done.stderr

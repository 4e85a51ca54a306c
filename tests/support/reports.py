"""Checks on the objects that we send."""

import re
import subprocess

from tests.support.programs import require

_UNKNOWN_TO_DCMTK = re.compile("W: .*Character ?Set")


def assert_valid(path):
    """dciodvfy finds no error in the file, and dsrdump reads an SR without complaint."""
    require("dciodvfy")
    verdict = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr.splitlines()
    assert {"ComprehensiveSR", "SCImage", "Segmentation"} & set(verdict), verdict
    assert not [line for line in verdict if "Error" in line], verdict
    if "ComprehensiveSR" in verdict:
        require("dsrdump")
        dump = subprocess.run(["dsrdump", path], capture_output=True, text=True, errors="replace", check=True)
        assert not [line for line in dump.stderr.splitlines() if not _UNKNOWN_TO_DCMTK.search(line)], dump.stderr

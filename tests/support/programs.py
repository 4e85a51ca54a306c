"""Programs outside Python that some tests need."""

import os
import shutil
from pathlib import Path

import pytest


def require(program):
    """Its path. Skips the test if it is not installed.

    Folders with pynetdicom's scripts, which take the names of DCMTK's tools, are passed over.
    """
    folders = [folder for folder in [*os.get_exec_path(), "/usr/sbin"] if not Path(folder, "qrscp").exists()]
    return shutil.which(program, path=os.pathsep.join(folders)) or pytest.skip(f"needs the program {program}")

"""Which files `fundusd analyze` reads, and which it writes."""

from dataclasses import replace
from pathlib import Path

import pytest

from daemon.analysis.decoding.files import preview
from daemon.analysis.result import Analysis
from daemon.cli.offline.inputs import find_files, read_file
from daemon.cli.offline.outputs import output_stems, write_pictures
from daemon.dicom import limits
from daemon.exceptions import BadFile
from tests.support.photos import photo_file, retina
from tests.support.results import measured_result
from tests.support.variants import saved

ANALYSIS = Analysis(measured_result((200, 200)), preview(retina(200)))


def names(paths):
    return [path.name for path in paths]


def test_a_folder_gives_its_pictures_once_and_not_our_own(tmp_path):
    dicom = photo_file(retina(16))
    files = {"IM0001": dicom, "DICOMDIR": dicom, "b.dat": saved(retina(16), "PNG"), "c.JPG": b"", "notes.txt": b"x"}
    for name, data in {**files, "._c.JPG": b"resource fork"}.items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "loop").symlink_to(tmp_path)
    write_pictures(ANALYSIS, tmp_path / "c")
    assert names(find_files([tmp_path, tmp_path / "b.dat"])) == ["IM0001", "b.dat", "c.JPG"]


def test_stems_never_collide(tmp_path):
    files = ["x/a.jpg", "y/A.png", "a-2.tif", "1.2.3", "1.2.4", "z/a.dcm"]
    assert names(output_stems([*map(Path, files)], tmp_path)) == ["a", "A-3", "a-2", "1.2.3", "1.2.4", "a-4"]


def test_a_second_run_replaces_its_own_pictures_but_nobody_else_s(tmp_path):
    (tmp_path / "a.haemorrhage.png").write_bytes(saved(retina(16), "PNG"))
    for analysis in (ANALYSIS, replace(ANALYSIS, result=replace(ANALYSIS.result, retinopathy=None))):
        write_pictures(analysis, *output_stems([Path("a.jpg")], tmp_path))
    assert sorted(names(tmp_path.iterdir())) == ["a-2.overlay.png", "a.haemorrhage.png"]


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "vast.dcm").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(BadFile, match="limit"):
        read_file(tmp_path / "vast.dcm")

"""A bad file gets a status and a reason, quickly, and harms no other."""

import pickle
import resource
import struct
import subprocess
import tracemalloc
import zlib
from datetime import UTC, datetime

import numpy as np
import pytest
import simplejpeg
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame

from daemon.analysis.files import analyse_files
from daemon.cli.offline.inputs import find_files
from daemon.dicom import limits
from daemon.dicom.header import read_header
from daemon.dicom.parsing import encode, parse
from daemon.dicom.picture import stated_mode
from daemon.exceptions import BadFile
from daemon.reports.addressees import sound_header
from daemon.reports.instance import address, stamp
from daemon.reports.objects import Addressee, StudyReport, Version
from daemon.reports.sr import structured_report
from pipeline.results import Result
from pipeline.terms import Options, Status
from tests.support import expanding
from tests.support.photos import photo_file, retina
from tests.support.programs import require
from tests.support.variants import VARIANTS, compressed, saved, through_dcmtk

PHOTO = retina(160)
JPEG = saved(PHOTO, "JPEG", quality=95)
GOOD = {
    **{name: VARIANTS[name](PHOTO) for name in ("explicit", "implicit", "deflated", "JPEG", "JPEG 2000", "palette")},
    **{f"plain {name}": saved(PHOTO, name) for name in ("JPEG", "PNG", "TIFF")},
}


class Analyser:
    def __init__(self, error=None):
        self.batches, self.error = [], error

    def analyse(self, photos, options):
        self.batches.append(len(photos))
        if self.error and any(photo.size == (50, 50) for photo in photos):
            raise self.error
        return [Result(Status.MEASURED, size=photo.size, seconds={"trace": 1}) for photo in photos]


def outcome(data):
    return analyse_files([data], Options(), Analyser())[0].result


def assert_fails(data, words):
    result = outcome(data)
    assert result.status is Status.FAILED
    assert words in result.reason


def test_a_mixed_batch_keeps_its_order_and_is_analysed_at_once():
    analyser = Analyser()
    files = [photo_file(retina(100)), b"notes", photo_file(sop_class=uid.EncapsulatedPDFStorage), photo_file()]
    analyses = pickle.loads(pickle.dumps(analyse_files(files, Options(), analyser)))
    assert [each.result.status for each in analyses] == ["measured", "failed", "unsupported", "measured"]
    assert [each.result.size for each in analyses] == [(100, 100), None, None, (1411, 1411)]
    assert [simplejpeg.decode_jpeg(analyses[index].preview).shape[0] for index in (0, 3)] == [100, 1024]
    assert set(analyses[0].result.seconds) == {"decode", "trace"}
    assert analyser.batches == [2]


def test_a_picture_that_breaks_the_analyser_fails_alone():
    files = [JPEG, photo_file(retina(50)), JPEG]
    analyses = analyse_files(files, Options(), Analyser(ValueError("a message about CUDA")))
    assert [each.result.status for each in analyses] == ["measured", "failed", "measured"]


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("GET was unable to find an engine"), OSError()])
def test_trouble_with_the_machine_is_not_blamed_on_a_picture(error):
    with pytest.raises(type(error)):
        analyse_files([photo_file(retina(50))], Options(), Analyser(error))


@pytest.mark.parametrize("name", GOOD)
@pytest.mark.parametrize("kept", [0.3, 0.7, 0.97])
def test_a_truncated_file_is_never_measured(name, kept):
    assert_fails(GOOD[name][: int(len(GOOD[name]) * kept)], "truncated")


@pytest.mark.parametrize(
    "stream",
    [JPEG[:5000], JPEG[:5000] + b"\xff\xd9", JPEG[:3000] + JPEG[4000:], JPEG[:4000] + JPEG[2000:]],
    ids=["cut", "cut and closed", "a piece lost", "a piece repeated"],
)
def test_a_damaged_jpeg_is_refused_inside_a_whole_dicom_file_too(stream):
    assert_fails(stream, "truncated or damaged")
    assert_fails(compressed(PHOTO, [stream]), "truncated or damaged")


@pytest.mark.parametrize("program", ["dcmcjpeg", "dcmcjpls", "dcmcrle"])
@pytest.mark.parametrize("end", [b"", b"\xff\xd9"])
def test_a_cut_lossless_stream_is_refused(program, end, tmp_path):
    file = parse(through_dcmtk(photo_file(PHOTO), tmp_path, program))
    stream = get_frame(bytes(file.rest[12:]), 0, number_of_frames=1)
    assert_fails(compressed(PHOTO, [stream[: len(stream) * 4 // 5] + end], file.syntax, "RGB"), "truncated")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b"%PDF-1.7 a letter", "not a DICOM, JPEG, PNG or TIFF"),
        (photo_file(PHOTO, PixelData=None), "no pixel data"),
        (photo_file(PHOTO)[:200], "truncated"),
        (photo_file(PHOTO, Rows=None), "header is damaged"),
        (photo_file(PHOTO, Rows=0), "no pixels"),
        (photo_file(PHOTO, Columns=150), "do not match"),
        (photo_file(PHOTO, Columns=159), "do not match"),
        (photo_file(np.pad(PHOTO, ((0, 20), (0, 0), (0, 0))), Columns=159), "do not match"),
        (photo_file(PHOTO, Rows=100), "do not match"),
        (photo_file(PHOTO, SamplesPerPixel=1), "do not match"),
        (photo_file(PHOTO, NumberOfFrames=2), "truncated"),
        (photo_file(PHOTO, BitsAllocated=1), "8 or 16 bits"),
        (compressed(PHOTO, [JPEG], Rows=100), "do not match"),
        (compressed(PHOTO, [bytes(range(256))], uid.JPEG2000), "standard export"),
        (photo_file(PHOTO, syntax=uid.MPEG4HP41, PixelData=encapsulate([b"film"])), "MPEG-4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_reason_names_the_cause(data, words):
    assert_fails(data, words)


def huge_jpeg():
    at = JPEG.index(b"\xff\xc0") + 5
    return JPEG[:at] + struct.pack(">HH", 30_000, 30_000) + JPEG[at + 4 :]


def huge_png(side):
    data = saved(PHOTO, "PNG")
    chunk = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:]


def huge_jpeg2000():
    data = GOOD["JPEG 2000"]
    at = data.index(b"\xff\x4f\xff\x51") + 8
    return data[:at] + struct.pack(">II", 30_000, 30_000) + data[at + 8 :]


@pytest.mark.parametrize(
    "data",
    [
        huge_jpeg(),
        huge_png(9_000),
        huge_png(60_000),
        compressed(PHOTO, [huge_jpeg()]),
        huge_jpeg2000(),
        photo_file(PHOTO, Rows=65_535, Columns=65_535),
        photo_file(PHOTO, NumberOfFrames=limits.MAX_FRAMES + 1),
    ],
    ids=["JPEG", "PNG", "vast PNG", "JPEG under a small header", "JPEG 2000 under a small header", "pixels", "frames"],
)
def test_a_picture_past_the_limits_is_refused_before_memory_is_spent(data):
    tracemalloc.start()
    try:
        assert_fails(data, "limit")
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_the_limit_on_size_holds_for_a_deflated_file_too(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2**20)
    monkeypatch.setattr(limits, "MAX_INFLATED_BYTES", 2**20)
    blank = np.zeros((1000, 1000, 3), np.uint8)
    assert_fails(photo_file(blank), "limit of 1 MiB")
    assert_fails(VARIANTS["deflated"](blank), "limit of 1 MiB")


@pytest.mark.parametrize("name", expanding.FILES)
def test_a_small_file_that_expands_is_refused_at_little_cost(name):
    data = expanding.FILES[name]()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert_fails(data, "limit")
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 400_000  # kB


def test_a_dicomdir_is_named_and_stands_for_its_folder(tmp_path):
    (tmp_path / "PHOTO").write_bytes(photo_file(PHOTO))
    subprocess.run([require("dcmmkdir"), "--invent", "-Nec", "-Nrc", "PHOTO"], cwd=tmp_path, check=True)
    result = outcome((tmp_path / "DICOMDIR").read_bytes())
    assert (result.status, "DICOMDIR" in result.reason) == (Status.UNSUPPORTED, True)
    assert find_files([tmp_path / "DICOMDIR"]) == [tmp_path / "PHOTO"]


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from(sorted(GOOD)), st.lists(st.tuples(st.integers(0, 1100), st.integers(0, 255)), max_size=4))
def test_no_damage_raises_anything_unforeseen(name, edits):
    data = bytearray(GOOD[name])
    for position, value in edits:
        data[position] = value
    (analysis,) = analyse_files([bytes(data)], Options(), Analyser())
    assert analysis.result.status is Status.MEASURED or analysis.result.reason
    try:
        read_header(bytes(data), UTC)
    except BadFile:
        return
    header, report = sound_header(bytes(data)), StudyReport("1.2", "", Addressee(), None, True)
    document, _ = structured_report(report, Version(1, "", datetime.now(UTC)), UTC)
    address(document, report, header)
    stamp(document, None, header, UTC)
    stated_mode(header, coloured=False)
    assert read_header(encode(document), UTC).study_uid == "1.2"

import subprocess
import sys
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest
from pydicom import uid
from pydicom.dataset import Dataset

from daemon.dicom import limits
from daemon.dicom.header import IMAGE_CLASSES, read_header
from daemon.dicom.parsing import parse_front
from daemon.exceptions import BadFile
from tests.support.photos import code_item, encode, photo_dataset, photo_file, retina

ZONE = ZoneInfo("Europe/Madrid")
UNDATED = dict.fromkeys(("AcquisitionDateTime", "ContentDate", "ContentTime", "StudyDate", "StudyTime"))


def header(**attributes):
    return read_header(photo_file(retina(16), **attributes), ZONE)


def modified_retina(code):
    region = code_item("5665001")
    region.AnatomicRegionModifierSequence = [code_item(code)]
    return [region]


def test_identity_is_read_without_padding():
    found = header(PatientID=" 42 ", IssuerOfPatientID="H1\x00", PatientBirthDate="19450309", PatientName="Muñoz^Ана")
    assert (found.patient_id, found.issuer, found.patient_name) == ("42", "H1", "Muñoz^Ана")
    assert (found.birth_date, found.skip_reason, found.own_output) == (date(1945, 3, 9), None, False)


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_empty_and_impossible_values_are_none():
    found = header(PatientID="", PatientName=None, PatientBirthDate="00000000")
    assert (found.patient_id, found.issuer, found.patient_name, found.birth_date) == (None,) * 4


def test_a_universal_issuer_stands_in_for_a_local_one():
    qualifiers = Dataset()
    qualifiers.UniversalEntityID = "1.2.3"
    assert header(IssuerOfPatientIDQualifiersSequence=[qualifiers]).issuer == "1.2.3"


@pytest.mark.parametrize(
    ("attributes", "eye"),
    [
        ({"ImageLaterality": "R"}, "R"),
        ({"Laterality": "R"}, "R"),
        ({"ImageLaterality": "", "Laterality": "L"}, "L"),
        ({"ImageLaterality": "L", "Laterality": "L"}, "L"),
        ({"AnatomicRegionSequence": modified_retina("24028007")}, "R"),
        ({"AnatomicRegionSequence": modified_retina("G-A101")}, "L"),
        ({}, None),
        ({"ImageLaterality": "B"}, None),
        ({"ImageLaterality": "L", "Laterality": "R"}, None),
        ({"ImageLaterality": "L", "AnatomicRegionSequence": modified_retina("24028007")}, None),
    ],
)
def test_the_side_is_the_one_on_which_the_tags_agree(attributes, eye):
    assert header(**{"ImageLaterality": None} | attributes).eye == eye


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"AcquisitionDateTime": "20240701101502.25", "StudyDate": "20240101"}, "2024-07-01T10:15:02.250000+02:00"),
        ({"AcquisitionDateTime": "202401012330-0530", "TimezoneOffsetFromUTC": "+0900"}, "2024-01-01T23:30:00-05:30"),
        ({"AcquisitionDateTime": "2024010108", "TimezoneOffsetFromUTC": "+0900"}, "2024-01-01T08:00:00+09:00"),
        ({"AcquisitionDate": "20240102", "ContentDate": "20240103"}, "2024-01-02T00:00:00+01:00"),
        ({"ContentDate": "20240103", "ContentTime": "1200", "SeriesDate": "20240104"}, "2024-01-03T12:00:00+01:00"),
        ({"SeriesDate": "20240104", "StudyDate": "20240101"}, "2024-01-04T00:00:00+01:00"),
        ({"StudyDate": "2004.05.06", "StudyTime": "07:08:60"}, "2004-05-06T07:08:59+02:00"),
        ({"AcquisitionDateTime": "19000101204218", "StudyDate": "20100520"}, "2010-05-20T00:00:00+02:00"),
        (
            {"SeriesDate": "20230307", "InstanceCreationDate": "20230307", "StudyDate": "20100520"},
            "2010-05-20T00:00:00+02:00",
        ),
        ({"ContentDate": "19700101", "SeriesDate": "99991231", "StudyDate": "20240230"}, None),
        ({"InstanceCreationDate": "20230307"}, None),
    ],
)
def test_acquisition_time(attributes, expected):
    taken = header(**UNDATED | attributes).acquired_at
    assert (taken and taken.isoformat()) == expected


@pytest.mark.parametrize("sop_class", IMAGE_CLASSES)
def test_every_image_class_is_analysed(sop_class):
    assert header(sop_class=sop_class).skip_reason is None


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({"sop_class": uid.OphthalmicTomographyImageStorage}, "Ophthalmic Tomography"),
        ({"sop_class": uid.EncapsulatedPDFStorage}, "PDF"),
        ({"sop_class": uid.RawDataStorage}, "Raw Data"),
        ({"sop_class": "1.2.3.4"}, "unknown kind"),
        ({"sop_class": uid.SecondaryCaptureImageStorage, "Modality": "CT"}, "CT"),
    ],
)
def test_other_objects_get_a_reason(attributes, words):
    assert words in header(**attributes).skip_reason


def test_a_path_gives_what_its_bytes_give_and_the_pixels_are_not_needed(tmp_path):
    data = photo_file()
    path = tmp_path / "photo"
    path.write_bytes(data)
    front = data[:2000]
    assert read_header(path, UTC) == read_header(front, UTC)
    assert read_header(front, UTC).acquired_at == datetime(2025, 1, 1, 9, 30, tzinfo=UTC)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian])
def test_only_the_front_of_a_header_counts_against_its_limit(syntax):
    def with_private_data(group):
        dataset = photo_dataset(retina(16), syntax=syntax)
        dataset.private_block(group, "VENDOR", create=True).add_new(1, "OB", bytes(limits.MAX_HEADER_BYTES))
        return encode(dataset)

    assert read_header(with_private_data(0x0051), UTC).patient_id == "P1"
    with pytest.raises(BadFile, match="limit"):
        read_header(with_private_data(0x0009), UTC)


@pytest.mark.parametrize("group", [0x0009, 0x0019])
def test_a_header_of_any_length_is_read_whole(group):
    for length in (*range(31_600, 32_800, 14), 100_000):
        dataset = photo_dataset(retina(16))
        dataset.private_block(group, "VENDOR", create=True).add_new(1, "OB", bytes(length))
        data = encode(dataset)
        assert (read_header(data, UTC).eye, parse_front(data).header.BitsStored) == ("L", 8)


def test_what_is_not_dicom_is_refused():
    with pytest.raises(BadFile, match="not DICOM"):
        read_header(b"\xff\xd8\xff\xe0", UTC)


def test_the_listener_s_modules_import_no_heavy_library():
    code = "import sys, daemon.dicom.header, daemon.measures; print({'cv2', 'torch', 'highdicom'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

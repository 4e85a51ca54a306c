"""Every kind of object that we send is valid, and says what was measured."""

from dataclasses import fields, replace
from datetime import UTC, date
from io import BytesIO

import highdicom
import numpy as np
import pytest
from PIL import ImageColor
from pydicom import dcmread, uid

from daemon import measures
from daemon.analysis.decoding.files import preview
from daemon.analysis.files import prepare
from daemon.analysis.result import Analysis
from daemon.dicom.header import IMAGE_CLASSES, read_header, without_pixels
from daemon.reports import codes
from daemon.reports.build import build_reports
from daemon.reports.objects import ChangeStatement, Reference
from daemon.reports.overlay import render_overlay
from daemon.reports.reading import content, summary, values
from pipeline.results import Openness, Result, Retinopathy
from pipeline.terms import Kind, Region, Status
from tests.support.photos import code_item, photo_file, retina
from tests.support.reports import assert_valid
from tests.support.results import lesions, measured_result
from tests.support.variants import VARIANTS, saved

PIXELS = retina(333)[:301].copy()  # odd sides: a frame of bits does not end on a byte
SIZE = (333, 301)
MEASURED = Analysis(measured_result(SIZE), preview(PIXELS))
PRIOR = Reference("1.2.3", "1.2.3.4", uid.VLPhotographicImageStorage, "1.2.3.4.5")
NARROWED = ChangeStatement(
    "narrowed", None, 134.5, date(2024, 1, 3), -6.1, 136.0, date(2022, 5, 5), -7.6, -2.4, (-3.9, -0.9), 4.0, PRIOR
)


@pytest.fixture
def build(tmp_path):
    """Builds, validates and reads back the objects, by kind."""

    def built(analysis=MEASURED, comparison=None, predecessor=None, source=None, **attributes):
        front = without_pixels(source or photo_file(PIXELS, **attributes))
        objects = {}
        for report in build_reports(front, analysis, "0123abcd", comparison, predecessor):
            path = tmp_path / f"{report.kind}.dcm"
            path.write_bytes(report.data)
            assert_valid(path)
            assert read_header(path, UTC).own_output
            objects[report.kind] = dcmread(BytesIO(report.data))
            assert objects[report.kind].SOPInstanceUID == report.reference.sop_instance_uid
        return objects

    return built


def coded(item):
    return {name: each.ConceptCodeSequence[0].CodeMeaning for name, each in content(item, "CODE")}


def groups(report):
    found = (each for name, each in content(report, "CONTAINER") if name == "Measurement Group")
    return {each.ContentSequence[0].TextValue: each for each in found}


def angiogram(kind, regions, suspected=None, frame=None):
    result = Result(Status.MEASURED, kind=kind, size=SIZE, retinopathy=Retinopathy(suspected, None, regions))
    return Analysis(result, preview(PIXELS), frame)


def test_a_measured_photo_gets_three_objects_in_its_own_study(build):
    objects = build(StudyInstanceUID="1.2.9", IssuerOfPatientID="H1", AccessionNumber="A7", PatientSex="F")
    assert list(objects) == ["sr", "overlay", "segmentation"]
    for each in objects.values():
        assert (each.StudyInstanceUID, each.PatientID, each.IssuerOfPatientID) == ("1.2.9", "P1", "H1")
        assert (each.AccessionNumber, each.PatientSex, each.StudyDate) == ("A7", "F", "20250101")


def test_the_sr_holds_every_measure_with_its_definition(build):
    report = build()["sr"]
    arcade = groups(report)["Major temporal arcade"]
    assert {each.key for each in measures.OPENNESS} == {each.name for each in fields(Openness)}
    for measure, (name, item) in zip(measures.OPENNESS, content(arcade, "NUM"), strict=True):
        assert values(arcade)[name] == pytest.approx(getattr(MEASURED.result.openness, measure.key), abs=1e-4)
        assert (name, item.ContentSequence[0].TextValue) == (measure.name, measure.definition)
    assert (coded(arcade)["Finding Site"], coded(arcade)["Laterality"]) == ("Eye", "Left")
    exudates = MEASURED.result.retinopathy.regions[Region.HARD_EXUDATE]
    assert values(groups(report)["Hard exudates"])["Area in pixels"] == exudates.area_px
    assert values(groups(report)["Soft exudates"])["Count"] == 0
    assert dict(content(report, "TEXT"))["Algorithm Version"].TextValue.endswith("+0123abcd")
    assert "please review" in summary(report)[-2]
    assert "not a certified medical device" in summary(report)[-1]


def test_highdicom_reads_the_sr_as_a_measurement_report(build):
    report = highdicom.sr.ComprehensiveSR.from_dataset(build()["sr"]).content
    angle = report.get_image_measurement_groups()[0].get_measurements()[0]
    assert (angle.value, angle.unit.value) == (128.4, "deg")


def test_no_two_measures_share_a_code():
    every = [codes.of_measure(each).value for each in (*measures.OPENNESS, *measures.LESION_MEASURES)]
    assert len(set(every)) == len(every)


def test_coordinates_count_from_the_first_pixel_s_corner_and_stay_inside(build):
    long_and_beyond = np.linspace([50, 140], [400, 350], 9000)
    result = replace(MEASURED.result, arcade=replace(MEASURED.result.arcade, inferior=long_and_beyond))
    shapes = {
        name: np.reshape(each.GraphicData, (-1, 2)) for name, each in content(build(Analysis(result))["sr"], "SCOORD")
    }
    assert shapes["Superior retinal temporal vein"] == pytest.approx(result.arcade.superior + 0.5)
    assert shapes["Optic nerve head"][0] == pytest.approx(result.disc + 0.5)
    assert tuple(shapes["Inferior retinal temporal vein"].max(axis=0)) == SIZE


def test_a_value_that_is_no_number_is_left_out(build):
    openness = Openness(np.float32(120.5), 60, 60.5, artery_angle_deg=float("nan"))
    found = values(build(Analysis(replace(MEASURED.result, openness=openness)))["sr"])
    assert found["Arcade angle"] == 120.5
    assert "Artery angle" not in found


def test_the_comparison_references_the_prior_image_and_a_correction_its_predecessor(build):
    earlier = Reference("1.2.9", "1.2.9.1", uid.ComprehensiveSRStorage, "1.2.9.1.1")
    report = build(comparison=NARROWED, predecessor=earlier)["sr"]
    change = groups(report)["Comparison with earlier visits"]
    assert list(values(change).values()) == [134.5, -6.1, 136.0, -7.6, -2.4, -3.9, -0.9, 4.0]
    assert coded(change)["Change"] == "Narrowed"
    assert dict(content(change, "DATE"))["Date of previous visit"].Date == "20240103"
    for sequence, expected in (
        (report.PertinentOtherEvidenceSequence, PRIOR),
        (report.PredecessorDocumentsSequence, earlier),
    ):
        instance = sequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
        assert instance.ReferencedSOPInstanceUID == expected.sop_instance_uid


def test_a_photo_that_is_not_comparable_says_why(build):
    report = build(comparison=ChangeStatement("not_comparable", "The vessels differ by 12°."))["sr"]
    assert "Not comparable. The vessels differ by 12 deg." in summary(report)


def test_an_estimated_fovea_is_declared(build):
    report = build(replace(MEASURED, result=replace(MEASURED.result, fovea_estimated=True)))["sr"]
    assert coded(report)["Fovea estimated"] == "Yes"
    assert measures.FOVEA_ESTIMATED in summary(report)


def test_an_ungradable_photo_says_why_and_has_no_angle_of_any_visit(build):
    result = Result(Status.UNGRADABLE, "The disc cannot be found.", Kind.COLOUR, SIZE)
    objects = build(replace(MEASURED, result=result), NARROWED, SOPInstanceUID="1.2.7")
    assert list(objects) == ["sr", "overlay"]
    assert values(objects["sr"]) == {}
    assert summary(objects["sr"])[0] == "The disc cannot be found."
    assert "Laterality" not in coded(objects["sr"])
    evidence = objects["sr"].CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
    assert evidence.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == "1.2.7"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (photo_file(PIXELS)[:9000], "truncated"),
        (photo_file(PIXELS[..., 0].copy(), SeriesDescription="Volume IR"), "infrared"),
        (photo_file(PIXELS, AnatomicRegionSequence=[code_item("28726007")]), None),
        (photo_file(PIXELS, sop_class=uid.OphthalmicTomographyImageStorage), None),
        (photo_file(PIXELS, StudyInstanceUID=None)[:9000], None),
        (saved(PIXELS, "PNG")[:9000], None),
    ],
    ids=["truncated", "infrared", "cornea", "OCT", "no study", "PNG"],
)
def test_only_a_retina_is_told_why_it_was_not_analysed(source, words, tmp_path):
    reports = build_reports(source, prepare(source), "f")
    assert [each.kind for each in reports] == (["sr"] if words else [])
    if words:
        (tmp_path / "sr").write_bytes(reports[0].data)
        assert_valid(tmp_path / "sr")
        assert words in summary(dcmread(tmp_path / "sr"))[0]


def test_an_angle_that_a_later_version_withdraws_is_corrected(build):
    withdrawn = Analysis(Result(Status.UNSUPPORTED, "This is no retina.", Kind.OTHER, SIZE))
    assert build(withdrawn) == {}
    report = build(withdrawn, predecessor=Reference("1.2.9", "1.2.9.1", uid.ComprehensiveSRStorage, "1.2.9.1.1"))["sr"]
    assert summary(report)[:2] == ["This report replaces an earlier one on the same image.", "This is no retina."]


def test_a_run_names_its_frame_and_calls_leakage_unvalidated(build):
    analysis = angiogram(Kind.FA, {Region.HYPERFLUORESCENCE: lesions(SIZE, [(0.5, 0.5, 0.1)])}, True, frame=3)
    objects = build(analysis, NumberOfFrames=5)
    assert dict(content(objects["sr"], "TEXT"))["Frame analysed"].TextValue == "Frame 3 of 5"
    assert {each.ReferencedSOPSequence[0].ReferencedFrameNumber for _, each in content(objects["sr"], "IMAGE")} == {3}
    assert any("unvalidated" in name for name in groups(objects["sr"]))
    assert "unvalidated" in objects["segmentation"].SegmentSequence[0].SegmentLabel
    derivation = objects["segmentation"].PerFrameFunctionalGroupsSequence[0].DerivationImageSequence[0]
    assert derivation.SourceImageSequence[0].ReferencedFrameNumber == 3
    assert objects["overlay"].SourceImageSequence[0].ReferencedFrameNumber == 3


def test_an_oct_angiogram_reports_its_avascular_zone(build):
    zone = lesions(SIZE, [(0.5, 0.5, 0.1)], area_mm2=0.283, perimeter_px=209.0, perimeter_mm=1.9, circularity=0.98)
    en_face = uid.OphthalmicOpticalCoherenceTomographyEnFaceImageStorage
    objects = build(angiogram(Kind.OCTA, {Region.FAZ: zone}), sop_class=en_face, FrameOfReferenceUID="1.2.8")
    found = values(objects["sr"])
    assert (found["Area"], found["Perimeter"], found["Circularity"]) == (0.283, 1.9, 0.98)
    assert objects["segmentation"].FrameOfReferenceUID == "1.2.8"


@pytest.mark.parametrize("sop_class", IMAGE_CLASSES)
def test_the_segmentation_reads_back_exactly(build, sop_class):
    objects = build(sop_class=sop_class, SOPInstanceUID="1.2.7", PixelSpacing=[0.01, 0.01])
    masks = highdicom.seg.Segmentation.from_dataset(objects["segmentation"])
    found = [each.mask(SIZE) for each in MEASURED.result.retinopathy.regions.values() if each.count]
    assert np.array_equal(masks.get_pixels_by_source_instance(["1.2.7"])[0], np.dstack(found))
    assert masks.ReferencedSeriesSequence[0].ReferencedInstanceSequence[0].ReferencedSOPClassUID == sop_class
    assert masks.SegmentSequence[2].TrackingUID == groups(objects["sr"])["Hard exudates"].ContentSequence[1].UID


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Muñoz^José"),
        (None, "Muñoz^José"),
        ("ISO_IR 144", "Иванова^Анна"),
        ("ISO_IR 126", "Διονυσιος"),
        ("ISO_IR 127", "قباني^لنزار"),
        ("ISO_IR 192", "Nguyễn^Thị=阮^氏"),
        ("GB18030", "Wang^XiaoDong=王^小东"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう"),
        (["", "ISO 2022 IR 149"], "Hong^Gildong=洪^吉洞=홍^길동"),
    ],
)
def test_names_come_back_unchanged(build, character_set, name):
    source = photo_file(PIXELS, SpecificCharacterSet=character_set, PatientName=name, IssuerOfPatientID=name[-2:])
    for each in build(source=source).values():
        assert each.get_item("PatientName").value == dcmread(BytesIO(source)).get_item("PatientName").value
        assert (each.PatientName, each.IssuerOfPatientID) == (name, name[-2:])


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_missing_and_impossible_attributes_still_give_valid_objects(build):
    assert len(build(source=VARIANTS["bare header"](PIXELS))) == 3
    odd = {"PatientSex": "U", "PatientBirthDate": "00000000", "StudyDate": "2020.02.03", "StudyTime": "10:11:12"}
    for each in build(**odd, PatientID=None, SeriesInstanceUID=None, TimezoneOffsetFromUTC="-0330").values():
        assert [each.get(keyword) for keyword in odd] == ["", "", "20200203", "101112"]
        assert each.TimezoneOffsetFromUTC == "-0330"


def test_the_overlay_draws_the_veins_where_they_were_traced():
    overlay = render_overlay(replace(MEASURED, result=replace(MEASURED.result, retinopathy=None)))
    for vein in (MEASURED.result.arcade.superior, MEASURED.result.arcade.inferior):
        x, y = np.rint((vein[-20] + 0.5) * 1024 / SIZE[0] - 0.5).astype(int)
        assert tuple(overlay[y, x]) == ImageColor.getrgb(measures.VEIN_COLOUR)

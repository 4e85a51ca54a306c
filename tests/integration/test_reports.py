"""Every kind of object that we send is valid, and says what was measured."""

import re
import subprocess
from dataclasses import fields, replace
from datetime import UTC, datetime, timedelta
from io import BytesIO
from pathlib import Path
from zoneinfo import ZoneInfo

import highdicom
import numpy as np
import pytest
import typst
from PIL import ImageColor
from pydicom import dcmread, uid

from daemon import measures
from daemon.analysis.decoding.files import preview
from daemon.analysis.files import prepare
from daemon.analysis.result import Analysis
from daemon.dicom.header import IMAGE_CLASSES, read_header
from daemon.dicom.parsing import encode
from daemon.reports import pdf
from daemon.reports.compression import decompressed
from daemon.reports.overlay import render_overlay
from daemon.reports.panel import font_folder
from daemon.reports.reading import content, summary, values, verdicts
from pipeline.results import Openness, Result, Retinopathy, SingleVein, Vessels
from pipeline.retinopathy.attention import NO_MACULA
from pipeline.terms import Attention, Eye, Kind, Region, Status, Vein, View
from tests.support.photos import code_item, photo_file, retina
from tests.support.programs import require
from tests.support.reports import Clinic, assert_valid, coded, pdf_text
from tests.support.results import lesions, measured_result
from tests.support.standin import signature
from tests.support.variants import VARIANTS

PIXELS = retina(333)[:301].copy()  # odd sides: a frame of bits does not end on a byte
SIZE = (333, 301)
RESULT = measured_result(
    SIZE,
    signature=signature(1, 128.4, SIZE),
    vessels=Vessels(0.05, 0.07, 0.714, 0.11, 1.42, 1.02, 1.03),
    attention=Attention.URGENT,
    attention_reason="Hard exudate at the fovea.",
)
RESULT = replace(RESULT, retinopathy=replace(RESULT.retinopathy, grade=2, maculopathy=True))
MEASURED = Analysis(RESULT, preview(PIXELS))


@pytest.fixture
def database_url():
    """What the objects hold does not depend on the database."""


@pytest.fixture
def clinic(settings, database):
    return Clinic(settings, database)


@pytest.fixture
def build(clinic):
    """Builds, validates and reads back a one-photo study's objects."""

    def built(analysis=MEASURED, source=None, only=None, **attributes):
        if only:
            clinic.settings = clinic.settings.model_copy(update={"outputs": only})
        clinic.analyse(clinic.push(PIXELS, source=source, **attributes), analysis=analysis)
        sent = clinic.write(validate=True)
        assert all(read_header(encode(each), UTC).own_output for each in sent)
        return sent

    return built


def groups(report):
    found = (each for name, each in content(report, "CONTAINER") if name == "Measurement Group")
    return {each.ContentSequence[0].TextValue: each for each in found}


def angiogram(kind, regions, suspected=None, frame=None):
    result = Result(
        Status.MEASURED, kind=kind, size=SIZE, eye=Eye.LEFT, retinopathy=Retinopathy(suspected, None, regions)
    )
    return Analysis(result, preview(PIXELS), frame)


def test_a_measured_photo_gets_four_objects_in_its_own_study(build):
    sent = build(StudyInstanceUID="1.2.9", IssuerOfPatientID="H1", AccessionNumber="A7", PatientSex="F")
    assert [each.Modality for each in sent] == ["OT", "SEG", "SR", "DOC"]
    for each in sent:
        assert (each.StudyInstanceUID, each.PatientID, each.IssuerOfPatientID) == ("1.2.9", "P1", "H1")
        assert (each.AccessionNumber, each.PatientSex, each.StudyDate) == ("A7", "F", "20250101")


def test_the_sr_holds_every_measure_and_defines_it(build):
    report = build(only=["sr"]).sr
    arcade, image = groups(report)["Major temporal arcade"], groups(report)["Image"]
    assert {each.key for each in measures.OPENNESS} == {each.name for each in fields(Openness)}
    for group, record, declared in (
        (arcade, RESULT.openness, measures.OPENNESS),
        (image, RESULT.vessels, measures.VESSEL_MEASURES),
    ):
        for measure in declared:
            assert values(group)[measure.name] == pytest.approx(getattr(record, measure.key), abs=1e-4)
    definitions = {each.TextValue.partition(":")[0] for name, each in content(report, "TEXT") if name == "Definition"}
    assert definitions > set(values(report))
    assert (coded(arcade)["Finding Site"], coded(arcade)["Laterality"]) == ("Eye", "Left")
    exudates = RESULT.retinopathy.regions[Region.HARD_EXUDATE]
    assert values(groups(report)["Hard exudates"])["Area in pixels"] == exudates.area_px
    assert values(groups(report)["Soft exudates"])["Count"] == 0
    assert dict(content(report, "TEXT"))["Algorithm Version"].TextValue.endswith("+one")
    for holder in (image, verdicts(report)["Left eye"]):
        assert (coded(holder)["Attention"], coded(holder)["Maculopathy"]) == ("Urgent", "Yes")
        assert values(holder)["Retinopathy grade"] == 2
    assert summary(report)[0].startswith("Left eye: Urgent. Hard exudate at the fovea.")
    assert "not a certified medical device" in summary(report)[-1]


def test_dcmtk_prints_the_verdict_first_and_each_number_with_its_name(build, clinic):
    page = subprocess.check_output([require("dsr2html"), clinic.save(build(only=["sr"]).sr)], text=True)
    words = " ".join(re.sub("<[^>]+>", " ", page).split())
    assert re.search(r"Arcade angle ?: 128\.4 deg", words)
    assert re.search(r"Arteriovenous ratio ?: 0\.714", words)
    assert words.index("Left eye: Urgent") < words.index("Baseline") < words.index("Imaging Measurements")


def test_highdicom_reads_the_sr_as_a_measurement_report(build):
    report = highdicom.sr.ComprehensiveSR.from_dataset(build(only=["sr"]).sr).content
    angle = report.get_image_measurement_groups()[0].get_measurements()[0]
    assert (angle.value, angle.unit.value) == (128.4, "deg")


def test_each_measure_has_a_code_of_its_own_and_a_row_in_the_docs():
    assert len({each.code for each in measures.REPORTED}) == len(measures.REPORTED)
    page = (Path(__file__).parents[2] / "docs/reports.md").read_text()
    for each in measures.REPORTED:
        code = f"`{each.code}`" if each.scheme == measures.PRIVATE_SCHEME else f"{each.scheme} {each.code}"
        assert f"| {each.name} | `{each.key}` | {code} | {each.unit} | {each.definition} |" in page


def test_coordinates_count_from_the_first_pixel_s_corner_and_stay_inside(build):
    long_and_beyond = np.linspace([50, 140], [400, 350], 9000)
    result = replace(RESULT, arcade=replace(RESULT.arcade, inferior=long_and_beyond))
    shapes = {
        name: np.reshape(each.GraphicData, (-1, 2))
        for name, each in content(build(Analysis(result), only=["sr"]).sr, "SCOORD")
    }
    assert shapes["Superior retinal temporal vein"] == pytest.approx(result.arcade.superior + 0.5, abs=0.05)
    assert shapes["Optic nerve head"][0] == pytest.approx(result.disc + 0.5)
    assert tuple(shapes["Inferior retinal temporal vein"].max(axis=0)) == SIZE
    assert sorted(shapes["Hard exudates"].tolist()) == [[200.5, 126.5], [213.5, 150.5]]


def test_a_value_that_is_no_number_is_left_out(build):
    openness = Openness(np.float32(120.5), 60, 60.5, artery_angle_deg=float("nan"))
    found = values(build(Analysis(replace(RESULT, openness=openness)), only=["sr"]).sr)
    assert found["Arcade angle"] == 120.5
    assert "Artery angle" not in found


def test_an_estimated_fovea_and_an_uncertain_fork_are_declared(build):
    report = build(Analysis(replace(RESULT, fovea_estimated=True, uncertain_veins=(Vein.INFERIOR,))), only=["sr"]).sr
    assert coded(report)["Fovea estimated"] == "Yes"
    comments = [each.TextValue for _, each in content(groups(report)["Image"], "TEXT")]
    assert measures.FOVEA_ESTIMATED in comments
    assert any("inferior vein forks" in each for each in comments)


def test_one_vein_alone_gives_its_half_and_no_angle(build):
    vein = SingleVein(Vein.INFERIOR, RESULT.arcade.inferior, RESULT.arcade.inferior_crossing, 61.5)
    hidden = replace(RESULT, status=Status.UNGRADABLE, reason="A vein is hidden.", arcade=None, openness=None)
    found = values(build(replace(MEASURED, result=replace(hidden, single_vein=vein))).sr)
    assert found["Inferior half-angle"] == 61.5
    assert not {"Arcade angle", "Superior half-angle"} & set(found)


def test_an_ungradable_photo_says_why_and_has_no_angle(build):
    result = Result(Status.UNGRADABLE, "The disc cannot be found.", Kind.COLOUR, SIZE)
    sent = build(replace(MEASURED, result=result), SOPInstanceUID="1.2.7", ImageLaterality=None)
    assert [each.Modality for each in sent] == ["OT", "SR", "DOC"]
    assert values(sent.sr) == {}
    assert "The disc cannot be found." in summary(sent.sr)[0]
    assert "The disc cannot be found." in pdf_text(sent.pdf)
    assert "No prompt" not in pdf_text(sent.pdf)
    assert "Laterality" not in coded(sent.sr)
    evidence = sent.sr.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
    assert evidence.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == "1.2.7"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (photo_file(PIXELS)[:9000], "truncated"),
        (photo_file(PIXELS[..., 0].copy(), SeriesDescription="Volume IR"), "infrared"),
        (photo_file(PIXELS, AnatomicRegionSequence=[code_item("28726007")]), None),
        (photo_file(PIXELS, StudyInstanceUID=None)[:9000], None),
    ],
    ids=["truncated", "infrared", "cornea", "no study"],
)
def test_only_a_retina_is_told_why_it_was_not_analysed(build, source, words):
    sent = build(prepare(source), source)
    assert [each.Modality for each in sent] == (["SR", "DOC"] if words else [])
    if words:
        assert words in summary(sent.sr)[0]
        assert words in pdf_text(sent.pdf)


def test_a_run_names_its_frame_and_calls_leakage_unvalidated(build):
    analysis = angiogram(Kind.FA, {Region.HYPERFLUORESCENCE: lesions(SIZE, [(0.5, 0.5, 0.1)])}, True, frame=3)
    sent = build(analysis, NumberOfFrames=5)
    assert dict(content(sent.sr, "TEXT"))["Frame analysed"].TextValue == "Frame 3"
    assert {each.ReferencedSOPSequence[0].ReferencedFrameNumber for _, each in content(sent.sr, "IMAGE")} == {3}
    assert any("unvalidated" in name for name in groups(sent.sr))
    assert "unvalidated" in sent.segmentation.SegmentSequence[0].SegmentLabel
    assert "unvalidated" in pdf_text(sent.pdf)
    derivation = sent.segmentation.PerFrameFunctionalGroupsSequence[0].DerivationImageSequence[0]
    assert derivation.SourceImageSequence[0].ReferencedFrameNumber == 3
    assert sent.overlay.SourceImageSequence[0].ReferencedFrameNumber == 3


def test_an_oct_angiogram_reports_its_avascular_zone(build):
    zone = lesions(SIZE, [(0.5, 0.5, 0.1)], area_mm2=0.283, perimeter_px=209.0, perimeter_mm=1.9, circularity=0.98)
    en_face = uid.OphthalmicOpticalCoherenceTomographyEnFaceImageStorage
    sent = build(angiogram(Kind.OCTA, {Region.FAZ: zone}), sop_class=en_face, FrameOfReferenceUID="1.2.8")
    found = values(sent.sr)
    assert (found["Area"], found["Perimeter"], found["Circularity"]) == (0.283, 1.9, 0.98)
    assert sent.segmentation.FrameOfReferenceUID == "1.2.8"
    assert "0.283 mm²" in pdf_text(sent.pdf)


def test_the_segmentation_reads_back_exactly(build):
    found = np.dstack([each.mask(SIZE) for each in RESULT.retinopathy.regions.values() if each.count])
    for number, sop_class in enumerate(IMAGE_CLASSES):
        source = f"1.2.7.{number}"
        only = ["segmentation"] + ["sr"] * (sop_class == IMAGE_CLASSES[-1])
        sent = build(only=only, sop_class=sop_class, SOPInstanceUID=source, PatientID=source, PixelSpacing=[0.01, 0.01])
        masks = highdicom.seg.Segmentation.from_dataset(sent.segmentation)
        assert np.array_equal(masks.get_pixels_by_source_instance([source])[0], found)
        assert masks.ReferencedSeriesSequence[0].ReferencedInstanceSequence[0].ReferencedSOPClassUID == sop_class
    assert masks.SegmentSequence[2].TrackingUID == groups(sent.sr)["Hard exudates"].ContentSequence[1].UID


@pytest.mark.parametrize(
    ("character_set", "name", "printed"),
    [
        ("ISO_IR 100", "Muñoz^José", "Muñoz, José"),
        (None, "Muñoz^José", "Muñoz, José"),
        ("ISO_IR 144", "Иванова^Анна", "Иванова, Анна"),
        ("ISO_IR 126", "Διονυσιος", "Διονυσιος"),
        ("ISO_IR 127", "قباني^نزار", "قباني"),
        ("ISO_IR 138", "שרון^דבורה", "דבורה"),
        ("ISO_IR 166", "สมชาย^ใจดี", "สมชาย"),
        ("ISO_IR 192", "Nguyễn^Thị=राम^कुमार", "राम"),
        ("GB18030", "Wang^XiaoDong=王^小东", "小东"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう", "たろう"),
        (["", "ISO 2022 IR 149"], "Hong^Gildong=洪^吉洞=홍^길동", "길동"),
        (None, '#read("x")^*a* $b', '#read("x"), *a* $b'),
    ],
)
def test_names_come_back_unchanged_and_are_printed(build, character_set, name, printed):
    source = photo_file(PIXELS, SpecificCharacterSet=character_set, PatientName=name, IssuerOfPatientID=name[-2:])
    sent = build(source=source, only=None if character_set == "ISO_IR 100" else ["sr", "pdf"])
    for each in sent:
        assert each.PatientName.original_string == dcmread(BytesIO(source)).PatientName.original_string
        assert (each.PatientName, each.IssuerOfPatientID) == (name, name[-2:])
    assert printed in pdf_text(sent.pdf)
    assert b"LastResort" not in subprocess.check_output([require("pdffonts"), "-"], input=sent.pdf.EncapsulatedDocument)


def test_without_its_font_a_name_is_transliterated_and_the_page_says_so(build, monkeypatch):
    monkeypatch.setattr(pdf, "_fonts", lambda: typst.Fonts(False, False, [font_folder()]))
    text = pdf_text(build(SpecificCharacterSet="ISO_IR 192", PatientName="王^小东", only=["pdf"]).pdf)
    assert "Wang XiaoDong" in text
    assert "no font" in text
    assert "128.4°" in text


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_missing_and_impossible_attributes_still_give_valid_objects(build):
    assert len(build(source=VARIANTS["bare header"](PIXELS))) == 4
    odd = {"PatientSex": "U", "PatientBirthDate": "00000000", "StudyDate": "2020.02.03", "StudyTime": "10:11:12"}
    sent = build(**odd, PatientID=None, SeriesInstanceUID=None)
    assert [[each.get(keyword) for keyword in odd] for each in sent] == [["", "", "20200203", "101112"]] * 4


@pytest.mark.parametrize(("stated", "offset"), [(None, "+0545"), ("-0330", "-0330")])
def test_times_are_the_site_s_or_the_photo_s_and_state_their_offset(build, clinic, stated, offset):
    clinic.settings = clinic.settings.model_copy(update={"time_zone": ZoneInfo("Asia/Kathmandu")})
    sent = build(TimezoneOffsetFromUTC=stated)
    for each in sent:
        for event in ("Content", "Series", "InstanceCreation"):
            written = f"{each.get(f'{event}Date')}{each.get(f'{event}Time')}{each.TimezoneOffsetFromUTC}"
            assert written.endswith(offset)
            assert abs(datetime.strptime(written, "%Y%m%d%H%M%S%z") - datetime.now(UTC)) < timedelta(minutes=10)
    assert "+0545" in pdf_text(sent.pdf)


def test_the_overlay_is_small_and_unpacks_to_the_same_picture(build, clinic):
    overlay = build(only=["overlay"]).overlay
    shown, instance = overlay.pixel_array.astype(int), overlay.SOPInstanceUID
    assert len(overlay.PixelData) < shown.size / 10
    assert_valid(path := clinic.save(decompressed(overlay)))
    plain = dcmread(path)
    assert (plain.SOPInstanceUID, plain.file_meta.TransferSyntaxUID) == (instance, uid.ExplicitVRLittleEndian)
    assert np.abs(plain.pixel_array - shown).mean() < 1


def test_the_overlay_draws_the_veins_where_they_were_traced():
    overlay = render_overlay(replace(MEASURED, result=replace(RESULT, retinopathy=None)))
    for vein in (RESULT.arcade.superior, RESULT.arcade.inferior):
        x, y = np.rint((vein[-20] + 0.5) * 1024 / SIZE[0] - 0.5).astype(int)
        assert tuple(overlay[y, x]) == ImageColor.getrgb(measures.VEIN_COLOUR)


@pytest.mark.parametrize(("view", "prompt"), [(View.DISC, "Macula not shown"), (View.MACULA, "Retake")])
def test_a_view_of_the_disc_is_not_called_a_bad_shot(build, view, prompt):
    result = replace(RESULT, attention=Attention.RETAKE, attention_reason=NO_MACULA, view=view)
    page = pdf_text(build(replace(MEASURED, result=result), only=["sr", "pdf"]).pdf)
    assert f"left eye {prompt}" in page and "Left eye: retake" in page  # it is the eye's only photo

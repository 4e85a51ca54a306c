"""Identity conflicts, corrections by resending, rejection notes, and people's decisions."""

from datetime import date, timedelta

import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame
from sqlalchemy import select

from daemon.exceptions import BadFile, Problem
from daemon.review import filing
from db import decisions, search
from db.clock import now
from db.models import Image, Run
from db.terms import Act, Origin
from tests.support.filing import ANN, BOB, BOB_AS_7, Archive, changed, rejection_note
from tests.support.photos import photo_dataset, retina
from tests.support.standin import photo

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def archive(settings, database):
    return Archive(settings, database)


def details(archive, identifier):
    patient = archive.patient(identifier)
    return patient.name, str(patient.birth_date), patient.sex


def found(archive, typed):
    with archive.database.read() as session:
        return [patient.identifier for patient in search.patients(session, typed, 0, 9)]


def undo_latest(archive, dataset):
    with archive.database.write() as session:
        latest = decisions.standing(session, archive.image(dataset, session).id, *filing.KINDS)[-1]
        filing.undo(session, latest, "tester")


def test_another_person_under_an_id_waits_until_settled_with_all_their_photos(archive):
    bob = [photo(angle, f"{year}-01-01", 2, **BOB_AS_7) for angle, year in [(110, 2022), (111, 2023), (100, 2024)]]
    archive.push(photo(130, "2020-01-01", **ANN), *bob[:2])
    assert archive.histories() == {"7L": ["2020 baseline"]}
    assert details(archive, "7") == ("First^Ann", "1950-01-01", "F")
    assert [archive.waiting(each) for each in bob[:2]] == [["identity"]] * 2
    assert len(archive.rows("SELECT * FROM patient_audit WHERE patient_id = '7' AND detail LIKE '%doubt'")) == 2

    archive.decide(filing.settle, bob[0], "8")
    archive.erase_image(bob[0])
    archive.push(bob[2])
    archive.reprocess()
    assert archive.histories() == {"7L": ["2020 baseline"], "8L": ["2023 baseline", "2024 narrowed"]}
    assert details(archive, "8") == ("Second^Bob", "1988-02-02", "M")
    undo_latest(archive, bob[1])
    assert archive.histories() == {"7L": ["2020 baseline"]} and archive.waiting(bob[2]) == ["identity"]


@pytest.mark.parametrize("adopt", [False, True])
def test_a_mistyped_birth_date_is_settled_as_the_same_person(archive, adopt):
    first, second = photo(130, "2020-01-01", **ANN), photo(130, "2021-01-01", **ANN | {"PatientBirthDate": "19500110"})
    archive.push(first, second)
    archive.decide(filing.settle, second, "7", adopt=adopt)
    archive.decide(filing.move, first, day=date(2019, 1, 1))
    assert archive.histories() == {"7L": ["2019 baseline", "2021 stable"]}
    assert details(archive, "7")[1] == ("1950-01-10" if adopt else "1950-01-01")
    undo_latest(archive, second)
    assert archive.histories() == {"7L": ["2019 baseline"]} and details(archive, "7")[1] == "1950-01-01"


def test_a_birth_date_that_the_pacs_corrects_on_every_photo_leaves_no_doubt(archive):
    photos = [photo(130, f"{year}-01-01", **ANN) for year in (2020, 2021)]
    archive.push(*photos, *(changed(each, PatientBirthDate="19510101") for each in photos))
    assert archive.histories() == {"7L": ["2020 baseline", "2021 stable"]}
    assert details(archive, "7")[1] == "1951-01-01" and "identity" not in archive.waiting(photos[0])


def test_a_new_surname_is_no_conflict_and_every_name_stays_searchable(archive):
    archive.push(photo(130, "2020-01-01", **ANN), photo(130, "2021-01-01", **ANN | {"PatientName": "Married^Ann"}))
    archive.push(photo(130, "2010-01-01", **ANN | {"PatientName": "Maiden^Ann"}), origin=Origin.IMPORTED)
    assert len(archive.histories()["7L"]) == 3 and details(archive, "7")[0] == "Married^Ann"
    assert [found(archive, name) for name in ("first", "married", "maiden")] == [["7"]] * 3


@pytest.mark.parametrize(
    ("correction", "expected"),
    [
        (BOB, {"7L": ["2020 baseline"], "8L": ["2005 baseline"]}),
        ({"ImageLaterality": "R"}, {"7L": ["2020 baseline"], "7R": ["2005 baseline"]}),
        ({"AcquisitionDateTime": "20250101"}, {"7L": ["2020 baseline", "2025 widened"]}),
    ],
)
def test_a_resend_with_the_same_pixels_replaces_the_filing(archive, correction, expected):
    wrong = photo(140, "2005-01-01", **ANN)
    archive.push(photo(130, "2020-01-01", **ANN), wrong)
    before = archive.histories()
    assert before == {"7L": ["2005 baseline", "2020 narrowed"]}
    assert archive.push(changed(wrong, **correction)).is_correction
    assert archive.histories() == expected and len(archive.rows("SELECT * FROM image_measures")) == 2
    assert not archive.rows("SELECT * FROM work_items WHERE concern = 'narrowed'")

    archive.push(wrong, sender="CAMERA")
    archive.push(wrong, sender=None, origin=Origin.IMPORTED)
    assert archive.histories() == expected
    archive.push(wrong)  # the PACS takes its correction back
    assert archive.histories() == before and len(list(archive.store.files())) == 3


def test_a_copy_without_an_id_corrects_nothing_in_either_order(archive):
    first, second = photo(130, "2020-01-01", **ANN), photo(131, "2021-01-01", **ANN)
    archive.push(changed(first, PatientID=""), first, second, changed(second, PatientID=""))
    assert archive.histories() == {"7L": ["2020 baseline", "2021 stable"]}
    assert "not_filed" not in archive.waiting(first) + archive.waiting(second)


def test_a_correction_is_known_in_another_encoding_but_another_photo_is_not(archive):
    original = photo_dataset(retina(400), syntax=uid.JPEGBaseline8Bit, **ANN)
    same = {f"{level}InstanceUID": original[f"{level}InstanceUID"].value for level in ("SOP", "Series", "Study")}
    in_pieces = encapsulate([get_frame(original.PixelData, 0)], fragments_per_frame=3, has_bot=False)
    archive.push(original)
    assert not archive.push(changed(original, PixelData=in_pieces)).is_new
    assert archive.push(photo_dataset(original.pixel_array, **BOB, **same)).is_correction
    archive.push(repeat := photo_dataset(retina(400), syntax=uid.JPEGBaseline8Bit, **ANN))
    moved = photo_dataset(np.roll(retina(400), 2, 1), **ANN, SOPInstanceUID=repeat.SOPInstanceUID)
    assert archive.push(moved).uid_conflict


def test_a_persons_move_outlasts_a_resend_unless_that_corrects_the_same_fact(archive):
    archive.push(dataset := photo(130, "2020-01-01", **ANN))
    archive.decide(filing.move, dataset, "NEW", side="R")
    archive.push(changed(dataset, StudyDescription="Screening"))
    assert archive.histories() == {"NEWR": ["2020 baseline"]} and archive.patient("NEW").name is None
    archive.push(changed(dataset, **BOB))
    assert archive.histories() == {"8R": ["2020 baseline"]}


def test_a_side_set_during_an_analysis_is_not_overwritten_by_it(archive):
    archive.push(dataset := photo(**ANN))
    under_way = archive.rows(select(Run.id))
    archive.decide(filing.move, dataset, side="R")
    assert len(waiting := archive.rows(select(Run.id))) == 1 and waiting != under_way


def test_a_finding_dismissed_under_the_wrong_patient_is_raised_for_the_right_one(archive):
    archive.push(dataset := photo(**ANN))
    with archive.database.write() as session:
        value = {"concern": "review", "level": 99}
        decisions.record(session, archive.image(dataset, session), Act.DISMISS, value, "tester")
    assert archive.waiting(dataset) == []
    archive.push(changed(dataset, **BOB))
    assert archive.waiting(dataset) == ["review"]


@pytest.mark.parametrize(("title", "withdraws"), [("113001", 1), ("113037", 1), ("113038", 1), ("113039", 0)])
def test_a_rejection_note_withdraws_what_it_names_whenever_that_arrives(archive, title, withdraws):
    kept, early, late = (photo(130, f"{year}-01-01", **ANN) for year in (2020, 2021, 2022))
    archive.push(kept, early, note := rejection_note(early, late, title=title), late, early)
    assert len(archive.histories()["7L"]) == (1 if withdraws else 3)
    if withdraws:
        assert archive.waiting(early) == archive.waiting(late) == []
        archive.decide(filing.restore, early)
        archive.push(note)
        assert archive.histories() == {"7L": ["2020 baseline", "2021 stable"]}


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian]
)
def test_a_long_rejection_note_is_heeded_or_refused(archive, monkeypatch, syntax):
    archive.push(named := photo(**ANN))
    note = rejection_note(*(photo(**ANN) for _ in range(60)), named)
    note.file_meta.TransferSyntaxUID = syntax
    monkeypatch.setattr("daemon.dicom.limits.MAX_HEADER_PARTS", 150)
    with monkeypatch.context() as patch, pytest.raises(BadFile, match="send several"):
        patch.setattr("daemon.dicom.rejection.MAX_HEADER_BYTES", 8000)
        archive.push(note)
    archive.push(note)
    assert archive.image(named).withdrawn


def test_a_date_after_arrival_is_no_date(archive):
    today = now().date()
    wrong_clock = photo(130, str(today + timedelta(days=2)), **ANN)
    from_worklist = changed(photo(130, "2052-01-01", **ANN), StudyDate="20200101")
    archive.push(wrong_clock, from_worklist, timely := photo(130, str(today), **ANN))
    days = [archive.image(each).acquired_on for each in (wrong_clock, from_worklist, timely)]
    assert days == [None, date(2020, 1, 1), today] and archive.waiting(wrong_clock) == ["not_filed"]


@pytest.mark.parametrize(
    ("absent", "word", "remedy"),
    [
        (["PatientID"], "patient ID", {"patient": "7"}),
        (["ImageLaterality"], "side", {"side": "L"}),
        (["StudyDate", "ContentDate", "AcquisitionDateTime"], "date", {"day": date(2025, 1, 1)}),
        (["StudyInstanceUID"], "Study Instance UID", {"patient": "7"}),
    ],
)
def test_a_photo_that_lacks_something_waits_until_a_person_gives_it(archive, absent, word, remedy):
    archive.push(dataset := photo(**ANN | dict.fromkeys(absent)))
    assert archive.waiting(dataset) == ["not_filed"]
    [(reason,)] = archive.rows("SELECT reason FROM work_items")
    assert f"no {word}" in reason and "retinopathy" in reason
    archive.decide(filing.move, dataset, **remedy)
    assert archive.histories() == {"7L": ["2025 baseline"]} and archive.waiting(dataset) == ["review"]


def test_acts_that_make_no_sense_are_refused(archive):
    archive.push(dataset := photo(**ANN), note := rejection_note(photo()))
    for act, target, arguments, complaint in [
        (filing.restore, dataset, {}, "not withdrawn"),
        (filing.move, dataset, {"patient": "7", "side": "L"}, "filed so already"),
        (filing.move, dataset, {"day": date(2052, 1, 1)}, "its arrival"),
        (filing.move, dataset, {"patient": " "}, "no patient ID"),
        (filing.settle, dataset, {"patient": "7"}, "not in doubt"),
        (filing.withdraw, note, {}, "in no history"),
    ]:
        with pytest.raises(Problem, match=complaint):
            archive.decide(act, target, **arguments)
    assert archive.rows("SELECT * FROM decisions") == [] and len(archive.rows(select(Image.id))) == 2


def test_a_merge_is_undone_with_what_came_since_and_the_audit_spans_it(archive):
    archive.push(photo(130, "2020-01-01", **ANN), photo(130, "2021-01-01", **BOB))
    archive.merge("8", "7")
    archive.push(photo(130, "2022-01-01", **BOB), stranger := photo(**BOB | {"PatientBirthDate": "19990101"}))
    assert len(archive.histories()["7L"]) == 3 and archive.waiting(stranger) == ["identity"]
    assert ("8", "image 2") in archive.rows("SELECT recorded_as, detail FROM patient_audit WHERE patient_id = '7'")
    archive.unmerge("8")
    assert archive.histories() == {"7L": ["2020 baseline"], "8L": ["2021 baseline", "2022 stable"]}

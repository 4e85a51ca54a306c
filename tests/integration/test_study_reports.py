"""One report for each study and person: when it is written, and when it gets a new version."""

from datetime import datetime, timedelta

import pytest
from sqlalchemy import create_engine, delete, select, update

from daemon.analysis.decoding.files import preview
from daemon.analysis.result import Analysis
from daemon.reports.pdf import study_pdf
from daemon.reports.reading import content, summary, values, verdicts
from daemon.review import filing, findings
from daemon.review.erase import erase_image, erase_patient
from daemon.runtime.database import SQLITE_FILE, open_database
from daemon.settings.peers import Peer
from daemon.verdicts.refresh import refresh_outdated
from db import corrections
from db.clock import now
from db.history.change import CHANGE_THRESHOLD_DEG
from db.models import Delivery, Image, Output, Patient, Report, Run, WorkItem
from db.queues import reports
from pipeline import comparison
from pipeline.results import Result
from pipeline.terms import Attention, Kind, Status
from tests.support.photos import retina
from tests.support.releases import restore
from tests.support.reports import Clinic, Sent, change, coded, pdf_text
from tests.support.standin import compare, signature

STUDY = {"StudyInstanceUID": "1.2.9"}
RIGHT = {"ImageLaterality": "R", "person": 2}
on_sqlite = pytest.mark.parametrize("database_url", [None])


@pytest.fixture
def clinic(settings, database):
    return Clinic(settings, database)


def taken(year):
    return {"taken": datetime.fromisoformat(f"{year}-01-01T09:30")}


def cited(sequence):
    series = [each for study in sequence for each in study.ReferencedSeriesSequence]
    return [each.ReferencedSOPInstanceUID for one in series for each in one.ReferencedSOPSequence]


def test_a_six_photo_study_gets_one_report_with_each_eye_s_verdict_first(clinic):
    clinic.photo(136, wants_report=False, **taken(2022))
    clinic.photo(134.5, wants_report=False, SOPInstanceUID="1.2.7", **taken(2024))
    for angle, person in ((128, 1), (128, 1), (128, 1), (150, 3)):
        clinic.photo(angle, person, **STUDY)
    clinic.photo(120, **RIGHT, **STUDY)
    clinic.photo(120, **RIGHT, **STUDY)
    sent = clinic.write(validate=True)

    series = {each.SeriesInstanceUID: (each.SeriesDescription, each.SeriesNumber) for each in sent}
    assert len(series) == 3 + len(sent.of("SEG")) == 9
    assert [len(set(column)) for column in zip(*series.values(), strict=True)] == [9, 9]
    assert [each.InstanceNumber for each in sent.of("OT")] == [101, 201, 301, 401, 501, 601]

    right, left, stranger, _ = summary(sent.sr)
    assert right.startswith("Right eye: Review. Signs of moderate retinopathy.")
    assert "Narrowed. -8.0 deg since 2022-01-01, beyond the 4.0 deg" in left
    assert stranger.startswith("Photo 4, left eye: Misfiled")
    verdict = verdicts(sent.sr)["Left eye"]
    numbers = values(verdict)
    assert numbers["Baseline arcade angle"] + numbers["Change from baseline"] == numbers["Arcade angle of the visit"]
    assert (numbers["Previous arcade angle"], numbers["Change from previous visit"]) == (134.5, -6.5)
    assert dict(content(verdict, "DATE"))["Date of previous visit"].Date == "20240101"
    assert cited(sent.sr.PertinentOtherEvidenceSequence) == ["1.2.7"]
    assert len(cited(sent.sr.CurrentRequestedProcedureEvidenceSequence)) == 6
    page = pdf_text(sent.pdf)
    assert page.count("\f") == 1
    assert page.index("Left eye: the arcade has narrowed") < page.index("Photo 4 is misfiled") < page.index("128.0°")

    with clinic.database.write() as session:
        reports.reconsider(session, 3)
        assert "Left eye: the arcade has narrowed" in pdf_text(study_pdf(session, clinic.settings, 1, 3))
        with pytest.raises(LookupError):
            study_pdf(session, clinic.settings, 2, 3)
    assert clinic.write() == []


@on_sqlite
def test_pictures_that_are_drawn_while_the_photo_proves_misfiled_are_drawn_again(clinic, monkeypatch):
    clinic.photo(taken=datetime.fromisoformat("2020-01-01T09:00"))
    clinic.write()
    clinic.photo(person=2, **STUDY)
    monkeypatch.setattr(
        "daemon.workers.local_tasks.sleep", lambda _: refresh_outdated(clinic.database, compare=compare)
    )
    clinic.next_draft()()
    assert "version" not in clinic.write().overlay.ImageComments


@on_sqlite
def test_pictures_go_at_once_and_the_report_when_the_study_is_analysed_and_quiet(settings, database):
    def let_time_pass():
        with database.write() as session:
            session.execute(update(Report).values(quiet_since=now() - timedelta(minutes=1), deadline=now()))

    clinic = Clinic(settings, database, study_quiet_seconds=50)
    clinic.photo(**STUDY)
    assert [each.Modality for each in clinic.write()] == ["OT", "SEG"]
    second = clinic.push(**STUDY)
    let_time_pass()
    assert clinic.write() == []
    clinic.analyse(second)
    assert [each.Modality for each in clinic.write()] == ["OT", "SEG"]
    let_time_pass()
    assert clinic.write().sr.SeriesDescription == "fundusd report"

    with clinic.deciding(second) as (session, image):
        filing.withdraw(session, image, "Kim")
    assert clinic.write() == []
    with database.write() as session:
        reports.hurry(session)
    assert clinic.write().sr.InstanceNumber == 2


@on_sqlite
def test_a_shot_that_shows_no_retina_gets_no_report_but_is_listed_in_its_study_s(clinic):
    dark = Analysis(
        Result(Status.UNSUPPORTED, "This is too dark to be recognised.", Kind.OTHER, (96, 96)), preview(retina(96))
    )
    clinic.analyse(clinic.push(**STUDY), analysis=dark)
    assert clinic.write() == []
    good = clinic.photo(**STUDY)
    sent = clinic.write()
    assert "Photo 1, left eye: This is too dark to be recognised." in summary(sent.sr)
    assert [each.InstanceNumber for each in sent.of("OT")] == [201, 101]
    assert "Photo 1 could not be analysed" in pdf_text(sent.pdf)
    clinic.analyse(good, analysis=dark)  # a later version withdraws the angle
    sent = clinic.write(validate=True)
    assert (values(sent.sr), sent.overlay.InstanceNumber) == ({}, 202)


@on_sqlite
def test_a_late_photo_makes_a_new_version_in_the_same_series(clinic):
    clinic.photo(**STUDY)
    first = clinic.write()
    clinic.photo(**RIGHT, **STUDY)
    second = clinic.write(validate=True)
    for kind in ("sr", "pdf", "overlay"):
        assert getattr(first, kind).SeriesInstanceUID == getattr(second, kind).SeriesInstanceUID
    assert "version 2" in second.sr.SeriesDescription
    assert "version 2" in second.pdf.SeriesDescription
    assert cited(second.sr.PredecessorDocumentsSequence) == [first.sr.SOPInstanceUID]
    assert summary(second.sr)[0] == "Version 2: it replaces the earlier report. Photo 2 is new."
    assert pdf_text(second.pdf).count("Version 2") == 2 + 4  # the heading, the notice, and each picture


@on_sqlite
@pytest.mark.parametrize(
    ("again", "material"),
    [
        ({"angle": 130 + CHANGE_THRESHOLD_DEG - 0.1}, False),
        ({"angle": 130 + CHANGE_THRESHOLD_DEG + 0.1}, True),
        ({"angle": 130, "attention": Attention.URGENT}, True),
    ],
)
def test_only_a_material_difference_is_worth_a_correction(clinic, again, material):
    image_id = clinic.photo(130)
    clinic.write()
    clinic.analyse(image_id, fingerprint="two", **again)
    assert [each.InstanceNumber for each in clinic.write()] == ([102, 2, 2, 2] if material else [])


@on_sqlite
def test_small_differences_do_not_add_up_unreported(clinic):
    image_id = clinic.photo(130)
    clinic.write()
    for step, expected in ((1, 0), (2, 4)):
        clinic.analyse(image_id, 130 + 0.7 * step * CHANGE_THRESHOLD_DEG)
        assert len(clinic.write()) == expected


@on_sqlite
def test_an_earlier_visit_that_comes_later_corrects_a_false_baseline(clinic):
    clinic.analyse(clinic.push(), 120, attention=Attention.NONE)
    assert change(clinic.write().sr) == "Baseline"
    clinic.photo(130, wants_report=False, **taken(2020))
    sent = clinic.write()
    assert ([each.Modality for each in sent], change(sent.sr)) == (["SR", "DOC"], "Narrowed")
    assert summary(sent.sr)[1].startswith("Left eye: Arcade narrowed.")


@on_sqlite
def test_a_later_visit_s_angle_follows_its_baseline_s(clinic):
    baseline = clinic.photo(140, wants_report=False, **taken(2020))
    clinic.photo(140)
    clinic.write()
    clinic.analyse(baseline, 100, signature=signature(1, 140, (96, 96)))  # another branch, which has not moved either
    report = clinic.write().sr
    assert (change(report), values(report)["Arcade angle of the visit"]) == ("Stable", 100)


@on_sqlite
def test_a_draft_that_a_decision_overtakes_is_never_sent(clinic):
    image_id = clinic.photo()
    record = clinic.next_draft()
    with clinic.deciding(image_id) as (session, image):
        filing.move(session, image, "Kim", filing.patient_for(session, image, "P2"))
    record()
    sent = clinic.write()
    assert [each.PatientID for each in sent] == ["P2"] * 4
    assert len(list((clinic.settings.data_dir / "outputs").rglob("*.dcm"))) == 4


@on_sqlite
def test_a_withdrawn_photo_s_report_is_replaced_by_one_that_says_so(clinic):
    image_id = clinic.photo()
    clinic.write()
    with clinic.deciding(image_id) as (session, image):
        filing.withdraw(session, image, "Kim", "It is Bob's")
    sent = clinic.write(validate=True)
    assert [(each.Modality, each.PatientID) for each in sent] == [("OT", "P1"), ("SR", "P1"), ("DOC", "P1")]
    assert values(sent.sr) == {}
    for text in (" ".join(summary(sent.sr)), pdf_text(sent.pdf)):
        assert "Photo 1 was withdrawn" in text
        assert "Bob" not in text
    assert sent.overlay.ImageComments == "Photo 1, withdrawn, version 2"
    with clinic.deciding(image_id) as (session, image):
        filing.restore(session, image, "Kim")
    assert values(clinic.write().sr)["Arcade angle"] == 128.4


@pytest.mark.parametrize("by", ["a person", "the PACS"])
def test_a_moved_photo_is_reported_under_the_right_person_and_taken_from_the_wrong_one(clinic, by):
    bob = {"PatientID": "P2", "PatientName": "Müller^Bob", "SpecificCharacterSet": "ISO_IR 100"}
    clinic.photo(person=2, wants_report=False, **bob, **taken(2020))
    image_id = clinic.photo(120, person=2, SOPInstanceUID="1.2.7", **STUDY)
    first = clinic.write()
    if by == "a person":
        with clinic.deciding(image_id) as (session, image):
            filing.move(session, image, "Kim", filing.patient_for(session, image, "P2"))
    else:
        clinic.photo(120, person=2, SOPInstanceUID="1.2.7", **STUDY, **bob)
    sent = clinic.write(validate=True)
    by_patient = {each.PatientID: each for each in sent.of("SR")}
    assert (by_patient["P2"].PatientName, change(by_patient["P2"])) == ("Müller^Bob", "Narrowed")
    assert (by_patient["P1"].PatientName, values(by_patient["P1"])) == ("Simulated^Patient", {})
    assert cited(by_patient["P1"].PredecessorDocumentsSequence) == [first.sr.SOPInstanceUID]
    assert not [each for each in sent.of("DOC") if each.PatientID == "P1" and "Bob" in pdf_text(each)]
    assert len({each.SeriesInstanceUID for each in sent}) == len(sent) == 7


@on_sqlite
def test_what_still_waits_for_the_pacs_is_held_back_once_its_photo_is_known_to_be_another_s(clinic):
    clinic.settings = clinic.settings.model_copy(update={"destinations": (Peer.model_validate("PACS@127.0.0.1:104"),)})
    clinic.photo(person=2, wants_report=False, PatientID="P2", **taken(2020))
    own, other = clinic.photo(**STUDY), clinic.photo(ImageLaterality="R", **STUDY)
    clinic.write()
    with clinic.deciding(other) as (session, image):
        filing.move(session, image, "Kim", filing.patient_for(session, image, "P2"))
    clinic.write()
    with clinic.database.read() as session:
        waiting = session.scalars(select(Output).join(Delivery).where(Output.patient_id == 2)).all()
    shown = [(o.kind, int(k)) for o in waiting for k, p in o.statement["photos"].items() if p["status"] != "removed"]
    assert sorted(shown) == [(kind, own) for kind in ("overlay", "pdf", "segmentation", "sr")]


@on_sqlite
def test_a_photo_whose_identity_is_in_doubt_is_reported_alone_even_in_the_other_s_study(clinic):
    ann = {"PatientName": "Ann", "PatientBirthDate": "19500101"}
    clinic.photo(140, wants_report=False, **ann, **taken(2020))
    clinic.photo(140, **ann, **STUDY)
    clinic.photo(120, PatientName="Bob", PatientBirthDate="19880101", **STUDY)
    sent = clinic.write(validate=True)
    anns, bobs = sorted(sent.of("SR"), key=lambda each: str(each.PatientName))
    assert (change(anns), len(cited(anns.CurrentRequestedProcedureEvidenceSequence))) == ("Stable", 1)
    assert (bobs.PatientName, verdicts(bobs), values(bobs)["Arcade angle"]) == ("Bob", {}, 120)
    assert "Reported alone, with no history" in summary(bobs)[0]
    assert "Review. Signs of moderate retinopathy." in summary(bobs)[0]
    assert len({each.SeriesInstanceUID for each in sent}) == 8


@on_sqlite
def test_a_merge_leaves_the_report_with_its_photos(clinic):
    clinic.photo(140, wants_report=False, **taken(2020))
    clinic.photo(120, PatientID="TEMP")
    first = clinic.write()
    with clinic.database.write() as session:
        corrections.merge(session, session.get_one(Patient, 2), session.get_one(Patient, 1), "Kim")
    report = clinic.write().sr
    assert (report.PatientID, report.SeriesInstanceUID) == ("TEMP", first.sr.SeriesInstanceUID)
    assert change(report) == "Narrowed"


@on_sqlite
def test_a_report_is_verified_once_no_eye_waits_for_a_reviewer(clinic):
    latin = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Muñoz^José"}
    clinic.photo(**latin, **STUDY)
    clinic.photo(**latin, **RIGHT, **STUDY)
    assert clinic.write().sr.VerificationFlag == "UNVERIFIED"
    for flag, reviewer in (("UNVERIFIED", "Иванова"), ("VERIFIED", "Kim")):
        with clinic.database.write() as session:
            findings.clear(session, session.scalar(select(WorkItem.id).limit(1)), True, reviewer)
        sent = clinic.write(validate=True)
        assert [each.VerificationFlag for each in sent] == [flag, flag]
        assert reviewer in " ".join(summary(sent.sr))
        assert reviewer in pdf_text(sent.pdf)
    assert {str(each.VerifyingObserverName) for each in sent.sr.VerifyingObserverSequence} == {"Иванова", "Kim"}
    assert sent.sr.PatientName == "Muñoz^José"
    assert coded(verdicts(sent.sr)["Left eye"])["Attention"] == "Review"


def test_an_erasure_takes_every_file_that_shows_it_and_the_rest_is_reported_anew(clinic):
    def files():
        return len(list((clinic.settings.data_dir / "outputs").rglob("*.dcm")))

    clinic.photo(**STUDY)
    erased = clinic.photo(**RIGHT, **STUDY)
    clinic.photo(PatientID="P2", **STUDY)
    assert len(clinic.write()) == files() == 10
    erase_image(clinic.database, clinic.intake.store, erased, "Kim")
    assert files() == 6
    sent = clinic.write(validate=True)
    assert (sent.sr.InstanceNumber, list(verdicts(sent.sr))) == (2, ["Left eye"])
    assert "Photo 2 was withdrawn and erased" in pdf_text(sent.pdf)
    erase_patient(clinic.database, clinic.intake.store, 1, "Kim")
    assert (clinic.write(), files()) == ([], 4)
    with clinic.database.read() as session:
        assert {each.statement["addressee"]["identifier"] for each in session.scalars(select(Output))} == {"P2"}


@on_sqlite
def test_a_damaged_file_does_not_keep_a_result_from_its_patient(clinic):
    clinic.photo(AccessionNumber="A7")
    next((clinic.settings.data_dir / "images").rglob("*.dcm")).write_bytes(b"gone")
    report = clinic.write(validate=True).sr
    assert (report.PatientID, report.PatientName, report.AccessionNumber) == ("P1", "Simulated^Patient", "A7")


def test_the_release_s_reports_stand_until_something_differs_and_its_unwritten_ones_go_out(tmp_path, settings):
    restore(tmp_path, url := settings.database_url and settings.database_url.get_secret_value())
    engine = create_engine(url.replace("://", "+psycopg://") if url else f"sqlite:///{settings.data_dir / SQLITE_FILE}")
    with engine.begin() as connection:  # as if the release had stopped before it wrote the last photo's report
        connection.exec_driver_sql("DELETE FROM outputs WHERE report_id = (SELECT MAX(id) FROM reports)")
        connection.exec_driver_sql("DELETE FROM deliveries WHERE output_id NOT IN (SELECT id FROM outputs)")
        last = "WHERE id = (SELECT MAX(id) FROM reports)"
        connection.exec_driver_sql(f"UPDATE reports SET state = 'pending', finished_at = NULL {last}")
    engine.dispose()
    database = open_database(settings, create=True)
    clinic = Clinic(settings, database)
    with database.write() as session:
        session.execute(delete(Run).where(Run.finished_at.is_(None)))
        for study_id in session.scalars(select(Image.study_id).distinct()):
            reports.reconsider(session, study_id)
        reported = session.scalar(select(Image.id).where(Image.wants_report).order_by(Image.id))
    sent = clinic.write(compare=comparison.compare)
    released, new = sent[:3], Sent(sent[3:])
    assert [each.Modality for each in sent] == ["SR", "OT", "SEG", "OT", "SEG", "SR", "DOC"]
    assert (new.sr.StudyDate, new.sr.InstanceNumber, change(new.sr)) == ("20240301", 1, "Narrowed")

    with clinic.deciding(reported) as (session, image):
        filing.withdraw(session, image, "Kim")
    [notice] = [each for each in clinic.write(compare=comparison.compare).of("SR") if each.StudyDate == "20230301"]
    assert cited(notice.PredecessorDocumentsSequence) == [released[0].SOPInstanceUID]
    assert (notice.PatientID, notice.PatientName) == ("P1", "Müller^Ann")
    database.close()

"""`fundusd image`, with no daemon running."""

import getpass
from functools import partial

import pytest
from typer.testing import CliRunner

from daemon.cli import app
from daemon.verdicts.refresh import refresh_outdated
from tests.support.filing import ANN, BOB, BOB_AS_7, Archive, rejection_note
from tests.support.standin import compare, photo

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
VISITS = "SELECT patient_id, visit_date FROM visit_measures ORDER BY visit_date"


@pytest.fixture
def archive(settings, database, monkeypatch):
    monkeypatch.setattr("daemon.verdicts.refresh.refresh_outdated", partial(refresh_outdated, compare=compare))
    return Archive(settings, database)


def run(archive, *arguments, answer=""):
    """What it prints, and its complaint."""
    done = CliRunner().invoke(app, [*map(str, arguments), "--data-dir", str(archive.settings.data_dir)], input=answer)
    return f"{done.output}{done.exception or ''}"


def test_each_act_shows_its_outcome_first_takes_effect_at_once_and_can_be_undone(archive):
    archive.push(photo(130, "2020-01-01", **BOB), dataset := photo(130, "2021-01-01", **ANN))
    archive.work()
    name, before = dataset.SOPInstanceUID, archive.rows(VISITS)
    printed = run(archive, "image", "move", name, "--patient", "88", answer="n\n")
    assert "It will be:     patient 88 (no name)" in printed and "Nothing was changed" in printed
    assert archive.patient("88") is None and archive.rows("SELECT * FROM decisions") == []

    printed = run(archive, "image", "move", name, "--patient", "8", "--date", "2019-05-06", answer="y\n")
    assert printed.endswith("Moved: patient 8 (Second, Bob); left eye; 2019-05-06.\n")
    assert archive.rows(VISITS) == [("8", "2019-05-06"), ("8", "2020-01-01")]
    assert "withdrawn" in run(archive, "image", "withdraw", name, "--reason", "Blurred", "--yes")
    assert archive.rows(VISITS) == [("8", "2020-01-01")] and "withdrawn" in run(archive, "image", "list", "8")
    run(archive, "image", "restore", name, "--yes")
    run(archive, "image", "undo", name, "--yes")
    assert archive.rows(VISITS) == before
    run(archive, "trend", "8")
    acts = archive.rows(f"SELECT action FROM patient_audit WHERE patient_id = '8' AND actor = '{getpass.getuser()}'")
    assert sorted(action for (action,) in acts) == ["decide", "decide", "query", "query", "undo", "undo"]
    assert "Erased: 1 image" in run(archive, "image", "erase", name, "--yes")
    assert archive.rows(VISITS) == [("8", "2020-01-01")]


def test_a_uid_that_names_no_image_or_two_is_refused(archive):
    archive.push(first := photo(120), photo(130, SOPInstanceUID=first.SOPInstanceUID))
    assert "No image has the UID" in run(archive, "image", "withdraw", "1.2.3", "--yes")
    assert "add --number 1 (" in run(archive, "image", "erase", first.SOPInstanceUID, "--yes")
    assert "Erased" in run(archive, "image", "erase", first.SOPInstanceUID, "--number", 2, "--yes")
    assert not archive.image(first).uid_conflict


def test_an_import_heeds_rejection_notes_and_mends_damaged_files(archive, tmp_path):
    (folder := tmp_path / "archive").mkdir()
    kept, rejected = photo(130, "2020-01-01"), photo(130, "2021-01-01")
    for number, dataset in enumerate((kept, rejection_note(rejected), rejected)):
        dataset.save_as(folder / str(number), enforce_file_format=True)
    run(archive, "import", folder, "--no-wait")
    archive.store.image_path(archive.image(kept).sha256).write_bytes(b"damaged")
    run(archive, "import", folder, "--no-wait")
    assert archive.histories() == {"P1L": ["2020 baseline"]}


@pytest.mark.parametrize(("source", "asked"), [("PACS@127.0.0.1:1", [("88",)]), (None, [])])
def test_a_moved_photo_asks_for_its_new_patients_earlier_images(archive, monkeypatch, source, asked):
    archive.push(dataset := photo(**ANN))
    if source:
        monkeypatch.setenv("FUNDUSD_QUERY_SOURCE", source)
    run(archive, "image", "move", dataset.SOPInstanceUID, "--patient", "88", "--yes")
    assert archive.rows("SELECT p.identifier FROM fetches f JOIN patients p ON p.id = f.patient_id") == asked


def test_an_erasure_waits_until_a_photo_in_doubt_is_settled(archive):
    archive.push(photo(**ANN), doubted := photo(**BOB_AS_7))
    assert "1 image under this ID may be someone else's" in run(archive, "patient", "erase", "7", "--yes")
    run(archive, "image", "settle", doubted.SOPInstanceUID, "--patient", "8", "--yes")
    assert "Erased: 1 image," in run(archive, "patient", "erase", "7", "--yes")

"""What the pages and the API show."""

import html
import re
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import simplejpeg
from fastapi.testclient import TestClient
from sqlalchemy import select, text

from daemon.measures import OPENNESS, VESSEL_MEASURES
from daemon.runtime.database import open_database
from daemon.settings import load_settings
from daemon.trends.trend import read_trend
from daemon.web import operations
from daemon.web.charts import BOTTOM, charts
from daemon.web.photos import laid_over
from db.models import Output, Patient, Report
from db.queues import deliveries, reports
from pipeline.comparison import Mapping
from pipeline.terms import Kind, Status
from tests.support.histories import add_image, add_photo, add_result
from tests.support.site import BEARER, add_shot, fill_clinic, image_path, patient_path, site, words
from tests.support.waiting import wait_for

DOCS = (Path(__file__).parents[2] / "docs/api.md").read_text()


def client_of(settings, database):
    return TestClient(site(load_settings(data_dir=settings.data_dir), database), headers=BEARER)


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def clinic(request, tmp_path_factory):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    settings = load_settings(data_dir=tmp_path_factory.mktemp("clinic"), database_url=url)
    with closing(open_database(settings, create=True)) as database, client_of(settings, database) as client:
        fill_clinic(database)
        client.database = database
        yield client


@pytest.fixture
def client(settings, database):
    with client_of(settings, database) as client:
        yield client


def all_pages(client, path, **query):
    found, offset = [], 0
    while offset is not None:
        page = client.get(path, params=query | {"limit": 2, "offset": offset}).json()
        found, offset = found + page["items"], page["next_offset"]
    return found


def test_pages_of_a_search_put_the_exact_id_first_and_lose_nobody(client, database):
    for identifier, name in [("A10", "Adams"), ("A1", "Young"), ("A12", "Clark"), ("A11", "Baker"), ("B1", "Boyd")]:
        add_image(database, identifier, name=name)
    assert [each["patient_id"] for each in all_pages(client, "/api/patients", q="A1")] == ["A1", "A10", "A11", "A12"]
    assert [each["name"] for each in all_pages(client, "/api/patients")] == ["Boyd", "Baker", "Clark", "Young", "Adams"]


def test_the_worklist_answers_to_the_released_names_and_keys(clinic):
    def listed(**query):
        return [(each["patient"]["patient_id"], each["eye"]) for each in all_pages(clinic, "/api/worklist", **query)]

    assert listed(concern="narrowed") == [("P1", "L")]
    assert listed(concern="suspected") == [("P2", "L")]
    assert listed(concern="mismatch") == [("P3", "L")]
    assert listed() == listed(concern="", since="") == [("P1", "L"), ("P2", "L"), ("P3", "L")]
    assert listed(concern=["narrowed", "misfiled"], since="2024-01-01", until="2024-12-31") == [("P3", "L")]
    assert clinic.get("/api/worklist?concern=odd").status_code == 422
    (item,) = clinic.get("/api/worklist?concern=mismatch").json()["items"]
    released = {"visit_count": 2, "last_visit_on": "2024-01-01", "angle_on": "2023-01-01", "angle_deg": 140.0}
    released |= {"change": "baseline", "suspected": False, "mismatch": True}
    released |= dict.fromkeys(("change_deg", "slope_deg_per_year", "slope_interval"))
    assert {key: item[key] for key in released} == released


def test_a_patient_has_both_eyes_and_what_is_still_waiting(clinic):
    shown = words(clinic.get(patient_path(clinic.database, "P1")))
    assert (
        shown.index("Müller, José") < shown.index("Right eye OD Arcade stable") < shown.index("Left eye OS Arcade nar")
    )
    for part in ("121.4° 4 Mar 2025", "−9.8° since 4 Mar 2021", "The photo is too dark.", "It waits to be analysed."):
        assert part in shown
    assert "Hard exudates 0.121 %" in words(clinic.get(patient_path(clinic.database, "P2")))


def test_only_the_narrowed_visit_is_drawn_outside_the_band_and_none_without_an_angle_on_the_scale(clinic):
    with clinic.database.read() as session:
        chart = charts(read_trend(session, session.get(Patient, 1))).angles["L"]
    top, *_, bottom = sorted(y for _, y in chart.series[0].band)
    assert [top < mark.y < bottom for mark in chart.marks] == [True, True, True, False, False]
    assert bottom < chart.marks[4].y < BOTTOM < chart.marks[3].y


def test_a_tile_counts_its_photos_and_opens_the_one_that_raised_the_flag(client, database):
    add_shot(database, "P1", "2017-01-01", 148.7, 0.02)
    study = {"study_uid": "1.2"}
    clear = add_shot(database, "P1", "2024-01-01", 149.3, image=dict(study), quality=1.0)
    flagged = add_shot(database, "P1", "2024-01-01", 149.4, 0.04, image=dict(study))
    add_shot(database, "P1", "2024-01-01", 120.0, 0.09, image=dict(study), person=2)
    page = client.get("/patients/1")
    assert "3 photos: 1 2 3 Flagged by photo 2" in words(page)
    assert re.search(r'class="film few">\s*<li>\s*<a href="/images/(\d+)"', page.text)[1] == str(flagged)
    assert "Urgent. Signs of severe retinopathy. Flagged by photo 2." in words(client.get(f"/images/{clear}"))
    assert re.search(r"Hard exudates [\d.]+ % 1 Jan 2024", words(page)) and "1 Jan 2017 148.7° baseline" in words(page)
    assert "2.5" not in re.search(r"Hard exudates ([\d.]+)", words(page))[1]  # the stranger's


def test_the_export_and_the_api_are_the_commands_trend(clinic):
    path = patient_path(clinic.database, "P1")
    export = clinic.get(f"{path}/trend.csv")
    assert export.content.startswith(b"\xef\xbb\xbfpatient_id,") and export.text.count("\r\n") == 10
    assert export.headers["content-disposition"].startswith("attachment")
    latest = clinic.get(f"/api{path}/trend").json()["eyes"]["L"]["visits"][-1]
    assert (latest["date"], latest["change"], round(latest["change_deg"], 1)) == ("2025-03-04", "narrowed", -9.8)
    assert clinic.get(f"/api{path}").json()["eyes"]["L"]["visit_count"] == 5


def test_openapi_describes_the_api_and_its_token(clinic):
    described = clinic.get("/openapi.json").json()
    documented = set(re.findall(r"^\| `(?:GET|POST) (/api/[^?`]+)", DOCS, re.MULTILINE))
    assert {path for path in described["paths"] if path.startswith("/api/")} == documented
    assert described["components"]["securitySchemes"]["HTTPBearer"]["scheme"] == "bearer"
    assert "slope_deg_per_year" in described["components"]["schemas"]["EyeTrend"]["properties"]


def test_a_visit_defines_every_measure_and_says_why_there_is_none(clinic):
    shown = words(clinic.get(image_path(clinic.database, 121.4)))
    assert "121.4° Narrowed Baseline, 4 Mar 2021 131.2° Change −9.8° Threshold of this comparison ± 4.0°" in shown
    assert all(measure.definition in shown for measure in (*OPENNESS, *VESSEL_MEASURES))
    assert "Trace of 4 Mar 2021" in shown
    stranger = words(clinic.get(image_path(clinic.database, 112.0)))
    assert "Nothing from this photo enters the eye's history" in stranger and "Trace of" not in stranger
    assert "The photo is too dark." in words(clinic.get(image_path(clinic.database, None)))


def test_the_baselines_photo_is_laid_over_by_the_mapping():
    pixels = np.zeros((256, 256, 3), np.uint8)
    pixels[98:103, 48:53] = 255  # at 100.5, 200.5 of an image twice as large
    mapping = Mapping.fitted_to(lambda points: points[..., ::-1] * 2 + [30, 40], np.full(2, 256.0), 256)
    laid = simplejpeg.decode_jpeg(laid_over(simplejpeg.encode_jpeg(pixels), mapping, (512, 512), (1024, 768)))
    centre = np.argwhere(laid[..., 1] > 128).mean(axis=0)[::-1]
    assert np.allclose((centre + 0.5) * 1024 / laid.shape[1] - 0.5, [431, 241], atol=3)


def test_every_link_leads_somewhere_and_markup_stays_text(clinic):
    seen, unseen = set(), {"/"}
    while unseen:
        seen.add(path := unseen.pop())
        response = clinic.get(path)
        assert response.status_code == 200, path
        if response.headers["content-type"].startswith("text/html"):
            assert "<img src=x" not in response.text
            links = {html.unescape(each) for each in re.findall(r'(?:href|src)="([^"#][^"]*)"', response.text)}
            links = {link.partition("?")[0] if link.startswith(("/images/", "/worklist/")) else link for link in links}
            assert all(link.startswith(("/", "data:")) for link in links)
            links = {link for link in links if not link.endswith(".pdf")}  # made from stored files, which these lack
            unseen |= {link for link in links if link.startswith("/")} - seen
    assert len(seen) > 50


def test_a_thumbnail_is_a_smaller_photo(clinic):
    path = f"{image_path(clinic.database, 121.4)}/photo.jpg"
    assert [simplejpeg.decode_jpeg_header(clinic.get(path + end).content)[1] for end in ("", "?small=1")] == [512, 256]


def test_wrong_addresses_get_a_page_or_json(clinic):
    for path in (
        "/nothing",
        "/patients/999",
        "/patients/x",
        f"/images/{2**70}",
        "/images/999/photo.jpg",
        "/?offset=-1",
    ):
        response = clinic.get(path)
        assert (response.status_code, "Back to the worklist" in response.text) == (404, True), path
    assert clinic.get("/patients", params={"q": "a" * 301}).status_code == 400
    assert "no such patient" in clinic.get("/api/patients/999").json()["detail"]
    assert clinic.get("/api/worklist?limit=201").status_code == 422
    assert clinic.delete("/api/patients/1").status_code == 405


def test_pictures_of_no_eye_or_no_patient_have_pages(client, database):
    unreadable = {"status": Status.FAILED, "reason": "It is cut short.", "size": None, "kind": None, "eye": None}
    add_result(database, add_image(database, "P1", side=None), None, **unreadable)
    add_photo(database, "P1", None, None, status=Status.MEASURED, reason=None, kind=Kind.FA)
    add_photo(database, None, "2025-01-01", 120.0)
    add_image(database, "P1", skip_reason="Not a retinal picture: a PDF.")
    shown = words(client.get("/patients/1"))
    assert "It is cut short." in shown and "No dated visit has an angle." in shown
    expected = ["It is cut short.", "on colour photos only", "joins nobody's history", "a PDF"]
    assert all(part in words(client.get(f"/images/{number}")) for number, part in enumerate(expected, 1))


def test_a_visit_and_the_operations_follow_a_report_to_the_pacs(client, database):
    add_photo(database, "P1", "2025-01-01", 120.0, image={"wants_report": True}, fingerprint="old")
    assert "The report is not written yet." in words(client.get("/images/1"))
    with database.write() as session:
        uids = dict.fromkeys(
            ("file_name", "series_uid", "sop_class_uid", "sop_instance_uid", "transfer_syntax_uid"), "1"
        )
        photo, study = session.scalars(select(Report).order_by(Report.id))
        output = Output(kind="sr", statement={"photos": {"1": {"status": "measured"}}}, **uids)
        reports.record(session, photo.id, photo.revision, [], [])
        reports.record(session, study.id, study.revision, [output], ["PACS"])
    with database.write() as session:
        (delivery,) = deliveries.due(session, "PACS")
        deliveries.refused(session, delivery, "Its disk is full")
    assert "Structured report to PACS Waiting Its disk is full" in words(client.get("/images/1"))
    shown = words(client.get("/operations"))
    for part in (
        "1 Analysed in the last hour",
        "1 Deliveries waiting",
        "Delivery to PACS 1 Retrying",
        "Its disk is full",
    ):
        assert part in shown
    assert "1 image still measured by an older pipeline" in shown and "P1" not in shown
    with database.write() as session:
        deliveries.delivered(session, delivery, "PACS", "test")
    assert "Structured report to PACS Delivered" in words(client.get("/images/1"))


def test_an_empty_site_says_what_will_come(client):
    assert "Nothing to review" in words(client.get("/"))
    assert "No patients yet" in words(client.get("/patients"))
    assert "Nobody matches" in words(client.get("/patients?q=x"))
    assert "Every result is by the current pipeline" in words(client.get("/operations"))


def test_what_cannot_be_audited_is_not_shown(client, database):
    add_photo(database, "P1", "2025-01-01", 120.0)
    with database.write() as session:
        session.execute(text("ALTER TABLE audit RENAME TO lost"))
    response = client.get("/patients/1")
    assert (response.status_code, "120.0" in response.text) == (503, False)


def test_a_large_archive_is_counted_in_the_background(client, database, monkeypatch):
    monkeypatch.setattr(operations, "MANY_IMAGES", 1)
    monkeypatch.setattr(operations, "FRESH", timedelta(hours=1))
    add_image(database)
    wait_for(client.app.state.counts._counting.done)
    assert "1 Images waiting" in words(client.get("/operations"))
    add_image(database)
    monkeypatch.setattr(operations, "FRESH", timedelta(0))
    old = client.get("/operations")
    assert "1 Images waiting" in words(old) and "counting again" in words(old) and 'data-reload="2"' in old.text
    wait_for(lambda: "2 Images waiting" in words(client.get("/operations")))

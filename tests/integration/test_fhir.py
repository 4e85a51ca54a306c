"""What a record system gets, as a FHIR library reads it."""

import re
from datetime import date

import pytest
from fastapi.testclient import TestClient
from fhir.resources.R4B import get_fhir_model_class
from sqlalchemy import select, update

from daemon.web.fhir import search
from daemon.web.fhir.observations import SYSTEM
from db import corrections
from db.models import AuditEntry, Patient, Visit
from tests.support.daemon import ROOT
from tests.support.histories import add_photo
from tests.support.site import BEARER, add_user, fill_clinic, patient_path, site


@pytest.fixture
def client(settings, database):
    fill_clinic(database)
    return TestClient(site(settings, database), headers=BEARER)


on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def valid(response, status=200):
    """R4B differs from R4 in none of the resources that are served."""
    assert (response.status_code, response.headers["content-type"]) == (status, "application/fhir+json"), response.text
    assert not re.search(r':(null|""|\[\]|\{\})', response.text)
    get_fhir_model_class(response.json()["resourceType"]).model_validate_json(response.content)
    return response.json()


def found(client, url):
    """From every page."""
    resources = []
    while url:
        page = valid(client.get(url))
        resources += [entry["resource"] for entry in page.get("entry", [])]
        url = next((link["url"] for link in page["link"] if link["relation"] == "next"), None)
    return resources


def parts(observation):
    values = {each.pop("code")["coding"][0]["code"]: each.popitem()[1] for each in observation["component"]}
    return {key: (v.get("value", v.get("text")) if isinstance(v, dict) else v) for key, v in values.items()}


def test_a_trend_is_the_apis(client, database):
    trend = client.get(f"/api{patient_path(database, 'P1')}/trend").json()
    angles = found(client, f"/fhir/Observation?patient.identifier=P1&code={SYSTEM}|angle_deg&_count=3")
    for side, site_code in [("L", "8966001"), ("R", "18944008")]:
        own = [each for each in angles if each["bodySite"]["coding"][0]["code"] == site_code]
        visits = trend["eyes"][side]["visits"]
        shown = [(each["effectiveDateTime"], each.get("valueQuantity", {}).get("value")) for each in own]
        assert shown == [(visit["date"], visit["angle_deg"]) for visit in visits]
        last = parts(own[-1])
        assert (last["change"].lower(), last["total_change_deg"]) == (visits[-1]["change"], visits[-1]["change_deg"])
    [dark] = [each for each in angles if "dataAbsentReason" in each]
    assert "too dark" in dark["note"][0]["text"]
    assert valid(client.get(f"/fhir/Observation/{dark['id']}")) == dark

    [sick] = found(client, "/fhir/Observation?subject:Patient.identifier=|P2&component-code=suspected&date=2025")
    assert parts(sick)["suspected"] is True and sick["status"] == "preliminary"
    assert valid(client.get(f"/fhir/{sick['subject']['reference']}"))["name"] == [
        {"family": "O'Brien", "given": ["Anna"]}
    ]


@on_sqlite
def test_dates_order_and_pages(client, monkeypatch):
    def years(query):
        listed = found(client, f"/fhir/Observation?patient.identifier=P1&code=angle_deg&{query}")
        return list(dict.fromkeys(int(each["effectiveDateTime"][2:4]) for each in listed))

    assert years("date=ge2022-03-04&date=lt2025") == [22, 23, 24]
    assert years("date=gt2022-03&date=ne2024") == [23, 25]
    assert years("date=2021,2023-03-04") == [21, 23]
    assert years("date=le2022-03-04T08:00:00%2B01:00&_sort=-date&_count=1") == [22, 21]
    assert valid(client.get("/fhir/Observation?patient.identifier=P1&code=angle_deg&_count=0"))["total"] == 9
    assert valid(client.post("/fhir/Patient/_search", data={"identifier": "P1,P2,nobody"}))["total"] == 2

    everything = found(client, "/fhir/Observation?_count=200")
    monkeypatch.setattr(search, "MOST_PATIENTS_READ", 2)
    assert found(client, "/fhir/Observation?_count=7") == everything
    assert len({each["id"] for each in everything}) == len(everything)
    assert (
        len({each["subject"]["reference"] for each in everything}) == len(found(client, "/fhir/Patient?_count=2")) == 5
    )
    page = (ROOT / "docs/fhir.md").read_text()
    assert SYSTEM in page and all(f"`{each['code']['coding'][0]['code']}`" in page for each in everything)


@on_sqlite
def test_two_people_with_one_id_are_never_mixed_and_a_merge_is_followed(client, database):
    add_photo(database, "7,|", "2024-01-01", 120.0, image={"issuer": "EAST"})
    add_photo(database, "7,|", "2024-01-02", 130.0, image={"issuer": "1.2.3"})
    typed = r"7\,\|"
    assert "EAST|ID" in str(valid(client.get(f"/fhir/Observation?patient.identifier={typed}"), 412))
    for system, angle in [("EAST", 120), ("urn:oid:1.2.3", 130)]:
        [own] = found(client, f"/fhir/Observation?patient.identifier={system}|{typed}&code=angle_deg")
        assert own["valueQuantity"]["value"] == angle
    assert found(client, f"/fhir/Observation?patient.identifier=|{typed}") == []
    east, other = found(client, f"/fhir/Patient?identifier={typed}")
    with database.write() as session:
        corrections.merge(session, *(session.get(Patient, int(each["id"])) for each in (east, other)), "test")
        session.execute(update(Patient).values(birth_date=date(1950, 1, 2), sex="F"))
    [kept] = found(client, f"/fhir/Patient?identifier=EAST|{typed}")
    assert (kept["id"], len(kept["identifier"]), kept["birthDate"], kept["gender"]) == (
        other["id"],
        2,
        "1950-01-02",
        "female",
    )
    assert valid(client.get(f"/fhir/Patient/{east['id']}"))["link"][0]["other"]["reference"] == f"Patient/{other['id']}"


@on_sqlite
def test_one_veins_change_is_not_given_as_the_angles_and_a_reviewers_grade_is_final(client, database):
    with database.write() as session:
        session.execute(update(Visit).values(veins="superior", angle_deg=None, grade=2, graded_by="ann", avr=0.7))
    angle, _, grade, vessels = found(client, "/fhir/Observation?patient.identifier=P2&date=2025")
    assert "total_change_deg" not in parts(angle) and "superior half-angle alone" in str(angle["note"])
    assert (grade["valueInteger"], grade["status"], parts(vessels)["avr"]) == (2, "final", 0.7)


@on_sqlite
def test_refusals_are_outcomes_and_every_look_is_audited(client, database):
    served = valid(client.get("/fhir/metadata"))
    assert [each["type"] for each in served["rest"][0]["resource"]] == ["Patient", "Observation"]
    for query in [
        "patinet=1",
        "patient.identifier=",
        "patient.identifier=%00",
        "date=2025-13",
        "date=0000",
        "_count=-1",
    ]:
        valid(client.get(f"/fhir/Observation?{query}"), 400)
    valid(client.get("/fhir/Observation?_sort=date"), 400)
    valid(client.get("/fhir/Observation?_format=xml"), 406)
    for path in ["Patient/99999999999999", "Observation/1-L-0-angle", "Encounter"]:
        valid(client.get(f"/fhir/{path}"), 404)
    valid(client.delete("/fhir/Patient/1"), 405)
    valid(client.get("/fhir/Patient", headers={"Authorization": ""}), 401)
    valid(client.get("/fhir/Patient", headers=add_user(database, "camera", "sender")), 403)

    valid(client.get("/fhir/Observation?patient.identifier=P2", headers=add_user(database, "records", "viewer")))
    with database.read() as session:
        looks = select(Patient.identifier).join(AuditEntry, AuditEntry.patient_id == Patient.id)
        assert session.scalars(looks.where(AuditEntry.actor.like("records@%"))).all() == ["P2"]

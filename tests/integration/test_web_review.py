"""Working through the worklist, by the pages' forms and by the API."""

import re
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient

from db.clock import now
from db.terms import Origin
from tests.support.site import MARKUP, add_shot, add_user, site, words

TODAY, LAST_YEAR = (str(now().date() - timedelta(days)) for days in (0, 365))


@pytest.fixture
def users(settings, database):
    app = site(settings, database)
    roles = {"Ann": "reviewer", "Bob": "reviewer", "Eve": "viewer"}
    return [TestClient(app, headers=add_user(database, name, role)) for name, role in roles.items()]


def waiting(client, **query):
    items = client.get("/api/worklist", params=query).json()["items"]
    return [(each["patient"] and each["patient"]["patient_id"], each["concern"]) for each in items]


def submit(client, page, action, **fields):
    """The page's form whose address ends so, with its hidden version."""
    address = re.search(rf'action="(/[^"?]*/{action}(\?[^"]*)?)"', page.text)[1].replace("&amp;", "&")
    version = {"version": re.search(r'name="version" value="(\d+)"', page.text)[1]} if "/images/" in address else {}
    return client.post(address, data=version | fields)


def test_a_reviewer_empties_the_days_list_and_stops_before_the_archive(users, database):
    ann, _, eve = users
    add_shot(database, "OLD", "2015-01-01", 130.0, 0.04, image={"origin": Origin.IMPORTED})
    add_shot(database, "DARK", TODAY, None)
    add_shot(database, "MILD", TODAY, 130.0, 0.02)
    add_shot(database, None, TODAY, 130.0, 0.04)
    assert waiting(ann) == [(None, "not_filed"), ("MILD", "review"), ("DARK", "retake"), ("OLD", "urgent")]
    assert waiting(ann, concern="urgent") == [(None, "not_filed"), ("OLD", "urgent")]
    assert waiting(ann, concern="suspected") == [("MILD", "review"), ("OLD", "urgent")]
    assert "3 All and 1 older 1 Urgent and 1 older" in words(ann.get("/"))
    assert "Confirm" not in words(eve.get("/images/3")) and "Correct" not in words(eve.get("/images/3"))

    page = submit(ann, ann.get("/worklist/999/next"), "confirm", note=MARKUP)
    assert "Confirmed “Not filed”." in words(page) and "ID MILD" in words(page)
    page = submit(ann, ann.get(re.search(r'href="(/worklist/\d+/next[^"]*)"', page.text)[1]), "dismiss")
    assert page.url.path == "/" and waiting(ann) == [("MILD", "review"), ("OLD", "urgent")]
    assert "ID DARK" in words(submit(ann, page, "undo")) and ("DARK", "retake") in waiting(ann)
    assert MARKUP in words(eve.get("/images/4")) and "<img src=x" not in eve.get("/images/4").text
    assert "Not filed 1 0 0 %" in words(eve.get("/agreement"))


def test_the_filter_holds_from_item_to_item(users, database):
    ann = users[0]
    for patient, angle in [("A", None), ("B", 130.0), ("C", None)]:
        add_shot(database, patient, TODAY, angle, 0.02)
    page = ann.get("/worklist/999/next?concern=retake")
    for patient in "AC":
        assert f"ID {patient} " in words(page)
        page = submit(ann, page, "confirm")
    assert "Nothing waits with this filter" in words(page) and waiting(ann) == [("B", "review")]


def test_two_reviewers_do_not_overwrite_each_other(users, database):
    ann, bob, _ = users
    first, second = (add_shot(database, "P1", TODAY, 130.0, 0.02, image={"study_uid": "1.2"}) for _ in range(2))
    (item,) = ann.get("/api/worklist").json()["items"]
    pages = [each.get(f"/images/{image}?item={item['id']}") for each, image in ((ann, first), (bob, second))]
    assert submit(ann, pages[0], "confirm").status_code == 200
    assert submit(bob, pages[1], "dismiss").status_code == 409
    assert "Grade 4" in words(submit(ann, ann.get(f"/images/{first}"), "grade", grade=4))
    late = submit(bob, pages[1], "grade", grade=0)
    assert late.status_code == 409 and "Ann has acted on this visit since it was shown: Set the grade to 4" in words(
        late
    )
    assert "The machine, on this photo alone: review, grade 2" in words(bob.get(f"/images/{second}"))


def test_every_act_through_the_api_counts_at_once_and_can_be_undone(users, database):
    ann = users[0]
    add_shot(database, "P1", LAST_YEAR, 130.0)
    image = add_shot(database, "P1", TODAY, 120.0, 0.02)

    def state():
        latest = ann.get("/api/patients/1/trend").json()["eyes"]["L"]["visits"][-1]
        return latest["date"], latest["change"], latest["grade"], sorted(waiting(ann))

    before = state()
    assert before == (TODAY, "narrowed", 2, [("P1", "narrowed"), ("P1", "review")])
    for act, body, expected in [
        ("grade", {"grade": 3}, (TODAY, "narrowed", 3)),
        ("baseline", {}, (TODAY, "baseline", 2)),
        ("withdraw", {}, (LAST_YEAR, "baseline", 0)),
        ("move", {"patient_id": "P2"}, (LAST_YEAR, "baseline", 0)),
    ]:
        version = ann.get(f"/api/images/{image}").json()["version"]
        done = ann.post(f"/api/images/{image}/{act}", json=body | {"version": version, "note": "Why"}).json()
        assert state()[:3] == expected, act
        decision = done["decisions"][0]
        assert (decision["kind"], decision["note"], decision["actor"]) == (act, "Why", "Ann@testclient")
        assert [ann.post(f"/api/decisions/{decision['id']}/undo").status_code for _ in range(2)] == [200, 409]
        assert state() == before, act
    for item in ann.get("/api/worklist").json()["items"]:
        assert [ann.post(f"/api/worklist/{item['id']}/dismiss").status_code for _ in range(2)] == [200, 409]
    assert not waiting(ann)
    counted = {each["finding"]: each["overruled"] for each in ann.get("/api/agreement").json()}
    assert counted == {"narrowed": 1, "review": 1}


def test_refiling_shows_whose_the_typed_id_is_first(users, database):
    ann = users[0]
    add_shot(database, "P2", LAST_YEAR, 130.0, name="Other^Olga")
    image = add_shot(database, "P1", TODAY, 130.0)
    page, same = ann.get(f"/images/{image}"), {"eye": "L", "date": TODAY, "issuer": ""}
    assert "filed so already" in words(submit(ann, page, "move", patient_id="P1", **same))
    assert "Nobody here has the ID P22" in words(submit(ann, page, "move", patient_id="P22", **same))
    asked = submit(ann, page, "move", patient_id="P2", **same)
    assert "File this photo under Other, Olga" in words(asked) and not ann.get("/api/images/2").json()["decisions"]
    moved = words(submit(ann, asked, "move", patient_id="P2", sure="yes", **same))
    assert "Other, Olga" in moved and "Stable" in moved and "Refiled the photo: its patient." in moved


def test_an_identity_is_settled_on_the_page(users, database):
    ann = users[0]
    add_shot(database, "7", LAST_YEAR, 130.0, name="Smith^Ann")
    image = add_shot(database, "7", TODAY, 130.0, name="Jones^Bob", person=2)
    page = ann.get(f"/images/{image}")
    assert waiting(ann) == [(None, "identity")] and "Jones, Bob" in words(page) and "Smith, Ann" in words(page)
    assert submit(ann, page, "identity", answer="other", patient_id="").status_code == 422
    assert "Jones, Bob · ID 8" in words(submit(ann, page, "identity", answer="other", patient_id="8", sure="yes"))
    assert not waiting(ann)


def test_bad_requests_change_nothing_and_say_why(users, database):
    ann = users[0]
    path = f"/images/{add_shot(database, 'P1', TODAY, 130.0, 0.02)}"
    for act, body in [
        ("grade", '{"grade": 2}'),
        ("grade", '{"version": 0, "grade": 5}'),
        ("withdraw", '{"version": 0, "notes": "misspelt"}'),
        ("withdraw", '{"version": 0, "note": "\\u0000"}'),
        ("withdraw", f'{{"version": 0, "note": "{"x" * 501}"}}'),
        ("restore", '{"version": 0}'),
        ("move", '{"version": 0, "date": "2999-01-01"}'),
        ("move", '{"version": 0, "patient_id": "\\ud800"}'),
        ("identity", '{"version": 0, "answer": "same"}'),
    ]:
        answer = ann.post(f"/api{path}/{act}", content=body, headers={"Content-Type": "application/json"})
        assert answer.status_code == 422 and answer.json()["detail"], body
    assert "Grade: input should be" in words(ann.post(f"{path}/grade", data={"version": 0, "grade": "x"}))
    assert ann.post(f"/api{path}/withdraw", json={"version": 0, "note": "x" * 40_000}).status_code == 413
    chunks = iter([b'{"version": 0', b" " * 40_000, b"}"])  # with no Content-Length
    assert (
        ann.post(f"/api{path}/withdraw", content=chunks, headers={"Content-Type": "application/json"}).status_code
        == 413
    )
    assert ann.post(f"{path}/withdraw", data={"version": 0, "note": "x" * 40_000}).status_code == 413
    forged = ann.post(f"{path}/withdraw", data={"version": 0}, headers={"Sec-Fetch-Site": "cross-site"})
    assert forged.status_code == 403 and not ann.get(f"/api{path}").json()["decisions"]

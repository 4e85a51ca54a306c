"""Who gets in, and what is recorded of it."""

import re
from contextlib import closing

import httpx
import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select

from daemon.exceptions import Problem
from daemon.runtime.database import open_database
from daemon.settings import load_settings
from daemon.web import api, operations, pages, visit
from daemon.web.access import SESSION_SECONDS, Access
from daemon.web.server import WebServer
from db.models import AuditEntry
from db.terms import Action
from tests.support.certificates import Authority
from tests.support.histories import add_photo
from tests.support.site import BEARER, TOKEN, site
from tests.support.waiting import free_port

ROUTES = [route.path for module in (pages, visit, operations, api) for route in module.router.routes]
PATHS = [*(re.sub(r"\{\w+\}", "1", path) for path in ROUTES), "/metrics", "/openapi.json"]


@pytest.fixture
def database(tmp_path):
    with closing(open_database(load_settings(data_dir=tmp_path), create=True)) as database:
        add_photo(database, "P1", "2025-01-01", 120.0, preview=b"a photo")
        yield database


@pytest.fixture
def visitor(tmp_path, database):
    def visitor(address="127.0.0.1", **settings):
        settings = load_settings(**{"data_dir": tmp_path, "min_free_mb": 1, "web_tokens": {"nurse": TOKEN}} | settings)
        return TestClient(site(settings, database), client=(address, 50000), follow_redirects=False)

    return visitor


def looks(database):
    with database.read() as session:
        query = select(AuditEntry.actor, AuditEntry.patient_id, AuditEntry.detail).order_by(AuditEntry.id)
        return [tuple(row) for row in session.execute(query.where(AuditEntry.action == Action.QUERY))]


def test_every_route_but_healthz_needs_a_token_and_none_is_cached(visitor, database):
    client = visitor()
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer"}, {"Cookie": "fundusd-8112="}):
        for path in (*PATHS, "/nothing", "/healthz/", "/login", f"/?token={TOKEN}"):
            response = client.get(path, headers=headers)
            assert (response.status_code, response.headers["cache-control"]) == (401, "no-store"), path
    assert not looks(database)
    assert client.get("/healthz").status_code == 200
    for path in PATHS:
        response = client.get(path, headers=BEARER)
        assert (response.status_code, response.headers["cache-control"]) == (200, "no-store"), path


def test_the_first_start_makes_a_private_token_that_named_ones_replace(visitor, tmp_path):
    visitor(web_tokens={})
    shared = {"Authorization": f"Bearer {(tmp_path / 'web-token').read_text().strip()}"}
    assert (tmp_path / "web-token").stat().st_mode & 0o777 == 0o600
    assert visitor(web_tokens={}).get("/", headers=shared).status_code == 200
    assert visitor().get("/", headers=shared).status_code == 401
    (tmp_path / "web-token").write_text("\n")
    with pytest.raises(Problem, match="too short"):
        visitor(web_tokens={})


def test_signing_in_returns_to_the_page_and_signing_out_ends_the_session(visitor):
    client = visitor()
    assert 'name="next" value="/patients?q=a%20b"' in client.get("/patients?q=a%20b").text
    wrong = client.post("/login", data={"token": "wröng"})
    assert wrong.status_code == 401 and "not known here" in wrong.text and not client.cookies
    answer = client.post("/login", data={"token": f" {TOKEN}\n", "next": "/patients/1"})
    assert (answer.status_code, answer.headers["location"]) == (303, "/patients/1")
    cookie = answer.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and TOKEN not in cookie
    assert client.get("/patients/1").status_code == 200
    client.post("/logout")
    assert client.get("/patients/1", headers={"Cookie": cookie.partition(";")[0]}).status_code == 401


def test_the_sign_in_form_stays_on_this_site_and_small(visitor):
    client = visitor()
    for target in ("https://example.org", "//example.org", "/\\example.org", ""):
        assert client.post("/login", data={"token": TOKEN, "next": target}).headers["location"] == "/"
    assert client.post("/login", data={"token": TOKEN}, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert client.post("/login", data={"token": "x" * 20_000}).status_code == 413


def test_a_session_ends_by_itself(tmp_path):
    times = iter([0, SESSION_SECONDS - 1, SESSION_SECONDS])
    access = Access(load_settings(data_dir=tmp_path), lambda: next(times))
    cookie = access.open_session("nurse")
    assert [access.holder_of_session(cookie) for _ in range(2)] == ["nurse", None]


def test_the_audit_says_who_looked_at_whom_but_not_what_they_typed(visitor, database):
    client = visitor()
    for path in ("/images/1/photo.jpg", "/patients?q=simulated", "/patients/1", "/images/1/photo.jpg", "/api/worklist"):
        client.get(path, headers=BEARER | {"X-Forwarded-For": "192.0.2.9"})
    assert looks(database) == [
        ("nurse@127.0.0.1", 1, "photo of image 1"),
        ("nurse@127.0.0.1", None, "search: patients 1"),
        ("nurse@127.0.0.1", 1, "patient page"),
        ("nurse@127.0.0.1", None, "worklist: patients 1"),
    ]


def test_each_route_with_patient_data_is_audited(visitor, database):
    for path in sorted(set(PATHS) - {"/operations", "/metrics", "/openapi.json"}):
        before = len(looks(database))
        visitor().get(path, headers=BEARER)
        assert len(looks(database)) == before + 1, path


def test_with_a_declared_proxy_only_it_gets_in_and_the_cookie_is_secure(visitor, database):
    behind = {"http_host": "0.0.0.0", "http_proxies": ["192.0.2.0/28"]}
    assert visitor("192.0.2.99", **behind).get("/", headers=BEARER).status_code == 403
    proxy = visitor("192.0.2.1", **behind)
    proxy.get("/patients/1", headers=BEARER | {"X-Forwarded-For": "203.0.113.1, 198.51.100.7"})
    assert looks(database) == [("nurse@198.51.100.7", 1, "patient page")]
    assert "Secure" in proxy.post("/login", data={"token": TOKEN}).headers["set-cookie"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"http_host": "0.0.0.0"}, "needs http_certificate and http_key, or http_proxies"),
        ({"http_certificate": "web.pem"}, "go together"),
        ({"web_tokens": "nurse=secret"}, "16 or more"),
        ({"web_tokens": TOKEN}, "NAME=TOKEN"),
        ({"web_tokens": f"a={TOKEN},b={TOKEN}"}, "the same token"),
    ],
)
def test_unsafe_settings_are_refused_without_showing_a_token(settings, message):
    with pytest.raises(Problem, match=message) as refusal:
        load_settings(**settings)
    assert TOKEN not in str(refusal.value) and "secret" not in str(refusal.value)


def test_https(tmp_path, database):
    authority = Authority(tmp_path / "authority")
    certificate, key = authority.issue("web")
    given = {"data_dir": tmp_path, "http_port": free_port(), "web_tokens": {"nurse": TOKEN}, "http_key": key}
    settings = load_settings(**given, http_certificate=certificate)
    app, place = site(settings, database), f"127.0.0.1:{settings.http_port}"
    with WebServer(settings, app), httpx.Client(verify=authority.context(server=False), trust_env=False) as client:
        assert (
            "Secure" in client.post(f"https://{place}/login", data={"token": TOKEN}, timeout=60).headers["set-cookie"]
        )
        assert client.get(f"https://{place}/patients/1", timeout=60).status_code == 200
        with pytest.raises(httpx.TransportError):
            client.get(f"http://{place}/healthz")
    with pytest.raises(Problem, match="Cannot use http_certificate"):
        WebServer(load_settings(**given, http_certificate=key), app)

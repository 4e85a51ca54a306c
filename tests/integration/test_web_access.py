"""Who gets in, and what is recorded of it."""

import re
from contextlib import closing

import httpx
import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient
from sqlalchemy import select
from typer.testing import CliRunner

from daemon.cli import app as command
from daemon.exceptions import Problem
from daemon.runtime.database import open_database
from daemon.settings import load_settings
from daemon.web import api, pages, review_api, visit
from daemon.web.access import SESSION_SECONDS, SHARED, Access
from daemon.web.server import WebServer
from db.models import AuditEntry
from db.terms import Action
from tests.support.certificates import Authority
from tests.support.histories import add_photo
from tests.support.site import BEARER, TOKEN, add_user, site
from tests.support.waiting import free_port

NO_PATIENT = ("/operations", "/agreement", "/api/agreement", "/metrics", "/openapi.json")
ROUTES = [route.path for module in (pages, visit, api, review_api) for route in module.router.routes]
PATHS = [*(re.sub(r"\{\w+\}", "1", path) for path in ROUTES), "/images/1/photo.jpg", *NO_PATIENT]


@pytest.fixture
def database(tmp_path):
    with closing(open_database(load_settings(data_dir=tmp_path), create=True)) as database:
        add_photo(database, "P1", "2025-01-01", 120.0, preview=b"a photo")
        yield database


@pytest.fixture
def visitor(tmp_path, database):
    def visitor(address="127.0.0.1", **settings):
        settings = load_settings(**{"data_dir": tmp_path, "min_free_mb": 1} | settings)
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


def test_the_first_start_makes_a_private_token(tmp_path, database):
    access = Access(load_settings(data_dir=tmp_path), database)
    assert access.holder_of((tmp_path / "web-token").read_text()) == SHARED
    assert (tmp_path / "web-token").stat().st_mode & 0o777 == 0o600
    (tmp_path / "web-token").write_text("\n")
    with pytest.raises(Problem, match="too short"):
        Access(load_settings(data_dir=tmp_path), database)


def test_adding_and_removing_count_at_once_and_the_shared_token_never_returns(visitor, tmp_path):
    def user(*arguments):
        return CliRunner().invoke(command, ["user", *arguments, "--data-dir", str(tmp_path)], catch_exceptions=False)

    shared, ann = visitor(), visitor()
    shared.post("/login", data={"token": TOKEN})
    assert shared.get("/").status_code == 200
    token = user("add", "Ann Øst", "--role", "reviewer").stdout.strip()
    assert shared.get("/").status_code == shared.get("/", headers=BEARER).status_code == 401
    assert not any(token.encode() in file.read_bytes() for file in tmp_path.glob("fundusd.sqlite*"))
    ann.post("/login", data={"token": token})
    assert "Ann Øst" in ann.get("/").text and user("list").stdout.startswith("Ann Øst  reviewer")
    with pytest.raises(Problem, match="is a user already"):
        user("add", "ANN ØST", "--role", "admin")
    assert "Nobody can sign in" in user("remove", "ann øst").stdout
    assert ann.get("/").status_code == ann.get("/", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    assert visitor().get("/", headers=BEARER).status_code == 401
    user("add", "Ann Øst", "--role", "viewer")
    assert ann.get("/").status_code == 401


def test_web_tokens_are_refused_with_the_way_on(tmp_path, monkeypatch):
    (tmp_path / "old.toml").write_text('[web_tokens]\ntime_zone = "America/New_York"')
    with pytest.raises(Problem, match="fundusd user add"):
        load_settings(tmp_path / "old.toml")
    monkeypatch.setenv("FUNDUSD_WEB_TOKENS", f"nurse={TOKEN}")
    with pytest.raises(Problem, match="fundusd user add"):
        load_settings()


def test_every_route_declares_a_role(visitor, database):
    client = visitor()
    sender, viewer = (add_user(database, role, role) for role in ("sender", "viewer"))
    routes = [(each.methods, re.sub(r"\{.+?\}", "1", each.path)) for each in iter_route_contexts(client.app.routes)]
    for methods, path in routes:
        if "GET" not in methods and not path.endswith("_search"):
            assert client.request(min(methods), path, headers=viewer).status_code == 403, path
        if path not in ("/healthz", "/metrics", "/openapi.json") and not path.startswith("/dicom-web/studies"):
            assert client.request(min(methods), path, headers=sender).status_code == 403, path
    assert len(routes) > 10
    assert client.post("/login", data={"token": sender["Authorization"].split()[1]}).status_code == 403


def test_only_a_declared_proxy_may_name_the_user(visitor, database):
    add_user(database, "Zoë", "viewer")
    settings = {"http_host": "0.0.0.0", "http_proxies": ["192.0.2.1"], "http_user_header": "X-Remote-User"}
    proxy, named = visitor("192.0.2.1", **settings), ("X-Remote-User", "ZOË".encode())
    shown = proxy.get("/patients/1", headers=[named])
    assert shown.status_code == 200 and "Sign out" not in shown.text
    assert looks(database) == [("Zoë@192.0.2.1", 1, "patient page")]
    assert visitor(**settings).get("/", headers=[named]).status_code == proxy.get("/").status_code == 401
    assert "bob is not a user here" in proxy.get("/", headers={"X-Remote-User": "bob"}).text
    assert proxy.get("/", headers=[named, ("X-Remote-User", "bob")]).status_code == 403
    assert "was not used" in proxy.post("/login", data={"token": TOKEN}, headers=[named]).text


def test_another_persons_link_asks_first(visitor, database):
    client = visitor()
    ann, bob = (add_user(database, name, "viewer")["Authorization"].split()[1] for name in ("Ann", "Bob"))
    for _ in range(2):
        assert client.post("/login", data={"token": ann}).status_code == 303
    assert client.get("/login").headers["location"] == "/"
    assert "Continue as Bob" in client.post("/login", data={"token": bob}).text and "Ann" in client.get("/").text
    assert "not known here" in client.post("/login", data={"token": "stale"}).text
    client.post("/login", data={"token": bob, "switch": "yes"})
    assert "Bob" in client.get("/").text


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
    for elsewhere in ({"Sec-Fetch-Site": "same-site"}, {"Origin": "http://testserver:81"}, {"Origin": "null"}):
        assert client.post("/login", data={"token": TOKEN}, headers=elsewhere).status_code == 403
    assert client.post("/login", data={"token": TOKEN}, headers={"Origin": "http://testserver"}).status_code == 303
    assert client.post("/login", data={"token": "x" * 40_000}).status_code == 413


def test_a_session_ends_by_itself(tmp_path, database):
    times = iter([0, SESSION_SECONDS - 1, SESSION_SECONDS])
    access = Access(load_settings(data_dir=tmp_path), database, lambda: next(times))
    cookie = access.open_session((tmp_path / "web-token").read_text())
    assert [access.holder_of_session(cookie) for _ in range(2)] == [SHARED, None]


def test_the_audit_says_who_looked_at_whom_but_not_what_they_typed(visitor, database):
    client = visitor()
    for path in ("/images/1/photo.jpg", "/patients?q=simulated", "/patients/1", "/images/1/photo.jpg", "/api/worklist"):
        client.get(path, headers=BEARER | {"X-Forwarded-For": "192.0.2.9"})
    assert looks(database) == [
        ("shared token@127.0.0.1", 1, "photo of image 1"),
        ("shared token@127.0.0.1", 1, "search"),
        ("shared token@127.0.0.1", 1, "patient page"),
        ("shared token@127.0.0.1", 1, "worklist"),
    ]


def test_each_route_with_patient_data_is_audited(visitor, database):
    for path in sorted(set(PATHS) - set(NO_PATIENT)):
        before = len(looks(database))
        visitor().get(path, headers=BEARER)
        assert len(looks(database)) == before + 1, path


def test_with_a_declared_proxy_only_it_gets_in_and_the_cookie_is_secure(visitor, database):
    behind = {"http_host": "0.0.0.0", "http_proxies": ["192.0.2.0/28"]}
    assert visitor("192.0.2.99", **behind).get("/", headers=BEARER).status_code == 403
    proxy = visitor("192.0.2.1", **behind)
    proxy.get("/patients/1", headers=BEARER | {"X-Forwarded-For": "203.0.113.1, 198.51.100.7"})
    assert looks(database) == [("shared token@198.51.100.7", 1, "patient page")]
    assert "Secure" in proxy.post("/login", data={"token": TOKEN}).headers["set-cookie"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"http_host": "0.0.0.0"}, "needs http_certificate and http_key, or http_proxies"),
        ({"http_certificate": "web.pem"}, "go together"),
        ({"http_user_header": "X-Remote-User"}, "needs http_proxies"),
    ],
)
def test_unsafe_settings_are_refused(settings, message):
    with pytest.raises(Problem, match=message):
        load_settings(**settings)


def test_https(tmp_path, database):
    authority = Authority(tmp_path / "authority")
    certificate, key = authority.issue("web")
    given = {"data_dir": tmp_path, "http_port": free_port(), "http_key": key}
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

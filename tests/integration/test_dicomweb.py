"""Calling DICOMweb services: Orthanc's plug-in, and a scripted one for what goes wrong."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO

import pytest
from pydicom import dcmread, uid
from sqlalchemy import select

from daemon.dicom.parsing import dataset_of
from daemon.dicom.sending import ClassRefused, ObjectRefused
from daemon.dicomweb import query_retrieve
from daemon.dicomweb.stow_client import open_channel
from daemon.exceptions import Problem
from daemon.ingest.source import Refused
from daemon.runtime.store import Store
from daemon.settings import load_settings
from db.models import AuditEntry, Delivery, Fetch, Image
from db.queues.priors import UNSEARCHABLE
from tests.support.archive import Fetching, uids
from tests.support.certificates import Authority
from tests.support.daemon import Daemon
from tests.support.orthanc import DICOMWEB, Orthanc
from tests.support.photos import encode
from tests.support.reports import change
from tests.support.standin import photo
from tests.support.waiting import free_port

PASSWORD = "s3cr3t/pässword"


def test_orthanc_and_fundusd_by_dicomweb_alone(tmp_path):
    """Over HTTP, because Debian's Orthanc crashes when it serves HTTPS."""
    daemon = Daemon(tmp_path)
    daemon.data_dir.mkdir()
    (daemon.data_dir / "web-token").write_text(token := "a-token-for-the-tests")
    servers = {"fundusd": {"Url": f"{daemon.url}/dicom-web/", "HttpHeaders": {"Authorization": f"Bearer {token}"}}}
    web = DICOMWEB | {"DicomWeb": {"Enable": True, "Servers": servers}, "RegisteredUsers": {"ann": PASSWORD}}
    orthanc = Orthanc(tmp_path / "orthanc", AuthenticationEnabled=True, **web)
    orthanc.http.auth = "ann", PASSWORD
    daemon.settings["query_source"] = {"url": orthanc.web, "username": "ann", "password": PASSWORD}
    daemon.settings["destinations"] = [orthanc.web.replace("//", "//ann:wrong-s3cr3t@")]
    earlier, today = photo(140, "2021-01-01", PatientID="Søren/7 &"), photo(125, PatientID="Søren/7 &")
    with orthanc, daemon:
        for each in (earlier, photo(90, "2020-01-01", PatientID="Soren/7 &")):
            orthanc.upload(encode(each))
        request = {"Resources": [orthanc.upload(encode(today))["ParentStudy"]], "Synchronous": True}
        orthanc.http.post("/dicom-web/servers/fundusd/stow", json=request).raise_for_status()
        daemon.wait_for(lambda: daemon.count(Delivery, Delivery.error.contains("check the credentials")))
        status = daemon.cli("status").stdout
        daemon.stop()
        daemon.settings["destinations"] = [daemon.settings["query_source"]]
        daemon.start()
        daemon.wait_idle()
        outputs = [each for each in orthanc.instances() if each.Manufacturer == "fundusd"]
        assert len(outputs) == daemon.count(Delivery) == daemon.count(Delivery, Delivery.state == "done") > 2
        assert {each.StudyInstanceUID for each in outputs} == {today.StudyInstanceUID}
        assert [change(each) for each in outputs if each.Modality == "SR"] == ["Narrowed"]

        orthanc.upload(encode(photo(PatientID="NEW", day="2024-05-06")))
        assert daemon.cli("fetch", "--since", "2024-05-06").stdout.startswith("Fetched 1 image,")
        assert daemon.count(Image) == 3 and daemon.count(Image, Image.wants_report) == 1
        told = status + daemon.log + str(daemon.rows(select(AuditEntry.actor, AuditEntry.detail)))
    assert "401" in status and "s3cr3t" not in told and "Søren" not in told and "S%C3" not in told


def test_answers_are_paged_and_files_come_as_they_are_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(query_retrieve, "PAGE", 2)
    series = {"StudyInstanceUID": "1.2.03", "SeriesInstanceUID": "1.2.03.4"}
    held = [photo(140, f"202{n}-01-01", syntax=uid.JPEGBaseline8Bit, IssuerOfPatientID="HERE") for n in range(3)]
    held += [photo(140, "2019-01-01", IssuerOfPatientID="HERE", **series) for _ in range(5)]
    strangers = [photo(IssuerOfPatientID="THERE"), photo(PatientID="P10", IssuerOfPatientID="HERE")]
    with Orthanc(tmp_path / "orthanc", **DICOMWEB) as orthanc, Fetching(tmp_path, query_source=orthanc.web) as ours:
        for each in held + strangers:
            orthanc.upload(encode(each))
        ours.push(photo(IssuerOfPatientID="HERE"))
        ours.wait()
        assert ours.fetched() == uids(*held) and not ours.errors()
        files = ours.rows(select(Image.sha256).where(Image.origin == "fetched"))
        assert {Store(ours.settings).image_path(each).read_bytes() for (each,) in files} == set(map(encode, held))
        assert ours.rows(select(Fetch.retrieved)) == [(8,)]

        ours.push(photo(PatientID="7/8"))  # who has no studies there
        ours.push(photo(PatientID="山田"))
        ours.wait()
        assert ours.errors() == [UNSEARCHABLE]


@contextmanager
def service(answer, tls=None):
    """`answer(request, body)` gives a status, headers and a body. Yields the address."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, headers, content = answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(status)
            for name, value in ({"Content-Type": "application/dicom+json; charset=utf-8"} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content.encode())

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}/web"
        finally:
            server.shutdown()


def send(dataset, destination, **more):
    settings = load_settings(destinations=[destination], **more)
    with open_channel(settings, settings.destinations[0]) as channel:
        channel.send(dcmread(BytesIO(encode(dataset))))


def failed(reason):
    return dataset_of(FailedSOPSequence=[dataset_of(FailureReason=reason)]).to_json()


def stored(dataset):
    return dataset_of(ReferencedSOPSequence=[dataset_of(ReferencedSOPInstanceUID=dataset.SOPInstanceUID)]).to_json()


@pytest.mark.parametrize(
    ("answer", "kind", "message"),
    [
        ((200, {"Content-Type": "text/html"}, "Sign in"), ObjectRefused, "does not list the object"),
        ((200, {}, "{not JSON"), ObjectRefused, "not DICOM JSON"),
        ((202, {}, failed(0xA700)), ObjectRefused, "0xA700"),
        ((200, {}, failed(0x0110)), ObjectRefused, "0x0110"),
        ((409, {}, failed(0x0122)), ClassRefused, "does not accept"),
        ((500, {}, "Simulated^Patient"), ObjectRefused, "HTTP 500 Internal Server Error$"),
        ((302, {"Location": "/login"}, ""), Problem, "redirects"),
        ((404, {}, ""), Problem, "check its address"),
        ((503, {}, ""), Problem, "down or busy"),
    ],
)
def test_only_a_listed_object_counts_as_delivered(answer, kind, message):
    with service(lambda *_: answer) as url, pytest.raises(Problem, match=message) as raised:
        send(photo(), url)
    assert type(raised.value) is kind


def test_a_duplicate_is_delivered_a_refused_jpeg_goes_uncompressed_and_a_token_is_read_afresh(tmp_path):
    dataset, seen = photo(syntax=uid.JPEGBaseline8Bit), []

    def answer(request, body):
        seen.append((request.headers["Authorization"], is_jpeg := uid.JPEGBaseline8Bit.encode() in body))
        assert request.headers["Host"] in url
        return (409, {}, failed(0xC122)) if is_jpeg else (200, {}, stored(dataset))

    with service(answer) as url:
        for token in ("one", "two"):
            (tmp_path / "token").write_text(f"{token}\r\n", "utf-8-sig")
            send(dataset, {"url": url, "token_file": tmp_path / "token"})
    assert seen == [("Bearer one", True), ("Bearer one", False), ("Bearer two", True), ("Bearer two", False)]
    for success in [(409, {}, failed(0x0111)), (202, {}, stored(dataset)), (200, {}, "{}"), (200, {}, "")]:
        with service(lambda *_, success=success: success) as url:
            send(dataset, url)


def test_a_service_is_trusted_only_with_a_certificate_for_its_host(tmp_path):
    authority, dataset = Authority(tmp_path), photo()
    ours = dict(zip(("tls_certificate", "tls_key"), authority.issue("fundusd"), strict=True))
    ours["tls_ca"] = authority.certificate
    with service(lambda *_: (200, {}, stored(dataset)), authority.context(True, authority.issue("archive"))) as url:
        send(dataset, url, **ours)
        with pytest.raises(Problem, match="TLS failed"):
            send(dataset, url)
    misnamed = authority.context(True, authority.issue("other", "192.0.2.1"))
    with service(None, misnamed) as url, pytest.raises(Problem, match=r"TLS failed.*mismatch"):
        send(dataset, url, **ours)
    with pytest.raises(Problem, match=r"Cannot connect.*refused"):
        send(dataset, f"http://127.0.0.1:{free_port()}")


def test_a_service_that_ignores_paging_ends_and_one_that_fails_is_no_empty_answer():
    def find(*answer):
        with service(lambda *_: answer) as url:
            settings = load_settings(query_source=url)
            with query_retrieve.WebSource(settings, settings.query_source, None).searching() as ask:
                return ask("STUDY", PatientID="P1", StudyInstanceUID="")

    one = dataset_of(StudyInstanceUID="1.2").to_json_dict() | {"00100030": {"vr": "nonsense"}}
    assert [each.StudyInstanceUID for each in find(200, {}, json.dumps([one]))] == ["1.2"]
    assert find(204, {}, "") == []
    for answer in [(404, {}, ""), (200, {"Content-Type": "text/html"}, "<p>Sign in</p>"), (200, {}, '{"error": 1}')]:
        with pytest.raises(Refused):
            find(*answer)

"""STOW-RS as a service."""

import asyncio
import errno
from xml.etree import ElementTree

import httpx
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from pydicom.dataset import Dataset
from sqlalchemy import select

from daemon.dicom import limits
from daemon.dicomweb.multipart import BodyReader, BrokenBody
from daemon.ingest.incoming import Reception
from daemon.ingest.intake import Intake
from daemon.runtime.store import Spool, Store
from daemon.settings import load_settings
from daemon.web.stow import stow_router
from db.models import AuditEntry, Image
from tests.support.photos import encode
from tests.support.site import add_user, site
from tests.support.standin import photo

TYPE = 'multipart/related; type="application/dicom"; boundary=cut'

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def body(*files, start=b"", end=b"--\r\n"):
    parts = [b"--cut\r\nContent-Type: application/dicom\r\n\r\n" + file + b"\r\n" for file in files]
    return start + b"".join(parts) + b"--cut" + end


@pytest.fixture
def client(settings, database):
    quick = settings.model_copy(update={"network_timeout_seconds": 0.5, "max_associations": 1})
    app = site(quick, database)
    app.include_router(stow_router(quick, Reception(Intake(quick, database), app.state.backend.monitor, lambda: None)))
    return TestClient(app, headers=add_user(database, "camera", "sender") | {"Content-Type": TYPE})


def listed(response):
    answer = Dataset.from_json(response.json())
    stored = [each.ReferencedSOPInstanceUID for each in answer.get("ReferencedSOPSequence", [])]
    return response.status_code, stored, [each.FailureReason for each in answer.get("FailedSOPSequence", [])]


def kept(settings, database):
    assert not list((settings.data_dir / "incoming").iterdir())
    with database.read() as session:
        return [
            Store(settings).image_path(each).read_bytes()
            for each in session.scalars(select(Image.sha256).order_by(Image.id))
        ]


def test_files_are_kept_byte_for_byte_and_each_has_its_own_outcome(client, settings, database, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2**21)
    small, large, too_large = photo(), photo(side=700), photo(side=900)
    files = [encode(small), b"not DICOM", encode(too_large), b"", encode(large)]
    stored = [small.SOPInstanceUID, large.SOPInstanceUID]
    assert listed(client.post("/dicom-web/studies", content=body(*files))) == (202, stored, [0xC000] * 3)
    assert listed(client.post("/dicom-web/studies/1.2", content=body(files[0]))) == (409, [], [0xC000])
    headers = {"Content-Type": "application/dicom", "Accept": "application/dicom+xml"}
    again = client.post(f"/dicom-web/studies/{small.StudyInstanceUID}", content=files[0], headers=headers)
    assert ElementTree.fromstring(again.content).find(".//*[@tag='00081155']/Value").text == small.SOPInstanceUID
    assert kept(settings, database) == [files[0], files[-1]]
    with database.read() as session:
        assert set(session.execute(select(Image.origin, Image.sender))) == {("pushed", "camera")}
        assert session.scalar(select(AuditEntry.actor).order_by(AuditEntry.id.desc())).startswith("camera@")


def test_nothing_is_promised_that_was_not_stored(client, settings, database, monkeypatch):
    whole, cut = encode(photo()), encode(photo(side=300))
    for status, content, headers in [
        (401, body(whole), {"Authorization": ""}),
        (403, body(whole), add_user(database, "ann", "viewer")),
        (415, body(whole), {"Content-Type": 'multipart/related; type="application/dicom+json"; boundary=cut'}),
        (415, body(whole), {"Content-Encoding": "gzip"}),
        (400, body(whole), {"Content-Type": "multipart/related"}),
        (400, body(whole), {"Content-Type": "multipart/related; boundary=other"}),
        (400, b"--cut--\r\n", {}),
        (400, b"", {}),
    ]:
        assert client.post("/dicom-web/studies", content=content, headers=headers).status_code == status
    assert kept(settings, database) == []
    assert client.post("/dicom-web/studies", content=body(whole, cut)[:-20_000]).status_code == 400
    assert kept(settings, database) == [whole]

    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Spool, "keep_as", fail)
    full = client.post("/dicom-web/studies", content=body(cut))
    assert listed(full) == (503, [], [0xA700]) and full.headers["Retry-After"] and kept(settings, database) == [whole]


def test_a_silent_sender_loses_its_place(client, settings, database):
    async def stalling():
        yield body(encode(photo(side=700)))[:-100]
        await asyncio.sleep(60)

    async def both():
        transport = httpx.ASGITransport(client.app)
        async with httpx.AsyncClient(
            transport=transport, base_url="http://site", headers=dict(client.headers)
        ) as sender:
            silent = asyncio.create_task(sender.post("/dicom-web/studies", content=stalling()))
            while not (list((settings.data_dir / "incoming").iterdir()) or silent.done()):
                await asyncio.sleep(0.01)
            second = await sender.post("/dicom-web/studies", content=b"")
            return second.status_code, (await silent).status_code

    assert asyncio.run(both()) == (503, 408)
    assert kept(settings, database) == []


def test_a_body_reads_the_same_however_it_is_cut_and_a_broken_one_gives_no_part(tmp_path, database_url):
    store = Store(load_settings(data_dir=tmp_path, min_free_mb=0))
    store.prepare()
    front = encode(photo(side=4))
    near_misses = st.lists(st.sampled_from([b"\r\n", b"\r\n--cu", b"--cut", b"-", b"x" * 40_000]), max_size=6)

    @given(st.lists(near_misses.map(b"x".join), min_size=1, max_size=3), st.integers(50, 90_000), st.data())
    @examples(max_examples=40, deadline=None, derandomize=True)
    def check(tails, size, data):
        files, found = [front + tail for tail in tails], []
        whole = body(*files, start=data.draw(st.sampled_from([b"", b"\r\n", b"A preamble.\r\n"])), end=b"--")
        sent = whole[: data.draw(st.just(len(whole)) | st.integers(0, len(whole)))]

        def take(part):
            part.file.spool().flush()
            found.append(part.file.spool().path.read_bytes())

        reader = BodyReader(TYPE, store, take)
        for start in range(0, len(sent), size):
            reader.write(sent[start : start + size])
        if sent == whole:
            reader.finish()
            assert found == files
        else:
            with pytest.raises(BrokenBody):
                reader.finish()
            assert found == files[: len(found)]
        reader.close()
        assert not list((tmp_path / "incoming").iterdir())

    check()

"""The one way in: a file is on disk, and its row committed, before anyone is told that it is stored."""

import errno
import getpass
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from daemon.dicom import limits
from daemon.dicom.header import Header, read_header
from daemon.dicom.part10 import read_meta
from daemon.exceptions import BadFile
from daemon.ingest.awaited import Awaited
from daemon.ingest.duplicates import same_content
from daemon.runtime.store import Spool, Store
from daemon.settings import Settings
from db import audit, receipts
from db.database import Database
from db.receipts import Filing, NewImage, Person, Receipt
from db.terms import Action, Origin

LONGEST_KEY = 256
"""DICOM allows 64 characters in an ID or a UID, and PostgreSQL cannot index a very long one."""


@dataclass(frozen=True)
class Arrival:
    origin: Origin
    sender: str | None = None  # AE title
    address: str | None = None
    wants_report: bool = False
    sop_class_uid: str = ""  # these two as the sender announced them, for an object that cannot be read
    sop_instance_uid: str = ""

    @property
    def actor(self) -> str:
        return "@".join(filter(None, (self.sender, self.address))) or getpass.getuser()


class Intake:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self.store = Store(settings)
        self.store.prepare()
        self.awaited = Awaited()

    def take_file(self, path: Path, wants_report: bool = False) -> Receipt:
        """Raises BadFile for what is not DICOM, and DiskFull."""
        limits.check_file_size(path.stat().st_size)
        header = self._header(path)
        with path.open("rb") as file:
            return self._copy(file, header, Arrival(Origin.IMPORTED, wants_report=wants_report))

    def take_bytes(self, data: bytes, arrival: Arrival) -> Receipt:
        limits.check_file_size(len(data))
        return self._copy(BytesIO(data), self._header(data), arrival)

    def take_spool(self, spool: Spool, arrival: Arrival) -> Receipt:
        """An unreadable object is stored too, so that it jams no sender's queue; its analysis records why it failed."""
        spool.flush()
        try:
            header = self._header(spool.path)
        except BadFile:
            header = None
        return self._file(spool, header, arrival)

    def assumed_issuer(self, arrival: Arrival) -> str:
        """Of a patient ID that names none."""
        sender = self._settings.sender(arrival.sender, arrival.address) if arrival.sender and arrival.address else None
        return (sender.issuer if sender else None) or self._settings.default_issuer or ""

    def _header(self, source: Path | bytes) -> Header:
        return read_header(source, self._settings.time_zone)

    def _copy(self, file: BinaryIO, header: Header, arrival: Arrival) -> Receipt:
        self.store.require_room()
        spool = self.store.spool(read_meta(file), by_daemon=False)
        try:
            while chunk := file.read(2**20):
                spool.write(chunk)
            return self._file(spool, header, arrival)
        finally:
            spool.discard()

    def _file(self, spool: Spool, header: Header | None, arrival: Arrival) -> Receipt:
        image = _describe(spool, header, arrival)
        with self._database.read() as session:
            digests = receipts.digests(session, image.sop_instance_uid)
        if None in digests:
            with self._database.write() as session:
                audit.record(session, arrival.actor, Action.RECEIVE, "our own output, skipped")
            return Receipt(None, is_new=False)
        if twin := self._stored_otherwise(spool, image, [each for each in digests if each]):
            image = replace(image, sha256=twin)
        path = self.store.image_path(image.sha256)
        if image.sha256 == spool.sha256:
            spool.keep_as(path)  # also over a known image, which mends a file that was lost or damaged
        filing = self._filing(header, arrival) if header else Filing()
        with self._database.write() as session:
            if not path.exists():
                raise OSError(errno.ENOENT, "The patient was erased while the image arrived")
            return receipts.receive(session, image, filing, arrival.actor)

    def _stored_otherwise(self, spool: Spool, image: NewImage, digests: list[str]) -> str | None:
        """The digest of a stored picture that is this one in another encoding."""
        if image.skip_reason or not image.sop_instance_uid or image.sha256 in digests:
            return None
        spool.flush()
        return next((each for each in digests[:3] if same_content(spool.path, self.store.image_path(each))), None)

    def _filing(self, header: Header, arrival: Arrival) -> Filing:
        issuer = header.issuer or self.assumed_issuer(arrival)
        person = None
        if header.patient_id and len(header.patient_id + issuer) <= LONGEST_KEY:
            name = header.patient_name and header.patient_name[:LONGEST_KEY]
            person = Person(header.patient_id, issuer, name, header.birth_date)
        wants_priors = self._settings.query_source is not None and arrival.origin is Origin.PUSHED
        return Filing(person, header.study_uid[:LONGEST_KEY], header.accession_number, wants_priors)


def _describe(spool: Spool, header: Header | None, arrival: Arrival) -> NewImage:
    uids = arrival.sop_class_uid, arrival.sop_instance_uid
    image = NewImage(spool.sha256, spool.size, *uids, arrival.origin, arrival.sender, wants_report=False)
    if header is None:
        return image
    return replace(
        image,
        sop_class_uid=header.sop_class_uid or image.sop_class_uid,
        sop_instance_uid=header.sop_instance_uid[:LONGEST_KEY] or image.sop_instance_uid,
        series_uid=header.series_uid,
        acquired_at=header.acquired_at,
        acquired_on=header.acquired_at.date() if header.acquired_at else None,
        stated_side=header.eye and header.eye.value,
        device=header.device,
        skip_reason=header.skip_reason,
        wants_report=arrival.wants_report and not header.skip_reason,
    )

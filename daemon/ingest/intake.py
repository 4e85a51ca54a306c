"""The one way in: a file is on disk, and its row committed, before anyone is told that it is stored."""

import errno
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from sqlalchemy import select
from sqlalchemy.orm import Session

from daemon.dicom import limits
from daemon.dicom.header import OPHTHALMIC_CLASSES, Header, read_header
from daemon.dicom.part10 import read_meta
from daemon.dicom.rejection import note_in
from daemon.exceptions import BadFile
from daemon.ingest.arrival import Arrival
from daemon.ingest.awaited import Awaited
from daemon.ingest.duplicates import Likeness, read_content
from daemon.runtime.store import Spool, Store, is_sound
from daemon.settings import Settings
from db import audit, erasures, identity, receipts, rejections, replacements
from db.database import Database
from db.models import Image
from db.receipts import Filing, NewImage, Person, Receipt
from db.terms import Action, Origin

__all__ = ["Arrival", "Intake"]

LONGEST_KEY = 256
"""DICOM allows 64 characters in an ID or a UID, and PostgreSQL cannot index a very long one."""
MOST_COMPARED = 8
"""A faulty camera gives all its photos one UID."""


@dataclass(frozen=True)
class Twin:
    """A stored file of the picture that has arrived."""

    sha256: str
    is_same: bool = False  # in every value, too
    is_damaged: bool = False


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
        if arrival.origin is Origin.PUSHED and arrival.sop_class_uid in OPHTHALMIC_CLASSES and not arrival.check:
            spool.begin_keeping(self.store.image_path(spool.sha256))  # all but certain to be kept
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
            spool.flush()
            return self._file(spool, header, arrival)
        finally:
            spool.discard()

    def _file(self, spool: Spool, header: Header | None, arrival: Arrival) -> Receipt:
        if arrival.check:
            arrival.check(header)
        image = _describe(spool, header, arrival)
        filing = self._filing(header, arrival) if header else Filing()
        note = note_in(spool.path, image.sop_class_uid)
        path = self.store.image_path(image.sha256)
        while True:  # files are compared outside the transaction, so another copy may slip in between
            with self._database.read() as session:
                digests = _digests(session, image)
                candidates = _candidates(session, image, digests)
            twin = self._twin(spool.path, header, image, candidates)
            if spool.is_moved or not (None in digests or (twin and twin.is_same and twin.sha256 != image.sha256)):
                spool.keep_as(path)  # also over a known image, which mends a file that was lost or damaged
            with self._database.write() as session:
                if set(_digests(session, image)) != set(digests):
                    continue
                if spool.is_moved and not path.exists():
                    raise OSError(errno.ENOENT, "The patient was erased while the image arrived")
                if why := _why_unwanted(session, image, filing, header, digests):
                    audit.record(session, arrival.actor, Action.RECEIVE, f"{why}, skipped")
                    receipt = Receipt(None, is_new=False)
                else:
                    receipt = _record(session, image, filing, twin, arrival)
                if note and (receipt.is_new or why):  # an erased patient's note may be about a new visit
                    uids = [uid[:LONGEST_KEY] for uid in note.sop_instance_uids]
                    rejections.record(session, uids, note.reason, arrival.actor)
                if spool.is_moved and (twin or not receipt.is_new) and not receipts.is_stored(session, image.sha256):
                    path.unlink()
            if twin and twin.is_damaged and receipt.is_correction:
                self.store.image_path(twin.sha256).unlink(missing_ok=True)
            return receipt

    def _twin(self, path: Path, header: Header | None, image: NewImage, candidates: Sequence[Image]) -> Twin | None:
        if any(each.sha256 == image.sha256 for each in candidates):
            return Twin(image.sha256, is_same=True)
        if not candidates or header is None:
            return None
        content, found = read_content(path), None
        for stored in candidates:
            stored_path = self.store.image_path(stored.sha256)
            if not is_sound(stored_path):  # it cannot be compared, so the header has to vouch for it
                if not stored.replaced_by_id and _same_exposure(stored, image):
                    found = found or Twin(stored.sha256, is_damaged=True)
                continue
            likeness = content.likeness(read_content(stored_path))
            if likeness is Likeness.SAME or (likeness is Likeness.TRANSCODED and self._says(stored_path, header)):
                return Twin(stored.sha256, is_same=True)
            if likeness is not Likeness.OTHER:
                found = Twin(stored.sha256)
        return found

    def _says(self, path: Path, header: Header) -> bool:
        with suppress(BadFile):
            return self._header(path) == header
        return False

    def _filing(self, header: Header, arrival: Arrival) -> Filing:
        issuer = header.issuer or self.assumed_issuer(arrival)
        person = None
        if header.patient_id and len(header.patient_id + issuer) <= LONGEST_KEY:
            name = header.patient_name and header.patient_name[:LONGEST_KEY]
            person = Person(header.patient_id, issuer, name, header.birth_date, header.sex)
        is_live = arrival.origin is Origin.PUSHED or arrival.was_missed
        wants_priors = self._settings.query_source is not None and is_live and not header.skip_reason
        return Filing(person, header.study_uid[:LONGEST_KEY], header.accession_number, wants_priors)


def _digests(session: Session, image: NewImage) -> Sequence[str | None]:
    return receipts.digests(session, image.sop_instance_uid) if image.sop_instance_uid else []


def _candidates(session: Session, image: NewImage, digests: Sequence[str | None]) -> Sequence[Image]:
    """The stored files that this picture may be: the very same, or else the latest under its UID."""
    if image.skip_reason or not digests or None in digests:
        return []
    if image.sha256 in digests:
        return session.scalars(select(Image).where(Image.sha256 == image.sha256)).all()
    is_picture = Image.skip_reason.is_(None) | Image.replaced_by_id.is_not(None)
    same_uid = select(Image).where(Image.sop_instance_uid == image.sop_instance_uid, is_picture)
    return session.scalars(same_uid.order_by(Image.id.desc()).limit(MOST_COMPARED)).all()


def _same_exposure(stored: Image, image: NewImage) -> bool:
    return (stored.series_uid, stored.claimed_at) == (image.series_uid, image.acquired_at) and not stored.uid_conflict


def _why_unwanted(
    session: Session, image: NewImage, filing: Filing, header: Header | None, digests: Sequence[str | None]
) -> str | None:
    """Only a picture that someone sends brings an erased patient back."""
    if None in digests:
        return "our own output"
    is_fetched, person = image.origin is Origin.FETCHED, filing.person
    if is_fetched and erasures.erased(session, [image.sop_instance_uid]):
        return "an erased image"
    if person is None or not (is_fetched or image.skip_reason):
        return None
    erased_on = erasures.erased_on(session, person.identifier, person.issuer)
    if is_fetched and erased_on and (image.acquired_on or erased_on) <= erased_on:
        erasures.record(session, [erasures.of_image(image.sop_instance_uid)])  # so that it is not asked for again
        return "an erased patient's image"
    if image.skip_reason and not identity.find(session, person.identifier, person.issuer):
        if header and header.own_output:
            return "our own output"
        return "an erased patient's object" if erased_on else None
    return None


def _record(session: Session, image: NewImage, filing: Filing, twin: Twin | None, arrival: Arrival) -> Receipt:
    actor = arrival.actor
    if twin is None:
        return receipts.receive(session, image, filing, actor)
    stored = session.scalars(select(Image).where(Image.sha256 == twin.sha256)).one()
    counted = session.get_one(Image, stored.replaced_by_id or stored.id)
    if twin.is_same:
        image = replace(image, sha256=stored.sha256, size_bytes=stored.size_bytes)
        is_stale = stored is counted or not (arrival.is_authoritative or replacements.may_return(counted, image))
    else:
        is_stale = erasures.holds(session, erasures.of_file(image.sha256))
    if is_stale:
        return receipts.receive_again(session, counted.id, image, actor)
    return replacements.correct(session, counted, image, filing, actor, keep_former=not twin.is_damaged)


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

"""Stores an archive's retinal pictures, and keeps count of what became of every file."""

import hashlib
import stat
from collections import Counter
from collections.abc import Callable
from enum import Enum
from pathlib import Path

from sqlalchemy import select

from daemon.analysis.decoding.plain import SIGNATURES
from daemon.dicom.header import Header, read_header
from daemon.dicom.parsing import is_dicom
from daemon.dicom.part10 import PREFIX, read_meta
from daemon.dicom.rejection import note_in
from daemon.exceptions import BadFile
from daemon.ingest.folders import is_index
from daemon.ingest.intake import Arrival, Intake
from daemon.ingest.manifest.conversion import to_dicom
from daemon.ingest.manifest.entries import Entry
from daemon.ingest.manifest.stored import unchanged_copy
from daemon.runtime.store import is_sound
from daemon.settings import Settings
from db.database import Database
from db.models import CURRENT_RESULT, Image, StoredResult
from db.queues import priors
from db.receipts import Receipt
from db.terms import Origin
from pipeline.terms import Status

CHUNK = 5000
_PACKED = (b"PK\x03\x04", b"\x1f\x8b", b"7z\xbc\xaf", b"Rar!")


class ImportOutcome(Enum):
    NEW = "imported"
    KNOWN = "stored already"
    CORRECTED = "stored already, and now filed by their corrected details"
    ERASED = "left out: they were erased here"
    OTHER_OBJECT = "left out: DICOM, but no retinal picture"
    PLAIN_PICTURE = "left out: pictures that are not DICOM name no patient (list them in a --manifest)"
    PACKED = "left out: packed (unpack them first)"
    STRAY = "left out: not DICOM"
    UNREADABLE = "could not be read"


class Importer:
    def __init__(self, settings: Settings, database: Database, send: bool, warn: Callable[[str], None]) -> None:
        self.counts: Counter[ImportOutcome] = Counter()
        self._settings = settings
        self._database = database
        self._intake = Intake(settings, database)
        self._send = send
        self._warn = warn
        self._paths: dict[int, Path] = {}  # by image id

    def take(self, path: Path) -> None:
        """Raises DiskFull, and what else goes wrong on our side."""
        try:
            found = self._look(path)
        except (BadFile, OSError) as error:
            return self.unreadable(path, error)
        if found:
            self.counts[found] += 1
            return None
        try:
            receipt = self._intake.take_file(path, self._send)
        except BadFile as error:
            return self.unreadable(path, error)
        return self._count(path, receipt)

    def take_entry(self, entry: Entry) -> None:
        """The same, for a picture that a manifest lists."""
        try:
            picture = entry.path.read_bytes()
            known = unchanged_copy(self._database, self._intake.store, entry, picture)
            if known and (known.wants_report or not self._send):
                return self._count(entry.path, Receipt(known.id, is_new=False))
            data = to_dicom(entry, picture)
        except (BadFile, OSError) as error:
            return self.unreadable(entry.path, error)
        arrival = Arrival(Origin.IMPORTED, wants_report=self._send, is_authoritative=True)
        return self._count(entry.path, self._intake.take_bytes(data, arrival))

    def _count(self, path: Path, receipt: Receipt) -> None:
        if receipt.image_id is None:
            self.counts[ImportOutcome.ERASED] += 1
            return
        self._paths[receipt.image_id] = path
        if receipt.is_correction:
            self.counts[ImportOutcome.CORRECTED] += 1
        else:
            self.counts[ImportOutcome.NEW if receipt.is_new else ImportOutcome.KNOWN] += 1

    def unreadable(self, path: Path, error: BadFile | OSError) -> None:
        self.counts[ImportOutcome.UNREADABLE] += 1
        self._warn(f"{str(path)!r}: {error.strerror if isinstance(error, OSError) else error}")

    def taken_at(self, path: Path) -> float:
        """A key to sort by. What cannot be read is reported by `take`."""
        try:
            moment = path.is_file() and read_header(path, self._settings.time_zone).acquired_at
        except BadFile, OSError:
            moment = None
        return moment.timestamp() if moment else 0

    def outcomes(self) -> Counter[str]:
        """The statuses of the archive's images, and how many join no history. Warns of each damaged file."""
        counts: Counter[str] = Counter()
        ids = sorted(self._paths)
        query = select(Image.id, Image.patient_id, StoredResult.status, StoredResult.reason).outerjoin(
            StoredResult, CURRENT_RESULT
        )
        with self._database.read() as session:
            for start in range(0, len(ids), CHUNK):
                for row in session.execute(query.where(Image.id.in_(ids[start : start + CHUNK]))):
                    counts[row.status or "waiting"] += 1
                    counts["without a patient ID"] += row.patient_id is None
                    if row.status == Status.FAILED:
                        self._warn(f"{str(self._paths[row.id])!r}: {row.reason}")
        return +counts

    def _look(self, path: Path) -> ImportOutcome | None:
        """Why the file is not to be stored."""
        if not stat.S_ISREG(path.stat().st_mode):
            return ImportOutcome.STRAY
        with path.open("rb") as file:
            start = file.read(PREFIX)
        if not is_dicom(start):
            return _sort_out(path, start)
        if is_index(path):
            return ImportOutcome.OTHER_OBJECT
        header = read_header(path, self._settings.time_zone)
        if header.skip_reason and not note_in(path, header.sop_class_uid):
            return ImportOutcome.OTHER_OBJECT
        return ImportOutcome.KNOWN if self._is_stored(path, header) else None

    def _is_stored(self, path: Path, header: Header) -> bool:
        """By content, and without writing, so that a second run gets quickly to where the first one stopped."""
        with self._database.read() as session:
            if not priors.stored(session, [header.sop_instance_uid]):
                return False
            with path.open("rb") as file:
                read_meta(file)
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            known = session.execute(select(Image.id, Image.wants_report).where(Image.sha256 == digest)).first()
        if not known or (self._send and not known.wants_report) or not is_sound(self._intake.store.image_path(digest)):
            return False
        self._paths[known.id] = path
        return True


def _sort_out(path: Path, start: bytes) -> ImportOutcome:
    if start.startswith(SIGNATURES):
        return ImportOutcome.PLAIN_PICTURE
    if start.startswith(_PACKED) and path.suffix.lower() in (".zip", ".gz", ".tgz", ".7z", ".rar"):
        return ImportOutcome.PACKED
    if path.suffix.lower() in (".dcm", ".dicom") and not path.name.startswith("._"):
        raise BadFile("The file is not DICOM." if start else "The file is empty.")
    return ImportOutcome.STRAY

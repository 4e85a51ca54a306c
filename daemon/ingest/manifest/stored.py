"""Knows again what an earlier import of a manifest stored, so that a second run decodes nothing."""

from contextlib import suppress

from sqlalchemy import select

from daemon.dicom.parsing import parse_front, readable, text
from daemon.exceptions import BadFile
from daemon.ingest.manifest.conversion import instance_uid, row_attributes
from daemon.ingest.manifest.entries import Entry
from daemon.runtime.store import Store, read_checked
from db.database import Database
from db.models import Image


def in_force(database: Database, uid: str) -> Image | None:
    with database.read() as session:
        return session.scalar(select(Image).where(Image.sop_instance_uid == uid, Image.replaced_by_id.is_(None)))


def unchanged_copy(database: Database, store: Store, entry: Entry, picture: bytes) -> Image | None:
    """The stored image of this picture, if its file is sound and says what the row says."""
    if image := in_force(database, instance_uid(picture)):
        with suppress(BadFile), readable():
            header = parse_front(read_checked(store.image_path(image.sha256))).header
            if all(text(header, keyword) == value for keyword, value in row_attributes(entry).items()):
                return image
    return None

"""What was erased, kept as hashes, so that neither a retrieval nor a forwarded report brings it back."""

import hashlib
from collections.abc import Collection, Iterable
from datetime import date

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from db.models.archive import Erasure

CHUNK = 500


def of_patient(identifier: str, issuer: str) -> str:
    return _digest("patient", identifier, issuer)


def of_image(sop_instance_uid: str) -> str:
    return _digest("image", sop_instance_uid)


def of_output(sop_instance_uid: str) -> str:
    return _digest("output", sop_instance_uid)


def of_file(sha256: str) -> str:
    """For an earlier file of an image that lives on."""
    return _digest("file", sha256)


def record(session: Session, digests: Iterable[str]) -> None:
    new = sorted(set(digests))
    for start in range(0, len(new), CHUNK):
        chunk = new[start : start + CHUNK]
        session.execute(delete(Erasure).where(Erasure.digest.in_(chunk)))
        session.execute(insert(Erasure), [{"digest": digest} for digest in chunk])


def holds(session: Session, digest: str) -> bool:
    return session.get(Erasure, digest) is not None


def erased(session: Session, sop_instance_uids: Collection[str]) -> set[str]:
    """Those that are not to be retrieved again."""
    uids = {kind(uid): uid for uid in sop_instance_uids for kind in (of_image, of_output)}
    return {uids[digest] for digest in session.scalars(select(Erasure.digest).where(Erasure.digest.in_(uids)))}


def erased_on(session: Session, identifier: str, issuer: str) -> date | None:
    """The day of this patient's latest erasure."""
    found = session.get(Erasure, of_patient(identifier, issuer))
    return found.at.date() if found else None


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()

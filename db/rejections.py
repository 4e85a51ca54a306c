"""Rejection notes (IHE's Imaging Object Change Management): the PACS says that some images are wrong."""

from collections.abc import Iterable

from sqlalchemy import bindparam, delete, insert, select
from sqlalchemy.orm import Session

from db import decisions, erasures, filing
from db.models import Image
from db.models.archive import Rejection
from db.terms import Act

_NAMING = select(Rejection.reason, Rejection.actor).where(Rejection.sop_instance_uid == bindparam("uid"))


def record(session: Session, sop_instance_uids: Iterable[str], reason: str, actor: str) -> None:
    uids = list(dict.fromkeys(sop_instance_uids))
    for chunk in (uids[start : start + erasures.CHUNK] for start in range(0, len(uids), erasures.CHUNK)):
        if kept := set(chunk) - erasures.erased(session, chunk):
            session.execute(delete(Rejection).where(Rejection.sop_instance_uid.in_(kept)))
            session.execute(
                insert(Rejection), [{"sop_instance_uid": uid, "reason": reason, "actor": actor} for uid in kept]
            )
        named = select(Image).where(Image.sop_instance_uid.in_(chunk), Image.skip_reason.is_(None))
        for image in session.scalars(named.order_by(Image.id)).all():
            _withdraw(session, image, reason, actor)


def apply_earlier(session: Session, image_id: int, sop_instance_uid: str) -> None:
    """To an image that comes after its note."""
    if found := session.connection().execute(_NAMING, {"uid": sop_instance_uid}).first():
        _withdraw(session, session.get_one(Image, image_id), *found)


def _withdraw(session: Session, image: Image, reason: str, actor: str) -> None:
    if not image.withdrawn:
        decisions.record(session, image, Act.WITHDRAW, {}, actor, reason)
        filing.refile(session, image)

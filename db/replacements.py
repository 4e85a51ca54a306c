"""A stored picture that is sent again under another header.

The image keeps its row, and with it its results and people's decisions. Each file that it no longer uses has a row of
its own, which nothing else looks at.
"""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from db import audit, filing, identity, receipts
from db.models import Image, Patient
from db.queues import priors, runs
from db.receipts import Filing, NewImage, Receipt
from db.terms import Action, Origin

REPLACED = "Another copy of this image counts in its place."
FACTS = {"patient": "claimed_patient_id", "side": "claimed_side", "date": "claimed_on", "study": "claimed_study_id"}
"""By the names that a move gives them."""

_OF_FILE = ("sha256", "size_bytes", "sop_class_uid", "series_uid", "device", "sender")
_OF_PERSON = ("claimed_patient_id", "claimed_name", "claimed_birth_date", "claimed_sex")


def correct(
    session: Session, image: Image, copy: NewImage, claimed: Filing, actor: str, keep_former: bool = True
) -> Receipt:
    """The latest copy counts, unless it names no patient where the stored one does."""
    record = receipts.record_of(session, claimed.person)
    new = {name: getattr(copy, name) for name in _OF_FILE} | receipts.claim(session, copy, claimed, record)
    if record is None and image.claimed_patient_id is not None:
        if not receipts.is_stored(session, copy.sha256):
            session.add(_unused_file(image, new))
        return receipts.receive_again(session, image.id, copy, actor)

    old = {name: getattr(image, name) for name in new}
    former_patient_id = image.patient_id or image.claimed_patient_id
    changed = [fact for fact, column in FACTS.items() if old[column] != new[column]]
    if any(old[name] != new[name] for name in _OF_PERSON):
        filing.hand_over_settlements(session, image, actor)
    filing.overrule_moves(session, image, changed, actor)
    if earlier := session.scalar(select(Image).where(Image.sha256 == copy.sha256)):
        session.delete(earlier)
        session.flush()
    if record and claimed.wants_priors and "patient" in changed:
        priors.want(session, record.merged_into_id or record.id, new["claimed_study_id"])
    for name, value in new.items():
        setattr(image, name, value)
    image.wants_report |= copy.wants_report
    session.flush()
    if keep_former:
        session.add(_unused_file(image, old))

    filing.refile(session, image, receipts.is_news(copy))
    if image.study and claimed.accession_number:
        image.study.accession_number = claimed.accession_number
    if "patient" in changed and (left := session.get(Patient, old["claimed_patient_id"] or 0)):
        identity.disown(session, left, old["claimed_name"])
    if record:  # its details may have become the record's
        filing.review_doubts(session, record.id)
    runs.restart(session, image.id, copy.priority)  # much else in a header bears on the analysis
    receipts.note_mended(session, copy.sha256)
    detail = f"image {image.id}: {', '.join(changed) or 'header'}"
    for patient_id in {former_patient_id, image.patient_id or image.claimed_patient_id}:
        audit.record(session, actor, Action.CORRECT, detail, patient_id)
    return Receipt(image.id, is_new=True, is_correction=True)


def may_return(image: Image, copy: NewImage) -> bool:
    """Whether a file that was replaced counts again. Only the sender of the correction can take it back: from a
    camera's queue or an archive, the old file is merely stale."""
    return copy.origin is Origin.PUSHED and copy.sender == image.sender


def _unused_file(image: Image, columns: dict[str, Any]) -> Image:
    return Image(
        **columns,
        sop_instance_uid=image.sop_instance_uid,
        study_id=columns["claimed_study_id"],
        origin=image.origin,
        skip_reason=REPLACED,
        withdrawn=True,
        replaced_by_id=image.id,
    )

"""What the web page shows about single images."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Select, and_, exists, func, select
from sqlalchemy.orm import Session

from db.history.eyes import FILED_SIDE
from db.models import (
    CURRENT_RESULT,
    IS_CURRENT,
    Comparison,
    Decision,
    Detail,
    Image,
    Run,
    StoredResult,
    VisitPhoto,
)


@dataclass(frozen=True)
class ListedImage:
    image: Image
    result: StoredResult | None
    has_preview: bool
    side: str | None  # of the eye under which it is filed
    error: str | None  # of an analysis that keeps failing


def _pictures() -> Select[Image, StoredResult, bool, str, str]:
    has_preview = exists().where(Detail.result_id == StoredResult.id, Detail.preview.is_not(None))
    error = select(Run.error).where(Run.image_id == Image.id, Run.finished_at.is_(None)).scalar_subquery()
    return (
        select(Image, StoredResult, has_preview, FILED_SIDE, error)
        .select_from(Image)
        .outerjoin(StoredResult, CURRENT_RESULT)
        .where(Image.replaced_by_id.is_(None))
    )


def picture(session: Session, image_id: int) -> ListedImage | None:
    row = session.execute(_pictures().where(Image.id == image_id)).first()
    return ListedImage(*row) if row else None


def whose(image: Image) -> int | None:
    """For the audit: a photo whose identity is in doubt is shown beside the record under its ID."""
    return image.patient_id or image.claimed_patient_id


def _same_visit(shown: ListedImage) -> ColumnElement[bool]:
    image = shown.image
    if image.patient_id is None or image.study_id is None or shown.side is None:
        return Image.id == image.id
    return and_(Image.patient_id == image.patient_id, Image.study_id == image.study_id, FILED_SIDE.in_([shown.side]))


def of_the_same_visit(session: Session, shown: ListedImage) -> list[ListedImage]:
    """In the order taken."""
    query = _pictures().where(_same_visit(shown), Image.skip_reason.is_(None))
    return [ListedImage(*row) for row in session.execute(query.order_by(Image.acquired_at, Image.id))]


def _decisions_on_visit(shown: ListedImage) -> Select[Decision]:
    return select(Decision).join(Decision.image).outerjoin(StoredResult, CURRENT_RESULT).where(_same_visit(shown))


def version(session: Session, shown: ListedImage) -> int:
    """Grows with each decision and each undoing on any photo of the visit, since a grade holds for them all."""
    query = _decisions_on_visit(shown).with_only_columns(func.count(Decision.id) + func.count(Decision.undone_at))
    return session.scalar(query) or 0


def last_decision(session: Session, shown: ListedImage) -> Decision | None:
    """On the visit; an undoing counts too."""
    latest_first = func.coalesce(Decision.undone_at, Decision.at).desc()
    return session.scalar(_decisions_on_visit(shown).order_by(latest_first).limit(1))


def of_patient(session: Session, patient_id: int, but: Collection[int], limit: int) -> list[ListedImage]:
    """The latest first, with those that bear the patient's ID and may be someone else's."""
    doubted = (Image.claimed_patient_id == patient_id) & Image.identity_doubt.is_not(None)
    query = _pictures().where((Image.patient_id == patient_id) | doubted, Image.id.not_in(but))
    query = query.where(Image.skip_reason.is_(None)).order_by(Image.acquired_at.desc().nulls_last(), Image.id.desc())
    return [ListedImage(*row) for row in session.execute(query.limit(limit))]


def with_preview(session: Session, image_ids: Collection[int]) -> set[int]:
    query = select(StoredResult.image_id).join(Detail).where(StoredResult.image_id.in_(image_ids), IS_CURRENT)
    return set(session.scalars(query.where(Detail.preview.is_not(None))))


def preview(session: Session, image_id: int) -> tuple[int | None, bytes] | None:
    """Whose it is, and the JPEG."""
    query = select(Image, Detail.preview).join(StoredResult, CURRENT_RESULT).join(Detail).where(Image.id == image_id)
    image, jpeg = session.execute(query).first() or (None, None)
    return (whose(image), jpeg) if image and jpeg else None


def against_baseline(session: Session, result: StoredResult) -> tuple[StoredResult, Comparison] | None:
    """The photo of the baseline that this one matches best, and how it compared."""
    pair = (Comparison.result_id == VisitPhoto.result_id) & (Comparison.reference_id == VisitPhoto.reference_id)
    query = select(StoredResult, Comparison).select_from(VisitPhoto).join(Comparison, pair)
    query = query.join(StoredResult, StoredResult.id == VisitPhoto.reference_id)
    rows = session.execute(query.where(VisitPhoto.result_id == result.id, IS_CURRENT))
    return next(((reference, comparison) for reference, comparison in rows), None)

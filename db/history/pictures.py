"""What the web page shows about single images."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Select, exists, select
from sqlalchemy.orm import Session, aliased, contains_eager

from db.history.eyes import FILED_SIDE
from db.models import (
    CURRENT_RESULT,
    Comparison,
    Delivery,
    Detail,
    EyeHistory,
    Image,
    Output,
    Report,
    Run,
    StoredResult,
    Visit,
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
    )


def picture(session: Session, image_id: int) -> ListedImage | None:
    row = session.execute(_pictures().where(Image.id == image_id)).first()
    return ListedImage(*row) if row else None


def of_the_same_visit(session: Session, shown: ListedImage) -> list[ListedImage]:
    """In the order taken, the one shown among them."""
    image = shown.image
    if image.patient_id is None or image.study_id is None:
        return [shown]
    query = _pictures().where(Image.patient_id == image.patient_id, Image.study_id == image.study_id)
    rows = session.execute(query.where(Image.skip_reason.is_(None)).order_by(Image.acquired_at, Image.id))
    return [each for each in (ListedImage(*row) for row in rows) if each.side == shown.side]


def outside_visits(session: Session, patient_id: int, limit: int) -> list[ListedImage]:
    """A patient's pictures that no visit leads to: waiting, unreadable, unsupported, or of an unknown side."""
    in_visit = exists().where(EyeHistory.patient_id == patient_id, EyeHistory.side == FILED_SIDE)
    in_visit = in_visit.where(Visit.eye_id == EyeHistory.id, Visit.study_id == Image.study_id).correlate(
        Image, StoredResult
    )
    query = _pictures().where(Image.patient_id == patient_id, Image.skip_reason.is_(None), ~in_visit)
    latest_first = query.order_by(Image.acquired_at.desc().nulls_last(), Image.id.desc())
    return [ListedImage(*row) for row in session.execute(latest_first.limit(limit))]


def preview(session: Session, image_id: int) -> tuple[int | None, bytes] | None:
    """The patient's row id, and the JPEG."""
    query = (
        select(Image.patient_id, Detail.preview)
        .join(StoredResult, CURRENT_RESULT)
        .join(Detail)
        .where(Image.id == image_id)
    )
    patient_id, jpeg = session.execute(query).first() or (None, None)
    return (patient_id, jpeg) if jpeg else None


def registration(session: Session, result: StoredResult) -> tuple[StoredResult, Comparison] | None:
    """The eye's reference photo, and how this one matched it."""
    reference = aliased(StoredResult)
    query = select(reference, Comparison).join(Comparison, Comparison.reference_id == reference.id)
    query = query.join(EyeHistory, EyeHistory.reference_id == reference.id).where(Comparison.result_id == result.id)
    row = session.execute(
        query.where(EyeHistory.patient_id == result.image.patient_id, reference.superseded_at.is_(None))
    )
    return next(((found, comparison) for found, comparison in row), None)


def latest_report(session: Session, image_id: int) -> Report | None:
    query = select(Report).join(Report.result).where(StoredResult.image_id == image_id)
    return session.scalar(query.order_by(Report.id.desc()).limit(1))


def deliveries(session: Session, report: Report) -> Sequence[Delivery]:
    query = select(Delivery).join(Delivery.output).where(Output.report_id == report.id)
    return session.scalars(
        query.options(contains_eager(Delivery.output)).order_by(Delivery.destination, Output.id)
    ).all()

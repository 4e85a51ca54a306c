"""Finding an image's result."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from db.models import IS_CURRENT, StoredResult


def current_result(session: Session, image_id: int) -> StoredResult | None:
    return session.scalar(select(StoredResult).where(StoredResult.image_id == image_id, IS_CURRENT))

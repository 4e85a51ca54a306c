"""How much has been analysed, and how much an upgrade has left to do."""

from datetime import datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from db.models import IS_CURRENT, StoredResult

HOUR = timedelta(hours=1)


def by_hour(session: Session, starts: list[datetime]) -> list[int]:
    """Analyses in the hour from each start."""
    counts = (
        select(func.count()).where(StoredResult.created_at >= at, StoredResult.created_at < at + HOUR) for at in starts
    )
    return list(session.execute(select(*(count.scalar_subquery() for count in counts))).one())


def stale(session: Session, fingerprint: str) -> int:
    """Images whose current result is another pipeline's. Two ranges, because != cannot use the index."""
    current = select(func.count()).where(IS_CURRENT)
    sides = StoredResult.fingerprint < fingerprint, StoredResult.fingerprint > fingerprint
    return sum(session.scalar(current.where(side)) or 0 for side in sides)

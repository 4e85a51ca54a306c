"""What waits for people, and what they decided."""

from datetime import date, datetime
from typing import Any

from sqlalchemy import JSON, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from db.models.archive import Image
from db.models.base import NEVER_REUSE_IDS, Base, Flag, Key, Stamp, owner
from db.terms import Act, Concern


class Decision(Base):
    """It hangs on the image, so it follows a move or a merge, and reprocessing keeps it."""

    __tablename__ = "decisions"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[Key]
    image_id: Mapped[int] = owner("images")
    kind: Mapped[Act]
    value: Mapped[dict[str, Any]] = mapped_column(JSON)
    note: Mapped[str | None]
    actor: Mapped[str]
    at: Mapped[Stamp]
    undone_at: Mapped[datetime | None]
    undone_by: Mapped[str | None]

    image: Mapped[Image] = relationship()


class WorkItem(Base):
    """Open items only: a cleared one lives on as its decision. A changed finding gets a new row, and so a new id."""

    __tablename__ = "work_items"
    __table_args__ = (
        Index(None, "age", "rank", "raised_at", "id", "concern", "taken_on"),
        Index(None, "concern", "age", "taken_on"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[Key]
    image_id: Mapped[int] = owner("images")  # the picture to look at
    side: Mapped[str | None]
    of_eye: Mapped[bool]  # otherwise it is about this photo alone
    concern: Mapped[Concern]
    level: Mapped[float]  # higher is worse, within one concern; urgent and review share a scale
    rank: Mapped[int]  # lower goes first
    age: Mapped[int]  # an `Age`
    reason: Mapped[str]
    taken_on: Mapped[date | None]
    raised_at: Mapped[Stamp]
    lapsed: Mapped[Flag]  # the present verdict no longer says so, but nobody has seen it yet

    image: Mapped[Image] = relationship()

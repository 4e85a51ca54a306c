"""What is to be asked of the PACS."""

from datetime import date
from enum import StrEnum

from sqlalchemy import JSON, Index
from sqlalchemy.orm import Mapped, mapped_column

from db.models.base import NEVER_REUSE_IDS, Base, Counter, owner, partial_index
from db.models.work import Task


class Occasion(StrEnum):
    NEW_STUDY = "new_study"
    COMMAND = "command"
    POLL = "poll"


class Fetch(Task, Base):
    """The eye images of a patient, of a period, or of both."""

    __tablename__ = "fetches"
    __table_args__ = (
        Index(None, "state", "id"),
        partial_index("ix_fetches_failing", "state", where="error IS NOT NULL"),
        NEVER_REUSE_IDS,
    )

    occasion: Mapped[Occasion]
    patient_id: Mapped[int | None] = owner("patients")
    identifier: Mapped[str | None]  # these two for a patient who has no row yet, and only until it is done
    issuer: Mapped[str | None]
    since: Mapped[date | None]
    report_since: Mapped[date | None]  # studies from this day on get their reports
    retrieved: Mapped[Counter]
    awaited: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))  # of C-MOVEs that have not ended

"""What the daemon knows of its own condition."""

from datetime import date, datetime

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from db.models.base import Base, Counter, Flag, Key, Stamp, owner


class Heartbeat(Base):
    """One row. Writing it proves that the database can be written, and lets `status` repeat the daemon's troubles."""

    __tablename__ = "heartbeat"

    id: Mapped[Key]
    at: Mapped[Stamp]
    problems: Mapped[list[str]] = mapped_column(JSON)
    destinations: Mapped[list[str]] = mapped_column(JSON)  # their titles


class Verification(Base):
    """One row: how far the nightly reading of the stored files has come."""

    __tablename__ = "verification"

    id: Mapped[Key]
    night: Mapped[date | None]  # the last that was finished
    image_id: Mapped[Counter]  # the last that was read
    output_id: Mapped[Counter]


class BrokenFile(Base):
    """The missing or damaged file of one image or one output."""

    __tablename__ = "broken_files"

    id: Mapped[Key]
    image_id: Mapped[int | None] = owner("images")
    output_id: Mapped[int | None] = owner("outputs")
    problem: Mapped[str]
    checked_at: Mapped[datetime] = mapped_column(index=True)
    accepted: Mapped[Flag] = mapped_column(index=True)  # as lost for good, by `fundusd verify --accept-loss`

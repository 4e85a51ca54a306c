"""What is to be analysed, written and sent, and what was done."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from db.models.archive import Image, Study
from db.models.base import NEVER_REUSE_IDS, Base, Counter, Flag, Key, Stamp, owner, partial_index
from db.models.measures import StoredResult
from db.terms import Action, State


class Task:
    """Something that is tried until it is done or set aside."""

    id: Mapped[Key] = mapped_column(sort_order=-1)
    state: Mapped[State] = mapped_column(default=State.PENDING)
    failures: Mapped[Counter]
    error: Mapped[str | None]  # of the last failure
    queued_at: Mapped[Stamp]
    due_at: Mapped[Stamp]
    finished_at: Mapped[datetime | None]


class Run(Task, Base):
    """One analysis of one image."""

    __tablename__ = "runs"
    __table_args__ = (
        partial_index("uq_runs_open", "image_id", where="finished_at IS NULL", unique=True),
        Index(None, "state", "priority", "id"),
        partial_index("ix_runs_failing", "state", where="error IS NOT NULL"),
        NEVER_REUSE_IDS,
    )

    image_id: Mapped[int] = owner("images")
    priority: Mapped[int]  # a `Priority`

    image: Mapped[Image] = relationship()


class Report(Task, Base):
    """The writing of one photo's pictures or, without a result, of whatever its study's reports lack.

    It is deleted where there was nothing new to say.
    """

    __tablename__ = "reports"
    __table_args__ = (
        Index(None, "state", "id"),
        Index(None, "state", "deadline"),
        partial_index(
            "uq_reports_open_study", "study_id", where="result_id IS NULL AND finished_at IS NULL", unique=True
        ),
        partial_index("ix_reports_failing", "state", where="error IS NOT NULL"),
        NEVER_REUSE_IDS,
    )

    study_id: Mapped[int] = owner("studies")
    result_id: Mapped[int | None] = owner("results")
    deadline: Mapped[datetime | None]  # of a live report: when it stops waiting for the patient's earlier images
    quiet_since: Mapped[datetime | None]  # a study's is written `study_quiet_seconds` after this
    revision: Mapped[Counter]  # grows with each change, by which a draft under way knows that it is too late

    study: Mapped[Study] = relationship()
    result: Mapped[StoredResult | None] = relationship()
    outputs: Mapped[list[Output]] = relationship(back_populates="report", passive_deletes=True)


DROPPABLE = "kind <> 'sr' AND NOT dropped AND NOT committed"
"""Outputs whose files go once they are delivered. The SR is small, and is the record of what was said."""


class Output(Base):
    """An SR, PDF, overlay or Segmentation. Its file is written once, so every attempt sends the same bytes."""

    __tablename__ = "outputs"
    __table_args__ = (partial_index("ix_outputs_droppable", "id", where=DROPPABLE), NEVER_REUSE_IDS)

    id: Mapped[Key]
    report_id: Mapped[int] = owner("reports")
    kind: Mapped[str]
    file_name: Mapped[str]
    series_uid: Mapped[str]
    sop_class_uid: Mapped[str]
    sop_instance_uid: Mapped[str] = mapped_column(unique=True)
    transfer_syntax_uid: Mapped[str]
    patient_id: Mapped[int | None] = mapped_column(index=True)  # whose ID it bears; see `db.queues.reports.forget`
    version: Mapped[int] = mapped_column(default=1)
    statement: Mapped[dict[str, Any]] = mapped_column(JSON, default=dict)  # see `daemon.reports.versions`
    sha256: Mapped[str | None]  # of the whole file; None if an old version wrote it
    dropped: Mapped[Flag]  # its file is gone
    committed: Mapped[Flag]  # a PACS sent it back, and was told that it is safe with us

    report: Mapped[Report] = relationship(back_populates="outputs")
    deliveries: Mapped[list[Delivery]] = relationship(back_populates="output", passive_deletes=True)


class Delivery(Task, Base):
    __tablename__ = "deliveries"
    __table_args__ = (
        UniqueConstraint("output_id", "destination"),
        Index(None, "state", "destination", "failures", "id"),
        Index(None, "destination", "finished_at"),
        partial_index("ix_deliveries_failing", "state", where="error IS NOT NULL"),
        NEVER_REUSE_IDS,
    )

    output_id: Mapped[int] = owner("outputs", index=False)
    destination: Mapped[str]  # AE title: the address is read from the settings, so a PACS may move

    output: Mapped[Output] = relationship(back_populates="deliveries")


class Commitment(Task, Base):
    """A Storage Commitment request, open until its sender has our answer."""

    __tablename__ = "commitments"
    __table_args__ = (
        Index(None, "state", "id"),
        partial_index("ix_commitments_failing", "state", where="error IS NOT NULL"),
        NEVER_REUSE_IDS,
    )

    transaction_uid: Mapped[str]
    sender: Mapped[str]  # AE title
    address: Mapped[str]
    instances: Mapped[list[list[str]]] = mapped_column(JSON)  # [SOP class UID, SOP instance UID]


class AuditEntry(Base):
    """Outlives an erasure, so it names patients by row id alone."""

    __tablename__ = "audit"

    id: Mapped[Key]
    at: Mapped[Stamp] = mapped_column(index=True)
    actor: Mapped[str]
    action: Mapped[Action]
    patient_id: Mapped[int | None] = mapped_column(index=True)
    detail: Mapped[str]

"""What was received."""

from datetime import date, datetime

from sqlalchemy import BigInteger, ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from db.models.base import NEVER_REUSE_IDS, Base, Counter, Flag, Key, Stamp, owner, partial_index
from db.terms import Origin


class Patient(Base):
    __tablename__ = "patients"
    __table_args__ = (
        UniqueConstraint("identifier", "issuer"),
        partial_index("ix_patients_priors_failing", "id", where="priors_error IS NOT NULL"),
        partial_index("ix_patients_priors_due_at", "priors_due_at", where="priors_due_at IS NOT NULL"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[Key]
    identifier: Mapped[str]  # DICOM's Patient ID
    issuer: Mapped[str]  # empty where there is none, because NULLs would not be unique
    name: Mapped[str | None]
    search_name: Mapped[str] = mapped_column(index=True)  # see `db.names.searchable`
    birth_date: Mapped[date | None]
    first_seen_at: Mapped[Stamp]
    merged_into_id: Mapped[int | None] = owner("patients")  # later images under this ID go to that patient

    priors_due_at: Mapped[datetime | None]  # set while earlier images are to be fetched
    priors_attempts: Mapped[Counter]
    priors_error: Mapped[str | None]


class Study(Base):
    """The patient is on each image: a study's images may arrive under different IDs, or none."""

    __tablename__ = "studies"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[Key]
    uid: Mapped[str] = mapped_column(unique=True)
    accession_number: Mapped[str | None]


class Image(Base):
    """One received object, whether or not it is a picture."""

    __tablename__ = "images"
    __table_args__ = (partial_index("ix_images_skipped", "id", where="skip_reason IS NOT NULL"), NEVER_REUSE_IDS)

    id: Mapped[Key]
    sha256: Mapped[str] = mapped_column(unique=True)  # of the data set; names the file
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    patient_id: Mapped[int | None] = owner("patients")
    study_id: Mapped[int | None] = mapped_column(ForeignKey("studies.id"), index=True)
    series_uid: Mapped[str]
    sop_class_uid: Mapped[str]
    sop_instance_uid: Mapped[str] = mapped_column(index=True)
    uid_conflict: Mapped[Flag] = mapped_column(index=True)  # another image has this UID and other content
    acquired_at: Mapped[datetime | None]
    acquired_on: Mapped[date | None]  # by the clock where it was taken
    stated_side: Mapped[str | None]
    device: Mapped[str | None]
    skip_reason: Mapped[str | None]  # why it is not analysed
    origin: Mapped[Origin]
    sender: Mapped[str | None]  # AE title
    wants_report: Mapped[Flag]
    received_at: Mapped[Stamp]
    withdrawn: Mapped[Flag]  # it is in no history and on no list
    identity_doubt: Mapped[str | None]  # why it joins no patient until a person settles whose it is

    patient: Mapped[Patient | None] = relationship()
    study: Mapped[Study | None] = relationship()

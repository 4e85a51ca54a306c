"""What was received."""

from datetime import date, datetime

from sqlalchemy import JSON, BigInteger, ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from db.models.base import NEVER_REUSE_IDS, Base, Flag, Key, Stamp, owner, partial_index
from db.terms import Origin


class Patient(Base):
    __tablename__ = "patients"
    __table_args__ = (UniqueConstraint("identifier", "issuer"), NEVER_REUSE_IDS)

    id: Mapped[Key]
    identifier: Mapped[str]  # DICOM's Patient ID
    issuer: Mapped[str]  # empty where there is none, because NULLs would not be unique
    name: Mapped[str | None]
    search_name: Mapped[str] = mapped_column(index=True)  # see `db.names.searchable`
    birth_date: Mapped[date | None]
    sex: Mapped[str | None]  # M, F or O
    former_names: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))
    first_seen_at: Mapped[Stamp]
    merged_into_id: Mapped[int | None] = owner("patients")  # later images under this ID go to that patient


class Study(Base):
    """The patient is on each image: a study's images may arrive under different IDs, or none."""

    __tablename__ = "studies"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[Key]
    uid: Mapped[str] = mapped_column(unique=True)
    accession_number: Mapped[str | None]


class Image(Base):
    """One received object, whether or not it is a picture.

    Its patient, study, date and side are those under which it is filed. `db.filing` works them out from what the file
    claims and what people decided.
    """

    __tablename__ = "images"
    __table_args__ = (
        partial_index("ix_images_skipped", "id", where="skip_reason IS NOT NULL"),
        partial_index("ix_images_replaced_by_id", "replaced_by_id", where="replaced_by_id IS NOT NULL"),
        NEVER_REUSE_IDS,
    )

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
    received_at: Mapped[Stamp] = mapped_column(index=True)
    committed: Mapped[Flag]  # a sender may have deleted its own copy on our word, so this one never expires
    withdrawn: Mapped[Flag]  # it is in no history and on no list
    identity_doubt: Mapped[str | None]  # why it joins no patient until a person settles whose it is
    replaced_by_id: Mapped[int | None]  # this row only keeps a file of that image from before a correction

    # No foreign keys: an image that was moved outlives the patient whom its file names.
    claimed_patient_id: Mapped[int | None] = mapped_column(index=True)  # whose ID the file bears, merged or not
    claimed_name: Mapped[str | None]
    claimed_birth_date: Mapped[date | None]
    claimed_sex: Mapped[str | None]
    claimed_study_id: Mapped[int | None]
    claimed_at: Mapped[datetime | None]
    claimed_on: Mapped[date | None]
    claimed_side: Mapped[str | None]

    patient: Mapped[Patient | None] = relationship()
    claimed_patient: Mapped[Patient | None] = relationship(
        primaryjoin="foreign(Image.claimed_patient_id) == Patient.id", viewonly=True
    )
    study: Mapped[Study | None] = relationship()


class Rejection(Base):
    """An instance that a rejection note names. It may not have arrived yet."""

    __tablename__ = "rejections"

    sop_instance_uid: Mapped[str] = mapped_column(primary_key=True)
    reason: Mapped[str]
    actor: Mapped[str]


class Erasure(Base):
    """Something that was erased and must not come back by itself, known only by a hash: see `db.erasures`."""

    __tablename__ = "erasures"

    digest: Mapped[str] = mapped_column(primary_key=True)
    at: Mapped[Stamp]


class DataFolder(Base):
    """The one folder that holds this database's files. It has the same token in a file."""

    __tablename__ = "data_folder"

    token: Mapped[str] = mapped_column(primary_key=True)
    path: Mapped[str]  # where it was last seen

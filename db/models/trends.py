"""Each eye's history, derived from the current results by `daemon.verdicts`, so that reading it is a look-up."""

from datetime import date, datetime

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from db.models.archive import Patient, Study
from db.models.base import NEVER_REUSE_IDS, Base, Counter, Flag, Key, owner
from db.models.measures import Findings, LesionMeasures, StoredResult, VesselMeasures
from db.terms import Change


class VisitLesion(LesionMeasures, Base):
    """One class at one visit, from the image with the median share of the field."""

    __tablename__ = "visit_lesions"

    visit_id: Mapped[int] = owner("visits", primary_key=True)
    result_id: Mapped[int] = owner("results")
    new_count: Mapped[int | None]  # since the previous visit, within the retina that both show
    gone_count: Mapped[int | None]


class VisitPhoto(Base):
    """The part that a photo has in its visit."""

    __tablename__ = "visit_photos"

    visit_id: Mapped[int] = owner("visits", primary_key=True)
    result_id: Mapped[int] = mapped_column(ForeignKey("results.id", ondelete="CASCADE"), primary_key=True, index=True)
    counted: Mapped[bool]  # towards the visit's angle or change
    raised: Mapped[bool]  # it bears out the visit's attention
    misfiled: Mapped[str | None]  # why nothing of it enters the verdict
    reference_id: Mapped[int | None]  # the baseline's result that it matches best; see `Comparison`


class Slopes:
    slope_deg_per_year: Mapped[float | None]
    slope_low: Mapped[float | None]  # its 95 % interval
    slope_high: Mapped[float | None]


class Visit(Findings, VesselMeasures, Slopes, Base):
    """One study of one eye. Rows are rewritten at each refresh: name a visit by its eye and study, not by `id`."""

    __tablename__ = "visits"
    __table_args__ = (UniqueConstraint("eye_id", "study_id"), Index(None, "change", "acquired_on"))

    id: Mapped[Key]
    eye_id: Mapped[int] = owner("eyes", index=False)
    study_id: Mapped[int] = owner("studies")
    number: Mapped[int]  # from 1, by acquisition time; undated visits last
    acquired_on: Mapped[date | None]
    result_id: Mapped[int] = owner("results")  # the image that stands for the visit
    photos: Mapped[int]  # how many are behind the angle
    angle_deg: Mapped[float | None]  # the baseline's, plus the paired change
    change: Mapped[Change]
    change_deg: Mapped[float | None]  # from the baseline
    change_from_previous_deg: Mapped[float | None]
    reason: Mapped[str | None]  # why it is not comparable
    threshold_deg: Mapped[float | None]  # of this comparison
    veins: Mapped[str | None]  # behind the change: both, or superior or inferior alone
    baseline_on: Mapped[date | None]
    mismatch: Mapped[bool]  # one of its photos is misfiled
    score: Mapped[float | None]
    progressed: Mapped[bool | None]  # more new lesions than repeat photos show
    lesions_compared: Mapped[str | None]  # the results behind that, and behind the new and gone counts
    graded_by: Mapped[str | None]  # the reviewer whose word stands in place of the machine's
    verified_by: Mapped[str | None]
    verified_at: Mapped[datetime | None]
    verification: Mapped[str | None]  # what reviewers decided, in sentences

    study: Mapped[Study] = relationship()
    result: Mapped[StoredResult] = relationship()
    lesions: Mapped[list[VisitLesion]] = relationship(passive_deletes=True)


class EyeHistory(Findings, Slopes, Base):
    __tablename__ = "eyes"
    __table_args__ = (
        UniqueConstraint("patient_id", "side"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[Key]
    patient_id: Mapped[int] = owner("patients", index=False)
    side: Mapped[str]
    outdated: Mapped[Flag] = mapped_column(index=True)  # its results changed since the last refresh
    refresh_at: Mapped[datetime | None]  # not before then, while ever earlier baselines arrive
    fingerprint: Mapped[str | None]  # of every result behind the changes
    reference_id: Mapped[int | None] = mapped_column(ForeignKey("results.id", ondelete="SET NULL"), index=True)
    visit_count: Mapped[Counter]
    last_visit_on: Mapped[date | None]
    baseline_on: Mapped[date | None]
    baseline_angle_deg: Mapped[float | None]
    latest_on: Mapped[date | None]  # this and the next three: the latest comparable visit
    latest_angle_deg: Mapped[float | None]
    change: Mapped[Change | None]
    change_deg: Mapped[float | None]
    mismatch: Mapped[Flag]  # at the latest visit that has an angle or a misfiled photo

    patient: Mapped[Patient] = relationship()
    visits: Mapped[list[Visit]] = relationship(order_by=Visit.number, passive_deletes=True)

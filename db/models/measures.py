"""What was measured on each image. The columns carry the names of the pipeline's results."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from db.models.archive import Image
from db.models.base import NEVER_REUSE_IDS, Base, Flag, Key, Stamp, owner, partial_index


class LesionMeasures:
    region: Mapped[str] = mapped_column(primary_key=True, sort_order=1)
    count: Mapped[int] = mapped_column(sort_order=1)
    area_px: Mapped[int] = mapped_column(sort_order=1)
    field_share: Mapped[float] = mapped_column(sort_order=1)
    area_mm2: Mapped[float | None] = mapped_column(sort_order=1)


class VesselMeasures:
    crae_d: Mapped[float | None]
    crve_d: Mapped[float | None]
    avr: Mapped[float | None]
    density: Mapped[float | None]
    fractal_dimension: Mapped[float | None]
    artery_tortuosity: Mapped[float | None]
    vein_tortuosity: Mapped[float | None]


class Findings:
    """Of a photo, a visit or an eye."""

    attention: Mapped[str | None]
    attention_reason: Mapped[str | None]
    grade: Mapped[int | None]
    maculopathy: Mapped[bool | None]
    suspected: Mapped[bool | None]


class Lesion(LesionMeasures, Base):
    """Every region of one class on one image."""

    __tablename__ = "lesions"

    result_id: Mapped[int] = owner("results", primary_key=True)
    fovea_distance_d: Mapped[float | None]
    fovea_distance_mm: Mapped[float | None]
    perimeter_px: Mapped[float | None]
    perimeter_mm: Mapped[float | None]
    circularity: Mapped[float | None]


class Detail(Base):
    """A result's bulky parts, kept apart so that queries over measures stay quick."""

    __tablename__ = "details"

    result_id: Mapped[int] = owner("results", primary_key=True)
    signature: Mapped[bytes | None] = mapped_column(deferred=True)  # this and the preview go when superseded
    preview: Mapped[bytes | None] = mapped_column(deferred=True)  # JPEG of the whole image
    geometry: Mapped[dict[str, Any]] = mapped_column(JSON, deferred=True)  # traces and outlines, packed


class StoredResult(Findings, VesselMeasures, Base):
    __tablename__ = "results"
    __table_args__ = (
        partial_index("uq_results_current", "image_id", where="superseded_at IS NULL", unique=True),
        partial_index("ix_results_current_fingerprint", "fingerprint", where="superseded_at IS NULL"),
        partial_index("ix_results_unmeasured", "id", where="superseded_at IS NULL AND reason IS NOT NULL"),
        partial_index("ix_results_superseded_at", "superseded_at", where="superseded_at IS NOT NULL"),
        Index(None, "created_at", "status"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[Key]
    image_id: Mapped[int] = owner("images")
    fingerprint: Mapped[str]
    created_at: Mapped[Stamp]
    superseded_at: Mapped[datetime | None]  # NULL on an image's current result
    corrected: Mapped[Flag]  # the machine's last result with a reviewer's landmarks or veins
    status: Mapped[str]
    reason: Mapped[str | None]
    kind: Mapped[str | None]
    side: Mapped[str | None]
    frame: Mapped[int | None]
    width: Mapped[int | None]
    height: Mapped[int | None]
    disc_x: Mapped[float | None]
    disc_y: Mapped[float | None]
    fovea_x: Mapped[float | None]
    fovea_y: Mapped[float | None]
    fovea_estimated: Mapped[Flag]

    angle_deg: Mapped[float | None]
    superior_angle_deg: Mapped[float | None]
    inferior_angle_deg: Mapped[float | None]
    fovea_line_angle_deg: Mapped[float | None]
    artery_angle_deg: Mapped[float | None]
    parabola_openness: Mapped[float | None]
    superior_parabola_openness: Mapped[float | None]
    inferior_parabola_openness: Mapped[float | None]
    area_d2: Mapped[float | None]
    slope_variation_deg: Mapped[float | None]
    superior_width_d: Mapped[float | None]
    inferior_width_d: Mapped[float | None]
    superior_tortuosity: Mapped[float | None]
    inferior_tortuosity: Mapped[float | None]

    view: Mapped[str | None]
    uncertain_veins: Mapped[str | None]  # their names, with a space between
    single_vein: Mapped[str | None]  # the only one that could be followed
    single_vein_angle_deg: Mapped[float | None]
    vein_hidden: Mapped[Flag]

    score: Mapped[float | None]
    macula_readable: Mapped[Flag]
    quality: Mapped[float | None]

    image: Mapped[Image] = relationship()
    lesions: Mapped[list[Lesion]] = relationship(passive_deletes=True)
    detail: Mapped[Detail] = relationship(passive_deletes=True)


IS_CURRENT = StoredResult.superseded_at.is_(None)
CURRENT_RESULT = (StoredResult.image_id == Image.id) & IS_CURRENT
"""Joins an image to the result that counts."""


class Comparison(Base):
    """One photo against another of its eye. Results never change, so neither does this."""

    __tablename__ = "comparisons"

    reference_id: Mapped[int] = owner("results", primary_key=True)
    result_id: Mapped[int] = mapped_column(ForeignKey("results.id", ondelete="CASCADE"), primary_key=True, index=True)
    same_eye: Mapped[bool | None]
    reason: Mapped[str | None]  # why there is no change
    change_deg: Mapped[float | None]
    veins: Mapped[str | None]
    threshold_deg: Mapped[float | None]
    noise_sd_deg: Mapped[float | None]
    follows_own_trace: Mapped[bool]
    paired: Mapped[dict[str, Any]] = mapped_column(JSON, deferred=True)  # all of it, with the traces and the mapping

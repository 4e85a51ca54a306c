"""What a verdict is worked out from: an eye's photos, visit by visit, with what people decided about them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from datetime import date, datetime

from sqlalchemy import bindparam, exists, select
from sqlalchemy.orm import Session

from db.decisions import IS_STANDING
from db.history.eyes import FILED_SIDE
from db.models import IS_CURRENT, Decision, Detail, Image, Run, StoredResult
from db.terms import Act, Origin
from pipeline.comparison import PairedChange
from pipeline.terms import View


@dataclass(frozen=True, eq=False)
class FiledPhoto:
    """An image with its current result. The fields are named after their columns."""

    result_id: int
    image_id: int
    sha256: str
    study_id: int
    acquired_at: datetime | None
    acquired_on: date | None
    received_at: datetime
    origin: Origin
    has_signature: bool
    fingerprint: str
    side: str | None  # None where the picture contradicts the header
    kind: str | None = None
    reason: str | None = None
    angle_deg: float | None = None
    single_vein: str | None = None
    view: str | None = None
    quality: float | None = None
    corrected: bool = False
    attention: str | None = None
    attention_reason: str | None = None
    grade: int | None = None
    maculopathy: bool | None = None
    suspected: bool | None = None
    score: float | None = None
    macula_readable: bool = False
    is_stuck: bool = False  # it cannot be analysed again: its file is damaged, say
    decisions: Sequence[Decision] = ()  # those that stand

    @property
    def preference(self) -> tuple[object, ...]:
        """Sorts the photo that best stands for its visit first, whatever the order of arrival."""
        traced = self.angle_deg is None, self.single_vein is None
        return not self.corrected, *traced, self.view != View.MACULA, -(self.quality or 0), self.sha256


Photos = Sequence[FiledPhoto]
"""Those of one visit, the preferred one first."""

Pair = Callable[[FiledPhoto, FiledPhoto], PairedChange]
"""Compares the second with the first."""

_NAMED = {
    "result_id": StoredResult.id,
    "image_id": Image.id,
    "is_stuck": exists().where(Run.image_id == Image.id, Run.finished_at.is_(None), Run.error.is_not(None)),
    "has_signature": exists().where(Detail.result_id == StoredResult.id, Detail.signature.is_not(None)),
}
_PHOTOS = (
    select(
        *(
            _NAMED[name] if name in _NAMED else getattr(Image if hasattr(Image, name) else StoredResult, name)
            for name in (field.name for field in fields(FiledPhoto)[:-1])
        )
    )
    .select_from(StoredResult)
    .join(StoredResult.image)
    .where(Image.patient_id == bindparam("patient"), bindparam("side") == FILED_SIDE, Image.study_id.is_not(None))
    .where(~Image.withdrawn, IS_CURRENT, StoredResult.status.in_(("measured", "ungradable")))
)
_DECISIONS = select(Decision).join(Decision.image).where(Image.patient_id == bindparam("patient"), IS_STANDING)


def read_photos(session: Session, patient_id: int, side: str) -> list[FiledPhoto]:
    decided = defaultdict(list)
    for decision in session.scalars(_DECISIONS, {"patient": patient_id}):
        decided[decision.image_id].append(decision)
    rows = session.execute(_PHOTOS, {"patient": patient_id, "side": side})
    return [FiledPhoto(*row, decisions=decided[row[1]]) for row in rows]  # type: ignore[misc]


def by_visit(photos: Sequence[FiledPhoto]) -> list[Photos]:
    """A visit is a study. They are in the order taken, the undated ones last."""
    studies = defaultdict(list)
    for photo in sorted(photos, key=lambda each: (each.acquired_at is None, each.acquired_at, each.sha256)):
        studies[photo.study_id].append(photo)
    return [sorted(each, key=lambda photo: photo.preference) for each in studies.values()]


def day_of(photos: Photos) -> date | None:
    return min((photo.acquired_on for photo in photos if photo.acquired_on), default=None)


def decided(photos: Photos, *kinds: Act) -> list[Decision]:
    """Oldest first."""
    return sorted((each for photo in photos for each in photo.decisions if each.kind in kinds), key=lambda d: d.id)

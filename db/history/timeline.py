"""From an eye's photos to its visits. Pure: `db.history.eyes` reads and writes the rows."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime

from db.history.change import classify
from db.terms import Change

MOST_REFERENCES_TRIED = 5
"""Bounds the work where one ID, such as a test patient's, holds many people's eyes."""

UNDATED = "The image has no usable acquisition date."
OTHER_VERSION = "It was measured by another version of the software, and waits to be reprocessed."
NO_PHOTO = "There is no colour photo to measure the arcade on."


@dataclass(frozen=True)
class FiledPhoto:
    """An image's current result."""

    result_id: int
    study_id: int
    acquired_at: datetime | None
    acquired_on: date | None
    fingerprint: str
    side: str | None  # None where the picture does not bear out the header
    angle_deg: float | None
    reason: str | None
    suspected: bool | None
    score: float | None


@dataclass(frozen=True)
class Verdict:
    """Whether a photo shows the same veins as the reference."""

    reason: str | None = None  # None: it does
    same_eye: bool = True
    transform: list[list[float]] | None = None


Match = Callable[[int, int], Verdict]
"""Takes the result ids of the reference and of another photo."""


@dataclass(frozen=True)
class VisitVerdict:
    """One study's photos of the eye, and what they say."""

    photos: Sequence[FiledPhoto]
    shown: FiledPhoto
    counted: Sequence[FiledPhoto]
    acquired_on: date | None
    angle_deg: float | None
    reason: str | None
    mismatch: bool
    change: Change = Change.NOT_COMPARABLE
    change_deg: float | None = None
    change_from_previous_deg: float | None = None


class Timeline:
    """Every photo is matched with one reference photo.

    The reference is the earliest photo, unless a later one matches more of the visits: a first photo of the wrong
    patient, or of the wrong branch, is then the one that is set apart.
    """

    def __init__(self, photos: Sequence[FiledPhoto], match: Match) -> None:
        self.photos = sorted(photos, key=lambda p: (p.acquired_at is None, p.acquired_at, p.study_id, p.result_id))
        self.fingerprint = max(photos, key=lambda p: p.result_id).fingerprint
        self._match = match
        self.reference = self._choose_reference()
        self.sittings = self._follow()

    def exclusion(self, photo: FiledPhoto) -> str | None:
        """Why the photo's angle stays out of the trend."""
        return self._unfitness(photo) or self._verdict(photo).reason

    def belongs(self, photo: FiledPhoto) -> bool:
        """False for what seems to be another eye."""
        return photo.side is not None and self._verdict(photo).same_eye

    def suspected(self) -> bool | None:
        """A prompt for review stands until a later visit is clear on a measured colour photo of this same eye."""
        said = None
        for sitting in [each for each in self.sittings if each.acquired_on][::-1] or self.sittings:
            judged = [photo for photo in sitting.photos if photo.suspected is not None]
            if any(photo.suspected for photo in judged):
                return True
            if any(photo.angle_deg is not None and self.belongs(photo) for photo in judged):
                return False
            said = False if judged else said
        return said

    def _unfitness(self, photo: FiledPhoto) -> str | None:
        if photo.angle_deg is None or photo.side is None:
            return photo.reason or NO_PHOTO
        if photo.acquired_on is None:
            return UNDATED
        return None if photo.fingerprint == self.fingerprint else OTHER_VERSION

    def _verdict(self, photo: FiledPhoto) -> Verdict:
        if self.reference in (None, photo) or self._unfitness(photo):
            return Verdict()
        return self._match(self.reference.result_id, photo.result_id)

    def _choose_reference(self) -> FiledPhoto | None:
        fit = [photo for photo in self.photos if not self._unfitness(photo)]
        visits = len({photo.study_id for photo in fit})
        best, most, untried = None, 0, fit
        for _ in range(MOST_REFERENCES_TRIED):
            if not untried or 2 * most > visits:
                break
            first = untried[0]
            alike = {p for p in fit if p is first or self._match(first.result_id, p.result_id).reason is None}
            if (covered := len({photo.study_id for photo in alike})) > most:
                best, most = first, covered
            untried = [photo for photo in untried if photo not in alike]
        return best

    def _follow(self) -> list[VisitVerdict]:
        studies = defaultdict(list)
        for photo in self.photos:
            studies[photo.study_id].append(photo)
        sittings: list[VisitVerdict] = []
        earlier: list[float] = []
        for sitting in map(self._summarise, studies.values()):
            if sitting.reason is None and (angle := sitting.angle_deg) is not None:
                sitting = _against(sitting, angle, earlier)
                earlier.append(angle)
            sittings.append(sitting)
        return sittings

    def _summarise(self, photos: Sequence[FiledPhoto]) -> VisitVerdict:
        angles = {photo: photo.angle_deg for photo in photos if photo.angle_deg is not None}
        counted = [photo for photo in angles if self.exclusion(photo) is None] or list(angles)
        angle = statistics.median(angles[photo] for photo in counted) if counted else None
        if angle is None:
            shown = next((photo for photo in photos if photo.reason), photos[0])
        else:
            shown = min(counted, key=lambda photo: abs(angles[photo] - angle))
        mismatch = self._verdict(shown).reason is not None
        return VisitVerdict(photos, shown, counted, photos[0].acquired_on, angle, self.exclusion(shown), mismatch)


def _against(sitting: VisitVerdict, angle: float, earlier: Sequence[float]) -> VisitVerdict:
    if not earlier:
        return replace(sitting, change=Change.BASELINE)
    change = angle - earlier[0]
    return replace(sitting, change=classify(change), change_deg=change, change_from_previous_deg=angle - earlier[-1])


def points(sittings: Sequence[VisitVerdict]) -> list[tuple[date, float]]:
    """What a slope is fitted to."""
    return [(s.acquired_on, s.angle_deg) for s in sittings if s.acquired_on and s.angle_deg is not None]

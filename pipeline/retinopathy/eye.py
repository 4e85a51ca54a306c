"""One eye's finding at one visit, from all its pictures together. Imports nothing heavy."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.arrays import Points
from pipeline.results import Result
from pipeline.retinopathy.attention import SUSPECTED_FROM, grade_of
from pipeline.terms import Attention, Kind

_SAME_PLACE = 0.003  # of the picture's width
_RETINA_MOVED = 0.015  # likewise
_LEAST_DUST = 0.7  # the share of a photo's spots that must stay in place for its finding to be put down to dust
_DUST = "The spots stay in place while the retina moves between photos: dust in the camera, which needs cleaning."


@dataclass(frozen=True)
class Finding:
    """What is said of a picture, or of an eye."""

    attention: Attention
    reason: str
    grade: int | None = None
    maculopathy: bool | None = None
    suspected: bool | None = None
    score: float | None = None


@dataclass(frozen=True, eq=False)
class PhotoFinding:
    """The last three fields tell lesions from dust. Without them every spot is believed."""

    finding: Finding
    kind: Kind | None
    macula_readable: bool
    size: tuple[int, int] | None = None
    disc: Points | None = None
    outlines: Sequence[Points] = field(default=(), repr=False)  # of every class of lesion

    @classmethod
    def of(cls, result: Result) -> PhotoFinding | None:
        """None for a picture that is not analysed."""
        if result.attention is None:
            return None
        finding, outlines = Finding(result.attention, result.attention_reason or ""), []
        if found := result.retinopathy:
            finding = replace(
                finding, grade=found.grade, maculopathy=found.maculopathy, suspected=found.suspected, score=found.score
            )
            outlines = [outline for lesions in found.regions.values() for outline in lesions.outlines]
        return cls(finding, result.kind, result.macula_readable, result.size, result.disc, outlines)


def judge_eye(photos: Sequence[PhotoFinding], fellow_eye: Sequence[PhotoFinding] = ()) -> Finding | None:
    """The worst that any view shows: views cover different parts of the retina, so a clear one overrules none.

    One readable macula spares the eye a retake. The `fellow_eye`'s photos of the same visit only help to tell dust.
    The order of the photos does not matter.
    """
    if not photos:
        return None
    findings = [_without_dust(photo, [*photos, *fellow_eye]) for photo in photos]
    # An OCT angiogram is not graded, so it cannot stand in for a photo that failed.
    graded = [each for each, photo in zip(findings, photos, strict=True) if photo.kind is not Kind.OCTA] or findings
    order = [Attention.RETAKE, Attention.NONE, Attention.REVIEW, Attention.URGENT]
    worst = max(graded, key=lambda each: (order.index(each.attention), each.score or 0, each.reason))
    if worst.attention is Attention.RETAKE:
        return Finding(worst.attention, worst.reason)  # nothing was seen, and nothing is ruled out
    assessed = [each for each in graded if each.attention is not Attention.RETAKE]
    return replace(
        worst,
        grade=max((each.grade for each in assessed if each.grade is not None), default=None),
        maculopathy=max((each.maculopathy for each in assessed if each.maculopathy is not None), default=None),
        suspected=max((each.suspected for each in assessed if each.suspected is not None), default=None),
        score=max((each.score for each in assessed if each.score is not None), default=None),
    )


def _without_dust(photo: PhotoFinding, visit: Sequence[PhotoFinding]) -> Finding:
    """A lesion moves with the retina, and dust stays where it is in the frame. An urgent photo is never overruled."""
    finding = photo.finding
    if finding.attention is not Attention.REVIEW or not finding.suspected or photo.kind is not Kind.COLOUR:
        return finding
    others = [_centres(other) for other in visit if other.outlines and _retina_moved(photo, other)]
    if not photo.outlines or not others or photo.size is None:
        return finding
    gaps = np.linalg.norm(_centres(photo)[:, None] - np.concatenate(others), axis=2).min(axis=1)
    fixed = float(np.mean(gaps < _SAME_PLACE * photo.size[0]))
    if fixed < _LEAST_DUST:
        return finding
    score = SUSPECTED_FROM * (1 - fixed)
    attention = Attention.NONE if photo.macula_readable else Attention.RETAKE
    return replace(finding, attention=attention, reason=_DUST, grade=grade_of(score), suspected=False, score=score)


def _retina_moved(one: PhotoFinding, other: PhotoFinding) -> bool:
    if one.size is None or one.size != other.size or one.disc is None or other.disc is None:
        return False
    return bool(np.linalg.norm(np.subtract(one.disc, other.disc)) > _RETINA_MOVED * one.size[0])


def _centres(photo: PhotoFinding) -> Points:
    return np.array([np.mean(outline, axis=0) for outline in photo.outlines])

"""Each visit's arcade against its baseline's, from the pairs of their photos."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from math import sqrt

import numpy as np

from daemon.verdicts.photos import FiledPhoto, Pair, Photos, day_of
from db.history.change import Z_95, Slope, classify, fit_slope
from db.terms import Change
from pipeline.comparison import PairedChange

MOST_BASELINES_TRIED = 5
MOST_REFERENCES = 2
BOTH = "both"

UNDATED = "The image has no usable acquisition date."
OTHER_VERSION = "It was measured by another version of the software, and waits to be reprocessed."
PRIORS_BEHIND = "Its earlier visits have not yet been measured by this version of the software."
NO_PHOTO = "There is no colour photo to measure the arcade on."
BEFORE_BASELINE = "Its arcade cannot be followed into this eye's later photos."


@dataclass(frozen=True)
class ArcadeVerdict:
    """Degrees are rounded as they are shown, so that the baseline and the change add up to the angle."""

    change: Change
    reason: str | None = None
    angle_deg: float | None = None
    change_deg: float | None = None
    change_from_previous_deg: float | None = None
    threshold_deg: float | None = None
    veins: str | None = None
    baseline_on: date | None = None
    noise_sd_deg: float | None = None
    slope: Slope | None = None  # from the baseline to this visit
    counted: Mapping[FiledPhoto, FiledPhoto | None] = field(default_factory=dict)  # with the reference of each


def follow(visits: Sequence[Photos], fingerprint: str, pair: Pair) -> list[ArcadeVerdict]:
    """For visits that share a baseline, without their misfiled photos.

    The baseline is the first that can be measured, unless most others can only be compared with a later one.
    """
    usable = [[photo for photo in photos if not _unfitness(photo, fingerprint)] for photos in visits]
    traced = [at for at, photos in enumerate(usable) if any(photo.angle_deg is not None for photo in photos)]
    traced = traced or [at for at, photos in enumerate(usable) if any(photo.single_vein for photo in photos)]
    best: dict[int, ArcadeVerdict] = {}
    for tried, start in enumerate(traced[:MOST_BASELINES_TRIED]):
        if 2 * _compared(best) > len(traced) or _compared(best) >= len(traced) - tried:
            break
        best = max(best, dict(enumerate(_from_baseline(usable[start:], pair), start)), key=_compared)
    first = next((at for at, photos in enumerate(usable) if photos), 0)
    if traced and first < traced[0]:  # it has no angle, but a later photo may lend it landmarks and veins
        earliest = dict(enumerate(_from_baseline(usable[first:], pair), first))
        best = max(best, earliest, key=lambda verdicts: sum(each.veins == BOTH for each in verdicts.values()))
    return [best[at] if at in best and usable[at] else _left_out(each, fingerprint) for at, each in enumerate(visits)]


def _compared(verdicts: dict[int, ArcadeVerdict]) -> int:
    return sum(verdict.change is not Change.NOT_COMPARABLE for verdict in verdicts.values())


def _unfitness(photo: FiledPhoto, fingerprint: str) -> str | None:
    if not photo.has_signature:
        return photo.reason or NO_PHOTO
    if photo.acquired_on is None:
        return UNDATED
    # A baseline that can never catch up is better than none.
    return None if photo.fingerprint == fingerprint or photo.is_stuck else OTHER_VERSION


def _left_out(photos: Photos, fingerprint: str) -> ArcadeVerdict:
    if not photos:
        return ArcadeVerdict(Change.NOT_COMPARABLE, NO_PHOTO)
    shown = next((photo for photo in photos if photo.angle_deg is not None or photo.reason), photos[0])
    return _alone(shown, _unfitness(shown, fingerprint) or shown.reason or BEFORE_BASELINE)


def _alone(photo: FiledPhoto, reason: str | None) -> ArcadeVerdict:
    if photo.angle_deg is None:
        return ArcadeVerdict(Change.NOT_COMPARABLE, reason)
    return ArcadeVerdict(Change.NOT_COMPARABLE, reason, round(photo.angle_deg, 1), counted={photo: None})


def _from_baseline(visits: Sequence[Photos], pair: Pair) -> Iterator[ArcadeVerdict]:
    first, *others = _trusted(visits[0])
    alike = [first, *(each for each in others if each.angle_deg is not None and _same_veins(pair(first, each)))]
    references = list({photo.view: photo for photo in reversed(alike)}.values())
    references = sorted(references, key=alike.index)[:MOST_REFERENCES]
    angles = [photo.angle_deg for photo in alike if photo.angle_deg is not None]
    later = [
        _against(references, _trusted(photos), pair) if photos else ArcadeVerdict(Change.NOT_COMPARABLE)
        for photos in visits[1:]
    ]
    angles = (
        angles
        or [
            photo.angle_deg - verdict.change_deg
            for verdict in later
            for photo in verdict.counted
            if photo.angle_deg is not None and verdict.change_deg is not None and _same_veins(pair(first, photo))
        ][:1]
    )
    angle, day = round(statistics.median(angles), 1) if angles else None, day_of(visits[0])
    yield ArcadeVerdict(Change.BASELINE, angle_deg=angle, baseline_on=day, counted=dict.fromkeys(alike))

    assert day
    changes, noises = [(day, 0.0)], []
    for photos, verdict in zip(visits[1:], later, strict=True):
        if verdict.change_deg is not None and verdict.veins == BOTH and angle is not None:
            changes.append((day_of(photos) or day, verdict.change_deg))
            noises.append(verdict.noise_sd_deg or 0)
            verdict = replace(
                verdict,
                angle_deg=round(angle + verdict.change_deg, 1),
                change_from_previous_deg=round(changes[-1][1] - changes[-2][1], 1),
            )
        if verdict.change_deg is not None:  # a pair's noise is that of two visits
            slope = fit_slope(changes, statistics.fmean(noises) / sqrt(2)) if noises else None
            verdict = replace(verdict, baseline_on=day, slope=slope)
        yield verdict


def _trusted(photos: Photos) -> Photos:
    """A reviewer's trace overrules the machine's on the visit's other photos."""
    return [photo for photo in photos if photo.corrected] or photos


def _same_veins(paired: PairedChange) -> bool:
    return paired.veins == BOTH and paired.follows_own_trace


def _against(references: Photos, photos: Photos, pair: Pair) -> ArcadeVerdict:
    """Pairs that share a photo share its noise, so averaging them is not taken to lower the threshold."""
    pairs = {(photo, reference): pair(reference, photo) for photo in photos for reference in references}
    found = {paired.veins for paired in pairs.values() if paired.change_deg is not None}
    if not found:
        return _alone(photos[0], photos[0].reason or pairs[photos[0], references[0]].reason)
    veins = BOTH if BOTH in found else max(map(str, found))
    pairs = {key: paired for key, paired in pairs.items() if paired.veins == veins and paired.change_deg is not None}
    middle = _median(list(pairs.values()))
    pairs = {key: each for key, each in pairs.items() if abs(_change(each) - middle) <= _threshold(each)} or pairs

    def mean(value: Callable[[PairedChange], float]) -> float:
        return statistics.fmean(map(value, pairs.values()), list(map(_weight, pairs.values())))

    change = mean(_change)
    disagreement = Z_95 * sqrt(mean(lambda each: (_change(each) - change) ** 2))
    change, threshold = round(change, 1) + 0.0, round(max(mean(_threshold), disagreement), 1)
    return ArcadeVerdict(
        classify(change, threshold),
        change_deg=change,
        threshold_deg=threshold,
        veins=veins,
        noise_sd_deg=mean(lambda each: each.noise_sd_deg or 0),
        counted=dict(sorted(pairs, key=lambda key: _weight(pairs[key]))),  # a photo's best reference comes last
    )


def _change(paired: PairedChange) -> float:
    return paired.change_deg or 0


def _threshold(paired: PairedChange) -> float:
    return paired.threshold_deg or 0


def _weight(paired: PairedChange) -> float:
    return 1 / (paired.noise_sd_deg or 1) ** 2


def _median(pairs: Sequence[PairedChange]) -> float:
    """Weighted, and the same from either end."""
    changes, weights = np.array(list(map(_change, pairs))), list(map(_weight, pairs))
    up, down = (np.quantile(sign * changes, 0.5, method="inverted_cdf", weights=weights) for sign in (1, -1))
    return float(up - down) / 2

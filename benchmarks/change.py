"""Whether the daemon's verdict tells real change from none, from a stretched picture and from another person's eye."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from benchmarks.pairs import VIEWS, Outcome, arcade_of, repeats, verdict_on
from benchmarks.samples import Bench, share
from daemon.demo.warp import narrow
from db.terms import Change
from pipeline import geometry
from pipeline.arcade.openness import measure_openness
from pipeline.arcade.polylines import about_disc
from pipeline.arrays import Map, Pixels, Points
from pipeline.results import Result
from training.datasets import Sample

NARROWING_DEG = 5
TALLER = 1.125
_MOST_STRETCHED = 20  # eyes of each set
_STRANGERS = 3  # for each eye
_RAMP = 0.3  # in D from the disc, by which a squeeze has its full strength
_CHANGED = (Change.NARROWED, Change.WIDENED)


def squeeze(pixels: Pixels, found: Result) -> tuple[Pixels, float]:
    """Draws the temporal half towards the axis by about `NARROWING_DEG`, and gives the traced angle's change."""
    assert found.arcade and found.openness and found.disc is not None and found.fovea is not None
    arcade, disc, fovea, angle = found.arcade, found.disc, found.fovea, found.openness.angle_deg
    to_unit, grid = about_disc(disc, fovea), np.moveaxis(np.indices(pixels.shape[:2])[::-1], 0, 2)
    x, y = np.moveaxis(geometry.apply(to_unit, grid), 2, 0)
    lit = cv2.medianBlur((pixels.max(axis=2) > 20).astype(np.uint8), 9)
    from_rim = cv2.distanceTransform(lit, cv2.DIST_L2, 3) * geometry.scale_of(to_unit)  # the camera's border stays
    ramp = (x / _RAMP).clip(0, 1)
    outwards: Map = y * ramp**2 * (3 - 2 * ramp) * np.minimum(from_rim / 0.2, 1)
    down = geometry.invert(to_unit)[:, 1]

    def change(strength: float) -> float:
        def moved(line: Points) -> Points:
            guess = line
            for _ in range(8):
                guess = line - strength * map_coordinates(outwards, guess.T[::-1], order=1)[:, None] * down
            return guess

        openness = measure_openness(disc, fovea, moved(arcade.superior), moved(arcade.inferior))
        return openness.angle_deg - angle if openness else np.nan

    strength = float(np.clip(0.06 * NARROWING_DEG / np.fmax(-change(0.06), 1), 0.02, 0.15))
    source = (grid + strength * outwards[..., None] * down).astype(np.float32)
    return cv2.remap(pixels, source, None, cv2.INTER_CUBIC), change(strength)


def compared(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [each for each in outcomes if each.arcade.change_deg is not None]


def unchanged(eyes: list[list[Result]], views: str) -> Iterator[str]:
    outcomes = [verdict_on(*pair) for eye in eyes for pair in combinations(eye, 2)]
    verdicts = [each.arcade for each in compared(outcomes)]
    within = np.percentile([abs(each.change_deg or 0) for each in verdicts], 95)
    thresholds = np.percentile([each.threshold_deg or 0 for each in verdicts], [50, 95])
    yield f"get a comparison: {share(each.arcade.change_deg is not None for each in outcomes)}; target 85 %"
    yield f"  of both veins: {share(each.arcade.veins == 'both' for each in outcomes)}"
    yield f"unchanged, called changed: {share(each.change in _CHANGED for each in verdicts)}; target 2.5 %"
    yield f"95 % of unchanged within {within:.1f}°; target {3 if views == 'two views' else 1.2}°"
    yield f"threshold: median {thresholds[0]:.1f}°, 95 % under {thresholds[1]:.1f}°"
    yield f"one eye, identity doubted: {share(each.misfiled for each in outcomes)}"


def narrowed(name: str, trials: list[tuple[Outcome, float]]) -> Iterator[str]:
    """Each trial has its true change. A squeeze cannot narrow an arcade that runs straight up and down."""
    trials = [(each, true) for each, true in trials if compared([each]) and true < 1 - NARROWING_DEG]
    flagged = share(each.arcade.change is Change.NARROWED for each, _ in trials)
    whole = np.array([(each.arcade.change_deg, true) for each, true in trials if each.arcade.veins == "both"])
    reported, true = whole.sum(axis=0)
    yield f"{name} by {NARROWING_DEG}°: flagged in {flagged}, {reported / true:.0%} of it reported; targets 90 %"


def rows(bench: Bench, name: str) -> Iterator[str]:
    samples: list[list[Sample]] = repeats(bench, name)
    eyes = [[arcade_of(bench.analyser, sample.pixels()) for sample in photos] for photos in samples]
    yield from unchanged(eyes, VIEWS[name])

    turned, squeezed, taller = [], [], []
    for number, (photos, (first, *later)) in enumerate(zip(samples, eyes, strict=True)):
        for sample, found in zip(photos[1:], later, strict=True):
            pixels = sample.pixels()
            if found.disc is not None and found.fovea is not None:
                changed = arcade_of(bench.analyser, narrow(pixels, found.disc, found.fovea, NARROWING_DEG))
                turned.append((verdict_on(first, changed), float(-NARROWING_DEG)))
            if found.openness:
                pinched, true = squeeze(pixels, found)
                squeezed.append((verdict_on(first, arcade_of(bench.analyser, pinched)), true))
            if number < _MOST_STRETCHED:
                stretched = cv2.resize(pixels, None, fx=1, fy=TALLER, interpolation=cv2.INTER_CUBIC)
                taller.append(verdict_on(first, arcade_of(bench.analyser, stretched)))
    yield from narrowed("turned", turned)
    yield from narrowed("squeezed", squeezed)
    called = share(each.arcade.change in _CHANGED for each in compared(taller))
    yield f"12.5 % taller, called changed: {called}; target 0"

    strangers = []  # of one side, or the side alone would give them away
    for number, (first, *_) in enumerate(eyes):
        others = [eye[-1] for eye in (*eyes[number + 1 :], *eyes[:number]) if first.eye and eye[-1].eye == first.eye]
        strangers += [verdict_on(first, other) for other in others[:_STRANGERS]]
    yield f"another person's eye, compared: {share(compared([each]) for each in strangers)}; target 0"
    yield f"  identity doubted: {share(each.misfiled for each in strangers)}"


if __name__ == "__main__":
    bench = Bench(__doc__, list(VIEWS))
    for part in bench.parts:
        print(f"{part}, {VIEWS[part]}")
        for row in rows(bench, part):
            print(f"  {row}", flush=True)

"""Landmarks, side, the share of photos that get an angle, invariance, and pictures that must get none."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

import cv2
import numpy as np

from benchmarks.samples import Bench, share
from pipeline import geometry
from pipeline.arrays import Pixels
from pipeline.results import Result
from training import artefacts, augment, strangers

IDRID_REDUCTION = 4


def landmarks(bench: Bench) -> None:
    pairs = [(sample, bench.analyse(sample)) for sample in bench.samples("idrid")]
    for name in ("disc", "fovea"):
        found = [(getattr(result, name), sample.point(name)) for sample, result in pairs]
        errors = [np.linalg.norm(ours - theirs) * IDRID_REDUCTION for ours, theirs in found if ours is not None]
        seen = share(ours is not None for ours, _ in found)
        print(f"IDRiD {name}: mean {np.mean(errors):.1f} px, median {np.median(errors):.1f} px, found in {seen}")
    sides = [(result.eye, "L" if s.point("fovea")[0] > s.point("disc")[0] else "R") for s, result in pairs]
    print(f"IDRiD side right: {share(ours == theirs for ours, theirs in sides if ours)}")
    print(f"IDRiD with an angle: {share(result.openness for _, result in pairs)}")


def cameras(bench: Bench) -> None:
    for name in ("deepdrid", "ridb"):
        pairs = [(sample.row, bench.analyse(sample)) for sample in bench.samples(name)]
        print(f"{name} side right: {share(result.eye == row['eye'] for row, result in pairs if result.eye)}")
        good = [result for row, result in pairs if row.get("good_quality", "1") == "1"]
        print(
            f"{name} with an angle: {share(r.openness for _, r in pairs)}; if good: {share(r.openness for r in good)}"
        )


def infants(bench: Bench) -> None:
    pairs = [(sample, bench.analyse(sample)) for sample in bench.samples("infants") if sample.has("disc")]
    hits = [r.disc is not None and s.label("disc")[round(r.disc[1]), round(r.disc[0])] > 127 for s, r in pairs]
    print(f"Infants with the disc found inside its outline: {share(hits)}")
    print(f"Infants with an angle: {share(result.openness for _, result in pairs)}")


def turned(pixels: Pixels, degrees: float) -> Pixels:
    middle = (np.array(geometry.size_of(pixels)) - 1) / 2
    side = max(pixels.shape)
    return cv2.warpAffine(
        pixels, geometry.similarity(middle, np.full(2, side / 2), 1, np.radians(degrees)), (side, side)
    )


def invariance(bench: Bench) -> None:
    moves: dict[str, list[float]] = {"mirrored": [], "scaled to 70%": [], "turned by 10°": []}
    for sample in bench.samples("drive")[:8] + bench.samples("idrid")[:22]:
        pixels = sample.pixels()
        small = cv2.resize(pixels, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA)
        before, *after = (
            bench.analyse_pixels(p).openness for p in (pixels, cv2.flip(pixels, 1), small, turned(pixels, 10))
        )
        for name, openness in zip(moves, after, strict=True):
            if before and openness:
                moves[name].append(abs(openness.angle_deg - before.angle_deg))
    for name, sizes in moves.items():
        within = share(size < 1.5 for size in sizes)
        print(f"Angle {name}: median {np.median(sizes):.2f}°, most {max(sizes):.2f}°, under 1.5° in {within}")


def _no_retinas() -> Iterator[tuple[str, Pixels]]:
    rng = np.random.default_rng(2)
    yield from strangers.everyday_pictures()
    yield from strangers.outer_eyes(rng, 30)
    for level in (0, 30, 128, 255):
        shape = (strangers.SIDE, strangers.SIDE, 3)
        yield "blank frames", np.full(shape, level, np.uint8)
        yield "blank frames", strangers.in_a_round_field(np.full(shape, [level, level / 2, level / 4], np.uint8))
        yield "noise", rng.normal(level, 50, shape).clip(0, 255).astype(np.uint8)
        orange = rng.normal([200, 100, 50], 5 + level / 8, shape).clip(0, 255).astype(np.uint8)
        yield "noise", strangers.in_a_round_field(orange)


def _hidden_retinas(bench: Bench) -> Iterator[tuple[str, Pixels]]:
    rng = np.random.default_rng(2)
    for sample in bench.samples("idrid")[:8] + bench.samples("ridb")[:8] + bench.samples("deepdrid")[:8]:
        view = sample.square(640)[0]
        for blur in (0.01, 0.02):
            yield f"retinas blurred by {blur:.0%} of the field", cv2.GaussianBlur(view, (0, 0), blur * len(view))
        artefacts.add_veil(rng, veiled := augment.as_float(view))
        yield "retinas behind drawn blood or haze", cv2.convertScaleAbs(veiled, alpha=255) * (view > 0)


def refusals(bench: Bench) -> None:
    outcomes: dict[str, list[Result]] = {}
    for group, pixels in chain(_no_retinas(), _hidden_retinas(bench)):
        outcomes.setdefault(group, []).append(bench.analyse_pixels(pixels))
    for group, results in outcomes.items():
        attention = Counter(str(result.attention or "not analysed") for result in results)
        print(f"No angle for {group}: {share(result.openness is None for result in results)}; {dict(attention)}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (landmarks, cameras, infants, invariance, refusals)}
    bench = Bench(__doc__, list(parts))
    for part in bench.parts:
        parts[part](bench)

"""What the benchmarks of change share: repeat photos, their analysis, and the daemon's verdict on two of them."""

import zlib
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

from benchmarks.samples import Bench
from daemon.verdicts.arcade import ArcadeVerdict
from daemon.verdicts.photos import FiledPhoto
from daemon.verdicts.timeline import timeline
from db.terms import Origin
from pipeline import geometry
from pipeline.analyser import Analyser
from pipeline.arcade.clarity import check_clarity
from pipeline.arcade.measure import measure_arcade
from pipeline.arrays import Pixels
from pipeline.comparison import compare
from pipeline.photo import Photo
from pipeline.results import Result
from pipeline.terms import Kind, Status
from training.datasets import Sample, read_set

VIEWS = {"ridb": "one view", "mexico": "one view", "deepdrid": "two views"}


def _is_held_out(sample: Sample) -> bool:
    """The comparison's priors and thresholds were set on the other half of each set's eyes."""
    folder = sample.path.parent.name
    if folder == "ridb":
        return int(sample.row["eye_id"]) % 2 == 0
    return zlib.crc32(sample.row["patient"].encode()) % 2 == 0 if folder == "mexico" else sample.held_out


def repeats(bench: Bench, name: str) -> list[list[Sample]]:
    """The photos of each eye that has several."""
    eyes = defaultdict(list)
    for sample in read_set(bench.data / name):
        if _is_held_out(sample) != bench.tuning:
            eyes[sample.row["eye_id"]].append(sample)
    return [photos for photos in eyes.values() if len(photos) > 1]


def arcade_of(analyser: Analyser, pixels: Pixels) -> Result:
    """The analysis without lesions and vessel measures, which take most of its time."""
    ((scene, located),) = analyser.survey([Photo(pixels, geometry.size_of(pixels))])
    if scene is None or located.kind is not Kind.COLOUR:
        return located
    (maps,) = analyser.read_vessels([scene])
    blurred = check_clarity(maps)
    return Result(Status.UNGRADABLE, blurred) if blurred else measure_arcade(scene, located, maps)


@dataclass(frozen=True)
class Outcome:
    arcade: ArcadeVerdict
    misfiled: bool


def verdict_on(first: Result, second: Result) -> Outcome:
    """As the daemon judges them, filed a year apart under one eye."""
    results = {}
    for number, result in enumerate((first, second)):
        taken = datetime(2020 + number, 1, 1, tzinfo=UTC)
        photo = FiledPhoto(
            *(number, number, str(number), number, taken, taken.date(), taken, Origin.PUSHED),
            has_signature=result.signature is not None,
            fingerprint="",
            side="L",
            kind=result.kind,
            reason=result.reason,
            angle_deg=result.openness.angle_deg if result.openness else None,
            single_vein=result.single_vein.vein if result.single_vein else None,
            view=result.view,
        )
        results[photo] = result.signature or b""
    visits = timeline(list(results), cache(lambda reference, other: compare(results[reference], results[other])))
    return Outcome(visits[1].arcade, any(visit.misfiled for visit in visits))

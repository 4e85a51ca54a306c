"""How often the wrong branch is traced, by the graders' vein masks, and how many proliferative eyes get an angle."""

import numpy as np

from benchmarks.pairs import arcade_of
from benchmarks.samples import Bench, share
from pipeline import geometry
from pipeline.arcade.veins import BRANCH_STRETCH, Tracer, bearings_of, widths_along
from pipeline.arrays import Points
from pipeline.results import Result
from pipeline.terms import Vein
from pipeline.vessels import frame
from pipeline.vessels.frame import VesselMaps
from training.datasets import Sample, read_set

_TEMPORAL_DEG = 65  # far from the disc, a vein further than this from the axis runs to the periphery
_OTHER_CROSSING_DEG = 5
_CANDIDATES = 3


def is_wrong(mask: VesselMaps, vein: Vein, line: Points) -> bool:
    """The mask has a wider temporal vein, which crosses the measuring circle elsewhere."""

    def width(each: Points) -> float:
        return float(np.median(widths_along(mask, each, BRANCH_STRETCH)))

    tracer, tried = Tracer(mask, mask.vein, mask.vein), [line]
    for _ in range(_CANDIDATES):
        rival = tracer.another(vein.side, tried)
        tried.append(rival.line)
        crossing, far = bearings_of(rival.line)
        elsewhere = abs(crossing - bearings_of(line)[0]) > _OTHER_CROSSING_DEG
        if rival.followed and elsewhere and far < _TEMPORAL_DEG and width(rival.line) > width(line):
            return True
    return False


def wrong_veins(sample: Sample, found: Result) -> dict[Vein, bool]:
    if found.arcade is None or found.disc is None or found.fovea is None:
        return {}
    to_frame = frame.to_frame(found.disc, found.fovea)
    view = sample.field.view(sample.pixels(), to_frame, frame.SIZE)[..., 1]
    vein = geometry.warp(sample.label("vein"), to_frame, frame.SIZE) / np.float32(255)
    mask = VesselMaps(view, view > 0, vein, vein, vein)
    return {each: is_wrong(mask, each, geometry.apply(to_frame, getattr(found.arcade, each))) for each in Vein}


def branches(bench: Bench, name: str) -> None:
    results = {
        sample.name: (sample, arcade_of(bench.analyser, sample.pixels())) for sample in read_set(bench.data / name)
    }
    wrong = {
        (photo, vein, vein in found.uncertain_veins): is_it
        for photo, (sample, found) in results.items()
        for vein, is_it in wrong_veins(sample, found).items()
    }
    print(f"{name}: an angle from {share(found.openness for _, found in results.values())}")
    print(f"  wrong branch: {share(wrong.values())}; target under 2 %")
    print(f"  called uncertain: {share(uncertain for *_, uncertain in wrong)}")
    for photo, vein, uncertain in (key for key, is_it in wrong.items() if is_it):
        print(f"  wrong: {photo}, {vein}{', called uncertain' * uncertain}")


def proliferative(bench: Bench) -> None:
    samples = [sample for sample in read_set(bench.data / "idrid") if sample.row["grade"] == "4"]
    results = [arcade_of(bench.analyser, sample.pixels()) for sample in samples]
    print(f"idrid, proliferative: no angle from {share(not found.openness for found in results)}; target 8")
    print(f"  nor a half-angle: {share(not (found.openness or found.single_vein) for found in results)}")
    print(f"  an uncertain angle: {share(found.openness and found.uncertain_veins for found in results)}")
    for sample, found in zip(samples, results, strict=True):
        if found.reason:
            print(f"  {sample.name}: {found.reason}")


if __name__ == "__main__":
    bench = Bench(__doc__, ["hrf", "les-av", "drive", "idrid"])
    for part in bench.parts:
        if part == "idrid":
            proliferative(bench)
        else:
            branches(bench, part)

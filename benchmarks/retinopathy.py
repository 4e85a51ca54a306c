"""Outlines against the graders', pooled at each image's own size."""

from collections import defaultdict
from collections.abc import Iterator

import cv2
import numpy as np

from benchmarks.overlap import Overlap
from benchmarks.samples import Bench
from daemon.analysis.decoding.files import decode
from pipeline import geometry
from pipeline.arrays import Mask
from pipeline.results import Result
from pipeline.retinopathy.evidence import read_evidence
from pipeline.terms import Method, Region
from training.datasets import Sample

OUTLINED = {
    "idrid-lesions": (Region.HARD_EXUDATE, Region.HAEMORRHAGE, Region.SOFT_EXUDATE, Region.MICROANEURYSM),
    "octa-faz": (Region.FAZ,),
    "octa-other": (Region.FAZ,),
    "fa-nonperfusion": (Region.NONPERFUSION,),
}


def _masks(result: Result) -> dict[Region, Mask]:
    if result.retinopathy is None or result.size is None:
        return {}
    return {region: lesions.mask(result.size) for region, lesions in result.retinopathy.regions.items()}


def _network_alone(bench: Bench, sample: Sample) -> dict[Region, Mask]:
    """Every pixel more likely a lesion than not."""
    photo = decode(sample.path.read_bytes()).photo
    assert photo is not None
    ((scene, result),) = bench.analyser.survey([photo])
    if scene is None or result.kind is None:
        return {}
    (reading,) = bench.analyser.read_lesions([(scene, result.kind)])
    to_image = scene.view_to_image(reading.to_view)
    evidence = read_evidence(reading.logits, result.kind)
    return {region: cv2.warpAffine(values, to_image, photo.size) > 0 for region, values in evidence.items()}


def _ways(bench: Bench, sample: Sample) -> Iterator[tuple[str, dict[Region, Mask]]]:
    yield "the paper's method", _masks(bench.analyse(sample, Method.REGION_GROWING))
    yield "network alone", _network_alone(bench, sample)
    yield "both (default)", _masks(bench.analyse(sample))


def outlines(bench: Bench, name: str) -> None:
    totals: dict[tuple[Region, str], Overlap] = defaultdict(Overlap)
    samples = bench.samples(name)
    for sample in samples:
        nothing = np.zeros(geometry.size_of(sample.pixels())[::-1], bool)
        truths = {region: sample.label(region) > 127 if sample.has(region) else nothing for region in OUTLINED[name]}
        for way, masks in _ways(bench, sample):
            for region, truth in truths.items():
                totals[region, way] += Overlap.of(masks.get(region, nothing), truth)
    names = list(Overlap().measures())
    print(f"\n| {name}, {len(samples)} images | {' | '.join(names)} |\n{'|---' * (len(names) + 1)}|")
    for (region, way), overlap in sorted(totals.items(), key=lambda item: item[0][0]):
        print(f"| {region}, {way} | {' | '.join(f'{value:.3f}' for value in overlap.measures().values())} |")


if __name__ == "__main__":
    bench = Bench(__doc__, list(OUTLINED))
    for part in bench.parts:
        outlines(bench, part)

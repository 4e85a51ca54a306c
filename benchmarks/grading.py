"""The grade, maculopathy and attention against the graders', on the images that nothing was fitted to.

A picture is raised unless its attention is `none`: a retake counts. One that is not analysed counts against us.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.samples import Bench, share
from pipeline.results import Result
from pipeline.retinopathy.eye import Finding, PhotoFinding, judge_eye
from pipeline.terms import Attention
from training.datasets import Sample, read_set, recurring_in, training_part

Judged = list[tuple[Sample, Finding | None]]


def quadratic_kappa(ours: Sequence[int], theirs: Sequence[int]) -> float:
    return float(1 - np.mean(np.subtract(ours, theirs) ** 2) / np.mean(np.subtract.outer(ours, theirs) ** 2))


def _finding(*results: Result) -> Finding | None:
    photos = [photo for photo in map(PhotoFinding.of, results) if photo]
    return photos[0].finding if len(results) == len(photos) == 1 else judge_eye(photos)


def _samples(bench: Bench, name: str) -> list[Sample]:
    return [sample for sample in read_set(bench.data / name) if sample.for_final_score != bench.tuning]


def _photos(bench: Bench, samples: list[Sample]) -> Judged:
    return [(sample, _finding(bench.analyse(sample))) for sample in samples]


def _eyes(bench: Bench, name: str) -> Judged:
    """Each with the sample that has its worst grade."""
    eyes = defaultdict(list)
    for sample in _samples(bench, name):
        eyes[sample.row["eye_id"]].append(sample)
    return [
        (max(views, key=lambda sample: sample.row.get("grade", "")), _finding(*map(bench.analyse, views)))
        for views in eyes.values()
    ]


def _report(title: str, judged: Judged, chosen: Callable[[Sample], bool] = bool) -> None:
    findings = [finding for sample, finding in judged if chosen(sample)]
    if not findings:
        return
    attention = [finding.attention if finding else None for finding in findings]
    counts = ", ".join(f"{attention.count(each)} {each}" for each in (*Attention, None) if each in attention)
    raised = share(each not in (None, Attention.NONE) for each in attention)
    print(f"{title}: raised {raised}, suspected {share(each and each.suspected for each in findings)}; {counts}")


def _graded(title: str, judged: Judged) -> None:
    ours = [(finding.grade or 0) if finding else 0 for _, finding in judged]
    print(f"{title}: kappa {quadratic_kappa(ours, [int(sample.row['grade']) for sample, _ in judged]):.3f}")
    for name, grades in (("0", "0"), ("1", "1"), ("2 or more", "234"), ("3 or 4", "34")):
        _report(f"{title}, grade {name}", [pair for pair in judged if pair[0].row["grade"] in grades])


def idrid(bench: Bench) -> None:
    samples = _samples(bench, "idrid")
    outlined = recurring_in(samples, training_part(bench.data / "idrid-lesions"))
    judged = _photos(bench, [sample for sample in samples if sample.name not in outlined])
    _graded("IDRiD", judged)
    pairs = [(sample.row["oedema"] == "2", bool(finding and finding.maculopathy)) for sample, finding in judged]
    print(f"IDRiD, maculopathy: sensitivity {share(ours for theirs, ours in pairs if theirs)}", end=", ")
    print(f"specificity {share(not ours for theirs, ours in pairs if not theirs)}")


def deepdrid(bench: Bench) -> None:
    _graded("DeepDRiD's eyes", _eyes(bench, "deepdrid"))


def mexico(bench: Bench) -> None:
    judged = _photos(bench, _samples(bench, "mexico"))
    for source in ("mexico", *sorted({sample.source for sample, _ in judged})):
        group = [(sample, finding) for sample, finding in judged if sample.source.startswith(source)]
        _report(f"{source}, healthy", group, lambda sample: sample.is_healthy)
        _report(f"{source}, retinopathy", group, lambda sample: sample.row["retinopathy"] in ("npdr", "pdr"))
        _report(f"{source}, proliferative", group, lambda sample: sample.row["retinopathy"] == "pdr")
        _report(f"{source}, oedema", group, lambda sample: sample.row["oedema"] == "1")


def ridb(bench: Bench) -> None:
    results = [(sample, bench.analyse(sample)) for sample in _samples(bench, "ridb")]
    _report("RIDB's photos, all healthy", [(sample, _finding(result)) for sample, result in results])
    eyes = {sample.row["eye_id"]: sample for sample, _ in results}
    judged = [(one, _finding(*(r for s, r in results if s.row["eye_id"] == eye))) for eye, one in eyes.items()]
    _report("RIDB's eyes", judged)


def angiograms(bench: Bench) -> None:
    for name in ("fa-isfahan", "fa-diagnosis"):
        judged = _photos(bench, _samples(bench, name))
        _report(f"{name}, healthy", judged, lambda sample: sample.is_healthy)
        _report(f"{name}, retinopathy", judged, lambda sample: sample.row["diagnosis"].startswith("dr"))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (idrid, deepdrid, mexico, ridb, angiograms)}
    bench = Bench(__doc__, list(parts))
    for part in bench.parts:
        parts[part](bench)

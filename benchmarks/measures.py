"""The repeatability of every measure, as the table in docs/vessels.md. Outliers are included."""

import zlib
from collections import Counter, defaultdict

from benchmarks.repeatability import within_sd_and_icc
from benchmarks.samples import Bench
from daemon.measures import OPENNESS, VESSEL_MEASURES, Measure
from pipeline.results import Result
from training.datasets import Sample, read_set


def repeated(samples: list[Sample]) -> list[Sample]:
    """The photos of eyes that have several, none of which is labelled as poor."""
    poor = {sample.row["eye_id"] for sample in samples if sample.row.get("good_quality") == "0"}
    photos = Counter(sample.row["eye_id"] for sample in samples)
    return [sample for sample in samples if sample.row["eye_id"] not in poor and photos[sample.row["eye_id"]] > 1]


def unseen(bench: Bench, name: str) -> list[Sample]:
    """Few of `mexico`'s held-out eyes have two photos, so it is halved anew: the measures were tuned on one half."""
    if name != "mexico":
        return bench.samples(name)
    return [
        each for each in read_set(bench.data / name) if zlib.crc32(each.row["patient"].encode()) % 2 != bench.tuning
    ]


def cell(measure: Measure, eyes: list[list[Result]]) -> str:
    """ICC, the within-eye deviation, and the share of photos that have the measure."""
    group = "openness" if measure in OPENNESS else "vessels"
    values = [[getattr(getattr(result, group), measure.key, None) for result in eye] for eye in eyes]
    given = [[value for value in eye if value is not None] for eye in values]
    sd, icc = within_sd_and_icc(given)
    return f"{icc:.2f}; {sd:.2g}; {100 * sum(map(len, given)) / sum(map(len, values)):.0f} %"


def table(sets: dict[str, list[list[Result]]]) -> str:
    headings = [f"{name}: {sum(map(len, eyes))} photos of {len(eyes)} eyes" for name, eyes in sets.items()]
    rows = [["Measure", *headings], ["---"] * (1 + len(sets))]
    rows += [[f"`{each.key}`", *(cell(each, eyes) for eyes in sets.values())] for each in (*OPENNESS, *VESSEL_MEASURES)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    bench = Bench(__doc__, ["ridb", "mexico", "deepdrid"])
    sets = {}
    for name in bench.parts:
        results = defaultdict(list)
        for sample in repeated(unseen(bench, name)):
            results[sample.row["eye_id"]].append(bench.analyse(sample))
        sets[name] = list(results.values())
    print(table(sets))

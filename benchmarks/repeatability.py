"""How closely photos of one eye, analysed apart, agree on the angle. Outliers are included."""

from itertools import combinations

import numpy as np

from benchmarks.samples import Bench, share
from pipeline.results import Result


def within_sd_and_icc(eyes: list[list[float]]) -> tuple[float, float]:
    """One-way analysis of variance, for eyes with two angles or more: ICC(1,1)."""
    groups = [np.array(angles) for angles in eyes if len(angles) > 1]
    sizes = np.array([len(group) for group in groups])
    mean = np.concatenate(groups).mean()
    within = sum(((group - group.mean()) ** 2).sum() for group in groups) / (sizes.sum() - len(groups))
    between = sum(len(group) * (group.mean() - mean) ** 2 for group in groups) / (len(groups) - 1)
    typical = (sizes.sum() - (sizes**2).sum() / sizes.sum()) / (len(groups) - 1)
    return float(np.sqrt(within)), float((between - within) / (between + (typical - 1) * within))


def report(name: str, eyes: list[list[Result]]) -> None:
    measured = [[result.openness.angle_deg for result in eye if result.openness] for eye in eyes]
    sd, icc = within_sd_and_icc(measured)
    differences = [abs(first - second) for eye in measured for first, second in combinations(eye, 2)]
    print(f"{name}: within-eye SD {sd:.2f}°, ICC {icc:.3f}")
    print(f"  photos measured: {share(result.openness for eye in eyes for result in eye)}")
    print(f"  95% of {len(differences)} pairs differ by under {np.percentile(differences, 95):.1f}°")


if __name__ == "__main__":
    bench = Bench(__doc__, ["ridb", "deepdrid"])
    for name in bench.parts:
        rows = bench.samples(name)
        poor = {sample.row["eye_id"] for sample in rows if sample.row.get("good_quality") == "0"}
        eyes: dict[str, list[Result]] = {}
        for sample in rows:
            if sample.row["eye_id"] not in poor:
                eyes.setdefault(sample.row["eye_id"], []).append(bench.analyse(sample))
        report(name, list(eyes.values()))

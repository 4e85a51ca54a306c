"""How closely photos of one eye, analysed apart, agree on the angle. Outliers are included."""

from itertools import combinations

import numpy as np

from benchmarks.samples import Bench, share
from pipeline.comparison import compare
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


def report(name: str, eyes: list[list[Result]]) -> list[float]:
    """Returns the differences within the comparable pairs."""
    measured = [[(r.openness.angle_deg, r.signature) for r in eye if r.openness and r.signature] for eye in eyes]
    sd, icc = within_sd_and_icc([[angle for angle, _ in eye] for eye in measured])
    print(f"{name}: within-eye SD {sd:.2f}°, ICC {icc:.3f}")
    print(f"  photos measured: {share(result.openness for eye in eyes for result in eye)}")
    both = share(a.openness and b.openness for eye in eyes for a, b in combinations(eye, 2))
    print(f"  pairs with both measured: {both}")
    pairs = [(abs(a[0] - b[0]), compare(a[1], b[1])) for eye in measured for a, b in combinations(eye, 2)]
    print(f"  of those, known as the same eye: {share(match.same_eye for _, match in pairs)}")
    differences = np.array([difference for difference, match in pairs if match.reason is None])
    print(f"  comparable: {share(match.reason is None for _, match in pairs)}")
    rms = np.sqrt((differences**2).mean())
    print(f"  95% of comparable pairs differ by under {np.percentile(differences, 95):.1f}°; RMS {rms:.2f}°")
    firsts = [eye[0][1] for eye in measured if eye][:30]
    print(f"  different eyes set apart: {share(not compare(a, b).same_eye for a, b in combinations(firsts, 2))}")
    return list(differences)


if __name__ == "__main__":
    bench = Bench(__doc__, ["ridb", "deepdrid"])
    differences = []
    for name in bench.parts:
        rows = bench.samples(name)
        poor = {sample.row["eye_id"] for sample in rows if sample.row.get("good_quality") == "0"}
        eyes: dict[str, list[Result]] = {}
        for sample in rows:
            if sample.row["eye_id"] not in poor:
                eyes.setdefault(sample.row["eye_id"], []).append(bench.analyse(sample))
        differences += report(name, list(eyes.values()))
    print(f"Threshold of change: 95% of all {len(differences)} differ by under {np.percentile(differences, 95):.1f}°")

"""Prints the arcade papers' table for a folder of photos with an expert's tracings.

The folder holds `index.csv` with a `file` column, and `NAME.arcade.png` beside each traced photo.
"""

import argparse
import time
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.curve_scores import CurveScores, disc_is_on_left, score_curve
from pipeline import geometry
from pipeline.arrays import Mask, Points
from pipeline.photo import Photo
from pipeline.results import Result
from pipeline.terms import Method, Options
from training.datasets import held_out_part, read_set

if TYPE_CHECKING:
    from pipeline.analyser import Analyser

TRACE = "trace"
ROWS = {
    Method.DEFAULT: {
        TRACE: "Our trace",
        "spline": "Spline on our trace",
        "jacobi": "Jacobi series on our trace",
        "parabola": "Parabola on our trace",
        "dual_parabola": "Dual parabola on our trace",
    },
    Method.SPLINE: {"spline": "Spline as published, run here"},
    Method.JACOBI: {"jacobi": "Jacobi series as published, run here"},
}
HEADER = (
    "| Curve | Scored | Refused | MDCP px | Hausdorff px | Reverse px | Precision | Recall | Balanced accuracy "
    f"| s per photo |\n{'|---' * 10}|"
)
QUOTED = """\
| Hough parabola, quoted | | | 12.10 | 34.90 | | | | | 200 |
| Spline, quoted | | | 7.40 | 27.96 | | 0.452 | 0.426 | 0.707 | 9.93 |
| Jacobi series, quoted | | | 7.51 | 26.27 | | | | | 3.44 |

Means over the scored photos. Our seconds are for the whole analysis.
Quoted rows are the papers' own figures, on DRIVE's test half."""


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    photo: Photo
    tracing: Mask

    def score(self, result: Result, curve: str) -> CurveScores | None:
        """None for a refusal, and for a curve that misses the disc's half of the image altogether."""
        if result.arcade is None or (curve != TRACE and curve not in result.arcade.models):
            return None
        arcade = result.arcade
        lines: list[Points] = [arcade.superior, arcade.inferior] if curve == TRACE else [arcade.models[curve].curve]
        return score_curve(lines, self.tracing, disc_is_on_left(self.tracing))


def read_cases(folder: Path, held_out: bool) -> list[Case]:
    cases = []
    for sample in (held_out_part if held_out else read_set)(folder.absolute()):
        if sample.has("arcade"):
            pixels = sample.pixels()
            cases.append(Case(sample.name, Photo(pixels, geometry.size_of(pixels)), sample.label("arcade") > 127))
    return cases


def row(title: str, scores: list[CurveScores | None], seconds: float) -> str:
    scored = [astuple(score) for score in scores if score]
    means = np.mean(scored, axis=0) if scored else np.full(6, np.nan)
    cells = [f"{mean:.2f}" for mean in means[:3]] + [f"{mean:.3f}" for mean in means[3:]]
    return f"| {title} | {len(scored)} | {len(scores) - len(scored)} | {' | '.join(cells)} | {seconds:.2f} |"


def table(analyser: Analyser, cases: list[Case], methods: list[Method], each: bool) -> str:
    rows, refusals = [], []
    for method in methods:
        options = Options(method)
        analyser.analyse([cases[0].photo], options)  # loads and compiles, untimed
        began = time.perf_counter()
        results = analyser.analyse([case.photo for case in cases], options)
        seconds = (time.perf_counter() - began) / len(cases)
        pairs = list(zip(cases, results, strict=True))
        for curve, title in ROWS[method].items():
            scores = [case.score(result, curve) for case, result in pairs]
            rows.append(row(title, scores, seconds))
            if each:
                rows += [row(f"- {case.name}", [score], seconds) for case, score in zip(cases, scores, strict=True)]
        refusals += [f"Refused, {method}: {case.name}: {result.reason}" for case, result in pairs if not result.arcade]
    return "\n".join([HEADER, *rows, QUOTED, *refusals])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--held-out", action="store_true", help="only the photos of `drive` that training never saw")
    parser.add_argument("--method", type=Method, choices=list(ROWS), action="append", help="default: all three")
    parser.add_argument("--each", action="store_true", help="add a row for every photo")
    parser.add_argument("--device")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    if not (arguments.folder / "index.csv").is_file():
        parser.error(f"{arguments.folder} has no index.csv")
    cases = read_cases(arguments.folder, arguments.held_out)
    if not cases:
        parser.error(f"{arguments.folder} has no {'held-out ' * arguments.held_out}photo with a tracing")
    from pipeline.analyser import Analyser

    print(table(Analyser(arguments.device, arguments.threads), cases, arguments.method or list(ROWS), arguments.each))


if __name__ == "__main__":
    main()

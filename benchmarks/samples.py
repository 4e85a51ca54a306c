"""What the accuracy benchmarks share: which images to use, and their analysis from the file's bytes."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

from daemon.analysis.files import analyse_files
from pipeline import geometry
from pipeline.analyser import Analyser
from pipeline.arrays import Pixels
from pipeline.photo import Photo
from pipeline.results import Result
from pipeline.terms import Method, Options
from training.datasets import Sample, held_out_part, training_part


class Bench:
    def __init__(self, description: str | None, parts: Sequence[str]) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("data", type=Path, help="the folder that holds the public sets")
        parser.add_argument("--only", choices=parts, action="append")
        parser.add_argument("--tuning", action="store_true", help="use the images that training saw, not the held-out")
        parser.add_argument("--device")
        arguments = parser.parse_args()
        self.data: Path = arguments.data
        self.parts: Sequence[str] = arguments.only or parts
        self.tuning: bool = arguments.tuning
        self.analyser = Analyser(arguments.device)

    def samples(self, name: str) -> list[Sample]:
        return (training_part if self.tuning else held_out_part)(self.data / name)

    def analyse(self, sample: Sample, method: Method = Method.DEFAULT) -> Result:
        return analyse_files([sample.path.read_bytes()], Options(method), self.analyser)[0].result

    def analyse_pixels(self, pixels: Pixels) -> Result:
        return self.analyser.analyse([Photo(pixels, geometry.size_of(pixels))], Options())[0]


def share(outcomes: Iterable[object]) -> str:
    passed = [bool(outcome) for outcome in outcomes]
    return f"{sum(passed)} of {len(passed)} ({sum(passed) / max(1, len(passed)):.1%})"

"""Fits the score behind the prompt for review, on what the shipped networks find in graded pictures."""

import argparse
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from scipy.optimize import minimize

from pipeline import geometry
from pipeline.analyser import Analyser
from pipeline.arrays import Values
from pipeline.photo import Photo
from pipeline.retinopathy import screening
from pipeline.terms import Kind
from training.datasets import Sample, training_part


def describe(analyser: Analyser, sample: Sample, kind: Kind) -> Values | None:
    pixels = sample.pixels()
    ((scene, _),) = analyser.survey([Photo(pixels, geometry.size_of(pixels))])
    return screening.features(*analyser.read_lesions([(scene, kind)])[0].grow()) if scene else None


def examples(analyser: Analyser, samples: list[Sample], kind: Kind) -> tuple[Values, Values]:
    """Features, and whether each picture is diseased. Mild retinopathy (grade 1) is neither."""
    labelled = [(s, s.row.get("grade") or s.row["diagnosis"]) for s in samples]
    rows = [(describe(analyser, s, kind), label not in ("0", "normal")) for s, label in labelled if label != "1"]
    return np.array([x for x, _ in rows if x is not None]), np.array([y for x, y in rows if x is not None])


def fit(features: Values, diseased: Values, miss_cost: float) -> Values:
    """Logistic regression in which a miss costs so many needless reviews. No lesion may lower the score."""
    signs = np.where(diseased, 1, -1)
    weights = np.where(diseased, miss_cost / diseased.sum(), 1 / (~diseased).sum())

    def cost(coefficients: Values) -> float:
        margins = signs * (features @ coefficients[:-1] + coefficients[-1])
        return float(weights @ np.logaddexp(0, -margins) + 0.02 * coefficients[:-1] @ coefficients[:-1])

    count = features.shape[1]
    return np.asarray(minimize(cost, np.zeros(count + 1), bounds=[(0, None)] * count + [(None, None)]).x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    analyser = Analyser()
    photos = training_part(data / "idrid") + training_part(data / "deepdrid")
    coefficients = {
        Kind.COLOUR.value: fit(*examples(analyser, photos, Kind.COLOUR), miss_cost=1.6),
        Kind.FA.value: fit(*examples(analyser, training_part(data / "fa-diagnosis"), Kind.FA), miss_cost=4),
    }
    save_file(coefficients, screening.WEIGHTS)


if __name__ == "__main__":
    main()

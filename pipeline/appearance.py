"""How like the retinas and angiograms of training a picture looks, from the describer's features."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Values
from pipeline.landmarks import Picture

FEATURES = slice(-3584, None)  # the describer's last three layers: earlier ones tell cameras apart, more than subjects


@dataclass(frozen=True)
class Appearance:
    nearest: Picture  # never OTHER: nothing was learnt about what is no retina
    novelty: float  # how much of the picture the known ones leave unexplained; 1 is usual among them


def read_appearance(description: Values, known: Mapping[str, Values]) -> Appearance:
    standard = (description[FEATURES] - known["mean"]) / known["scale"]
    unexplained = standard @ standard - np.square(known["components"] @ standard).sum()
    nearest = Picture(int((standard @ known["slopes"] + known["intercepts"]).argmax()))
    return Appearance(nearest, float(np.sqrt(max(unexplained, 0) / known["usual"][0])))

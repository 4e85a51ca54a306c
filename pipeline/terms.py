"""The pipeline's vocabulary and options. Imports nothing heavy, so that any process may use it."""

from dataclasses import dataclass, field
from enum import StrEnum


class Status(StrEnum):
    MEASURED = "measured"
    UNGRADABLE = "ungradable"
    UNSUPPORTED = "unsupported"
    FAILED = "failed"


class Kind(StrEnum):
    COLOUR = "colour"
    FA = "fa"
    OCTA = "octa"
    OTHER = "other"


class Eye(StrEnum):
    LEFT = "L"
    RIGHT = "R"


class View(StrEnum):
    """What the photo is centred on."""

    MACULA = "macula"
    DISC = "disc"
    OTHER = "other"


class Vein(StrEnum):
    SUPERIOR = "superior"
    INFERIOR = "inferior"

    @property
    def side(self) -> int:
        """The sign of its rows, counted down from the disc-fovea axis."""
        return -1 if self is Vein.SUPERIOR else 1


class Attention(StrEnum):
    """How soon a person should look, the most pressing first."""

    URGENT = "urgent"
    REVIEW = "review"
    RETAKE = "retake"
    NONE = "none"


class Region(StrEnum):
    MICROANEURYSM = "microaneurysm"
    HAEMORRHAGE = "haemorrhage"
    HARD_EXUDATE = "hard_exudate"
    SOFT_EXUDATE = "soft_exudate"
    NONPERFUSION = "nonperfusion"
    HYPERFLUORESCENCE = "hyperfluorescence"
    FAZ = "faz"


class Method(StrEnum):
    """Any but the default puts one paper's method, as published, in place of the stage that it covers."""

    DEFAULT = "default"
    SPLINE = "spline"
    JACOBI = "jacobi"
    REGION_GROWING = "region-growing"


class GrowthRule(StrEnum):
    DEVIATION = "deviation"
    GREY_LEVELS = "grey-levels"


@dataclass(frozen=True)
class Options:
    """Every choice that changes a result. `seeds` ([x, y]) and `growth_rule` apply to `Method.REGION_GROWING`."""

    method: Method = Method.DEFAULT
    seeds: tuple[tuple[int, int], ...] = ()
    growth_rule: GrowthRule = GrowthRule.DEVIATION
    vessel_masks: bool = field(default=False, repr=False)  # changes no number, so it stays out of the fingerprint

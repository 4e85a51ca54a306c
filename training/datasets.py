"""Reads the public sets, and says which of their images training and tuning may see."""

import csv
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from pipeline import geometry
from pipeline.arrays import Affine, Pixels, Points, Values
from pipeline.field import Field, find_field

# One patient in this many is held out. 1 holds out the whole set; sets not named are all for training.
_HELD_OUT_ONE_IN = {
    "deepdrid": 2,
    "fa-diagnosis": 5,
    "fa-isfahan": 2,  # its terms are unknown: the other half is for looking at failures, and trains no weights
    "fa-nonperfusion": 4,
    "idrid": 5,
    "idrid-lesions": 5,
    "infants": 4,
    "mexico": 4,
    "octa-faz": 4,
    "octa-other": 1,
    "ridb": 1,
}
# The last patient of each of `mexico`'s sources. The source gives the label away, so each is scored apart.
_MEXICO_SOURCES = {"oedema clinic": 1220, "standard": 1350, "unseen camera": 1990, "wide-field": 9999}


@dataclass(frozen=True)
class Sample:
    path: Path
    row: dict[str, str]

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.stem}"

    @property
    def source(self) -> str:
        """The camera, as far as the set tells it."""
        folder = self.path.parent.name
        if folder != "mexico":
            return folder
        return next(f"mexico, {name}" for name, last in _MEXICO_SOURCES.items() if int(self.row["patient"]) <= last)

    @property
    def lot(self) -> int:
        """A number drawn once for each patient."""
        patient = self.row.get("patient") or self.row.get("eye_id", "").split("_")[0] or self.path.stem
        return zlib.crc32(patient.encode())

    @property
    def held_out(self) -> bool:
        folder = self.path.parent.name
        if folder == "drive":
            return self.row["traced"] == "1" and int(self.path.stem) % 2 == 1
        if self.source == "mexico, unseen camera":
            return True
        return folder in _HELD_OUT_ONE_IN and self.lot % _HELD_OUT_ONE_IN[folder] == 0

    @property
    def for_final_score(self) -> bool:
        """Held out from the grade too, which is fitted on half of what DeepDRiD holds out from the networks."""
        return self.held_out and (self.source != "deepdrid" or self.lot % 4 == 0)

    @property
    def teaches_lesions(self) -> bool:
        """The other healthy eyes show the grade how often the lesion network errs on an eye that is new to it."""
        return not self.held_out and (self.source == "deepdrid" or self.lot // 20 % 5 < 3)

    @property
    def is_healthy(self) -> bool:
        """Free of retinopathy, in a set that tells."""
        said = (self.row.get(column) for column in ("grade", "retinopathy", "diagnosis"))
        return self.source in ("ridb", "chase") or any(word in ("0", "none", "h", "g", "normal") for word in said)

    @cached_property
    def field(self) -> Field:
        return find_field(self.pixels())

    def pixels(self) -> Pixels:
        return _read(self.path, cv2.IMREAD_COLOR_RGB)

    def has(self, label: str) -> bool:
        return self.path.with_suffix(f".{label}.png").exists()

    def label(self, label: str) -> Pixels:
        """0 to 255, at the image's size."""
        return _read(self.path.with_suffix(f".{label}.png"), cv2.IMREAD_GRAYSCALE)

    def point(self, name: str) -> Points:
        return np.array([float(self.row[f"{name}_x"]), float(self.row[f"{name}_y"])])

    def square(self, side: int, labels: tuple[str, ...] = ()) -> tuple[Pixels, Pixels, Affine]:
        """The field on a square, its labels as channels (empty where there is no file), and the map onto it."""
        affine = self.field.to_square(side)
        stack = np.zeros((side, side, len(labels)), np.uint8)
        for channel, label in enumerate(labels):
            if self.has(label):
                stack[..., channel] = geometry.warp(self.label(label), affine, (side, side))
        return self.field.view(self.pixels(), affine, (side, side)), stack, affine


def _read(path: Path, flags: int) -> Pixels:
    pixels = cv2.imread(str(path), flags)
    if pixels is None:
        raise FileNotFoundError(path)
    return pixels


def read_set(folder: Path) -> list[Sample]:
    with (folder / "index.csv").open(newline="", encoding="utf-8-sig") as index:
        return [Sample(folder / row["file"], row) for row in csv.DictReader(index)]


def training_part(folder: Path) -> list[Sample]:
    return [sample for sample in read_set(folder) if not sample.held_out]


def held_out_part(folder: Path) -> list[Sample]:
    return [sample for sample in read_set(folder) if sample.held_out]


def recurring_in(samples: list[Sample], others: list[Sample]) -> set[str]:
    """The names of the samples that are the same photo as one of the others, at whatever size."""

    def details(group: list[Sample]) -> Values:
        small = [
            cv2.resize(s.pixels()[..., 1], (96, 64), interpolation=cv2.INTER_AREA).astype(np.float32) for s in group
        ]
        rows = np.array([(each - cv2.GaussianBlur(each, (0, 0), 2))[8:-8, 24:-24].ravel() for each in small])
        return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))

    likeness = (details(samples) @ details(others).T).max(axis=1)
    return {sample.name for sample, value in zip(samples, likeness, strict=True) if value > 0.9}

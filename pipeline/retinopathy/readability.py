"""Whether a picture's macula could have shown disease, and how good the picture is. Both are judged on its vessels:
where the small ones show, so would a lesion."""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline.arcade import gradability
from pipeline.retinopathy.attention import NO_MACULA
from pipeline.scene import Scene
from pipeline.terms import Kind
from pipeline.vessels import frame
from pipeline.vessels.frame import VesselMaps

_ROWS, _COLUMNS = np.indices(frame.SIZE[::-1])
_FROM_FOVEA = np.hypot(_COLUMNS - frame.FOVEA[0], _ROWS - frame.FOVEA[1]) / frame.D
_MACULA = _FROM_FOVEA < 0.4  # about a disc diameter
_ABOUT_IT = (_FROM_FOVEA > 0.1) & (_FROM_FOVEA < 0.6)  # the fovea itself has no vessels

_SMALL_FIELD_PX = 750
_LEAST_DISTANCE_PX = 130  # from disc to fovea: a pixel is then 35 µm, and a microaneurysm two or three of them
_LEAST_COVER = 0.95
_LEAST_LIGHT = 0.55
_LEAST_GREEN = 10  # grey levels: below it, one step of noise is as dark as a microaneurysm
_LEAST_MACULAR_VESSELS = 0.012
_LEAST_VESSELS = 0.04
_LEAST_CONTRAST = 0.07
_GOOD_VESSELS, _GOOD_CONTRAST = 0.12, 0.16


@dataclass(frozen=True)
class Readability:
    cover: float  # the share of the macula that is in the field
    light: float  # the macula's green, against the field's
    macular_vessels: float  # the share of the retina about the fovea that vessels cover
    vessels: float  # the same over the whole frame
    contrast: float  # how much darker vessels are than the retina beside them
    lit: float  # the share of the field that is not in shadow

    @classmethod
    def of(cls, maps: VesselMaps) -> Readability:
        inside, on_vessel = maps.inside, (maps.vessel > 0.5) & maps.inside
        if not on_vessel.any():
            return cls(1, 1, 0, 0, 0, 0)
        usual, macula = float(np.median(maps.green[inside])), maps.green[_MACULA & inside]
        beside = cv2.morphologyEx(maps.green, cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8))[on_vessel]
        return cls(
            cover=len(macula) / _MACULA.sum(),
            light=float(np.median(macula)) / usual if len(macula) else 0,
            macular_vessels=on_vessel[_ABOUT_IT].sum() / max(1, inside[_ABOUT_IT].sum()),
            vessels=on_vessel.sum() / inside.sum(),
            contrast=float(np.mean((beside - maps.green[on_vessel]) / (beside + 20.0))),
            lit=float(np.mean(maps.green[inside] > 0.5 * usual)),
        )

    @property
    def quality(self) -> float:
        """0 to 1: how many vessels show, how plainly, and in how much of the field."""
        return float(min(1, self.vessels / _GOOD_VESSELS) * min(1, self.contrast / _GOOD_CONTRAST) ** 0.5 * self.lit)


@dataclass(frozen=True)
class Macula:
    unreadable: str | None = None  # why disease cannot be ruled out
    small: bool = False  # readable, but early lesions are a pixel or two wide
    quality: float | None = None  # of the whole colour photo
    underexposed: bool = False


def read_macula(scene: Scene, kind: Kind, maps: VesselMaps | None) -> Macula:
    """`maps` are a colour photo's."""
    if maps is None:
        return Macula(NO_MACULA if kind is Kind.FA and not gradability.fovea_found(scene) else None)
    readability = Readability.of(maps)
    if maps.inside.any() and np.median(maps.green[maps.inside]) < _LEAST_GREEN:
        return Macula("The photo is too dark to rule out disease.", quality=readability.quality, underexposed=True)
    return Macula(_check(scene, readability), bool(scene.field.diameter < _SMALL_FIELD_PX), readability.quality)


def _check(scene: Scene, readability: Readability) -> str | None:
    if readability.vessels < _LEAST_VESSELS or readability.contrast < _LEAST_CONTRAST:
        return "The photo is too blurred, dark or hazy to rule out disease."
    if gradability.disc_found(scene) and scene.landmarks.distance < _LEAST_DISTANCE_PX:
        return "The retina covers too few pixels to show small lesions. Send the photo at the camera's own size."
    if gradability.check_landmarks(scene) or readability.cover < _LEAST_COVER:
        return NO_MACULA
    if readability.light < _LEAST_LIGHT:
        return "A shadow lies over the macula."
    if readability.macular_vessels < _LEAST_MACULAR_VESSELS:
        return "The macula is too blurred, dark or hazy to rule out disease."
    return None

"""Reads the landmark network's output: the kind of picture, the disc and the fovea."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum

import cv2
import numpy as np
from scipy.special import softmax

from pipeline import geometry
from pipeline.arrays import Map, Pixels, Points, Values
from pipeline.field import Field

type Network = Callable[[list[Pixels]], list[tuple[Values, Values]]]

SIDE = 256
CELL = 4
SEEN_FOVEA = 0.97  # the network is fairly sure of a hidden fovea too, from what surrounds it
VECTOR_UNIT = 32  # pixels, for the maps that point from the disc to the fovea
_VESSELS_REACH = 0.35  # in D: how far the fovea may lie from where the vessels point
_MOST_DOUBT = 0.25  # that a picture is of a retina at all
_LEAST_DYE = 0.01  # belief in a dye angiogram that a round field is enough to confirm
_USUAL_DISTANCE = 0.36  # from disc to fovea, in diameters of a 45° field
_WIDE_FIELD = 0.3  # the same, under which a closer look is taken
_CLOSER_LOOKS = 2
_GLIMPSE = 0.2  # belief in the disc
_NEAR = 3  # cells: belief this close to the peak counts as belief in it


class Picture(Enum):
    RETINA = 0  # with dark vessels: colour, red-free, infrared or autofluorescence
    ANGIOGRAM = 1
    OCT_ANGIOGRAM = 2
    OTHER = 3


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Points are in the photo's pixels. A belief is the probability, 0 to 1, that the point is about right."""

    picture: Picture
    disc: Points
    disc_belief: float
    fovea: Points
    fovea_belief: float
    fovea_by_vessels: Points  # where the vessels' course from the disc points
    side_doubt: bool  # the photo and its mirror image disagree on that

    @property
    def distance(self) -> float:
        return float(np.linalg.norm(self.fovea - self.disc))


def landmark_views(pixels: Pixels, field: Field) -> list[Pixels]:
    """The photo and its mirror image: their mean is steadier, and treats left and right eyes alike."""
    view = field.view(pixels, field.to_square(SIDE), (SIDE, SIDE))
    return [view, cv2.flip(view, 1)]


def read_landmarks(outputs: list[tuple[Values, Values]], field: Field) -> Landmarks:
    (maps, classes), (mirrored_maps, mirrored_classes) = outputs
    signs = np.array([1.0, 1, -1, 1])[:, None, None]  # float64: processors differ in float32's exp
    pair = np.stack([maps, mirrored_maps[..., ::-1] * signs])
    outside = 4 * np.stack([classes[-2:], mirrored_classes[-2:]])[..., None]
    odds = softmax(np.concatenate([pair[:, :2].reshape(2, 2, -1), outside], axis=2), axis=2)
    disc_map, fovea_map = odds[..., :-1].mean(axis=0).reshape(maps[:2].shape)
    disc, disc_weights = _peak(disc_map)
    vectors = (pair[:, 2:] * disc_weights).sum(axis=(2, 3)) / disc_weights.sum() * VECTOR_UNIT
    vector = vectors.mean(axis=0)
    # A shadow can look more like a fovea than the fovea does: heed only what lies about where the vessels point.
    rows, columns = (np.indices(fovea_map.shape) + 0.5) * CELL - 0.5
    miss = np.hypot(columns - disc[0] - vector[0], rows - disc[1] - vector[1]) / (np.hypot(*vector) + 1)
    fovea, fovea_weights = _peak(fovea_map * np.exp(-((miss / _VESSELS_REACH) ** 4)))
    belief = float(fovea_weights.sum())
    fovea += (disc + vector - fovea) * np.interp(belief, [0.1, 0.4], [1, 0])
    doubt = bool(belief < 0.5 and np.linalg.norm(vectors[0] - vectors[1]) > 0.3 * np.linalg.norm(vector))
    disc, fovea, by_vessels = geometry.apply(
        geometry.invert(field.to_square(SIDE)), np.array([disc, fovea, disc + vector])
    )
    kinds = softmax((classes + mirrored_classes)[:-2] / 2)
    picture = Picture.OTHER if kinds[Picture.OTHER.value] > _MOST_DOUBT else Picture(int(kinds.argmax()))
    if picture is Picture.OCT_ANGIOGRAM and field.is_round and kinds[Picture.ANGIOGRAM.value] > _LEAST_DYE:
        picture = Picture.ANGIOGRAM  # dye in dilated capillaries looks much like flow
    return Landmarks(picture, disc, float(disc_weights.sum()), fovea, belief, by_vessels, doubt)


def look_closer(pixels: Pixels, field: Field, found: Landmarks, network: Network) -> Landmarks:
    """In a wide field the macula is a few cells across, and is put too far out. So read what 45° would have shown."""
    for _ in range(_CLOSER_LOOKS):
        wide = 0 < found.distance < _WIDE_FIELD * field.diameter
        if not wide or found.fovea_belief >= SEEN_FOVEA or found.disc_belief < _GLIMPSE:
            break
        field = field.part(found.disc + 0.6 * (found.fovea - found.disc), found.distance / _USUAL_DISTANCE)
        close = read_landmarks(network(landmark_views(pixels, field)), field)
        moved = np.linalg.norm(close.disc - found.disc) > 0.2 * found.distance
        if moved or close.disc_belief < 0.9 * found.disc_belief or close.fovea_belief < found.fovea_belief + 0.05:
            break
        found = replace(close, picture=found.picture)
    return found


def _peak(odds: Map) -> tuple[Points, Map]:
    """The centre of the strongest mode, and the map with all else faded out."""
    rows, columns = np.indices(odds.shape)
    centre = np.array(cv2.minMaxLoc(cv2.GaussianBlur(odds, (0, 0), 1.2))[3], float)
    for _ in range(3):
        weights = odds * (_NEAR + 1 - np.hypot(columns - centre[0], rows - centre[1])).clip(0, 1) + 1e-30
        centre = np.array([(weights * columns).sum(), (weights * rows).sum()]) / weights.sum()
    return (centre + 0.5) * CELL - 0.5, weights

"""The networks' evidence for each class, and the regions that grow on it."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from pipeline import geometry
from pipeline.arcade.gradability import check_landmarks
from pipeline.arrays import Affine, Map, Mask, Pixels, Values
from pipeline.networks.designs import LESION_BIAS, SIDE_MULTIPLE
from pipeline.retinopathy.growth import grow_regions
from pipeline.scene import Scene
from pipeline.terms import GrowthRule, Kind, Region

LARGEST_FIELD = 1024  # px
_LARGEST_WIDE_FIELD = 1408
_LEAST_D = 240
_DOUBTFUL = (-4.5, 1)  # logits
_CONFLUENCE = 6  # logits, added where all around is doubtful
CHANNELS = {
    Kind.COLOUR: {Region.MICROANEURYSM: 0, Region.HAEMORRHAGE: 1, Region.HARD_EXUDATE: 2, Region.SOFT_EXUDATE: 3},
    Kind.FA: {Region.NONPERFUSION: 1, Region.HYPERFLUORESCENCE: 2},
    Kind.OCTA: {Region.FAZ: 0},
}


@dataclass(frozen=True)
class Growth:
    """In logits. A region needs a seed of `seed`, and never grows below `floor`."""

    seed: float
    floor: float


GROWTH = {
    Region.MICROANEURYSM: Growth(2, -0.5),
    Region.HAEMORRHAGE: Growth(1.5, -0.5),
    Region.HARD_EXUDATE: Growth(1.5, -0.5),
    Region.SOFT_EXUDATE: Growth(1.5, -1),
    Region.NONPERFUSION: Growth(2, 0.3),
    Region.HYPERFLUORESCENCE: Growth(1.5, 0),
    Region.FAZ: Growth(2, 0),
}


def _colour_diameter(scene: Scene) -> float:
    """A wide field is read larger, so that its lesions are of the usual size."""
    diameter = float(np.clip(1.2 * scene.field.diameter, 640, LARGEST_FIELD))
    if check_landmarks(scene):
        return diameter
    enlargement = min(_LEAST_D / scene.landmarks.distance, 1.4)
    return max(diameter, min(enlargement * scene.field.diameter, _LARGEST_WIDE_FIELD))


def working_view(scene: Scene, kind: Kind) -> tuple[Pixels, Affine]:
    """The field at the size that this kind's network reads, and the map onto it from the photo's pixels."""
    field = scene.field
    diameter = _colour_diameter(scene) if kind is Kind.COLOUR else {Kind.FA: 512, Kind.OCTA: 288}[kind]
    scale = diameter / field.diameter
    low, high = field.outline.min(axis=0), field.outline.max(axis=0)
    width, height = (np.ceil((high - low) * scale * 0.99 / SIDE_MULTIPLE).astype(int) * SIDE_MULTIPLE).tolist()
    to_view = geometry.similarity((low + high) / 2, np.array([width - 1, height - 1]) / 2, scale)
    view = scene.view(to_view, (width, height))
    if kind is not Kind.COLOUR:
        grey = cv2.cvtColor(view, cv2.COLOR_RGB2GRAY)
        level = level_of(grey / np.float32(255), float(np.median(grey[grey > 0])) / 255)
        view = np.dstack([grey, grey, level * (grey > 0)])
    return view, to_view


def level_of(grey: Map, usual: float) -> Pixels:
    """Brightness against the whole picture's, about 128. Local contrast alone cannot show that a wide area is dark."""
    blurred = cv2.GaussianBlur((grey.clip(0, 2) * 2**14).astype(np.uint16), (13, 13), 1.5)  # exact on any processor
    level = np.log((blurred / 2**14 + 0.04) / (usual + 0.04))
    return np.asarray((128 + 64 * level).clip(1, 255), np.uint8)


def read_evidence(logits: Values, kind: Kind) -> dict[Region, Map]:
    return {region: logits[channel] - np.float32(LESION_BIAS) for region, channel in CHANNELS[kind].items()}


def with_confluence(evidence: Map, inside: Mask) -> Map:
    """Non-perfusion that is doubtful over a wide area is likely: a wide area has no edge in the network's sight."""
    doubtful = (evidence > _DOUBTFUL[0]) & (evidence < _DOUBTFUL[1]) & inside
    marked = np.dstack([doubtful, inside]).astype(np.float32)
    shares = cv2.GaussianBlur(cv2.resize(marked, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA), (0, 0), 5)
    return np.asarray(evidence + _CONFLUENCE * cv2.resize(shares[..., 0] / (shares[..., 1] + 1e-3), inside.shape[::-1]))


def grow_on_evidence(evidence: Mapping[Region, Map], allowed: Mask) -> dict[Region, Mask]:
    return {region: grow(values, GROWTH[region], allowed) for region, values in evidence.items()}


def grow(evidence: Map, growth: Growth, allowed: Mask) -> Mask:
    """Seeds are the evidence's peaks. Evidence above a seed's counts as equal to it, so a strong core does not
    shut out its own rim; a pixel joins within the paper's grey-level rule of the region's running mean."""
    candidates = (evidence > growth.floor) & allowed
    places = np.flatnonzero(candidates)
    places = places[evidence.ravel()[places] >= growth.seed]
    if not len(places):
        return np.zeros_like(candidates)
    seeds = np.column_stack(np.divmod(places, evidence.shape[1])[::-1])
    capped = np.minimum(evidence, np.float32(growth.seed))
    return grow_regions(capped, seeds, GrowthRule.GREY_LEVELS, growth.seed - growth.floor, allowed=candidates) > 0

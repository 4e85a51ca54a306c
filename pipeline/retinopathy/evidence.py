"""The networks' evidence for each class, and the regions that grow on it."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from pipeline import geometry
from pipeline.arrays import Affine, Map, Mask, Pixels, Values
from pipeline.networks.segmenter import LESION_BIAS, SIDE_MULTIPLE
from pipeline.retinopathy.growth import grow_regions
from pipeline.scene import Scene
from pipeline.terms import GrowthRule, Kind, Region

LARGEST_FIELD = 1024  # px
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
    Region.MICROANEURYSM: Growth(3, -0.5),
    Region.HAEMORRHAGE: Growth(2.5, -0.5),
    Region.HARD_EXUDATE: Growth(2.5, -0.5),
    Region.SOFT_EXUDATE: Growth(2, -0.5),
    Region.NONPERFUSION: Growth(2, -0.5),
    Region.HYPERFLUORESCENCE: Growth(1.5, 0),
    Region.FAZ: Growth(2, 0),
}


def working_view(scene: Scene, kind: Kind) -> tuple[Pixels, Affine]:
    """The field at the size that this kind's network reads, and the map onto it from the photo's pixels."""
    field = scene.field
    for_colour = float(np.clip(1.2 * field.diameter, 640, LARGEST_FIELD))
    diameter = {Kind.COLOUR: for_colour, Kind.FA: 512, Kind.OCTA: 288}[kind]
    scale = diameter / field.diameter
    low, high = field.outline.min(axis=0), field.outline.max(axis=0)
    width, height = (np.ceil((high - low) * scale * 0.99 / SIDE_MULTIPLE).astype(int) * SIDE_MULTIPLE).tolist()
    to_view = geometry.similarity((low + high) / 2, np.array([width - 1, height - 1]) / 2, scale)
    view = scene.view(to_view, (width, height))
    if kind is not Kind.COLOUR:
        view = cv2.cvtColor(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return view, to_view


def read_evidence(logits: Values, kind: Kind) -> dict[Region, Map]:
    return {region: logits[channel] - np.float32(LESION_BIAS) for region, channel in CHANNELS[kind].items()}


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

"""A working view with the network's evidence, and the regions that grow on it."""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline import geometry
from pipeline.arcade import gradability
from pipeline.arrays import Affine, Map, Mask, Pixels, Points, Values
from pipeline.retinopathy.evidence import grow_on_evidence, read_evidence, with_confluence
from pipeline.retinopathy.shadows import shadows_among
from pipeline.retinopathy.signs import lesion_signs
from pipeline.scene import Scene
from pipeline.terms import Kind, Region

DISC_RADIUS = 0.16  # in D; a little under the usual, so that no lesion at its edge is lost
_SHADOW_MARGIN = np.ones((15, 15), np.uint8)


@dataclass(frozen=True, eq=False)
class Grown:
    evidence: dict[Region, Map]
    masks: dict[Region, Mask]
    allowed: Mask

    @property
    def signs(self) -> Values:
        return lesion_signs(self.evidence, self.masks, self.allowed)

    @property
    def outlined(self) -> bool:
        return any(mask.any() for mask in self.masks.values())


@dataclass(frozen=True, eq=False)
class Reading:
    scene: Scene
    kind: Kind
    view: Pixels
    to_view: Affine
    logits: Values

    def around(self, point: Points, radius_d: float) -> Mask:
        circle = np.zeros(self.view.shape[:2], np.uint8)
        radius = radius_d * self.scene.landmarks.distance * geometry.scale_of(self.to_view)
        cv2.circle(circle, np.rint(geometry.apply(self.to_view, point)).astype(int).tolist(), round(radius), 1, -1)
        return circle.view(bool)

    @property
    def has_landmarks(self) -> bool:
        return self.kind is not Kind.OCTA and gradability.check_landmarks(self.scene) is None

    def grow(self) -> Grown:
        allowed = self.view[..., 0] > 0
        if self.has_landmarks:
            allowed &= ~self.around(self.scene.landmarks.disc, DISC_RADIUS)
        evidence = read_evidence(self.logits, self.kind)
        if self.kind is Kind.FA:
            evidence[Region.NONPERFUSION] = with_confluence(evidence[Region.NONPERFUSION], allowed)
        masks = grow_on_evidence(evidence, allowed)
        if self.kind is Kind.COLOUR and (shadows := shadows_among(masks[Region.HAEMORRHAGE], self.view)).any():
            allowed &= cv2.dilate(shadows.view(np.uint8), _SHADOW_MARGIN) == 0
            masks = {region: mask & allowed for region, mask in masks.items()}
        return Grown(evidence, masks, allowed)

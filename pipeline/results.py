"""What the pipeline returns. Points are `[x, y]` array indices of the image as it came.

D is the distance from the disc's centre to the fovea. What does not apply is None.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from pipeline.arrays import Affine, Map, Mask, Points
from pipeline.terms import Attention, Eye, Kind, Region, Status, Vein, View

ANGLE_RADIUS = 0.75
"""The headline angle is taken on a circle of this many D about the disc's centre."""


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted curve, from the superior end past the disc to the inferior end."""

    curve: Points
    parameters: Mapping[str, float | list[float] | list[list[float]]]


@dataclass(frozen=True, eq=False)
class Arcade:
    superior: Points  # the temporal vein, from the disc outwards
    inferior: Points
    superior_crossing: Points  # where it crosses the circle of the headline angle
    inferior_crossing: Points
    models: Mapping[str, Model]  # "spline", "jacobi", "parabola", "dual_parabola"


@dataclass(frozen=True, eq=False)
class SingleVein:
    """The one temporal vein that could be followed, where the other could not."""

    vein: Vein
    line: Points
    crossing: Points
    angle_deg: float  # its half of the headline angle, from the disc-fovea axis


@dataclass(frozen=True)
class Openness:
    angle_deg: float
    superior_angle_deg: float
    inferior_angle_deg: float
    fovea_line_angle_deg: float | None = None
    artery_angle_deg: float | None = None
    parabola_openness: float | None = None  # a / D in y² = 4ax
    superior_parabola_openness: float | None = None
    inferior_parabola_openness: float | None = None
    area_d2: float | None = None
    slope_variation_deg: float | None = None
    superior_width_d: float | None = None
    inferior_width_d: float | None = None
    superior_tortuosity: float | None = None
    inferior_tortuosity: float | None = None


@dataclass(frozen=True)
class Vessels:
    """Each measure has a region of its own, fixed to the disc and the fovea, and is None where that cannot be read."""

    crae_d: float | None = None  # central retinal artery equivalent, in D
    crve_d: float | None = None
    avr: float | None = None
    density: float | None = None  # the share of the region that vessels cover
    fractal_dimension: float | None = None
    artery_tortuosity: float | None = None
    vein_tortuosity: float | None = None


@dataclass(frozen=True, eq=False)
class VesselMasks:
    """Probabilities over the whole field, at the scale at which the network reads them."""

    vessel: Map
    vein: Map
    to_image: Affine

    def masks(self, size: tuple[int, int]) -> dict[str, Mask]:
        """On an image of (width, height). Every vessel pixel is an artery's or a vein's."""
        vessel, vein = (cv2.warpAffine(each, self.to_image, size) for each in (self.vessel, self.vein))
        is_vessel, is_vein = vessel > 0.5, vein > vessel / 2
        return {"vessel": is_vessel, "artery": is_vessel & ~is_vein, "vein": is_vessel & is_vein}


@dataclass(frozen=True, eq=False)
class Lesions:
    """Every region of one class."""

    outlines: tuple[Points, ...]  # int32 closed polygons through boundary pixels, holes included (even-odd rule)
    count: int
    area_px: int
    field_share: float
    area_mm2: float | None = None
    fovea_distance_d: float | None = None  # lesions: from the fovea to the nearest
    fovea_distance_mm: float | None = None
    perimeter_px: float | None = None  # these three: the foveal avascular zone
    perimeter_mm: float | None = None
    circularity: float | None = None

    def mask(self, size: tuple[int, int]) -> Mask:
        """Exactly the `area_px` pixels, on an image of (width, height)."""
        canvas = np.zeros(size[::-1], np.uint8)
        cv2.fillPoly(canvas, self.outlines, 1)
        return canvas.view(bool)


@dataclass(frozen=True, eq=False)
class Retinopathy:
    suspected: bool | None  # a prompt for review; None on OCT angiograms
    score: float | None  # 0 to 1, rising with severity
    regions: Mapping[Region, Lesions]  # every class that was looked for, found or not
    grade: int | None = None  # colour photos: an estimate on the international scale, 0 to 4
    maculopathy: bool | None = None  # exudate within a disc diameter of the fovea; None where that cannot be told


@dataclass(frozen=True, eq=False)
class Result:
    """An ungradable photo has a `reason` and no `openness`, but may have landmarks, vessels and lesions.

    A measured angiogram has `retinopathy` and no arcade.
    """

    status: Status
    reason: str | None = None
    kind: Kind | None = None
    size: tuple[int, int] | None = None  # (width, height)
    eye: Eye | None = None  # None where unknown, or where header and picture disagree
    disc: Points | None = None
    fovea: Points | None = None
    fovea_estimated: bool = False  # placed from the vessels' course, because it cannot be seen
    arcade: Arcade | None = None
    openness: Openness | None = None
    retinopathy: Retinopathy | None = None
    signature: bytes | None = None  # what `pipeline.comparison.compare` needs; set wherever vessels can be read
    view: View | None = None  # of a colour photo
    uncertain_veins: tuple[Vein, ...] = ()  # these fork into like branches, and the other might be the arcade
    single_vein: SingleVein | None = None  # only where there is no `openness`
    vein_hidden: bool = False  # the photo is clear, but something in the eye covers a vein: a retake will not help
    vessels: Vessels | None = None  # colour photos, with or without an angle
    attention: Attention | None = None  # None only where the picture is unsupported, or its analysis failed
    attention_reason: str | None = None  # the evidence, in a sentence
    macula_readable: bool = False  # and at a size that could have shown disease
    quality: float | None = None  # of a colour photo, 0 to 1
    survey: Mapping[str, Any] | None = None  # of a colour photo: see `pipeline.survey`
    vessel_masks: VesselMasks | None = None  # only where the options ask for them; never stored
    seconds: Mapping[str, float] = field(default_factory=dict)  # by stage

"""One photo on its way through the pipeline."""

from dataclasses import dataclass

import numpy as np

from pipeline import geometry
from pipeline.arrays import Affine, Pixels, Points, Values
from pipeline.field import Field
from pipeline.landmarks import Landmarks
from pipeline.photo import Photo


@dataclass(frozen=True, eq=False)
class Scene:
    """`field` and `landmarks` are in the coordinates of `photo.pixels`."""

    photo: Photo
    field: Field
    landmarks: Landmarks
    description: Values | None = None  # the describer's features of the whole field

    @property
    def to_image(self) -> Affine:
        """From `photo.pixels` to the image as it came."""
        return geometry.resizing(geometry.size_of(self.photo.pixels), self.photo.size)

    def view(self, affine: Affine, size: tuple[int, int]) -> Pixels:
        return self.field.view(self.photo.pixels, affine, size)

    def in_image(self, points: Points) -> Points:
        return geometry.apply(self.to_image, points)

    def view_to_image(self, to_view: Affine) -> Affine:
        return geometry.compose(self.to_image, geometry.invert(to_view))

    def spacing_mm(self, field_widths_mm: tuple[float, float]) -> Points | None:
        """The header's pixel spacing, unless it implies a field outside the given range, or the photo is distorted."""
        if self.photo.pixel_spacing_mm is None or self.photo.distortion:
            return None
        spacing = np.array(self.photo.pixel_spacing_mm)
        widths = spacing * self.field.diameter * geometry.scale_of(self.to_image)
        return spacing if (field_widths_mm[0] <= widths).all() and (widths <= field_widths_mm[1]).all() else None

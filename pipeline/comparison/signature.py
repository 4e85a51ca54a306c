"""The little that is kept of a photo so that another can be compared with it."""

import io
from dataclasses import dataclass

import cv2
import numpy as np

from pipeline import geometry
from pipeline.arrays import Affine, Pixels, Points
from pipeline.vessels.frame import VesselMaps

_LEVELS = 17  # the step between grey levels: 15 of them lose nothing that matching needs, and compress well


def small_vessel_map(maps: VesselMaps) -> Pixels:
    """The frame at half size: 0 outside the field, else 1 and up with the vessels' probability."""
    levels = np.rint(geometry.halve(maps.vessel) * (254 // _LEVELS)).astype(np.uint8) * _LEVELS
    return np.asarray((levels + 1) * maps.inside[::2, ::2])


@dataclass(frozen=True, eq=False)
class Signature:
    vessels: Pixels  # see small_vessel_map
    to_frame: Affine  # from the image as it came
    superior: Points  # the veins, in the frame
    inferior: Points

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(
            buffer,
            vessels=cv2.imencode(".png", self.vessels)[1],
            to_frame=self.to_frame,
            superior=self.superior.astype(np.float32),
            inferior=self.inferior.astype(np.float32),
        )
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Signature":
        stored = np.load(io.BytesIO(data))
        vessels = np.asarray(cv2.imdecode(stored["vessels"], cv2.IMREAD_GRAYSCALE))
        return cls(vessels, stored["to_frame"], stored["superior"], stored["inferior"])

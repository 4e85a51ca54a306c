"""The little that is kept of a photo so that it can be compared with another, or corrected by a reviewer."""

import io
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from pipeline import geometry
from pipeline.arrays import Affine, Map, Pixels, Points
from pipeline.field import find_circle
from pipeline.terms import Vein
from pipeline.vessels import frame
from pipeline.vessels.frame import VesselMaps

VERSION = 2
"""Version 1 has no such key. It holds the vessel map, `to_frame` and both veins, and nothing else."""

_LEVELS = 17  # the step between grey levels: 15 of them lose nothing that matching needs, and compress well
_SHARE_LEVELS = 7
_USUAL_RADIUS = 1.4 * frame.D  # of a 45° camera's field


def small_vessel_map(maps: VesselMaps) -> Pixels:
    """The frame at half size: 0 outside the field, else 1 and up with the vessels' probability."""
    levels = np.rint(geometry.halve(maps.vessel) * (254 // _LEVELS)).astype(np.uint8) * _LEVELS
    return np.asarray((levels + 1) * maps.inside[::2, ::2])


def small_shares(maps: VesselMaps) -> Pixels:
    """Two half-size maps, one above the other: how much of each vessel is vein, and how much of each vein is arcade."""
    vessel, vein, arcade = (geometry.halve(each) for each in (maps.vessel, maps.vein, maps.vein * maps.arcade))
    shares = np.vstack([vein / (vessel + 0.01), arcade / (vein + 0.01)])
    return np.asarray(np.rint(shares * _SHARE_LEVELS) * (np.vstack([vessel, vein]) > 0.04), np.uint8)


@dataclass(frozen=True, eq=False)
class Signature:
    """Points are in the frame, which has the disc and the fovea in their usual places only if both were found."""

    vessels: Pixels  # see small_vessel_map
    to_frame: Affine  # from the image as it came
    field_centre: Points
    field_radius: float
    disc: Points | None
    fovea: Points | None
    veins: dict[Vein, Points] = field(default_factory=dict)  # those that were followed out to the measuring circle
    shares: Pixels | None = None  # see small_shares
    size: tuple[int, int] | None = None  # of the image
    distortion: str | None = None  # why angles mean nothing in this photo
    round_field: bool = False  # its rim was seen to be a circle, so the picture has its true aspect
    corrected: tuple[Vein, ...] = ()  # a reviewer chose these veins

    def in_image(self, points: Points) -> Points:
        return geometry.apply(geometry.invert(self.to_frame), points)

    @property
    def mirrored(self) -> bool:
        """As a right eye is in the frame."""
        return bool(np.linalg.det(self.to_frame[:, :2]) < 0)

    def with_landmarks(self, disc: Points, fovea: Points) -> Signature:
        """The same photo in the frame that this disc and fovea, given in the present frame, make."""
        # The frame is defined on the picture's own left and right, which a mirrored frame has exchanged.
        flip = geometry.similarity(np.zeros(2), np.zeros(2), 1, mirror=self.mirrored)
        move = geometry.compose(frame.to_frame(geometry.apply(flip, disc), geometry.apply(flip, fovea)), flip)
        small = geometry.compose(geometry.invert(geometry.DOUBLING), geometry.compose(move, geometry.DOUBLING))

        def moved(picture: Pixels, how: int = cv2.INTER_LINEAR) -> Pixels:
            return cv2.warpAffine(picture, small, geometry.size_of(picture), flags=how)

        shares = None
        if self.shares is not None:
            shares = np.vstack([moved(half, cv2.INTER_NEAREST) for half in np.vsplit(self.shares, 2)])
        return replace(
            self,
            vessels=moved(self.vessels).clip(1) * moved(self.vessels, cv2.INTER_NEAREST).clip(0, 1),
            shares=shares,
            to_frame=geometry.compose(move, self.to_frame),
            field_centre=geometry.apply(move, self.field_centre),
            field_radius=self.field_radius * geometry.scale_of(move),
            disc=frame.DISC,
            fovea=frame.FOVEA,
            veins={vein: geometry.apply(move, line) for vein, line in self.veins.items()},
        )

    def maps(self) -> VesselMaps:
        """At the frame's size again, without the photo itself. In version 1 every vessel counts as a vein."""

        def enlarged(small: Map) -> Map:
            return cv2.resize(small.astype(np.float32), frame.SIZE, interpolation=cv2.INTER_CUBIC).clip(0, 1)

        vessel = (self.vessels.clip(1) - 1) / np.float32(254 // _LEVELS * _LEVELS)
        is_vein, is_arcade = (1, 1) if self.shares is None else np.vsplit(self.shares / _SHARE_LEVELS, 2)
        vein, arcade = enlarged(vessel * is_vein), enlarged(vessel * is_vein * is_arcade)
        inside = np.asarray(self.vessels.repeat(2, axis=0).repeat(2, axis=1) > 0)
        blank = np.zeros(inside.shape, np.uint8)
        return VesselMaps(blank, inside, np.maximum(enlarged(vessel), vein), vein, (arcade / (vein + 0.01)).clip(0, 1))

    def to_bytes(self) -> bytes:
        parts: dict[str, Any] = {
            "version": VERSION,
            "vessels": _packed(self.vessels),
            "shares": None if self.shares is None else _packed(self.shares),
            "to_frame": self.to_frame,
            "field": [*self.field_centre, self.field_radius],
            "disc": self.disc,
            "fovea": self.fovea,
            "size": self.size,
            "corrected": [vein.value for vein in self.corrected] or None,
            "round_field": self.round_field,
            "distortion": self.distortion,
            **{vein.value: line.astype(np.float32) for vein, line in self.veins.items()},
        }
        buffer = io.BytesIO()
        np.savez(buffer, **{name: part for name, part in parts.items() if part is not None})
        return buffer.getvalue()

    @classmethod
    @lru_cache(maxsize=8)  # a verdict reads each of its photos several times
    def from_bytes(cls, data: bytes) -> Signature:
        stored = dict(np.load(io.BytesIO(data)))
        version = int(stored.get("version", 1))
        if version > VERSION:
            raise ValueError(f"A signature of version {version} was written by a later release than this.")
        vessels, veins = _unpacked(stored["vessels"]), {vein: stored[vein] for vein in Vein if vein in stored}
        if version == 1:
            return cls(vessels, stored["to_frame"], *_field_in(vessels), frame.DISC, frame.FOVEA, veins)
        return cls(
            vessels,
            stored["to_frame"],
            stored["field"][:2],
            float(stored["field"][2]),
            stored.get("disc"),
            stored.get("fovea"),
            veins,
            _unpacked(stored["shares"]) if "shares" in stored else None,
            (int(stored["size"][0]), int(stored["size"][1])) if "size" in stored else None,
            str(stored["distortion"]) if "distortion" in stored else None,
            bool(stored["round_field"]),
            tuple(Vein(name) for name in stored.get("corrected", ())),
        )


def _packed(picture: Pixels) -> Pixels:
    return cv2.imencode(".png", picture)[1]


def _unpacked(png: Pixels) -> Pixels:
    return np.asarray(cv2.imdecode(png, cv2.IMREAD_GRAYSCALE))


def _field_in(vessels: Pixels) -> tuple[Points, float]:
    """The field's centre and radius, from as much of its rim as the frame shows."""
    circle = find_circle(vessels > 0)
    if circle is None:
        return frame.FOVEA, _USUAL_RADIUS
    return geometry.apply(geometry.DOUBLING, circle[0]), circle[1]

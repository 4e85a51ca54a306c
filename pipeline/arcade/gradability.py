"""Judges from the evidence whether a photo can give an angle. Each check returns the reason why not, or None."""

import numpy as np

from pipeline.arcade.veins import Vessel
from pipeline.scene import Scene
from pipeline.terms import Eye

_SURE_DISC = 0.6
_SURE_FOVEA = 0.5
_SEEN_FOVEA = 0.97  # the network is fairly sure of a hidden fovea too, from what surrounds it
_DISTANCES = (0.12, 0.8)  # disc to fovea, in field diameters: from an infant's wide field to a 25° lens
_LEAST_DISTANCE_PX = 70
_STEEPEST_AXIS = np.radians(42)
_SIDES = {Eye.LEFT: "left", Eye.RIGHT: "right"}


def disc_found(scene: Scene) -> bool:
    return scene.landmarks.disc_belief >= _SURE_DISC


def fovea_found(scene: Scene) -> bool:
    return scene.landmarks.fovea_belief >= _SURE_FOVEA


def fovea_seen(scene: Scene) -> bool:
    return scene.landmarks.fovea_belief >= _SEEN_FOVEA


def pictured_eye(scene: Scene) -> Eye:
    """The fovea lies on the temple's side of the disc."""
    return Eye.LEFT if scene.landmarks.fovea[0] > scene.landmarks.disc[0] else Eye.RIGHT


def check_landmarks(scene: Scene) -> str | None:
    found = scene.landmarks
    if not disc_found(scene):
        return "The optic disc was not found: it is outside the photo, or hidden."
    x, y = np.abs(found.fovea - found.disc)
    if not _DISTANCES[0] < found.distance / scene.field.diameter < _DISTANCES[1] or found.side_doubt:
        return "The fovea could not be placed."
    if np.arctan2(y, x) > _STEEPEST_AXIS:
        return "The fovea lies too far above or below the disc: the photo is turned, or a landmark is wrong."
    if found.distance < _LEAST_DISTANCE_PX:
        return "The retina covers too few pixels for its vessels to be told apart."
    return None


def check_side(scene: Scene) -> str | None:
    stated, pictured = scene.photo.eye, pictured_eye(scene)
    if stated in (None, pictured):
        return None
    assert stated is not None
    return (
        f"The header says {_SIDES[stated]} eye, but the picture shows a {_SIDES[pictured]} eye. "
        "Correct the side, or check whether the picture was mirrored."
    )


def check_vein(name: str, vein: Vessel) -> str | None:
    if not vein.in_field:
        return (
            f"The {name} temporal vein leaves the photo before the measuring circle. "
            "Retake it with the disc further from the edge."
        )
    if vein.seen < 0.75 or vein.seen_at_circle < 0.6:
        return f"The {name} temporal vein cannot be followed out to the measuring circle: it is hidden or too faint."
    if vein.purity < 0.6:
        return f"The {name} temporal vein cannot be told from the artery."
    if vein.lead < 1.5:
        return f"The {name} temporal vein has branches of like size, and the main one cannot be told."
    return None


def is_uncertain(vein: Vessel) -> bool:
    return vein.lead < 4


def is_sure(vessel: Vessel) -> bool:
    return check_vein("", vessel) is None


def is_followed(vessel: Vessel) -> bool:
    """Out to the measuring circle."""
    return vessel.in_field and vessel.seen >= 0.75 and vessel.seen_at_circle >= 0.6

"""Judges from the evidence whether a photo can give an angle. Each check returns the reason why not, or None."""

from collections.abc import Iterable

import numpy as np

from pipeline.arcade import picture_checks
from pipeline.arcade.veins import Vessel
from pipeline.landmarks import SEEN_FOVEA
from pipeline.scene import Scene
from pipeline.terms import Eye, Vein
from pipeline.vessels.frame import VesselMaps

_SURE_DISC = 0.6
_SURE_FOVEA = 0.5
_DISTANCES = (0.12, 0.8)  # disc to fovea, in field diameters: from an infant's wide field to a 25° lens
_LEAST_DISTANCE_PX = 70
_STEEPEST_AXIS = np.radians(42)
_MOST_OUTSIDE = 0.12  # in D, of the fovea beyond the field's rim
_LEAST_VEIN_WIDTH = 0.021  # in D: the wider of an eye's two veins is about 0.032
_PLAIN_DISC = 0.15  # brighter than the retina around it
_PLAIN_DARK_SHARE = 0.7
_LEAST_DARK_SHARE = 0.3
_LEAST_PURITY = 0.6
_LEAST_IN_FIELD = 0.92
_COVERED_MOTTLING = 0.035
_NO_DISC = "The optic disc was not found: it is outside the photo, or hidden."
_SIDES = {Eye.LEFT: "left", Eye.RIGHT: "right"}


def disc_found(scene: Scene) -> bool:
    return scene.landmarks.disc_belief >= _SURE_DISC


def fovea_found(scene: Scene) -> bool:
    return scene.landmarks.fovea_belief >= _SURE_FOVEA


def fovea_seen(scene: Scene) -> bool:
    return scene.landmarks.fovea_belief >= SEEN_FOVEA


def pictured_eye(scene: Scene) -> Eye:
    """The fovea lies on the temple's side of the disc."""
    return Eye.LEFT if scene.landmarks.fovea[0] > scene.landmarks.disc[0] else Eye.RIGHT


def check_landmarks(scene: Scene) -> str | None:
    found = scene.landmarks
    if not disc_found(scene):
        return _NO_DISC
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


def check_vein(which: Vein, vein: Vessel, maps: VesselMaps) -> str | None:
    if vein.followed and picture_checks.dark_share(maps, vein.line) >= _LEAST_DARK_SHARE:
        return None if vein.purity >= _LEAST_PURITY else f"The {which} temporal vein cannot be told from the artery."
    if is_covered(which, vein, maps):
        return f"The {which} temporal vein is covered by something in the eye, such as blood or a membrane."
    if not vein.followed and (vein.at_rim or picture_checks.course_in_field(maps, which) < _LEAST_IN_FIELD):
        return (
            f"The {which} temporal vein leaves the photo before the measuring circle. "
            "Retake it with the disc further from the edge."
        )
    return f"The {which} temporal vein cannot be followed out to the measuring circle: it is hidden or too faint."


def is_covered(which: Vein, vein: Vessel, maps: VesselMaps) -> bool:
    """By disease, which another photo would show just the same."""
    return not (vein.followed or vein.at_rim) and picture_checks.mottling(maps, which) > _COVERED_MOTTLING


def is_sure(artery: Vessel) -> bool:
    return artery.followed and artery.purity >= _LEAST_PURITY and not artery.uncertain


def check_disc(maps: VesselMaps, veins: Iterable[Vessel]) -> str | None:
    """The picture must bear the network out: by a bright disc, or by two veins that plainly meet there."""
    if picture_checks.disc_contrast(maps) >= _PLAIN_DISC:
        return None
    plain = all(picture_checks.dark_share(maps, vein.line) >= _PLAIN_DARK_SHARE for vein in veins)
    return None if plain else _NO_DISC


def check_fovea(scene: Scene, widest_vein_d: float | None) -> str | None:
    """A fovea that is not seen is a guess, and it sets the circle's radius. The veins' width is a scale of its own."""
    found = scene.landmarks
    if np.linalg.norm(found.fovea - scene.field.centre) - scene.field.diameter / 2 > _MOST_OUTSIDE * found.distance:
        return "The fovea lies outside the photo, so the measuring circle cannot be placed."
    if widest_vein_d and widest_vein_d < _LEAST_VEIN_WIDTH and not fovea_seen(scene):
        return "The fovea could not be placed: the veins are too thin for it to lie where it seems to."
    return None

"""From a colour photo's vessel maps to its vessel measures."""

from dataclasses import replace

from pipeline.arcade.gradability import check_landmarks
from pipeline.arcade.measure import frame_of
from pipeline.arrays import Affine, Pixels
from pipeline.results import Result, Vessels
from pipeline.scene import Scene
from pipeline.vessels import calibre, pattern
from pipeline.vessels.centre_lines import centre_lines
from pipeline.vessels.frame import VesselMaps

_LEAST_OF_REGION = 0.85


def add_vessels(scene: Scene, result: Result, maps: VesselMaps) -> Result:
    """The measures need the landmarks, which give their regions and their unit, but no arcade."""
    if scene.photo.distortion or check_landmarks(scene):
        return result
    return replace(result, vessels=measure_vessels(maps, scene.photo.pixels, frame_of(scene)))


def measure_vessels(maps: VesselMaps, pixels: Pixels, to_frame: Affine) -> Vessels | None:
    """`to_frame` maps `pixels` onto the maps. None where no measure's region can be read."""
    artery = maps.artery
    arteries, veins = centre_lines(artery, maps.vessel), centre_lines(maps.vein, maps.vessel)
    crae, crve = calibre.equivalents(arteries, veins, maps, pixels, to_frame)
    weights = pattern.region() * maps.inside
    readable = weights.sum() >= _LEAST_OF_REGION * pattern.region().sum() and bool(arteries or veins)
    vessels = Vessels(
        crae,
        crve,
        crae / crve if crae and crve else None,
        pattern.density(maps.vessel, weights) if readable else None,
        pattern.fractal_dimension(maps.vessel, weights) if readable else None,
        pattern.tortuosity(arteries, artery, weights) if readable else None,
        pattern.tortuosity(veins, maps.vein, weights) if readable else None,
    )
    return None if vessels == Vessels() else vessels

"""From a colour photo's vessel maps to its arcade and openness, or to the reason why there is none."""

from dataclasses import replace

import numpy as np

from pipeline import geometry
from pipeline.arcade import gradability, veins
from pipeline.arcade.models import fit_models
from pipeline.arcade.openness import circle_crossing, measure_openness
from pipeline.arcade.polylines import split_at_disc
from pipeline.arrays import Affine, Points
from pipeline.comparison.signature import Signature, small_vessel_map
from pipeline.results import Arcade, Model, Openness, Result
from pipeline.scene import Scene
from pipeline.terms import Kind, Status, View
from pipeline.vessels import frame
from pipeline.vessels.frame import VesselMaps

_NAMES = ("superior", "inferior")


def frame_of(scene: Scene) -> Affine:
    """Without landmarks, the frame that a usual photo has: the vessels still say whether it is readable."""
    if gradability.check_landmarks(scene) is None:
        return frame.to_frame(scene.landmarks.disc, scene.landmarks.fovea)
    reach = np.array([0.36 * scene.field.diameter, 0])
    return frame.to_frame(scene.field.centre - 0.6 * reach, scene.field.centre + 0.4 * reach)


def view_of(scene: Scene) -> View:
    """By the landmark nearer to the field's centre, if that is within half the field's radius."""
    found, field = scene.landmarks, scene.field
    offsets = {View.OTHER: field.diameter / 4}
    if gradability.disc_found(scene):
        offsets[View.DISC] = float(np.linalg.norm(found.disc - field.centre))
    if gradability.check_landmarks(scene) is None or gradability.fovea_found(scene):
        offsets[View.MACULA] = float(np.linalg.norm(found.fovea - field.centre))
    return min(offsets, key=offsets.__getitem__)


def locate(scene: Scene, kind: Kind) -> Result:
    """A result with the side and the landmarks that can be trusted. It is ungradable if the side is disputed."""
    result = Result(Status.MEASURED, kind=kind, size=scene.photo.size, eye=scene.photo.eye)
    if kind is Kind.COLOUR:
        result = replace(result, view=view_of(scene))
    if gradability.disc_found(scene):
        result = replace(result, disc=scene.in_image(scene.landmarks.disc))
    if gradability.check_landmarks(scene) or not (kind is Kind.COLOUR or gradability.fovea_found(scene)):
        return result
    result = replace(
        result, fovea=scene.in_image(scene.landmarks.fovea), fovea_estimated=not gradability.fovea_seen(scene)
    )
    if dispute := gradability.check_side(scene):
        return replace(result, status=Status.UNGRADABLE, reason=dispute, eye=None)
    return replace(result, eye=gradability.pictured_eye(scene))


def measure_arcade(
    scene: Scene, located: Result, maps: VesselMaps, published: dict[str, Model] | None = None
) -> Result:
    """`published` holds a paper's curve, if it found one, to be measured in place of our own trace."""
    if reason := located.reason or scene.photo.distortion or gradability.check_landmarks(scene):
        return _refused(located, reason)
    assert located.disc is not None and located.fovea is not None
    to_image = scene.view_to_image(frame_of(scene))
    if published is None:
        outcome = _from_trace(located.disc, located.fovea, maps, to_image, scene.photo.size)
    else:
        outcome = _from_curve(located.disc, located.fovea, published)
    if isinstance(outcome, str):
        return _refused(located, outcome)
    arcade, openness = outcome
    to_frame = geometry.invert(to_image)
    superior, inferior = (geometry.apply(to_frame, line) for line in (arcade.superior, arcade.inferior))
    signature = Signature(small_vessel_map(maps), to_frame, superior, inferior)
    return replace(located, arcade=arcade, openness=openness, signature=signature.to_bytes())


def _refused(located: Result, reason: str) -> Result:
    return replace(located, status=Status.UNGRADABLE, reason=reason)


def _from_trace(
    disc: Points, fovea: Points, maps: VesselMaps, to_image: Affine, size: tuple[int, int]
) -> tuple[Arcade, Openness] | str:
    pair = veins.trace_veins(maps)
    for name, vein in zip(_NAMES, pair, strict=True):
        if reason := gradability.check_vein(name, vein):
            return reason
    superior, inferior = (geometry.apply(to_image, vein.line) for vein in pair)
    upper, lower = veins.trace_arteries(maps)
    arteries = geometry.apply(to_image, upper.line), geometry.apply(to_image, lower.line)
    sure_of_arteries = not any(gradability.check_vein("", artery) for artery in (upper, lower))
    scale = geometry.scale_of(to_image)
    models = fit_models(disc, fovea, superior, inferior, size)
    openness = measure_openness(
        disc,
        fovea,
        superior,
        inferior,
        arteries=arteries if sure_of_arteries else None,
        widths_px=(pair[0].width * scale, pair[1].width * scale),
        curve=models["jacobi"].curve,
    )
    return _assemble(disc, fovea, superior, inferior, models, openness)


def _from_curve(disc: Points, fovea: Points, models: dict[str, Model]) -> tuple[Arcade, Openness] | str:
    if not models:
        return "The published method found too few vessel pixels."
    (model,) = models.values()
    superior, inferior = split_at_disc(model.curve, disc, fovea)
    openness = measure_openness(disc, fovea, superior, inferior, curve=model.curve)
    return _assemble(disc, fovea, superior, inferior, models, openness)


def _assemble(
    disc: Points, fovea: Points, superior: Points, inferior: Points, models: dict[str, Model], openness: Openness | None
) -> tuple[Arcade, Openness] | str:
    upper, lower = (circle_crossing(line, disc, fovea) for line in (superior, inferior))
    if openness is None or upper is None or lower is None:
        return "The arcade does not reach the measuring circle both above and below the fovea."
    return Arcade(superior, inferior, upper, lower, models), openness

"""From a colour photo's vessel maps to its arcade and openness, or to the reason why there is none."""

from dataclasses import replace

import numpy as np

from pipeline import geometry
from pipeline.arcade import assembly, gradability, veins
from pipeline.arrays import Affine, Points
from pipeline.comparison.signature import Signature, small_shares, small_vessel_map
from pipeline.results import Arcade, Model, Openness, Result
from pipeline.scene import Scene
from pipeline.terms import Kind, Status, Vein, View
from pipeline.vessels import frame
from pipeline.vessels.frame import VesselMaps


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
    to_image = scene.view_to_image(frame_of(scene))
    if reason := scene.photo.distortion or gradability.check_landmarks(scene):
        return replace(_refused(located, located.reason or reason), signature=_sign(scene, located, maps, {}))
    traced = {} if published is not None else dict(zip(Vein, veins.trace_veins(maps), strict=True))
    reasons = {vein: why for vein, each in traced.items() if (why := gradability.check_vein(vein, each, maps))}
    lines = {vein: each.line for vein, each in traced.items() if vein not in reasons}
    widest = max(veins.width_of(maps, line) for line in lines.values()) / frame.D if len(lines) == 2 else None
    no_disc = gradability.check_disc(maps, traced.values())
    if reason := no_disc or gradability.check_fovea(scene, widest):
        located = replace(located, fovea=None, fovea_estimated=False)
        if no_disc:
            located = replace(located, disc=None, eye=scene.photo.eye, reason=None, view=View.OTHER)
        return replace(_refused(located, located.reason or reason), signature=_sign(scene, located, maps, {}))
    if published is not None:
        result = _with_outcome(located, assembly.from_curve(published, to_image))
        if arcade := result.arcade:
            lines = {vein: geometry.apply(geometry.invert(to_image), getattr(arcade, vein)) for vein in Vein}
    elif reasons:
        covered = [vein for vein in reasons if gradability.is_covered(vein, traced[vein], maps)]
        single = next((assembly.single_vein(vein, line, to_image) for vein, line in lines.items()), None)
        result = _refused(located, reasons[(covered or [*reasons])[0]])
        result = replace(result, single_vein=single, vein_hidden=bool(covered))
    else:
        result = _with_outcome(located, assembly.from_veins(lines, maps, to_image, scene.photo.size))
    result = replace(result, uncertain_veins=tuple(v for v, each in traced.items() if v in lines and each.uncertain))
    # A disputed side gets no angle, but its veins are kept: the eye's other photos can show which side is right.
    return replace(located if located.reason else result, signature=_sign(scene, located, maps, lines))


def _with_outcome(located: Result, outcome: tuple[Arcade, Openness] | str) -> Result:
    if isinstance(outcome, str):
        return _refused(located, outcome)
    return replace(located, arcade=outcome[0], openness=outcome[1])


def _refused(located: Result, reason: str) -> Result:
    return replace(located, status=Status.UNGRADABLE, reason=reason)


def _sign(scene: Scene, located: Result, maps: VesselMaps, lines: dict[Vein, Points]) -> bytes:
    to_frame = frame_of(scene)
    return Signature(
        small_vessel_map(maps),
        geometry.invert(scene.view_to_image(to_frame)),
        geometry.apply(to_frame, scene.field.centre),
        scene.field.diameter / 2 * geometry.scale_of(to_frame),
        None if located.disc is None else geometry.apply(to_frame, scene.landmarks.disc),
        None if located.fovea is None else frame.FOVEA,
        lines,
        small_shares(maps),
        scene.photo.size,
        scene.photo.distortion,
        round_field=scene.field.stretch is not None,
    ).to_bytes()

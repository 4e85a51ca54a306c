"""Tells what kind of picture this is, from its header and its pixels together.

A finding needs positive evidence of a retina. What lies far from every retina of training is refused, whatever it is.
"""

import cv2
import numpy as np

from pipeline.appearance import Appearance
from pipeline.arcade.gradability import disc_found
from pipeline.arrays import Pixels
from pipeline.landmarks import Picture
from pipeline.results import Result
from pipeline.scene import Scene
from pipeline.terms import Kind, Status
from pipeline.tint import is_coloured

_LEAST_RANGE = 8  # grey levels: any less is a blank frame
_LEAST_SIDE = 200
# Novelty. Retinas from cameras that training never saw reach 2, and pictures of other things mostly lie beyond 3.
_USUAL = 1.7  # up to here a retina needs no landmark
_FAMILIAR = 2.3  # up to here it needs a disc; without one it may be a hidden retina
_UNUSUAL = 2.8  # up to here it needs a plain disc and fovea
_FAR = 3.6  # up to here a disc, or a header that says wide-field, earns a retake
_FAR_SCAN = 4.5  # OCT angiograms differ more between makers: they reach 2.8
_PLAIN_LANDMARK = 0.9
_LEAST_SPECKLE = 0.3  # the share of an OCT angiogram's contrast that is in its finest detail


def refuse_small(size: tuple[int, int]) -> Result | None:
    if min(size) >= _LEAST_SIDE:
        return None
    reason = f"The picture is {size[0]} × {size[1]} pixels; at least {_LEAST_SIDE} each way are needed."
    return Result(Status.UNGRADABLE, reason, size=size)


def kind_or_refusal(scene: Scene, appearance: Appearance, view: Pixels) -> Kind | Result:
    """`view` is the field, zero outside."""
    stated = scene.photo.kind
    if stated is Kind.OTHER:
        return _unsupported("The header marks this as a kind of picture that is not analysed.")
    coloured = is_coloured(view)
    if stated is Kind.OCTA and not (coloured and scene.landmarks.picture is Picture.RETINA):
        return Kind.OCTA
    sparse = view[::4, ::4]
    lit = sparse[sparse[..., 0] > 0].astype(np.float32)
    if coloured:
        return _coloured(scene, appearance, *lit.mean(axis=0)[::2])
    if np.ptp(np.percentile(lit.max(axis=1), [5, 95])) < _LEAST_RANGE:
        return _hidden(stated or Kind.COLOUR) if stated or scene.field.is_round else _no_retina()
    return _grey(scene, appearance, view)


def _coloured(scene: Scene, appearance: Appearance, red: float, blue: float) -> Kind | Result:
    found, novelty = scene.landmarks, appearance.novelty
    has_disc = found.picture is Picture.RETINA and disc_found(scene)
    if has_disc and blue > 1.25 * red and novelty < _FAR:
        reason = "The retina is blue, so its colour channels were probably swapped on export. Export it again."
        return Result(Status.UNGRADABLE, reason, Kind.COLOUR)
    plain = min(found.disc_belief, found.fovea_belief) >= _PLAIN_LANDMARK
    limit = _UNUSUAL if plain else _FAMILIAR if has_disc else _USUAL
    if found.picture is Picture.RETINA and novelty < limit:
        return Kind.COLOUR
    if novelty < (_FAR if has_disc or scene.photo.distortion else _FAMILIAR) and found.picture is Picture.RETINA:
        reason = "The photo is too unlike those that can be assessed, such as a very wide field. A person must read it."
        return Result(Status.UNGRADABLE, reason, Kind.COLOUR)
    could_be_hidden = appearance.nearest is Picture.RETINA and novelty < (_UNUSUAL if scene.photo.kind else _FAMILIAR)
    return _hidden(scene.photo.kind or Kind.COLOUR) if could_be_hidden else _no_retina()


def _grey(scene: Scene, appearance: Appearance, view: Pixels) -> Kind | Result:
    stated, picture, novelty = scene.photo.kind, scene.landmarks.picture, appearance.novelty
    like_a_scan = appearance.nearest is Picture.OCT_ANGIOGRAM and stated is not Kind.FA and not scene.field.is_round
    scan_limit = _FAMILIAR if picture is Picture.OTHER else _FAR_SCAN
    if like_a_scan and novelty < scan_limit and _speckle(view) > _LEAST_SPECKLE:
        return Kind.OCTA
    if picture is Picture.OTHER or novelty >= (_UNUSUAL if stated or disc_found(scene) else _FAMILIAR):
        could_be_hidden = novelty < _FAR if stated else novelty < _USUAL and scene.field.is_round
        return _hidden(stated or Kind.COLOUR) if could_be_hidden else _no_retina()
    if picture is not Picture.RETINA:
        dye = picture is Picture.ANGIOGRAM or appearance.nearest is Picture.ANGIOGRAM
        return Kind.FA if dye or stated is Kind.FA else Kind.OCTA
    if stated is Kind.FA:
        return Result(Status.UNGRADABLE, "The vessels are dark: the dye has not filled them in this frame.", stated)
    return _unsupported(
        "This is a grey picture with dark vessels (infrared, red-free or autofluorescence), which is not analysed."
    )


def _speckle(view: Pixels) -> float:
    margin = len(view) // 5
    grey = view[margin:-margin, margin:-margin, 1].astype(np.float32)
    return float((grey - cv2.GaussianBlur(grey, (0, 0), 1.5)).std() / (grey.std() + 1e-6))


def _hidden(kind: Kind) -> Result:
    reason = "No retina can be made out: the frame is blank or blurred, or blood or haze hides the retina."
    return Result(Status.UNGRADABLE, reason, kind)


def _no_retina() -> Result:
    return _unsupported("This does not look like a retina.")


def _unsupported(reason: str) -> Result:
    return Result(Status.UNSUPPORTED, reason, Kind.OTHER)

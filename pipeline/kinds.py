"""Tells what kind of picture this is, from its header and its pixels together."""

import numpy as np

from pipeline.arrays import Pixels
from pipeline.landmarks import Picture
from pipeline.results import Result
from pipeline.terms import Kind, Status
from pipeline.tint import is_coloured

_LEAST_RANGE = 8  # grey levels: any less is a blank frame
_LEAST_SIDE = 200


def refuse_small(size: tuple[int, int]) -> Result | None:
    if min(size) >= _LEAST_SIDE:
        return None
    reason = f"The picture is {size[0]} × {size[1]} pixels; at least {_LEAST_SIDE} each way are needed."
    return Result(Status.UNGRADABLE, reason, size=size)


def kind_or_refusal(stated: Kind | None, picture: Picture, view: Pixels) -> Kind | Result:
    """`view` is the field, zero outside."""
    sparse = view[::4, ::4]
    lit = sparse[sparse[..., 0] > 0].astype(np.float32)
    brightest = lit.max(axis=1)
    coloured = is_coloured(view)
    red, _, blue = lit.mean(axis=0)

    if np.ptp(np.percentile(brightest, [5, 95])) < _LEAST_RANGE and not coloured:
        picture = Picture.OTHER
    if stated is Kind.OTHER:
        return _unsupported("The header marks this as a kind of picture that is not analysed.")
    if stated is Kind.OCTA and not (coloured and picture is Picture.RETINA):
        return Kind.OCTA
    if picture is Picture.OTHER or (coloured and picture is Picture.OCT_ANGIOGRAM):
        if stated:
            return Result(
                Status.UNGRADABLE,
                "No retina can be made out: the frame is blank, blurred or of something else.",
                stated,
            )
        return _unsupported("This does not look like a retina, or is too dark or blurred to be recognised as one.")
    if picture is not Picture.RETINA:
        return Kind.FA if picture is Picture.ANGIOGRAM or stated is Kind.FA else Kind.OCTA
    if coloured and blue > 1.25 * red:
        reason = "The retina is blue, so its colour channels were probably swapped on export. Export it again."
        return Result(Status.UNGRADABLE, reason, Kind.COLOUR)
    if coloured:
        return Kind.COLOUR
    if stated is Kind.FA:
        return Result(Status.UNGRADABLE, "The vessels are dark: the dye has not filled them in this frame.", stated)
    return _unsupported(
        "This is a grey picture with dark vessels (infrared, red-free or autofluorescence), which is not analysed."
    )


def _unsupported(reason: str) -> Result:
    return Result(Status.UNSUPPORTED, reason, Kind.OTHER)

"""Decides from their vessels whether two photos show one eye."""

from collections.abc import Iterator

import numpy as np

from pipeline.comparison.matching import Alignment, Matcher, Warp, to_unit
from pipeline.comparison.signature import Signature

SAME_EYE_CORRELATION = 0.55
_SURE_CORRELATION = 0.7  # no other start is tried after this
_OTHER_EYE_CORRELATION = 0.45
_HOPELESS_CORRELATION = 0.3
_LEAST_AREA = 0.6  # in D²: over less, strangers can match by chance
_AMPLE_AREA = 1.5


def register(first: Signature, second: Signature, matcher: Matcher) -> tuple[bool | None, Alignment]:
    """Whether it is one eye, or None if that cannot be told, and the best alignment that was found."""
    found = []
    for start in _starts(first, second, matcher):
        found.append(matcher.align(start, _HOPELESS_CORRELATION))
        if _likeness(found[-1]) >= _SURE_CORRELATION:
            break
    best = max(found, key=_likeness)
    if _likeness(best) >= SAME_EYE_CORRELATION:
        return True, best
    # Two photos that both show the disc share the vessels around it, so there was something to find.
    had_the_chance = first.disc is not None and second.disc is not None
    return (False if had_the_chance and _likeness(best) < _OTHER_EYE_CORRELATION else None), best


def _likeness(alignment: Alignment) -> float:
    """The correlation, discounted where the photos share little."""
    return alignment.correlation * float(np.interp(alignment.shared_area, [0, _LEAST_AREA, _AMPLE_AREA], [0, 0.7, 1]))


def _starts(first: Signature, second: Signature, matcher: Matcher) -> Iterator[Warp]:
    """The likeliest first. None mirrors the picture: an eye's mirror image is not that eye."""
    mirrored = first.mirrored != second.mirrored
    if first.fovea is not None and second.fovea is not None and not mirrored:
        yield Warp()
    if first.disc is not None and second.disc is not None:
        yield matcher.turned_about_discs(complex(to_unit(first.disc)), complex(to_unit(second.disc)), mirrored)
    # Without trusting any landmark: both pictures upright, and taken through one lens.
    factor = second.field_radius / first.field_radius * _rightwards(second)
    factor /= np.conj(_rightwards(first)) if mirrored else _rightwards(first)
    centres = to_unit(first.field_centre), to_unit(second.field_centre)
    shift = centres[1] - factor * (centres[0].conj() if mirrored else centres[0])
    yield matcher.shifted(Warp(factor, complex(shift), None, mirrored))


def _rightwards(signature: Signature) -> complex:
    """The direction of the image's rows in the frame."""
    direction = complex(*signature.to_frame[:, 0])
    return direction / abs(direction)

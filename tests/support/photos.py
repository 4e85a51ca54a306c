"""DICOM photos for any test."""

from datetime import datetime
from functools import cache

import cv2
import skimage.data

from daemon.demo.photos import code_item, wrap
from daemon.dicom.parsing import encode

__all__ = ["code_item", "encode", "photo_dataset", "photo_file", "retina"]

TAKEN = datetime.fromisoformat("2025-01-01T09:30:00")


@cache
def retina(side=None):
    """scikit-image's photo of a left eye, RGB, 1411 px square unless resized. Read-only."""
    pixels = skimage.data.retina() if side is None else cv2.resize(retina(), (side, side), interpolation=cv2.INTER_AREA)
    pixels.flags.writeable = False
    return pixels


def photo_dataset(pixels=None, *, taken=TAKEN, **attributes):
    """Patient P1's left eye in a new study. Takes `sop_class`, `syntax` and any attribute; None removes one."""
    return wrap(retina() if pixels is None else pixels, taken, **attributes)


def photo_file(pixels=None, **attributes):
    return encode(photo_dataset(pixels, **attributes))

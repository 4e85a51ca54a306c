"""Whether two files in different transfer syntaxes hold one picture: `python -m` this with both, and exit 0 says yes.

It is a process of its own because a codec may crash on foreign bytes, which must not end the listener.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from daemon.analysis.decoding.files import decode
from daemon.dicom.parsing import parse_front
from daemon.dicom.syntaxes import LOSSY

SIDE = 256
MEAN_LEVELS, PEAK_LEVELS = 1.5, 12
"""How far a lossy codec moves a photo, at that size. A repeat of the photo moves its vessels by far more."""


def same_picture(first: bytes, second: bytes) -> bool:
    a, b = decode(first).photo, decode(second).photo
    if a is None or b is None or a.size != b.size:
        return False
    if not any(parse_front(each).syntax in LOSSY for each in (first, second)):
        return np.array_equal(a.pixels, b.pixels)
    difference = cv2.absdiff(*(cv2.resize(each.pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for each in (a, b)))
    return bool(difference.mean() <= MEAN_LEVELS and np.quantile(difference, 0.999) <= PEAK_LEVELS)


if __name__ == "__main__":
    sys.exit(not same_picture(*(Path(name).read_bytes() for name in sys.argv[1:])))

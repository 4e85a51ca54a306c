"""A pipeline that reads its answer from the picture's first pixels, so the service can be tested without networks.

`python -m tests.support.standin` is `fundusd serve` with it. STANDIN_VERSION, STANDIN_SHIFT (degrees added to each
angle) and STANDIN_SECONDS (taken over each photo) imitate an upgrade and a slow machine. While the file that
STANDIN_BROKEN names exists, the device fails, and a process that has met that stays broken, as with CUDA.
"""

import json
import os
import signal
import time
from dataclasses import replace
from datetime import datetime
from functools import cache
from pathlib import Path

import numpy as np

from daemon.workers.tasks import Toolkit
from pipeline.comparison import Mapping, PairedChange, PairTrace, VeinTrace
from pipeline.results import Result
from pipeline.terms import Kind, Status
from tests.support.photos import photo_dataset
from tests.support.results import measured_result

BEHAVIOURS = ("measure", "ungradable", "crash", "hang", "raise", "drift")
INDISCRETION = "A message that quotes Simulated^Patient"
OTHER_EYE = "It shows another eye."
THRESHOLD_DEG = 4.0
_IN_PLACE = Mapping.fitted_to(lambda points: points, np.zeros(2), 2000)


def photo(angle=128.4, day="2025-01-01", person=1, behaviour="measure", side=64, **attributes):
    """A data set of P1's left eye. `person` is whose vessels it shows; only "drift" photos follow STANDIN_SHIFT."""
    pixels = np.full((side, side, 3), (180, 80, 30), np.uint8)
    pixels[0, :4, 0] = *divmod(round(angle * 10), 10), person, BEHAVIOURS.index(behaviour)
    return photo_dataset(pixels, taken=datetime.fromisoformat(f"{day}T09:30"), **attributes)


class Analyser:
    def __init__(self, allocation):
        self.allocation, self.is_broken = allocation, False

    def analyse(self, photos, options):
        flag = os.environ.get("STANDIN_BROKEN")
        self.is_broken |= bool(flag and Path(flag).exists())
        if self.is_broken:
            raise RuntimeError("an illegal memory access was encountered")
        return [self._one(each) for each in photos]

    def _one(self, photo):
        degrees, tenths, person, code = photo.pixels[0, :4, 0].tolist()
        behaviour = BEHAVIOURS[code]
        time.sleep(3600 if behaviour == "hang" else float(os.environ.get("STANDIN_SECONDS", 0)))
        if behaviour == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if behaviour == "raise":
            raise MemoryError(INDISCRETION)
        if behaviour == "ungradable":
            return Result(Status.UNGRADABLE, "The photo is too dark.", Kind.COLOUR, photo.size, photo.eye)
        shift = float(os.environ.get("STANDIN_SHIFT", 0)) if behaviour == "drift" else 0
        angle = degrees + tenths / 10 + shift
        result = measured_result(photo.size, angle, eye=photo.eye, signature=signature(person, angle, photo.size))
        if photo.earlier:
            return replace(photo.earlier, retinopathy=result.retinopathy)
        return replace(result, survey={"person": person})


def signature(person, angle, size):
    return json.dumps([person, angle, *size]).encode()


@cache
def _trace(angle, *size):
    result = measured_result(size, angle)
    arcade = result.arcade
    veins = (arcade.superior[::10], arcade.superior_crossing), (arcade.inferior[::10], arcade.inferior_crossing)
    return PairTrace(tuple(result.disc.tolist()), tuple(result.fovea.tolist()), *(VeinTrace.of(*v) for v in veins))


def compare(reference, other):
    (first, before, *size), (second, after, *_) = json.loads(reference), json.loads(other)
    if first != second:
        return PairedChange(False, OTHER_EYE)
    change, traces = after - before, (_trace(before, *size), _trace(after, *size))
    return PairedChange(True, None, change, change / 2, change / 2, "both", THRESHOLD_DEG, 1.7, _IN_PLACE, *traces)


def compare_lesions(earlier, later, pairs):
    return None


def fingerprint():
    return os.environ.get("STANDIN_VERSION", "standin-1")


TOOLKIT = Toolkit(fingerprint, Analyser, compare, compare_lesions, ("tests.support.photos", "tests.support.results"))

if __name__ == "__main__":
    from daemon.service import serve
    from daemon.settings import load_settings
    from tests.support import standin  # under its own name, by which a cluster's workers can import it

    serve(load_settings(), standin.TOOLKIT)

"""A pipeline that reads its answer from the picture's first pixels, so the service can be tested without networks.

`python -m tests.support.standin` is `fundusd serve` with it. STANDIN_VERSION, STANDIN_SHIFT (degrees added to each
angle) and STANDIN_SECONDS (taken over each photo) imitate an upgrade and a slow machine.
"""

import os
import signal
import time
from datetime import datetime

import numpy as np

from daemon.workers.tasks import Toolkit
from db.history.timeline import Verdict
from pipeline.results import Result
from pipeline.terms import Kind, Status
from tests.support.photos import photo_dataset
from tests.support.results import measured_result

BEHAVIOURS = ("measure", "ungradable", "crash", "hang", "raise", "drift")
INDISCRETION = "A message that quotes Simulated^Patient"
OTHER_EYE = "It shows another eye."


def photo(angle=128.4, day="2025-01-01", person=1, behaviour="measure", side=64, **attributes):
    """A data set of P1's left eye. `person` is whose vessels it shows; only "drift" photos follow STANDIN_SHIFT."""
    pixels = np.full((side, side, 3), (180, 80, 30), np.uint8)
    pixels[0, :4, 0] = *divmod(round(angle * 10), 10), person, BEHAVIOURS.index(behaviour)
    return photo_dataset(pixels, taken=datetime.fromisoformat(f"{day}T09:30"), **attributes)


class Analyser:
    def __init__(self, allocation):
        self.allocation = allocation

    def analyse(self, photos, options):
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
        return measured_result(photo.size, degrees + tenths / 10 + shift, eye=photo.eye, signature=bytes([person]))


def compare(reference, other):
    return Verdict(transform=[[1, 0, 0], [0, 1, 0]]) if reference == other else Verdict(OTHER_EYE, same_eye=False)


def fingerprint():
    return os.environ.get("STANDIN_VERSION", "standin-1")


TOOLKIT = Toolkit(fingerprint, Analyser, compare)

if __name__ == "__main__":
    from daemon.service import serve
    from daemon.settings import load_settings
    from tests.support import standin  # under its own name, by which a cluster's workers can import it

    serve(load_settings(), standin.TOOLKIT)

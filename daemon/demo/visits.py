"""Four yearly visits of one simulated eye, whose arcade narrows from the third."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import cv2
import numpy as np
import skimage.data
from pydicom import uid
from pydicom.dataset import Dataset

from daemon.demo.photos import wrap
from daemon.demo.warp import narrow

PATIENT_ID = "DEMO"
DISC, FOVEA = np.array([225, 640]), np.array([710, 700])  # in scikit-image's photo

# The narrowing in degrees; then what differs between any two sittings: the head's tilt in degrees, and the exposure.
_VISITS = ((0, 0, 1.0), (0, 2, 0.92), (6, -2, 1.04), (11, 1, 0.96))


def simulated_visits() -> Iterator[tuple[int, Dataset]]:
    """Each visit's narrowing in degrees, and its photo."""
    photo = skimage.data.retina()
    size = photo.shape[1::-1]
    for number, (narrowing, tilt, exposure) in enumerate(_VISITS):
        turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), tilt, 1)
        pixels = cv2.warpAffine(narrow(photo, DISC, FOVEA, narrowing) if narrowing else photo, turn, size)
        yield (
            narrowing,
            wrap(
                cv2.convertScaleAbs(pixels, alpha=exposure),
                datetime.now(UTC) - timedelta(days=365 * (len(_VISITS) - 1 - number) + 1),
                syntax=uid.JPEGBaseline8Bit,
                PatientID=PATIENT_ID,
                PatientName="Simulated^Visits",
                StudyDescription="Simulated: one public photo, warped",
                ImageType=["DERIVED", "SECONDARY", "", "COLOR"],
            ),
        )

"""Simulated patients, all made from scikit-image's photo of a left eye."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import cv2
import numpy as np
import skimage.data
from pydicom import uid
from pydicom.dataset import Dataset

from daemon.demo.lesions import with_lesions
from daemon.demo.photos import wrap
from daemon.demo.warp import narrow
from pipeline.arrays import Pixels

PATIENT_ID = "DEMO"
DISC, FOVEA = np.array([210, 652]), np.array([708, 705])  # in scikit-image's photo

_NAMES = {PATIENT_ID: "Narrowing", "DEMO-2": "Retinopathy", "DEMO-3": "Mix-up"}
_NARROWINGS_DEG = (0, 0, 6, 11)
# What differs between any two sittings: the head's tilt in degrees, and the exposure.
_SITTINGS = ((0, 1.0), (2, 0.92), (-2, 1.04), (1, 0.96))


def simulated_visits() -> Iterator[tuple[int, Dataset]]:
    """Four yearly visits of one eye, whose arcade narrows from the third: the degrees, and the photo."""
    photo = skimage.data.retina()
    for year, degrees in enumerate(_NARROWINGS_DEG):
        yield degrees, _visit(narrow(photo, DISC, FOVEA, degrees) if degrees else photo, PATIENT_ID, year)


def rest_of_the_clinic() -> Iterator[Dataset]:
    """That patient's other eye, which is stable; growing lesions; and a blurred photo followed by a stranger's."""
    photo = skimage.data.retina()
    for year in range(len(_SITTINGS)):
        yield _visit(cv2.flip(photo, 1), PATIENT_ID, year, "R")
    for year, count in enumerate((0, 12, 40), 1):
        yield _visit(with_lesions(photo, FOVEA, count), "DEMO-2", year)
    for year, pixels in enumerate((photo, cv2.blur(photo, (75, 75)), cv2.flip(photo, 0)), 1):
        yield _visit(pixels, "DEMO-3", year)


def _visit(pixels: Pixels, patient_id: str, year: int, side: str = "L") -> Dataset:
    tilt, exposure = _SITTINGS[year]
    size = pixels.shape[1::-1]
    turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), tilt, 1)
    return wrap(
        cv2.convertScaleAbs(cv2.warpAffine(pixels, turn, size), alpha=exposure),
        datetime.now(UTC) - timedelta(days=365 * (len(_SITTINGS) - 1 - year) + 1),
        syntax=uid.JPEGBaseline8Bit,
        PatientID=patient_id,
        PatientName=f"Simulated^{_NAMES[patient_id]}",
        ImageLaterality=side,
        StudyDescription="Simulated: one public photo, warped",
        ImageType=["DERIVED", "SECONDARY", "", "COLOR"],
    )

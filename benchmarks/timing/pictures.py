"""The files to time: held-out images of the public sets or, without those, pictures made from scikit-image's photo."""

from datetime import UTC, datetime, timedelta
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import skimage.data
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.encaps import encapsulate

from daemon.analysis.decoding import jpeg
from daemon.demo.photos import wrap
from pipeline import geometry
from training.datasets import held_out_part

SMALL, LARGE, ANGIOGRAM = "DRIVE-sized photo", "12-megapixel JPEG", "angiogram"
_SETS = {SMALL: "drive", LARGE: "idrid-lesions", ANGIOGRAM: "fa-diagnosis"}
_MADE = {SMALL: ((565, 584), 540), LARGE: ((4288, 2848), 3400), ANGIOGRAM: ((768, 768), 768)}  # size, field's diameter


def pictures(kind: str, data: Path | None) -> list[bytes]:
    if data:
        return [sample.path.read_bytes() for sample in held_out_part(data / _SETS[kind])]
    photo = skimage.data.retina()[..., ::-1].copy()
    if kind == ANGIOGRAM:
        green = photo[..., 1]
        vessels = cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, np.ones((25, 25), np.uint8))
        photo = cv2.addWeighted(green, 0.7, vessels, 4, 0)
    size, diameter = _MADE[kind]
    placing = geometry.similarity(np.array(photo.shape[1::-1]) / 2, np.array(size) / 2, diameter / len(photo))
    return [cv2.imencode(".jpg", geometry.warp(photo, placing, size))[1].tobytes()]


def write_files(files: list[bytes], count: int, folder: Path) -> Path:
    folder.mkdir()
    for number, data in enumerate(islice(cycle(files), count)):
        (folder / f"{number:05}").write_bytes(data)
    return folder


def as_visit(jpeg_file: bytes, patient: str, day: int) -> Dataset:
    """The camera's own JPEG in a study of its own, `day` days into the patient's history. It states no side."""
    if not jpeg_file.startswith(jpeg.START):
        pixels = cv2.imdecode(np.frombuffer(jpeg_file, np.uint8), cv2.IMREAD_COLOR)
        assert pixels is not None
        jpeg_file = cv2.imencode(".jpg", pixels)[1].tobytes()
    width, height = jpeg.inspect(jpeg_file).size
    return wrap(
        np.zeros((8, 8, 3), np.uint8),
        datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days=day),
        syntax=uid.JPEGBaseline8Bit,
        PatientID=patient,
        ImageLaterality=None,
        Columns=width,
        Rows=height,
        PixelData=encapsulate([jpeg_file]),
    )


def visits(files: list[bytes], count: int, prefix: str, each: int = 5) -> list[Dataset]:
    """Patients of a few visits each, so that the comparison with earlier visits is timed too."""
    places = (divmod(number, each) for number in range(count))
    return [as_visit(files[patient % len(files)], f"{prefix}{patient}", 200 * visit) for patient, visit in places]

"""A plain picture as a DICOM Secondary Capture, with its pixels unchanged."""

import hashlib
import uuid
from io import BytesIO
from typing import Any

import numpy as np
from pydicom import uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

from daemon.analysis.decoding import jpeg
from daemon.analysis.decoding.plain import is_upright, whole_samples
from daemon.dicom.parsing import dataset_of, readable
from daemon.ingest.manifest.entries import Entry

_BASELINE = 0xC0
_NAMESPACE = uuid.UUID("6d0f3b1c-52a7-4c0e-9b6e-1f6a8e0c7d42")


def instance_uid(picture: bytes) -> str:
    """By content alone, so that a picture is known again under another name, or in a row that was changed."""
    return _uid(hashlib.sha256(picture).hexdigest())


def to_dicom(entry: Entry, picture: bytes) -> bytes:
    """The same bytes for the same row. One patient's pictures of one day make a study. Raises BadFile."""
    with readable():
        syntax, pixels = _pixel_module(picture)
    dataset = dataset_of(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=uid.SecondaryCaptureImageStorage,
        SOPInstanceUID=instance_uid(picture),
        Modality="OP",
        ConversionType="WSD",
        **dict.fromkeys(("StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName", "Manufacturer"), ""),
        **dict.fromkeys(("SeriesNumber", "InstanceNumber", "PatientOrientation"), None),
        **row_attributes(entry),
        **pixels,
    )
    dataset["PixelData"].VR = "OB" if dataset.BitsAllocated == 8 else "OW"
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(file := BytesIO(), enforce_file_format=True)
    return file.getvalue()


def row_attributes(entry: Entry) -> dict[str, str]:
    """All that the row puts into the header."""
    day = f"{entry.taken:%Y%m%d}"
    return {
        "StudyInstanceUID": _uid(entry.issuer, entry.patient_id, day),
        "SeriesInstanceUID": _uid(entry.issuer, entry.patient_id, day, entry.eye),
        "StudyDate": day,
        "AcquisitionDateTime": f"{day}{entry.taken:%H%M%S%z}",
        "PatientID": entry.patient_id,
        "IssuerOfPatientID": entry.issuer,
        "PatientName": entry.name,
        "PatientBirthDate": f"{entry.birth_date:%Y%m%d}" if entry.birth_date else "",
        "PatientSex": entry.sex,
        "ManufacturerModelName": entry.camera,
        "Laterality": entry.eye.value,
    }


def _uid(*parts: str) -> str:
    return f"2.25.{uuid.uuid5(_NAMESPACE, chr(0).join(parts)).int}"


def _pixel_module(picture: bytes) -> tuple[uid.UID, dict[str, Any]]:
    """A usual JPEG goes in byte for byte. DICOM has no place for the other formats, which go in decoded."""
    stream = jpeg.inspect(picture) if picture.startswith(jpeg.START) else None
    module: dict[str, Any] = {"LossyImageCompression": "01"} if stream else {}
    if stream and stream.process == _BASELINE and stream.components in (1, 3) and is_upright(picture):
        syntax, (width, height), channels, bits = uid.JPEGBaseline8Bit, stream.size, stream.components, 8
        colours, data = "YBR_FULL_422", encapsulate([picture])
    else:
        samples = whole_samples(picture)
        height, width, channels = np.atleast_3d(samples).shape
        syntax, bits, colours = uid.ExplicitVRLittleEndian, 8 * samples.itemsize, "RGB"
        data = samples.astype(f"<u{samples.itemsize}").tobytes() + bytes(samples.nbytes % 2)
    return syntax, module | {
        "Rows": height,
        "Columns": width,
        "SamplesPerPixel": channels,
        "PhotometricInterpretation": colours if channels == 3 else "MONOCHROME2",
        **({"PlanarConfiguration": 0} if channels == 3 else {}),
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": 0,
        "PixelData": data,
    }

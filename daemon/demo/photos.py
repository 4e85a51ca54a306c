"""Wraps pixels as a camera would, for the demo, the tests and the benchmarks."""

from datetime import datetime
from typing import Any

import simplejpeg
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate

from daemon.dicom.parsing import dataset_of
from pipeline.arrays import Pixels


def code_item(value: str, scheme: str = "SCT", meaning: str = "Coded concept") -> Dataset:
    return dataset_of(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)


def wrap(
    pixels: Pixels,
    taken: datetime,
    sop_class: str = uid.OphthalmicPhotography8BitImageStorage,
    syntax: str = uid.ExplicitVRLittleEndian,
    **attributes: Any,
) -> Dataset:
    """RGB or grey pixels in a new study, uncompressed or as baseline JPEG. An attribute given as None is left out."""
    coloured = pixels.ndim == 3
    bits = 8 * pixels.itemsize
    day, time = f"{taken:%Y%m%d}", f"{taken:%H%M%S}"
    values: dict[str, Any] = {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": sop_class,
        **{f"{level}InstanceUID": uid.generate_uid(None) for level in ("Study", "Series", "SOP")},
        **dict.fromkeys(("StudyDate", "ContentDate"), day),
        **dict.fromkeys(("StudyTime", "ContentTime"), time),
        "AcquisitionDateTime": day + time,
        "PatientID": "P1",
        "PatientName": "Simulated^Patient",
        **dict.fromkeys(("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "ReferringPhysicianName"), ""),
        "Modality": "OP",
        "Manufacturer": "Simulated camera",
        "SeriesNumber": 1,
        "InstanceNumber": 1,
        "ImageType": ["ORIGINAL", "PRIMARY"],
        "ImageLaterality": "L",
        "AnatomicRegionSequence": [code_item("5665001", meaning="Retina")],
        "NumberOfFrames": 1,
        "Rows": pixels.shape[0],
        "Columns": pixels.shape[1],
        "SamplesPerPixel": 3 if coloured else 1,
        "PhotometricInterpretation": "RGB" if coloured else "MONOCHROME2",
        "PlanarConfiguration": 0 if coloured else None,
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": 0,
    }
    if syntax == uid.JPEGBaseline8Bit:
        stream = simplejpeg.encode_jpeg(
            pixels.reshape(*pixels.shape[:2], -1).copy(), 95, "RGB" if coloured else "GRAY", "422"
        )
        values |= {"PixelData": encapsulate([stream]), "LossyImageCompression": "01"}
        values |= {"PhotometricInterpretation": "YBR_FULL_422"} if coloured else {}
    else:
        values["PixelData"] = pixels.tobytes() + b"\x00" * (pixels.nbytes % 2)
    dataset = dataset_of(**{keyword: value for keyword, value in (values | attributes).items() if value is not None})
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.UID(syntax)
    if "PixelData" in dataset:
        element = dataset["PixelData"]
        element.is_undefined_length = uid.UID(syntax).is_compressed
        element.VR = "OB" if bits == 8 or element.is_undefined_length else "OW"
    return dataset

"""The two images that go with a report: the overlay as a Secondary Capture, and the masks as a Segmentation."""

import highdicom
import numpy as np
from highdicom import seg
from highdicom.color import CIELabColor
from PIL import ImageColor
from pydicom import uid
from pydicom.dataset import Dataset

from daemon.dicom.header import EQUIPMENT
from daemon.dicom.parsing import text
from daemon.measures import REGION_COLOURS, REGION_NAMES
from daemon.reports import codes, wording
from daemon.reports.source import Source, new_series, stand_in
from pipeline.arrays import Pixels
from pipeline.results import Lesions, Result
from pipeline.terms import Region

_OVERLAY_SERIES, _SEGMENTATION_SERIES = 9002, 9003
_TOKEN_SIDE = 8


def secondary_capture(source: Source, result: Result, overlay: Pixels) -> Dataset:
    image = highdicom.sc.SCImage(
        overlay,
        "RGB",
        8,
        "PATIENT",
        source.reference.study_uid,
        patient_orientation=("L", "F"),
        **new_series(_OVERLAY_SERIES, f"fundusd overlay, {wording.side(result).lower()}"),
    )
    image.ImageType = ["DERIVED", "SECONDARY"]
    image.ConversionType = "WSD"
    image.BurnedInAnnotation = "NO"  # it carries numbers, but nothing that identifies the patient
    origin = source.point_to(Dataset())
    origin.PurposeOfReferenceCodeSequence = [highdicom.sr.CodedConcept.from_code(codes.OVERLAY_SOURCE)]
    origin.SpatialLocationsPreserved = "NO"
    image.SourceImageSequence = [origin]
    _orient(image, result)
    if not result.eye:
        image.Laterality = ""
    return image


def segmentation(source: Source, result: Result, found: dict[Region, Lesions]) -> Dataset:
    """One binary frame for each class that was found, at the source's size.

    highdicom cannot segment an ophthalmic photo, and is slow on large masks. So it builds the object for a tiny
    Secondary Capture, and the true source and pixels are put in afterwards.
    """
    assert result.size
    token = stand_in(source.reference)
    token.SOPClassUID = uid.SecondaryCaptureImageStorage
    token.Rows = token.Columns = _TOKEN_SIDE
    masks = seg.Segmentation(
        [token],
        np.ones((1, _TOKEN_SIDE, _TOKEN_SIDE, len(found)), np.uint8),
        "BINARY",
        [_describe(source, number, region) for number, region in enumerate(found, 1)],
        device_serial_number=source.fingerprint,
        content_label="RETINA",
        content_description="Outlined by fundusd, not a certified medical device",
        coding_schemes=codes.schemes(),
        **new_series(_SEGMENTATION_SERIES, f"fundusd regions, {wording.side(result).lower()}"),
    )
    frames = np.stack([lesions.mask(result.size) for lesions in found.values()])
    packed = np.packbits(frames, bitorder="little").tobytes()
    masks.Columns, masks.Rows = result.size
    masks.PixelData = packed + b"\x00" * (len(packed) % 2)
    masks.SegmentsOverlap = "NO" if len(found) == 1 else "UNDEFINED"

    masks.ReferencedSeriesSequence[0].ReferencedInstanceSequence[
        0
    ].ReferencedSOPClassUID = source.reference.sop_class_uid
    derivations = [frame.DerivationImageSequence[0] for frame in masks.PerFrameFunctionalGroupsSequence]
    for holder in (masks, *derivations):
        source.point_to(holder.SourceImageSequence[0])
    if frame_of_reference := text(source.header, "FrameOfReferenceUID"):
        masks.FrameOfReferenceUID = frame_of_reference
        masks.PositionReferenceIndicator = ""
    if text(source.header, "LossyImageCompression") == "01":
        masks.LossyImageCompression = "01"
    _orient(masks, result)
    return masks


def _describe(source: Source, number: int, region: Region) -> seg.SegmentDescription:
    name = REGION_NAMES[region]
    return seg.SegmentDescription(
        number,
        name,
        codes.category(region),
        codes.REGIONS[region],
        "AUTOMATIC",
        highdicom.AlgorithmIdentificationSequence(EQUIPMENT, codes.ALGORITHM_FAMILY, source.algorithm_version),
        tracking_uid=source.tracking_uid(name),
        tracking_id=name,
        display_color=CIELabColor.from_rgb(*ImageColor.getrgb(REGION_COLOURS[region])),
    )


def _orient(image: Dataset, result: Result) -> None:
    image.PatientOrientation = ""
    if result.eye:
        image.ImageLaterality = result.eye.value

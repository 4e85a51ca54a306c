"""A photo's lesions as a Segmentation. highdicom cannot segment an ophthalmic photo."""

import math
from collections.abc import Iterable, Mapping

import cv2
import numpy as np
from PIL import ImageColor
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.tag import Tag

from daemon.dicom.header import EQUIPMENT
from daemon.dicom.nested import Item
from daemon.dicom.parsing import dataset_of, text
from daemon.measures import REGION_COLOURS, REGION_NAMES
from daemon.reports import codes, wording
from daemon.reports.instance import algorithm_version, new_instance, pointer
from daemon.reports.objects import ReportedPhoto, ReportKind, Version
from pipeline.results import Lesions
from pipeline.terms import Region

_FIRST_SERIES = 9100
# A photograph has no plane, but OHIF fails on a Segmentation without one. This one counts pixels.
_PLANE: Item = {
    "PixelMeasuresSequence": [{"PixelSpacing": (1, 1), "SliceThickness": 1}],
    "PlaneOrientationSequence": [{"ImageOrientationPatient": (1, 0, 0, 0, 1, 0)}],
}


def segmentation(
    photo: ReportedPhoto, found: Mapping[Region, Lesions], header: Dataset, version: Version
) -> tuple[Dataset, Item]:
    """One binary frame for each class that was found, at the source's size. The item holds its last elements."""
    size = photo.analysis.result.size
    assert size
    source, dimension = (
        pointer(photo.reference, photo.analysis.frame),
        {"DimensionOrganizationUID": uid.generate_uid(None)},
    )
    by_segment = {
        "DimensionIndexPointer": Tag("ReferencedSegmentNumber"),
        "FunctionalGroupPointer": Tag("SegmentIdentificationSequence"),
        "DimensionDescriptionLabel": "Referenced Segment Number",
    }
    masks = new_instance(
        ReportKind.SEGMENTATION,
        version,
        SOPClassUID=uid.SegmentationStorage,
        Modality="SEG",
        ImageType=["DERIVED", "PRIMARY"],
        SeriesInstanceUID=uid.generate_uid(None),
        SeriesNumber=_FIRST_SERIES + photo.number,
        SeriesDescription=wording.versioned(f"fundusd regions, {wording.photo_name(photo).lower()}", version),
        InstanceNumber=version.number,
        DeviceSerialNumber=photo.fingerprint,
        CodingSchemeIdentificationSequence=codes.schemes(),
        ReferencedSeriesSequence=[
            {"SeriesInstanceUID": photo.reference.series_uid, "ReferencedInstanceSequence": [pointer(photo.reference)]}
        ],
        SourceImageSequence=[source],
        PatientOrientation="",
        DimensionOrganizationSequence=[dimension],
        DimensionIndexSequence=[dimension | by_segment],
        LossyImageCompression="01" if text(header, "LossyImageCompression") == "01" else "00",
        NumberOfFrames=len(found),
        Columns=size[0],
        Rows=size[1],
        PhotometricInterpretation="MONOCHROME2",
        **dict.fromkeys(("SamplesPerPixel", "BitsAllocated", "BitsStored"), 1),
        **dict.fromkeys(("HighBit", "PixelRepresentation"), 0),
    )
    if frame_of_reference := text(header, "FrameOfReferenceUID"):
        masks.update(dataset_of(FrameOfReferenceUID=frame_of_reference, PositionReferenceIndicator=""))
    if photo.side:
        masks.ImageLaterality = photo.side
    return masks, {
        "SegmentationType": "BINARY",
        "SegmentSequence": [_describe(photo, number, region) for number, region in enumerate(found, 1)],
        "SegmentsOverlap": "NO" if len(found) == 1 else "UNDEFINED",
        "ContentLabel": "RETINA",
        "ContentDescription": "Outlined by fundusd, not a certified medical device",
        "PresentationLUTShape": "IDENTITY",
        "SharedFunctionalGroupsSequence": [_PLANE],
        "PerFrameFunctionalGroupsSequence": [_frame(source, number) for number, _ in enumerate(found, 1)],
        "PixelData": _packed(found.values(), size),
    }


def _packed(classes: Iterable[Lesions], size: tuple[int, int]) -> bytes:
    """Frames are not padded, so one may begin within a byte. Where none does, they need not be copied together."""
    frames = (lesions.mask(size) for lesions in classes)
    pieces = [np.stack(list(frames))] if math.prod(size) % 8 else frames
    return b"".join(np.packbits(each, bitorder="little").tobytes() for each in pieces)


def _frame(source: Item, number: int) -> Item:
    use = {"PurposeOfReferenceCodeSequence": codes.sequence(codes.PROCESSED_IMAGE), "SpatialLocationsPreserved": "YES"}
    return {
        "DerivationImageSequence": [
            {"SourceImageSequence": [source | use], "DerivationCodeSequence": codes.sequence(codes.SEGMENTATION)}
        ],
        "FrameContentSequence": [{"DimensionIndexValues": number}],
        "PlanePositionSequence": [{"ImagePositionPatient": (0, 0, 0)}],
        "SegmentIdentificationSequence": [{"ReferencedSegmentNumber": number}],
    }


def _describe(photo: ReportedPhoto, number: int, region: Region) -> Item:
    name = REGION_NAMES[region]
    algorithm = {
        "AlgorithmFamilyCodeSequence": codes.sequence(codes.ALGORITHM_FAMILY),
        "AlgorithmName": EQUIPMENT,
        "AlgorithmVersion": algorithm_version([photo]),
    }
    return {
        "SegmentNumber": number,
        "SegmentLabel": name,
        "SegmentedPropertyCategoryCodeSequence": codes.sequence(codes.category(region)),
        "SegmentedPropertyTypeCodeSequence": codes.sequence(codes.REGIONS[region]),
        "SegmentAlgorithmType": "AUTOMATIC",
        "SegmentAlgorithmName": EQUIPMENT,
        "SegmentationAlgorithmIdentificationSequence": [algorithm],
        "RecommendedDisplayCIELabValue": _lab(REGION_COLOURS[region]),
        "TrackingID": name,
        "TrackingUID": photo.tracking_uid(name),
    }


def _lab(colour: str) -> tuple[int, ...]:
    """Scaled from 8 bits to DICOM's 16."""
    lab = cv2.cvtColor(np.array([[ImageColor.getrgb(colour)]], np.uint8), cv2.COLOR_RGB2Lab)
    return tuple(257 * int(each) for each in lab.ravel())

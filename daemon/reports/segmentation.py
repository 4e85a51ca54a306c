"""A photo's lesions as a Segmentation."""

from collections.abc import Mapping

import highdicom
import numpy as np
from highdicom import seg
from highdicom.color import CIELabColor
from PIL import ImageColor
from pydicom import uid
from pydicom.dataset import Dataset

from daemon.dicom.header import EQUIPMENT
from daemon.dicom.parsing import dataset_of, text
from daemon.measures import REGION_COLOURS, REGION_NAMES
from daemon.reports import codes, wording
from daemon.reports.instance import RELEASE, algorithm_version, pointer
from daemon.reports.objects import Reference, ReportedPhoto, Version
from pipeline.results import Lesions
from pipeline.terms import Region

_FIRST_SERIES = 9100
_TOKEN_SIDE = 8
_EMPTY = ("PatientID", "PatientBirthDate", "PatientSex", "StudyID", "StudyDate", "StudyTime", "AccessionNumber")


def segmentation(photo: ReportedPhoto, found: Mapping[Region, Lesions], header: Dataset, version: Version) -> Dataset:
    """One binary frame for each class that was found, at the source's size.

    highdicom cannot segment an ophthalmic photo, and is slow on large masks. So it builds the object for a tiny
    Secondary Capture, and the true source and pixels are put in afterwards.
    """
    size = photo.analysis.result.size
    assert size
    masks = seg.Segmentation(
        [_token(photo.reference)],
        np.ones((1, _TOKEN_SIDE, _TOKEN_SIDE, len(found)), np.uint8),
        "BINARY",
        [_describe(photo, number, region) for number, region in enumerate(found, 1)],
        series_instance_uid=uid.generate_uid(None),
        series_number=_FIRST_SERIES + photo.number,
        series_description=wording.versioned(f"fundusd regions, {wording.photo_name(photo).lower()}", version),
        sop_instance_uid=uid.generate_uid(None),
        instance_number=version.number,
        manufacturer=EQUIPMENT,
        manufacturer_model_name=EQUIPMENT,
        software_versions=RELEASE,
        device_serial_number=photo.fingerprint,
        content_label="RETINA",
        content_description="Outlined by fundusd, not a certified medical device",
        transfer_syntax_uid=uid.ExplicitVRLittleEndian,
    )
    masks.CodingSchemeIdentificationSequence = codes.schemes()
    packed = np.packbits([lesions.mask(size) for lesions in found.values()], bitorder="little").tobytes()
    masks.Columns, masks.Rows = size
    masks.PixelData = packed + bytes(len(packed) % 2)
    masks.SegmentsOverlap = "NO" if len(found) == 1 else "UNDEFINED"
    _refer(masks, photo)
    _place(masks, header)
    if text(header, "LossyImageCompression") == "01":
        masks.LossyImageCompression = "01"
    if photo.side:
        masks.ImageLaterality = photo.side
    return masks


def _token(reference: Reference) -> Dataset:
    """A real header would make highdicom raise, or warn with the patient's name."""
    return dataset_of(
        **dict.fromkeys(_EMPTY, ""),
        PatientName=None,
        ReferringPhysicianName=None,
        StudyInstanceUID=reference.study_uid,
        SeriesInstanceUID=reference.series_uid,
        SOPClassUID=uid.SecondaryCaptureImageStorage,
        SOPInstanceUID=reference.sop_instance_uid,
        Rows=_TOKEN_SIDE,
        Columns=_TOKEN_SIDE,
    )


def _refer(masks: Dataset, photo: ReportedPhoto) -> None:
    masks.ReferencedSeriesSequence[0].ReferencedInstanceSequence = [pointer(photo.reference)]
    derivations = [frame.DerivationImageSequence[0] for frame in masks.PerFrameFunctionalGroupsSequence]
    for holder in (masks, *derivations):
        holder.SourceImageSequence[0].update(pointer(photo.reference, photo.analysis.frame))


def _place(masks: Dataset, header: Dataset) -> None:
    """A photograph has no plane, but OHIF fails on a Segmentation without one. This one counts pixels."""
    masks.PatientOrientation = ""
    shared = masks.SharedFunctionalGroupsSequence[0]
    shared.PixelMeasuresSequence = [dataset_of(PixelSpacing=[1, 1], SliceThickness=1)]
    shared.PlaneOrientationSequence = [dataset_of(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])]
    for frame in masks.PerFrameFunctionalGroupsSequence:
        frame.PlanePositionSequence = [dataset_of(ImagePositionPatient=[0, 0, 0])]
    if frame_of_reference := text(header, "FrameOfReferenceUID"):
        masks.FrameOfReferenceUID = frame_of_reference
        masks.PositionReferenceIndicator = ""


def _describe(photo: ReportedPhoto, number: int, region: Region) -> seg.SegmentDescription:
    name = REGION_NAMES[region]
    return seg.SegmentDescription(
        number,
        name,
        codes.category(region),
        codes.REGIONS[region],
        "AUTOMATIC",
        highdicom.AlgorithmIdentificationSequence(EQUIPMENT, codes.ALGORITHM_FAMILY, algorithm_version([photo])),
        tracking_uid=photo.tracking_uid(name),
        tracking_id=name,
        display_color=CIELabColor.from_rgb(*ImageColor.getrgb(REGION_COLOURS[region])),
    )

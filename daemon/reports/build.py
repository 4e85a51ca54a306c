"""Builds and encodes the objects of one order."""

from datetime import UTC, datetime, tzinfo

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset

from daemon.analysis.decoding.files import preview
from daemon.analysis.result import Analysis
from daemon.dicom.nested import Item, encode_item, is_ascii
from daemon.dicom.parsing import dataset_of, encode
from daemon.reports import codes, wording
from daemon.reports.addressees import load_header
from daemon.reports.compression import set_compressed_pixels
from daemon.reports.instance import address, new_instance, pointer, stamp
from daemon.reports.objects import (
    Addressee,
    EncodedObject,
    Order,
    Reference,
    ReportedPhoto,
    ReportKind,
    StudyReport,
    Version,
)
from daemon.reports.overlay import render_notice, render_overlay
from daemon.reports.pdf import render_pdf
from daemon.reports.segmentation import segmentation
from daemon.reports.sr import structured_report
from pipeline.results import Lesions, Result, Retinopathy
from pipeline.terms import Region, Status

_MOST_VERSIONS = 100


def build_objects(order: Order, zone: tzinfo) -> list[EncodedObject]:
    """Those of its kinds that apply, under new UIDs."""
    header = load_header(order.report.header_file)
    encoded = []
    for kind in order.kinds:
        dataset, tail = _build(kind, order.report, order.version, header, zone)
        if dataset is None:
            continue
        address(dataset, order.report, header, needs_unicode=not is_ascii(tail))
        own_series = kind is ReportKind.SEGMENTATION
        stamp(dataset, None if own_series else order.version.series_began_at, header, zone)
        uids = (dataset.StudyInstanceUID, dataset.SeriesInstanceUID, dataset.SOPClassUID, dataset.SOPInstanceUID)
        syntax = str(dataset.file_meta.TransferSyntaxUID)
        encoded.append(EncodedObject(kind, Reference(*map(str, uids)), syntax, encode(dataset) + encode_item(tail)))
    return encoded


def warm_up() -> None:
    """Fonts are loaded on first use, which would delay the first patient's report."""
    dot = Lesions((np.zeros((1, 2), np.int32),), 1, 1, 1 / 64)
    result = Result(Status.MEASURED, size=(8, 8), retinopathy=Retinopathy(None, None, {Region.FAZ: dot}))
    analysis = Analysis(result, preview(np.zeros((8, 8, 3), np.uint8)))
    photo = ReportedPhoto(0, 1, Reference("1.2", "1.3", uid.SecondaryCaptureImageStorage, "1.4"), None, "0", analysis)
    report = StudyReport("1.2", "", Addressee(), None, photos=[photo])
    build_objects(Order(tuple(ReportKind), report, Version(1, "", datetime.now(UTC))), UTC)


def _build(
    kind: ReportKind, report: StudyReport, version: Version, header: Dataset, zone: tzinfo
) -> tuple[Dataset | None, Item]:
    """A data set, and any elements that follow its last."""
    if kind is ReportKind.SR:
        return structured_report(report, version, zone)
    if kind is ReportKind.PDF:
        return _encapsulated_pdf(report, version, zone), {}
    if kind is ReportKind.OVERLAY:
        return _overlay(report, version), {}
    for photo in report.photos:
        if found := wording.found_regions(photo.analysis.result):
            own_header = header if photo.file == report.header_file else load_header(photo.file)
            return segmentation(photo, found, own_header, version)
    return None, {}


def _encapsulated_pdf(report: StudyReport, version: Version, zone: tzinfo) -> Dataset:
    pdf = render_pdf(report, version, zone)
    document = new_instance(
        ReportKind.PDF,
        version,
        SOPClassUID=uid.EncapsulatedPDFStorage,
        Modality="DOC",
        SeriesDescription=wording.versioned("fundusd summary (PDF)", version),
        InstanceNumber=version.number,
        ConversionType="WSD",
        AcquisitionDateTime="",
        BurnedInAnnotation="YES",
        DocumentTitle=wording.versioned(wording.TITLE, version),
        ConceptNameCodeSequence=codes.sequence(codes.PLAIN_REPORT),
        VerificationFlag="VERIFIED" if wording.verifiers(report) else "UNVERIFIED",
        MIMETypeOfEncapsulatedDocument="application/pdf",
        EncapsulatedDocument=pdf + bytes(len(pdf) % 2),
        EncapsulatedDocumentLength=len(pdf),
    )
    if report.photos:
        document.SourceInstanceSequence = [dataset_of(**pointer(photo.reference)) for photo in report.photos]
    return document


def _overlay(report: StudyReport, version: Version) -> Dataset:
    """A Secondary Capture. All of a study's share one series, in which a photo's versions stand together."""
    subject = (report.photos or report.removed)[0]
    news = [sentence] if (sentence := wording.replaces(version, "overlay of this photo") or version.reason) else []
    image = new_instance(
        ReportKind.OVERLAY,
        version,
        SOPClassUID=uid.SecondaryCaptureImageStorage,
        Modality="OT",
        SeriesDescription="fundusd overlays",
        InstanceNumber=subject.number * _MOST_VERSIONS + version.number,
        ImageType=["DERIVED", "SECONDARY"],
        ConversionType="WSD",
        BurnedInAnnotation="NO",  # it carries numbers, but nothing that identifies the patient
        PatientOrientation="",
    )
    name = f"Photo {subject.number}, withdrawn"
    if isinstance(subject, ReportedPhoto):
        name, analysis = wording.photo_title(subject), subject.analysis
        if subject.is_drawn:
            pixels = render_overlay(analysis, subject, news)
        else:
            pixels = render_notice("Not measured", [f"{name}.", analysis.result.reason or "", *news])
        origin = dataset_of(
            **pointer(subject.reference, analysis.frame),
            PurposeOfReferenceCodeSequence=codes.sequence(codes.PROCESSED_IMAGE),
            SpatialLocationsPreserved="NO",
        )
        image.SourceImageSequence = [origin]
        if subject.side:
            image.ImageLaterality = subject.side
    else:
        pixels = render_notice("Withdrawn", [wording.removal(subject), *news])
    if "ImageLaterality" not in image:
        image.Laterality = ""
    image.ImageComments = image.DerivationDescription = wording.versioned(name, version)
    set_compressed_pixels(image, pixels)
    return image

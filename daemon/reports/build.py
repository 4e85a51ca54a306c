"""Decides which objects a result gets, and encodes them."""

from collections.abc import Collection

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from daemon.analysis.decoding.files import preview
from daemon.analysis.result import Analysis
from daemon.dicom.header import skip_reason
from daemon.dicom.parsing import DicomFile, encode, parse_front, readable
from daemon.exceptions import BadFile
from daemon.reports.images import secondary_capture, segmentation
from daemon.reports.objects import ChangeStatement, EncodedObject, Reference, ReportKind
from daemon.reports.overlay import render_overlay
from daemon.reports.source import Source
from daemon.reports.sr import structured_report
from pipeline.results import Lesions, Result, Retinopathy
from pipeline.terms import Kind, Region, Status


def build_reports(
    source: bytes,
    analysis: Analysis,
    fingerprint: str,
    comparison: ChangeStatement | None = None,
    predecessor: Reference | None = None,
    kinds: Collection[ReportKind] = tuple(ReportKind),
) -> list[EncodedObject]:
    """The objects that apply, the SR first, under new UIDs. `source` need not reach as far as its pixels.

    What is no picture of a retina gets none, unless there is a `predecessor` SR to correct; nor does a file that
    names no study.
    """
    try:
        with readable():
            file = parse_front(source)
            image = Source.of(file, analysis.frame, fingerprint)
            if skip_reason(file) or not (predecessor or _is_reported(image, analysis.result)):
                return []
    except BadFile:
        return []
    return _build(image, analysis, comparison if analysis.result.openness else None, predecessor, kinds)


def warm_up() -> None:
    """highdicom loads its tables on first use, which would delay the first patient's report by half a second."""
    header = Dataset()
    header.SOPClassUID = uid.SecondaryCaptureImageStorage
    header.StudyInstanceUID = header.SOPInstanceUID = uid.generate_uid(None)
    file = DicomFile(header, FileMetaDataset(), uid.ExplicitVRLittleEndian, memoryview(b""))
    dot = Lesions((np.zeros((1, 2), np.int32),), 1, 1, 1 / 64)
    result = Result(Status.MEASURED, size=(8, 8), retinopathy=Retinopathy(None, None, {Region.FAZ: dot}))
    analysis = Analysis(result, preview(np.zeros((8, 8, 3), np.uint8)))
    _build(Source.of(file, None, "0"), analysis, None, None, tuple(ReportKind))


def _is_reported(source: Source, result: Result) -> bool:
    if not (source.reference.study_uid and source.reference.sop_instance_uid):
        return False
    if result.status is Status.UNSUPPORTED:  # an infrared retina is told why it has no angle; a stray picture is not
        mode = source.stated_mode
        return source.is_of_retina and mode is not None and mode.kind is Kind.OTHER
    return result.status is not Status.FAILED or source.is_of_retina


def _build(
    source: Source,
    analysis: Analysis,
    comparison: ChangeStatement | None,
    predecessor: Reference | None,
    kinds: Collection[ReportKind],
) -> list[EncodedObject]:
    result = analysis.result
    regions = result.retinopathy.regions if result.retinopathy else {}
    found = {region: lesions for region, lesions in regions.items() if lesions.area_px}
    objects = {}
    if ReportKind.SR in kinds:
        objects[ReportKind.SR] = structured_report(source, analysis, comparison, predecessor)
    if ReportKind.OVERLAY in kinds and analysis.preview and result.status in (Status.MEASURED, Status.UNGRADABLE):
        objects[ReportKind.OVERLAY] = secondary_capture(source, result, render_overlay(analysis, comparison))
    if ReportKind.SEGMENTATION in kinds and found:
        objects[ReportKind.SEGMENTATION] = segmentation(source, result, found)
    return [_encode(source, kind, dataset) for kind, dataset in objects.items()]


def _encode(source: Source, kind: ReportKind, dataset: Dataset) -> EncodedObject:
    source.adopt(dataset)
    uids = (dataset.StudyInstanceUID, dataset.SeriesInstanceUID, dataset.SOPClassUID, dataset.SOPInstanceUID)
    return EncodedObject(kind, Reference(*map(str, uids)), str(dataset.file_meta.TransferSyntaxUID), encode(dataset))

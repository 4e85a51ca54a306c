"""The study's structured report: a TID 1500 measurement report in a Comprehensive SR, with the verdicts first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from types import SimpleNamespace

from pydicom import uid
from pydicom.dataset import Dataset

from daemon import measures
from daemon.dicom.header import EQUIPMENT
from daemon.dicom.nested import Item
from daemon.dicom.parsing import dataset_of
from daemon.reports import codes, sr_photos, wording
from daemon.reports.codes import private
from daemon.reports.instance import algorithm_version, new_instance, pointer
from daemon.reports.objects import EyeReport, Reference, ReportKind, StudyReport, Version, derived_uid
from daemon.reports.sr_items import (
    CONTEXT,
    MODIFIES,
    answers,
    coded,
    container,
    day,
    image,
    item,
    numbers,
    site,
    with_template,
    words,
)
from pipeline.terms import Eye

_LONGEST_NAME = 64


def structured_report(report: StudyReport, version: Version, zone: tzinfo) -> tuple[Dataset, Item]:
    """The document without its Content Sequence, and that, which is its last element."""
    document = new_instance(
        ReportKind.SR,
        version,
        SOPClassUID=uid.ComprehensiveSRStorage,
        Modality="SR",
        SeriesDescription=wording.versioned("fundusd report", version),
        InstanceNumber=version.number,
        CompletionFlag="COMPLETE",
        CodingSchemeIdentificationSequence=codes.schemes(),
        ReferencedPerformedProcedureStepSequence=[],
        PerformedProcedureCodeSequence=[],
    )
    root = _root(report, version)
    content = {"ContentSequence": root.pop("ContentSequence")}
    del root["RelationshipType"]
    document.update(dataset_of(**root))
    _verify(document, report, zone)
    cited = {
        "CurrentRequestedProcedureEvidenceSequence": [photo.reference for photo in report.photos],
        "PertinentOtherEvidenceSequence": [eye.prior_image for eye in report.eyes if eye.prior_image],
        "PredecessorDocumentsSequence": list(version.predecessors),
    }
    document.update(dataset_of(**{keyword: _by_study(each) for keyword, each in cited.items() if each}))
    return document, content


def _root(report: StudyReport, version: Version) -> Item:
    sentences = [words(codes.COMMENT, sentence) for sentence in wording.summary(report, version)]
    undecoded = [sr_photos.image_group(photo) for photo in report.photos if not photo.analysis.result.size]
    content = [
        coded(codes.LANGUAGE, codes.ENGLISH, MODIFIES),
        coded(codes.OBSERVER_TYPE, codes.DEVICE, CONTEXT),
        item("UIDREF", codes.DEVICE_UID, CONTEXT, UID=derived_uid("observer")),
        words(codes.DEVICE_NAME, EQUIPMENT, CONTEXT),
        coded(codes.PROCEDURE_REPORTED, codes.PROCEDURE, MODIFIES),
        container(codes.SUMMARY, [*sentences, *map(_verdict, report.eyes), *undecoded]),
    ]
    groups = [group for photo in report.photos if photo.analysis.result.size for group in sr_photos.groups(photo)]
    if not groups:  # OHIF shows any other report as text, and a measurement report without measurements as black
        return container(codes.PLAIN_REPORT, content)
    algorithm = [
        words(codes.ALGORITHM_NAME, EQUIPMENT, MODIFIES),
        words(codes.ALGORITHM_VERSION, algorithm_version(report.photos), MODIFIES),
    ]
    content.append(container(codes.MEASUREMENTS, [*algorithm, *groups]))
    content.append(container(private("definitions", "Definitions"), _definitions(content)))
    return with_template(container(codes.MEASUREMENT_REPORT, content), "1500")


def _verdict(eye: EyeReport) -> Item:
    visit = eye.visit
    name = private("right_eye" if eye.side == Eye.RIGHT else "left_eye", measures.EYE_NAMES[Eye(eye.side)])
    content = [site(eye.side), *sr_photos.findings(visit, visit), *_change(eye)]
    content += answers(visit, progressed=private("progressed", "More new lesions than repeat photos show"))
    for region, extent in visit.regions.items():
        if extent.new_count or extent.gone_count:
            content.append(container(codes.REGIONS[region], numbers(measures.LESION_CHANGES, extent)))
    if visit.graded_by:
        content.append(words(private("graded_by", "Graded by"), visit.graded_by))
    if visit.verified_by:
        content.append(words(private("verified_by", "Verified by"), visit.verified_by))
    return container(name, content)


def _change(eye: EyeReport) -> Iterator[Item]:
    visit = eye.visit
    baseline, previous = (eye.earlier[0], eye.earlier[-1]) if eye.earlier else (None, None)
    low, high = visit.slope_interval or (None, None)
    values = SimpleNamespace(
        visit_angle_deg=visit.angle_deg,
        previous_deg=previous and previous.angle_deg,
        change_deg=previous and visit.change_from_previous_deg,
        baseline_deg=baseline and baseline.angle_deg,
        total_change_deg=baseline and visit.change_deg,
        slope=visit.slope_deg_per_year,
        slope_low=low,
        slope_high=high,
        threshold_deg=visit.threshold_deg,
    )
    yield coded(private("change", "Change"), private(visit.change.value, wording.CHANGES[visit.change]))
    if visit.reason:
        yield words(private("reason", "Reason"), visit.reason)
    yield from numbers([measures.VISIT_ANGLE, *measures.CHANGE_MEASURES], values)
    for name, earlier in (("previous", previous), ("baseline", baseline)):
        if earlier and earlier.date:
            yield day(private(f"{name}_date", f"Date of {name} visit"), earlier.date)
    if eye.prior_image:
        yield image(private("prior_image", "Prior image"), eye.prior_image)


def _definitions(content: Iterable[Item]) -> Iterator[Item]:
    """Once each, at the end: OHIF drops a number that carries its own."""
    used = set(_measure_codes(content))
    name = private("definition", "Definition")
    yield words(name, measures.UNIT_D)
    yield from (words(name, f"{each.name}: {each.definition}") for each in measures.REPORTED if each.code in used)


def _measure_codes(content: Iterable[Item]) -> Iterator[str]:
    for each in content:
        if each["ValueType"] == "NUM":
            yield each["ConceptNameCodeSequence"][0]["CodeValue"]
        elif each["ValueType"] == "CONTAINER":
            yield from _measure_codes(each["ContentSequence"])


def _verify(document: Dataset, report: StudyReport, zone: tzinfo) -> None:
    verified = wording.verifiers(report)
    document.VerificationFlag = "VERIFIED" if verified else "UNVERIFIED"
    document.PreliminaryFlag = "FINAL" if verified else "PRELIMINARY"
    if verified:
        document.VerifyingObserverSequence = [
            dataset_of(
                VerifyingObserverName=name.replace("\\", "/")[:_LONGEST_NAME],  # a backslash parts values
                VerifyingOrganization=f"Reviewers in {EQUIPMENT}",
                VerificationDateTime=f"{moment.astimezone(zone):%Y%m%d%H%M%S%z}",
                VerifyingObserverIdentificationCodeSequence=[],
            )
            for name, moment in verified.items()
        ]


def _by_study(references: Iterable[Reference]) -> list[Dataset]:
    studies: dict[str, dict[str, list[Item]]] = defaultdict(lambda: defaultdict(list))
    for reference in dict.fromkeys(references):
        studies[reference.study_uid][reference.series_uid].append(pointer(reference))
    return [
        dataset_of(
            StudyInstanceUID=study_uid,
            ReferencedSeriesSequence=[
                dataset_of(SeriesInstanceUID=series_uid, ReferencedSOPSequence=instances)
                for series_uid, instances in series.items()
            ],
        )
        for study_uid, series in studies.items()
    ]

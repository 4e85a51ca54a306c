"""The structured report: a TID 1500 measurement report in a Comprehensive SR."""

from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np
from highdicom import sr
from pydicom.dataset import Dataset

from daemon import measures
from daemon.analysis.result import Analysis
from daemon.dicom.header import EQUIPMENT
from daemon.reports import codes, wording
from daemon.reports.codes import private
from daemon.reports.objects import ChangeStatement, Reference
from daemon.reports.source import Source, derived_uid, new_series, stand_in
from daemon.reports.sr_items import coded, group, number, numbers, place, words
from pipeline.results import Result
from pipeline.terms import Status

_SERIES_NUMBER = 9001


def structured_report(
    source: Source, analysis: Analysis, comparison: ChangeStatement | None, predecessor: Reference | None
) -> Dataset:
    result = analysis.result
    device = sr.DeviceObserverIdentifyingAttributes(derived_uid("observer"), EQUIPMENT)
    root = sr.MeasurementReport(
        sr.ObservationContext(
            observer_device_context=sr.ObserverContext(sr.CodedConcept.from_code(codes.DEVICE), device)
        ),
        codes.PROCEDURE,
        [group(source, result.eye, "Image", _about_image(source, analysis))],
    )[0]
    evidence = [source.reference, *([comparison.prior_image] if comparison and comparison.prior_image else [])]
    report = sr.ComprehensiveSR(
        [stand_in(reference) for reference in evidence],
        root,
        is_complete=True,
        previous_versions=[stand_in(predecessor)] if predecessor else None,
        coding_schemes=codes.schemes(),
        **new_series(_SERIES_NUMBER, f"fundusd report, {wording.side(result).lower()}"),
    )
    # The findings go in afterwards, because the constructor copies and parses again all that it is given.
    groups = report.ContentSequence[-1]
    findings = [each[0] for each in _findings(source, result, comparison)]
    algorithm = sr.AlgorithmIdentification(EQUIPMENT, source.algorithm_version)
    groups.ContentSequence = [*algorithm, *findings, *groups.ContentSequence]
    notes = sr.ContainerContentItem(codes.EVALUATIONS, relationship_type="CONTAINS")
    notes.ContentSequence = sr.ContentSequence(
        [words(codes.COMMENT, note) for note in _notes(result, comparison, predecessor)]
    )
    report.ContentSequence.append(notes)
    return report


def _findings(
    source: Source, result: Result, comparison: ChangeStatement | None
) -> Iterator[sr.MeasurementsAndQualitativeEvaluations]:
    if result.openness:
        yield group(source, result.eye, codes.ARCADE.meaning, _arcade(source, result), codes.ARCADE)
    if comparison:
        yield group(source, result.eye, "Comparison with earlier visits", _change(comparison), codes.ARCADE)
    if retinopathy := result.retinopathy:
        if retinopathy.suspected is not None:
            prompt = coded(private("suspected", "Prompt for review"), codes.YES_NO[bool(retinopathy.suspected)])
            yield group(source, result.eye, "Retinopathy", [*numbers([measures.SCORE], retinopathy), prompt])
        for region, lesions in retinopathy.regions.items():
            content = numbers(measures.LESION_MEASURES if lesions.count else measures.LESION_MEASURES[:2], lesions)
            yield group(source, result.eye, measures.REGION_NAMES[region], content, codes.REGIONS[region])


def _arcade(source: Source, result: Result) -> Iterator[sr.ContentItem]:
    arcade, disc, fovea = result.arcade, result.disc, result.fovea
    assert result.openness and result.size and arcade and disc is not None and fovea is not None
    shapes = {
        codes.SUPERIOR_VEIN: arcade.superior,
        codes.INFERIOR_VEIN: arcade.inferior,
        codes.ANGLE: np.array([arcade.superior_crossing, disc, arcade.inferior_crossing]),
        codes.DISC: disc,
        codes.FOVEA: fovea,
    }
    places = [place(source, result.size, name, points) for name, points in shapes.items()]
    yield number(measures.ANGLE, result.openness.angle_deg, places)
    yield from numbers(measures.OPENNESS[1:], result.openness)
    yield coded(private("fovea_estimated", "Fovea estimated"), codes.YES_NO[bool(result.fovea_estimated)])
    yield words(codes.COMMENT, measures.UNIT_D)


def _change(comparison: ChangeStatement) -> Iterator[sr.ContentItem]:
    low, high = comparison.slope_interval or (None, None)
    values = SimpleNamespace(
        previous_deg=comparison.previous_angle_deg,
        change_deg=comparison.change_from_previous_deg,
        baseline_deg=comparison.baseline_angle_deg,
        total_change_deg=comparison.change_from_baseline_deg,
        slope=comparison.slope_deg_per_year,
        slope_low=low,
        slope_high=high,
        threshold_deg=comparison.threshold_deg,
    )
    yield from numbers(measures.CHANGE_MEASURES, values)
    yield coded(private("change", "Change"), private(str(comparison.change), wording.CHANGES[comparison.change]))
    if comparison.reason:
        yield words(private("reason", "Reason"), comparison.reason)
    for visit, day in (("previous", comparison.previous_date), ("baseline", comparison.baseline_date)):
        if day:
            yield sr.DateContentItem(private(f"{visit}_date", f"Date of {visit} visit"), day, "CONTAINS")
    if prior := comparison.prior_image:
        name = private("prior_image", "Prior image")
        yield sr.ImageContentItem(name, prior.sop_class_uid, prior.sop_instance_uid, relationship_type="CONTAINS")


def _about_image(source: Source, analysis: Analysis) -> Iterator[sr.ContentItem]:
    result = analysis.result
    yield coded(private("status", "Status"), private(result.status.value, result.status.capitalize()))
    if result.kind:
        yield coded(private("kind", "Kind of picture"), private(result.kind.value, measures.KIND_NAMES[result.kind]))
    if result.status is Status.FAILED:
        yield coded(codes.QUALITY, codes.UNUSABLE)
    if result.reason:
        yield words(private("reason", "Reason"), result.reason)
    if analysis.frame:
        yield words(private("frame", "Frame analysed"), f"Frame {analysis.frame} of {source.frames}")


def _notes(result: Result, comparison: ChangeStatement | None, predecessor: Reference | None) -> Iterator[str]:
    """The report in a few sentences, for a viewer that shows little else."""
    if predecessor:
        yield "This report replaces an earlier one on the same image."
    if result.openness:
        yield f"{wording.side(result)}: the arcade angle is {measures.ANGLE.format(result.openness.angle_deg)}."
    yield from wording.caveats(result)
    if comparison:
        yield f"{wording.CHANGES[comparison.change]}. {wording.explain(comparison)}".strip()
    if result.retinopathy and result.retinopathy.suspected is not None:
        yield measures.review_prompt(result.retinopathy.suspected)
    yield measures.DISCLAIMER

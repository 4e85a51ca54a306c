"""The content items of which the SR is made."""

import math
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
from highdicom import sr
from pydicom.sr.coding import Code

from daemon.measures import Measure
from daemon.reports import codes
from daemon.reports.source import Source
from pipeline.arrays import Points
from pipeline.terms import Eye

_MOST_POINTS = 400  # a fraction of a pixel from the whole trace; past 8,191 the element's length overflows
_SPELLED_OUT = str.maketrans({"°": " deg", "×": "x", "–": "-", "—": "-", "−": "-", "’": "'", "±": "+/-"})


def words(name: Code, sentence: str, relationship: str = "CONTAINS") -> sr.TextContentItem:
    """In ASCII, which every character set of a source holds."""
    plain = unicodedata.normalize("NFKD", sentence.translate(_SPELLED_OUT)).encode("ascii", "ignore").decode()
    return sr.TextContentItem(name, plain, relationship)


def coded(name: Code, value: Code) -> sr.CodeContentItem:
    return sr.CodeContentItem(name, value, "CONTAINS")


def number(measure: Measure, value: float, evidence: Sequence[sr.ContentItem] = ()) -> sr.NumContentItem:
    """A measurement (TID 300) with its definition."""
    rounded = round(float(value), measure.digits + 1) if measure.digits else round(value)
    item = sr.NumContentItem(codes.of_measure(measure), rounded, codes.UNITS[measure.unit], None, "CONTAINS")
    item.ContentSequence = sr.ContentSequence(
        [words(codes.DEFINITION, measure.definition, "HAS CONCEPT MOD"), *evidence]
    )
    return item


def numbers(measures: Iterable[Measure], record: object) -> list[sr.ContentItem]:
    """Those of a record's measures that have a value."""
    values = ((measure, getattr(record, measure.key)) for measure in measures)
    return [number(measure, value) for measure, value in values if value is not None and math.isfinite(value)]


def place(source: Source, size: tuple[int, int], name: Code, points: Points) -> sr.ContentItem:
    """A point or a polyline. DICOM counts from the first pixel's corner, and allows nothing outside the image."""
    points = np.atleast_2d(points)
    kept = np.linspace(0, len(points) - 1, min(len(points), _MOST_POINTS)).round().astype(int)
    reference = source.reference
    image = sr.SourceImageForRegion(reference.sop_class_uid, reference.sop_instance_uid, _frames(source))
    shape = "POINT" if len(points) == 1 else "POLYLINE"
    return sr.CoordinatesForMeasurement(shape, np.clip(points[kept] + 0.5, 0, size), image, purpose=name)


def group(
    source: Source, eye: Eye | None, name: str, content: Iterable[sr.ContentItem], finding: Code | None = None
) -> sr.MeasurementsAndQualitativeEvaluations:
    """A measurement group (TID 1501) about this eye, on the source image."""
    reference = source.reference
    result = sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(source.tracking_uid(name), name),
        finding_type=finding,
        finding_sites=[sr.FindingSite(codes.EYE, codes.SIDES[eye] if eye else None)],
    )
    image = sr.SourceImageForMeasurementGroup(reference.sop_class_uid, reference.sop_instance_uid, _frames(source))
    result[0].ContentSequence.extend([*content, image])
    return result


def _frames(source: Source) -> list[int] | None:
    return [source.frame] if source.frame else None

"""The content items of which the SR is made."""

import math
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

import numpy as np
from pydicom.sr.coding import Code
from pydicom.valuerep import format_number_as_ds

from daemon.dicom.nested import Item
from daemon.measures import Measure
from daemon.reports import codes
from daemon.reports.instance import pointer
from daemon.reports.objects import Reference, ReportedPhoto
from pipeline.arrays import Points
from pipeline.terms import Eye

MODIFIES, CONTEXT = "HAS CONCEPT MOD", "HAS OBS CONTEXT"
_MOST_POINTS = {"POINT": 1, "POLYLINE": 400, "MULTIPOINT": 8000}  # past 8,191 the element's length overflows
_SPELLED_OUT = str.maketrans(
    {"°": " deg", "×": "x", "–": "-", "—": "-", "−": "-", "’": "'", "±": "+/-", "²": "2", "\xa0": " "}
)


def item(value_type: str, name: Code, relationship: str = "CONTAINS", **attributes: Any) -> Item:
    return {
        "RelationshipType": relationship,
        "ValueType": value_type,
        "ConceptNameCodeSequence": codes.sequence(name),
        **attributes,
    }


def container(name: Code, content: Iterable[Item]) -> Item:
    """SEPARATE, or DCMTK and Weasis run the items together and print the numbers without their names."""
    return item("CONTAINER", name, ContinuityOfContent="SEPARATE", ContentSequence=list(content))


def words(name: Code, sentence: str, relationship: str = "CONTAINS") -> Item:
    """Symbols are spelled out, so that the report can stay in its source's character set."""
    return item("TEXT", name, relationship, TextValue=sentence.translate(_SPELLED_OUT))


def coded(name: Code, value: Code, relationship: str = "CONTAINS") -> Item:
    return item("CODE", name, relationship, ConceptCodeSequence=codes.sequence(value))


def answers(record: object, **questions: Code) -> list[Item]:
    """Yes or no, for those of a record's fields that have a value."""
    values = ((name, getattr(record, key)) for key, name in questions.items())
    return [coded(name, codes.YES_NO[bool(value)]) for name, value in values if value is not None]


def day(name: Code, value: date) -> Item:
    return item("DATE", name, Date=value.isoformat().replace("-", ""))


def image(name: Code, reference: Reference, frame: int | None = None, relationship: str = "CONTAINS") -> Item:
    return item("IMAGE", name, relationship, ReferencedSOPSequence=[pointer(reference, frame)])


def site(side: str | None) -> Item:
    eye = coded(codes.FINDING_SITE, codes.EYE, MODIFIES)
    if side:
        eye["ContentSequence"] = [coded(codes.LATERALITY, codes.SIDES[Eye(side)], MODIFIES)]
    return eye


def number(measure: Measure, value: float, *evidence: Item) -> Item:
    """A measurement (TID 300). OHIF draws its evidence where that is exactly one shape."""
    rounded = format_number_as_ds(round(float(value), measure.digits + 1)) if measure.digits else str(round(value))
    measured = {"MeasurementUnitsCodeSequence": codes.sequence(codes.UNITS[measure.unit]), "NumericValue": rounded}
    result = item("NUM", codes.of_measure(measure), MeasuredValueSequence=[measured])
    if evidence:
        result["ContentSequence"] = list(evidence)
    return result


def numbers(measures: Iterable[Measure], record: object) -> list[Item]:
    """Those of a record's measures that have a value."""
    values = ((measure, getattr(record, measure.key, None)) for measure in measures)
    return [number(measure, value) for measure, value in values if value is not None and math.isfinite(value)]


def shape(photo: ReportedPhoto, name: Code, points: Points, joined: bool = True) -> Item:
    """DICOM counts from the first pixel's corner, and allows nothing outside the image."""
    points = np.atleast_2d(points)
    kind = "POINT" if len(points) == 1 else "POLYLINE" if joined else "MULTIPOINT"
    kept = np.linspace(0, len(points) - 1, min(len(points), _MOST_POINTS[kind])).round().astype(int)
    inside = np.clip(points[kept] + 0.5, 0, photo.analysis.result.size)
    source = image(codes.SOURCE, photo.reference, photo.analysis.frame, "SELECTED FROM")
    data = tuple(inside.ravel().tolist())
    return item("SCOORD", name, "INFERRED FROM", GraphicType=kind, GraphicData=data, ContentSequence=[source])


def group(photo: ReportedPhoto, name: str, content: Sequence[Item], finding: Code | None = None) -> Item:
    """A measurement group about one photo."""
    return container(
        codes.MEASUREMENT_GROUP,
        [
            words(codes.TRACKING_ID, name, CONTEXT),
            item("UIDREF", codes.TRACKING_UID, CONTEXT, UID=photo.tracking_uid(name)),
            *([coded(codes.FINDING, finding)] if finding else []),
            site(photo.side),
            *content,
        ],
    )


def with_template(holder: Item, identifier: str) -> Item:
    return holder | {"ContentTemplateSequence": [{"MappingResource": "DCMR", "TemplateIdentifier": identifier}]}

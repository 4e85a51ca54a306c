"""Reads one of our SRs back."""

from collections.abc import Iterator

from pydicom.dataset import Dataset


def content(item: Dataset, value_type: str) -> Iterator[tuple[str, Dataset]]:
    """Every item of this type under `item`, with its name, in the order of the document."""
    for child in item.get("ContentSequence", ()):
        if child.ValueType == value_type:
            yield child.ConceptNameCodeSequence[0].CodeMeaning, child
        yield from content(child, value_type)


def values(item: Dataset) -> dict[str, float]:
    return {name: float(number.MeasuredValueSequence[0].NumericValue) for name, number in content(item, "NUM")}


def summary(report: Dataset) -> list[str]:
    """The sentences with which a report ends."""
    return [note.TextValue for _, note in content(report.ContentSequence[-1], "TEXT")]

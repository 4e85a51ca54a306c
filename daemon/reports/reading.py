"""Reads one of our SRs back."""

from collections.abc import Iterator

from pydicom.dataset import Dataset

from daemon.measures import EYE_NAMES


def content(item: Dataset, value_type: str) -> Iterator[tuple[str, Dataset]]:
    """Every item of this type under `item`, with its name, in the order of the document."""
    for child in item.get("ContentSequence", ()):
        if child.ValueType == value_type:
            yield child.ConceptNameCodeSequence[0].CodeMeaning, child
        yield from content(child, value_type)


def values(item: Dataset) -> dict[str, float]:
    return {name: float(number.MeasuredValueSequence[0].NumericValue) for name, number in content(item, "NUM")}


def summary(report: Dataset) -> list[str]:
    """The sentences with which a report begins."""
    opening = next(each for name, each in content(report, "CONTAINER") if name == "Summary")
    return [note.TextValue for note in opening.ContentSequence if note.ValueType == "TEXT"]


def verdicts(report: Dataset) -> dict[str, Dataset]:
    """Each eye's, under "Right eye" or "Left eye"."""
    return {name: each for name, each in content(report, "CONTAINER") if name in EYE_NAMES.values()}

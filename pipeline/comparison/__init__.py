"""One photo of an eye against another."""

from pipeline.comparison.mapping import Mapping
from pipeline.comparison.records import PairedChange, PairTrace, VeinTrace

__all__ = ["Mapping", "PairTrace", "PairedChange", "VeinTrace", "compare"]


def compare(reference: bytes, other: bytes) -> PairedChange:
    """Of two signatures. SciPy is loaded at the first call, so that a process that never compares starts sooner."""
    from pipeline.comparison import change

    return change.compare(reference, other)

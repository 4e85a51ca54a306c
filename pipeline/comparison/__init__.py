"""One photo of an eye against another."""

from pipeline.comparison.change import compare
from pipeline.comparison.mapping import Mapping
from pipeline.comparison.records import PairedChange, PairTrace, VeinTrace

__all__ = ["Mapping", "PairTrace", "PairedChange", "VeinTrace", "compare"]

"""A trend as CSV: a row for each visit of each eye, and the same columns for every patient."""

import csv
import re
from dataclasses import fields
from io import StringIO

from daemon.export.cells import to_cell
from daemon.measures import VESSEL_MEASURES
from daemon.trends.trend import OTHER_MEASURES, Extent, Trend, TrendVisit
from pipeline.terms import Region

_NESTED = ("image_id", "openness", "regions", "vessels", "images", "slope_deg_per_year", "slope_interval")
_VISIT = [field.name for field in fields(TrendVisit) if field.name not in _NESTED]
_FIRST = _VISIT.index("threshold_deg")  # new columns go last, for sheets that read them by position
_EXTENT = [field.name for field in fields(Extent)]
COLUMNS = [
    *("patient_id", "issuer", "eye", *_VISIT[:_FIRST], "slope_deg_per_year", "slope_low", "slope_high"),
    *(measure.key for measure in OTHER_MEASURES),
    *(f"{region}_{name}" for region in Region for name in _EXTENT[:4]),
    *_VISIT[_FIRST:],
    *(measure.key for measure in VESSEL_MEASURES),
    *(f"{region}_{name}" for region in Region for name in _EXTENT[4:6]),
    *(f"{region}_{name}" for name in _EXTENT[6:] for region in Region),
]

_NUMBER_OR_DATE = re.compile(r"[\d\s.,/:%-]+(e[+-]?\d+)?", re.IGNORECASE)
_PLAIN_INTEGER = re.compile(r"[1-9]\d{0,10}")


def to_csv(trend: Trend) -> str:
    text = StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    for side, eye in trend.eyes.items():
        low, high = eye.slope_interval or (None, None)
        shared = {"patient_id": _identifier(trend.patient_id), "issuer": trend.issuer, "eye": side}
        slope = {"slope_deg_per_year": eye.slope_deg_per_year, "slope_low": low, "slope_high": high}
        for visit in eye.visits:
            row = shared | slope | {name: getattr(visit, name) for name in _VISIT}
            row |= (visit.openness or {}) | (visit.vessels or {})
            for region, extent in visit.regions.items():
                row |= {f"{region}_{name}": value for name, value in vars(extent).items()}
            writer.writerow({name: to_cell(value) for name, value in row.items()})
    return text.getvalue()


def _identifier(text: str) -> str:
    """A spreadsheet would turn 00123 into 123 and 1-2 into a date: another patient's ID, or nobody's."""
    return f"'{text}" if _NUMBER_OR_DATE.fullmatch(text) and not _PLAIN_INTEGER.fullmatch(text) else text

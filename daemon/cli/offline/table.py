"""Results as a table, printed a row at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from daemon.measures import ANGLE, REGION_NAMES
from pipeline.terms import Attention

_WIDEST_NAME = 60


class Table:
    def __init__(self, files: Sequence[Path]) -> None:
        self._width = min(_WIDEST_NAME, max(len("File"), *(len(str(file)) for file in files)))

    def heading(self) -> str:
        return self._cells("File", "Status", "Kind", "Eye", "Angle", "Grade", "Attention", "Notes")

    def row(self, line: dict[str, Any]) -> str:
        retinopathy = line["retinopathy"] or {"grade": None, "regions": {}}
        return self._cells(
            "".join(letter if letter.isprintable() else "?" for letter in line["file"]),
            line["status"],
            line["kind"] or "-",
            line["eye"] or "-",
            ANGLE.format(line["openness"]["angle_deg"]) if line["openness"] else "-",
            "-" if retinopathy["grade"] is None else str(retinopathy["grade"]),
            line["attention"] or "-",
            " ".join(_notes(line, retinopathy["regions"])),
        )

    def _cells(self, *cells: str) -> str:
        return "{:{width}}  {:11}  {:6}  {:3}  {:>6}  {:5}  {:9}  {}".format(*cells, width=self._width).rstrip()


def _notes(line: dict[str, Any], regions: dict[Any, Any]) -> list[str]:
    raised = line["attention"] not in (None, Attention.NONE)
    counted = line["retinopathy"] and line["retinopathy"]["suspected"]  # by the reason for attention
    notes = [
        raised and line["attention_reason"] != line["reason"] and line["attention_reason"],
        line["reason"],
        line["frame"] and f"Frame {line['frame']}.",
        line["openness"] and line["fovea_estimated"] and "Fovea estimated.",
        *(
            f"{REGION_NAMES[region]}: {found['count']}."
            for region, found in regions.items()
            if found["count"] and not counted
        ),
    ]
    return [note for note in notes if note]

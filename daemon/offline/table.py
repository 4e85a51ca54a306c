"""Results as a table, printed a row at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from daemon.measures import ANGLE, REGION_NAMES

_WIDEST_NAME = 60


class Table:
    def __init__(self, files: Sequence[Path]) -> None:
        self._width = min(_WIDEST_NAME, max(len("File"), *(len(str(file)) for file in files)))

    def heading(self) -> str:
        return self._cells("File", "Status", "Kind", "Eye", "Angle", "Review", "Notes")

    def row(self, line: dict[str, Any]) -> str:
        retinopathy = line["retinopathy"] or {"suspected": None, "regions": {}}
        return self._cells(
            "".join(letter if letter.isprintable() else "?" for letter in line["file"]),
            line["status"],
            line["kind"] or "-",
            line["eye"] or "-",
            ANGLE.format(line["openness"]["angle_deg"]) if line["openness"] else "-",
            {True: "yes", False: "no", None: "-"}[retinopathy["suspected"]],
            " ".join(_notes(line, retinopathy["regions"])),
        )

    def _cells(self, file: str, status: str, kind: str, eye: str, angle: str, review: str, notes: str) -> str:
        return f"{file:{self._width}}  {status:11}  {kind:6}  {eye:3}  {angle:>6}  {review:6}  {notes}".rstrip()


def _notes(line: dict[str, Any], regions: dict[Any, Any]) -> list[str]:
    notes = [
        line["reason"],
        line["frame"] and f"Frame {line['frame']}.",
        line["openness"] and line["fovea_estimated"] and "Fovea estimated.",
        *(f"{REGION_NAMES[region]}: {found['count']}." for region, found in regions.items() if found["count"]),
    ]
    return [note for note in notes if note]

"""What each row of a manifest says, or what is wrong with it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path

from daemon.dicom.times import is_after_arrival, is_real_date
from daemon.exceptions import Problem
from daemon.ingest.manifest.dates import read_date, settle_order
from daemon.ingest.manifest.paths import PictureFolder
from daemon.ingest.manifest.table import REQUIRED, Row
from daemon.ingest.manifest.terms import Column, DateOrder
from pipeline.terms import Eye

_LONGEST_TEXT = 64  # DICOM's limit
_EARLIEST_BIRTH = 1880
_NOTHING = re.compile(r"|-+|[?.–—]|#?n/?a|nan|nat|null|none|unknown|missing", re.IGNORECASE)
_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_DAY_COUNT = re.compile(r"\d{5}([.,]\d+)?")  # a spreadsheet's own, or 31224 for 3 December 2024
_EYES = {
    **dict.fromkeys(("r", "od", "re", "rt", "right", "righteye"), Eye.RIGHT),
    **dict.fromkeys(("l", "os", "le", "lt", "left", "lefteye", "oi", "og"), Eye.LEFT),
}
_SEXES = {
    **dict.fromkeys(("m", "male", "man"), "M"),
    **dict.fromkeys(("f", "female", "woman", "w"), "F"),
    **dict.fromkeys(("o", "other", "x", "diverse"), "O"),
    "u": "",
}


@dataclass(frozen=True)
class Entry:
    row: int
    path: Path
    patient_id: str
    issuer: str  # this and the other texts are empty where not given
    taken: datetime  # at midnight where the manifest has no time; aware only where it names an offset
    eye: Eye
    name: str
    birth_date: date | None
    sex: str
    camera: str

    @property
    def filing(self) -> tuple[str, str, date, Eye]:
        return self.patient_id, self.issuer, self.taken.date(), self.eye


class Faults:
    """What is wrong with a manifest, by row. Row 0 is the whole."""

    def __init__(self) -> None:
        self.by_row: dict[int, list[str]] = defaultdict(list)

    def add(self, row: int, fault: str) -> None:
        self.by_row[row].append(fault)

    def lines(self) -> list[str]:
        rows = sorted(self.by_row.items())
        return [f"Row {row}: {' '.join(faults)}" if row else "\n".join(faults) for row, faults in rows]


def read_entries(
    rows: Sequence[Row], folder: Path, issuer: str, order: DateOrder | None, faults: Faults
) -> tuple[list[Entry], dict[int, Path]]:
    """The rows that are sound, and the file of every row that has one. `issuer` is for rows that name none."""
    rows = [replace(row, cells={column: _tidied(column, cell) for column, cell in row.cells.items()}) for row in rows]
    orders = {}
    for column in (Column.DATE, Column.BIRTH_DATE):
        try:
            orders[column] = order or settle_order({row.number: row.cells[column] for row in rows}, column)
        except Problem as problem:
            faults.add(0, str(problem))
    pictures = PictureFolder(folder, (row.cells[Column.FILE] for row in rows))
    entries, paths = [], {}
    for row in rows:
        name = row.cells[Column.FILE]
        if path := name and pictures.find(name):
            paths[row.number] = path
        elif name:
            faults.add(row.number, f"There is no file {name!r}.")
        if entry := _entry(row, path or None, issuer, orders, faults):
            entries.append(entry)
    return _one_person_each(entries, faults), paths


def _tidied(column: Column, cell: str) -> str:
    """Pasted text brings line breaks and no-break spaces with it."""
    if _NOTHING.fullmatch(cell):
        return ""
    return cell if column is Column.FILE else " ".join(cell.split())


def _entry(row: Row, path: Path | None, issuer: str, orders: dict[Column, DateOrder], faults: Faults) -> Entry | None:
    cells = row.cells

    def refuse(column: Column, why: str) -> None:
        faults.add(row.number, f"The {column} {cells[column][:80]!r} {why}.")

    def moment_in(column: Column, latest: date | None = None) -> datetime | None:
        if not cells[column] or column not in orders:
            return None
        if not (moment := read_date(cells[column], orders[column], latest)):
            hint = ": format the cells as dates" if _DAY_COUNT.fullmatch(cells[column]) else ""
            refuse(column, f"is no date with a day, a month and a year, such as 2024-03-31{hint}")
        return moment

    if row.overflows:
        faults.add(row.number, "It has more cells than there are headings: put quotes around a cell with a separator.")
    if empty := [column for column in REQUIRED if not cells[column]]:
        faults.add(row.number, f"It has no {', '.join(empty)}.")
    for column in (Column.PATIENT_ID, Column.ISSUER, Column.NAME, Column.CAMERA):
        if len(cells[column]) > _LONGEST_TEXT:
            refuse(column, f"is longer than DICOM's limit of {_LONGEST_TEXT} characters")
        elif re.search(r"[\\\x00-\x1f]", cells[column]):
            refuse(column, "holds a backslash or a control character, which DICOM forbids")
    if _ROUNDED_NUMBER.fullmatch(cells[Column.PATIENT_ID]):
        refuse(Column.PATIENT_ID, "was rounded by a spreadsheet: format the column as text, and enter it again")
    eye, sex = _EYES.get(_word(cells[Column.EYE])), _SEXES.get(_word(cells[Column.SEX]))
    if cells[Column.EYE] and not eye:
        refuse(Column.EYE, "is none of R, OD, right, L, OS and left")
    if cells[Column.SEX] and sex is None:
        refuse(Column.SEX, "is none of F, female, M, male, O and other")
    taken = moment_in(Column.DATE)
    born = moment_in(Column.BIRTH_DATE, taken and taken.date())
    if taken and not is_real_date(taken.date()):
        refuse(Column.DATE, "is a placeholder, or no day on which a photo can have been taken")
    elif taken and is_after_arrival(taken.astimezone(taken.tzinfo), datetime.now(UTC)):
        refuse(Column.DATE, "lies in the future")
    if born and (born.year < _EARLIEST_BIRTH or (taken and born.date() > taken.date())):
        refuse(Column.BIRTH_DATE, f"is not between {_EARLIEST_BIRTH} and the photo's date")
    if row.number in faults.by_row or not (path and taken and eye):
        return None
    return Entry(
        row.number,
        path,
        re.sub(r"^(\d+)\.0$", r"\1", cells[Column.PATIENT_ID]),  # as data frames write a column of numbers with gaps
        cells[Column.ISSUER] or issuer,
        taken,
        eye,
        cells[Column.NAME],
        born and born.date(),
        sex or "",
        cells[Column.CAMERA],
    )


def _word(cell: str) -> str:
    return re.sub(r"[\s._]", "", cell.casefold())


def _one_person_each(entries: Sequence[Entry], faults: Faults) -> list[Entry]:
    """An ID's birth date and sex may be given on one of its rows alone. Two that differ mean two people."""
    first: dict[tuple[str, str, Column], Entry] = {}
    for entry in entries:
        for column in (Column.BIRTH_DATE, Column.SEX, Column.NAME):
            if value := getattr(entry, column):
                other = first.setdefault((entry.patient_id, entry.issuer, column), entry)
                if column is not Column.NAME and value != getattr(other, column):  # names change
                    faults.add(entry.row, f"Patient {entry.patient_id!r} has another {column} in row {other.row}.")

    def given(entry: Entry, column: Column) -> Entry:
        return first.get((entry.patient_id, entry.issuer, column), entry)

    return [
        replace(
            entry,
            name=entry.name or given(entry, Column.NAME).name,
            birth_date=given(entry, Column.BIRTH_DATE).birth_date,
            sex=given(entry, Column.SEX).sex,
        )
        for entry in entries
    ]

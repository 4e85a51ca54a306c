"""Finds a manifest's table in a CSV file or a workbook, and reads its cells as text."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from io import BytesIO, StringIO
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from daemon.exceptions import Problem
from daemon.ingest.manifest.terms import Column

MOST_BYTES = 256 * 2**20
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 50
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u202a\u202c"))
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|'(\d.*)""")  # how people stop a spreadsheet from dropping zeros

Grid = Sequence[Sequence[object]]

REQUIRED = (Column.FILE, Column.PATIENT_ID, Column.DATE, Column.EYE)

# Headings without case, spaces and punctuation. A later pattern counts only where no heading fits an earlier one.
_HEADINGS = {
    Column.FILE: (
        "(image|photo|picture)?(file)?path",
        "(image|photo|picture)?file(name)?",
        "(image|img|photo|picture)(name)?",
    ),
    Column.PATIENT_ID: (
        "pat(ient)?(id|identifier|no|nr|number)",
        "mrn|pid|(subject|participant|person)(id|no|number)?",
        "id|patient",
    ),
    Column.DATE: (
        "(acquisition|photo|image|capture)date(time)?|datetaken|taken(on|at)?",
        "date(time)?|(visit|exam|examination|study)date|dateof(visit|exam|examination|photo)",
    ),
    Column.EYE: ("eye(side)?|(image)?laterality", "side"),
    Column.NAME: ("(patients?|full)name", "name"),
    Column.BIRTH_DATE: ("(patient)?(birthdate|dateofbirth|dob)|birthday|born",),
    Column.SEX: ("(patient)?sex", "gender"),
    Column.ISSUER: ("issuer(ofpatientid)?",),
    Column.CAMERA: ("camera|device",),
}


@dataclass(frozen=True)
class Row:
    number: int  # as a spreadsheet shows it
    cells: Mapping[Column, str]  # every column; empty where the table lacks it
    overflows: bool  # it has cells beyond the last heading, so the others may have slipped


def read_table(path: Path, named: Mapping[Column, str], sheet: str | None = None) -> list[Row]:
    """`named` gives the headings of columns that go by no usual name. Raises Problem."""
    with path.open("rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise Problem(f"The manifest is larger than the limit of {MOST_BYTES >> 20} MiB. Split it.")
    if not data.startswith(_WORKBOOKS):
        return _read_csv(data, named)
    try:
        return _read_workbook(data, named, sheet)
    except CalamineError as error:
        raise Problem(f"The manifest is no workbook that can be read: {error}") from error


def _read_csv(data: bytes, named: Mapping[Column, str]) -> list[Row]:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Problem(f'Line {line} of the manifest is not UTF-8. Save it as "CSV UTF-8", or as a workbook.') from error

    def rows(separator: str) -> Iterator[list[str]]:
        return csv.reader(StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)

    try:
        headers = {each: _find_header(list(islice(rows(each), _MOST_TITLE_ROWS)), named) for each in _SEPARATORS}
        separator = max(headers, key=lambda each: headers[each].score)
        return _rows(list(rows(separator)), headers[separator], can_slip=True)
    except csv.Error as error:
        raise Problem(f"The manifest is no CSV file that can be read: {error}. Is a quote left open?") from error


def _read_workbook(data: bytes, named: Mapping[Column, str], sheet: str | None) -> list[Row]:
    book = CalamineWorkbook.from_filelike(BytesIO(data))
    if sheet is not None and sheet not in book.sheet_names:
        raise Problem(f"The workbook has no sheet {sheet!r}, only {', '.join(map(repr, book.sheet_names))}.")
    names = book.sheet_names if sheet is None else [sheet]
    grids = {name: _cells(book, name, b"opendocument.spreadsheet" not in data[:100]) for name in names}
    headers = {name: _find_header(grid[:_MOST_TITLE_ROWS], named) for name, grid in grids.items()}
    if len(complete := [name for name in names if not headers[name].missing]) > 1:
        raise Problem(f"The sheets {', '.join(map(repr, complete))} each list pictures. Choose one with --sheet.")
    name = max(names, key=lambda each: headers[each].score)
    grid, header = grids[name], headers[name]
    for place in header.places.get(Column.PATIENT_ID, ()):
        if any(isinstance(row[place], float | int) for row in grid[header.row :]):
            if b"xl/workbook.xml" not in data:
                raise Problem(
                    "The patient IDs are stored as numbers, whose leading zeros cannot be read from this kind of "
                    'workbook. Save it as xlsx, or as "CSV UTF-8".'
                )
            _pad_as_shown(grid, data, name, place)
    return _rows(grid, header, can_slip=False)


def _cells(book: CalamineWorkbook, name: str, knows_merges: bool) -> list[list[object]]:
    """A cell that is merged down several rows, as one patient's ID often is, holds for each."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=knows_merges)
    grid = [list[object](row) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if knows_merges else ():
        for row in grid[top + 1 : bottom + 1]:
            row[left : left + 1] = grid[top][left : left + 1]
    return grid


def _pad_as_shown(grid: list[list[object]], data: bytes, sheet: str, place: int) -> None:
    """A number formatted as 00000 is shown with leading zeros, and what is shown is the ID."""
    from openpyxl import load_workbook

    shown = load_workbook(BytesIO(data), read_only=True)[sheet]
    for row, (cell,) in zip(grid, shown.iter_rows(1, len(grid), place + 1, place + 1), strict=False):
        if isinstance(row[place], float) and re.fullmatch("0+", cell.number_format or ""):
            row[place] = _text(row[place]).zfill(len(cell.number_format))


@dataclass(frozen=True)
class _Header:
    row: int
    headings: Sequence[str]
    places: Mapping[Column, Sequence[int]]
    wanted: Sequence[Column]

    @property
    def missing(self) -> list[Column]:
        return [column for column in self.wanted if column not in self.places]

    @property
    def score(self) -> tuple[int, int]:
        return -len(self.missing), len(self.places)


def _find_header(grid: Grid, named: Mapping[Column, str]) -> _Header:
    """The first row that names the most columns."""

    def as_header(number: int, cells: Sequence[object]) -> _Header:
        headings = [_text(cell) for cell in cells]
        keys, taken = [_key(each) for each in headings], {_key(each) for each in named.values()}
        places = {}
        for column, patterns in _HEADINGS.items():
            if column in named:
                fits = [[i for i, key in enumerate(keys) if key == _key(named[column])]]
            else:
                fits = [[i for i, k in enumerate(keys) if k not in taken and re.fullmatch(p, k)] for p in patterns]
            if found := next(filter(None, fits), None):
                places[column] = found
        return _Header(number, headings, places, list(dict.fromkeys((*REQUIRED, *named))))

    return max((as_header(*each) for each in enumerate(grid or [[]])), key=lambda header: header.score)


def _rows(grid: Grid, header: _Header, can_slip: bool) -> list[Row]:
    if header.missing:
        found = f" Row {header.row + 1} has {', '.join(map(repr, filter(None, header.headings)))}."
        raise Problem(
            f"The manifest has no column for {', '.join(header.missing)}.{found if header.places else ''} "
            f"Rename a heading, or name it with --column {header.missing[0]}=HEADING."
        )
    for column, places in header.places.items():
        if len(places) > 1:
            rivals = " and ".join(repr(header.headings[place]) for place in places)
            raise Problem(
                f"The columns {rivals} could each be the {column}. Rename one, or use --column {column}=HEADING."
            )
    width = max(place for place, heading in enumerate(header.headings) if heading) + 1
    rows = []
    for number, raw in enumerate(grid[header.row + 1 :], header.row + 2):
        cells = [_text(cell) for cell in raw] + [""] * (width - len(raw))
        if any(cells) and cells[:width] != header.headings[:width]:
            known = {column: cells[places[0]] for column, places in header.places.items()}
            rows.append(Row(number, dict.fromkeys(Column, "") | known, can_slip and any(cells[len(header.headings) :])))
    if not rows:
        raise Problem("The manifest lists no picture below its headings.")
    return rows


def _key(heading: str) -> str:
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", heading.casefold())


def _text(cell: object) -> str:
    if isinstance(cell, float):  # beyond 15 digits it has lost some, which its exponent then shows
        return f"{cell:.15G}"
    text = (cell.isoformat() if isinstance(cell, date) else str(cell)).translate(_INVISIBLE).strip()
    kept = _KEPT_AS_TEXT.fullmatch(text)
    return kept[1] or kept[2] or "" if kept else text

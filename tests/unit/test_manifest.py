"""Reading a manifest as people save it."""

import re
from datetime import date, datetime
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import openpyxl
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom.encaps import get_frame

from daemon.analysis.decoding.files import decode
from daemon.exceptions import Problem
from daemon.ingest.manifest.checking import check_manifest
from daemon.ingest.manifest.conversion import to_dicom
from daemon.ingest.manifest.dates import read_date, settle_order
from daemon.ingest.manifest.terms import Column, DateOrder
from tests.support.photos import photo_file, retina
from tests.support.variants import saved

HEADER = "file,patient_id,date,eye\n"
CLEAN = [("a.jpg", "007", "2021-03-04", "R"), ("b.jpg", "7", "2022-11-25", "L")]


@pytest.fixture
def check(tmp_path):
    (tmp_path / "photos").mkdir()
    for side, name in enumerate("abcdefgh", 64):
        (tmp_path / "photos" / f"{name}.jpg").write_bytes(saved(retina(side), "JPEG"))

    def check(content, named=None, sheet=None, order=None):
        (path := tmp_path / "manifest").write_bytes(content.encode() if isinstance(content, str) else content)
        entries, faults = check_manifest(path, named or {}, sheet, order, "")
        return entries, faults.lines()

    return check


def listed(entries):
    return [(entry.path.name, entry.patient_id, str(entry.taken.date()), entry.eye) for entry in entries]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def bytes_of(book):
    book.save(file := BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "photos/a.jpg,007,2021-03-04,R\nphotos/b.jpg,7,2022-11-25,L",
        "\ufeffCohort A, 2024\r\n;;;\r\nEYE;Patient ID;File Name;Visit date (d.m.y);Notes\r\n\r\n"
        "OD;007;photos\\a.jpg;4.3.2021;one, two\r\n;;;\r\n os ;7;.\\Photos\\B.JPG;25.11.2022;\r\n",
        "Image\tMRN\tDate\tLaterality\rC:\\Users\\Ann\\photos\\a.jpg\t'007\t3/4/21 2:30 PM\tright\r"
        "C:\\Users\\Ann\\photos\\b.jpg\t7.0\t11/25/22\tLeft eye\r",
        'sep=,\nid,PatientID,path,date,side\n1,"=""007""",photos/a,4 Mar 2021,O.D.\n'
        'id,PatientID,path,date,side\n2, 7, photos/b.jpg, "November 25th, 2022", LE\n2,7,photos/b.jpg,20221125,L\n',
    ],
)
def test_a_csv_file_as_people_save_it_reads_as_a_clean_one(check, text):
    entries, faults = check(text)
    assert (listed(entries), faults) == (CLEAN, [])


def test_a_workbook_keeps_the_zeros_that_it_shows(check):
    rows = [["Cohort"], [], [None, "File", "Patient ID", "Date", "Eye"]]
    rows += [[None, "photos/a.jpg", 7, date(2021, 3, 4), "R"], [None, "photos/b.jpg", 7, "2022-11-25 09:30", "L"]]
    book = workbook(Notes=[["Read me"]], Photos=rows)
    book["Photos"]["C4"].number_format = "000"
    entries, faults = check(bytes_of(book))
    assert (listed(entries), faults) == (CLEAN, [])
    two = bytes_of(workbook(Old=rows, New=rows[:4]))
    with pytest.raises(Problem, match="--sheet"):
        check(two)
    assert len(check(two, sheet="New")[0]) == 1


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "no column for file"),
        (HEADER, "lists no picture"),
        ("file,Study no,date,eye\nphotos/a.jpg,1,2021-03-04,R", "--column patient_id=HEADING"),
        ("file,patient_id,visit date,exam date,eye\n", "'visit date' and 'exam date'"),
        (HEADER.encode() + b"photos/a.jpg,M\xfcller,2021-03-04,R", "Line 2 of the manifest is not UTF-8"),
        (b"PK\x03\x04 cut", "no workbook"),
    ],
)
def test_a_table_that_cannot_be_read_gets_the_cause(check, content, words):
    with pytest.raises(Problem, match=re.escape(words)):
        check(content)


def test_numeric_ids_are_refused_where_their_zeros_cannot_be_read(check):
    def row(*texts, more=""):
        cells = (
            f'<table:table-cell office:value-type="string"><text:p>{each}</text:p></table:table-cell>' for each in texts
        )
        return f"<table:table-row>{''.join(cells)}{more}</table:table-row>"

    number = '<table:table-cell office:value-type="float" office:value="7"><text:p>007</text:p></table:table-cell>'
    rows = row("file", "date", "eye", "id") + row("photos/a.jpg", "2021-03-04", "R", more=number)
    with ZipFile(file := BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f'<table:table table:name="a">{rows}</table:table>')
    with pytest.raises(Problem, match="Save it as xlsx"):
        check(file.getvalue())


def test_a_merged_cell_holds_for_each_of_its_rows(check):
    rows = [
        HEADER.strip().split(","),
        ["photos/a.jpg", "P1", "2021-03-04", "R"],
        ["photos/b.jpg", None, "20210304", "L"],
    ]
    book = workbook(Photos=rows)
    book["Photos"].merge_cells("B2:B3")
    assert [entry.patient_id for entry in check(bytes_of(book))[0]] == ["P1", "P1"]


def test_a_column_can_be_named(check):
    text = "file,id,Study no,date,eye\nphotos/a.jpg,1,007,2021-03-04,R"
    assert listed(check(text, {Column.PATIENT_ID: "study no"})[0]) == CLEAN[:1]


def test_every_bad_row_is_named_with_all_its_faults(check, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(saved(retina(200), "JPEG")[:2000])
    (tmp_path / "photo.dcm").write_bytes(photo_file(retina(64)))
    rows = {
        "photos/a.jpg,1,2021-03-04,R,1960-01-31,F": [],
        "photos/gone.jpg,,2021-02-30,both,,": ["no file", "no patient_id", "'2021-02-30'", "'both'"],
        "cut.jpg,2,2021-03,L,,1": ["truncated", "'2021-03'", "sex '1'"],
        "photo.dcm,1.23457E+15,2999-01-01,L,,": ["is DICOM", "rounded", "'2999-01-01'"],
        "photos/a.jpg,3,2021-03-04,R,,": ["Row 2 has the same picture"],
        "photos/b.jpg,1,2021-03-04,L,1961-01-31,M": ["another birth_date in row 2", "another sex"],
        "photos/c.jpg,4,2021-03-04,L,2022-01-01,": ["birth_date '2022-01-01'"],
        "photos/d.jpg,5\\6,1970-01-01,L,,": ["backslash", "placeholder"],
        "photos/e.jpg,7,2021-03-04,L,,,more": ["more cells"],
    }
    _, faults = check("file,patient_id,date,eye,dob,sex\n" + "\n".join(rows))
    for number, (fault, expected) in enumerate(zip(faults, list(rows.values())[1:], strict=True), 3):
        assert fault.startswith(f"Row {number}: ")
        assert [words for words in expected if words not in fault] == []


def test_a_full_path_never_finds_a_namesake_in_another_folder(check):
    _, faults = check(HEADER + "C:\\s\\photos\\a.jpg,1,2021-03-04,R\nC:\\s\\other\\photos\\b.jpg,2,2021-03-04,R")
    assert [fault[:23] for fault in faults] == ["Row 3: There is no file"]


def test_day_and_month_are_never_guessed(check):
    text = HEADER + "photos/a.jpg,007,04/03/2021,R\nphotos/gone.jpg,7,05/05/2022,L\n"
    ambiguous, missing = check(text)[1]
    assert "4 March 2021 (--date-order dmy) or 3 April 2021 (--date-order mdy)" in ambiguous
    assert missing.startswith("Row 3")
    assert listed(check(text, order=DateOrder.DMY)[0]) == CLEAN[:1]
    with pytest.raises(Problem, match="mixes"):
        settle_order({2: "13/01/2021", 3: "01/13/2021"}, "date")
    with pytest.raises(Problem, match="ymd"):
        settle_order({2: "21-03-14"}, "date")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.dates(date(1950, 1, 1), date(2025, 12, 31)), min_size=1, max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%-d.%-m.%y", "%y-%m-%d", "%d-%b-%y", "%b %-d, %Y", "%Y/%m/%d %H:%M"]),
)
def test_a_column_of_dates_is_read_rightly_or_called_ambiguous(days, form):
    texts = {row: f"{day:{form}}" for row, day in enumerate(days)}
    try:
        order = settle_order(texts, "date")
    except Problem as problem:
        assert "ambiguous" in str(problem)
    else:
        assert [read_date(text, order).date() for text in texts.values()] == days


def test_a_two_digit_year_of_birth_comes_before_the_photo(check):
    text = "file,patient_id,date,eye,dob\nphotos/a.jpg,1,2015-03-04,R,31/01/24\nphotos/b.jpg,1,2016-03-04,R,NA"
    assert [entry.birth_date for entry in check(text)[0]] == [date(1924, 1, 31)] * 2


def turned(pixels):
    exif = Image.Exif()
    exif[274] = 6
    return saved(np.rot90(pixels), "JPEG", exif=exif)


@pytest.mark.parametrize(
    ("save", "is_kept"),
    [
        (lambda pixels: saved(pixels, "JPEG"), True),
        (lambda pixels: saved(pixels[..., 1], "JPEG"), True),
        (lambda pixels: saved(pixels, "JPEG", progressive=True), False),
        (turned, False),
        (lambda pixels: saved(pixels, "PNG"), False),
        (lambda pixels: saved(pixels[..., 1].astype(np.uint16) * 257, "TIFF"), False),
    ],
)
def test_a_picture_is_wrapped_without_loss(check, save, is_kept):
    picture = save(retina(101)[:, :91])
    (entry,), _ = check("file,patient_id,date,eye,name\nphotos/a.jpg,007,2021-03-04T09:30+01:00,R,Müller^José")
    wrapped = to_dicom(entry, picture)
    dataset, photo = pydicom.dcmread(BytesIO(wrapped)), decode(wrapped).photo
    assert np.abs(photo.pixels.astype(int) - decode(picture).photo.pixels).max() <= (0 if is_kept else 3)
    assert is_kept == (picture in wrapped and get_frame(dataset.PixelData, 0, number_of_frames=1).startswith(picture))
    assert (dataset.PatientID, dataset.PatientName, photo.eye) == ("007", "Müller^José", "R")
    assert datetime.strptime(dataset.AcquisitionDateTime, "%Y%m%d%H%M%S%z") == entry.taken
    assert wrapped == to_dicom(entry, picture)

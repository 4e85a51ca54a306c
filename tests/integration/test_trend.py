import csv
import json
import subprocess
import sys
from dataclasses import replace
from io import StringIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sqlalchemy import text as sql

from daemon.cli.lookup import find_patient
from daemon.exceptions import Problem
from daemon.runtime.database import open_database
from daemon.settings import load_settings
from daemon.trends.plot import draw, save_plot
from daemon.trends.scales import region_series
from daemon.trends.spreadsheet import COLUMNS, to_csv
from daemon.trends.table import table
from daemon.trends.trend import read_trend
from pipeline.results import Retinopathy
from pipeline.terms import Region, View
from tests.support.daemon import ROOT, fundusd
from tests.support.histories import add_image, add_photo
from tests.support.results import lesions
from tests.support.standin import THRESHOLD_DEG


def fill(database):
    """Out of order, as priors arrive."""
    add_photo(database, "P1", "2025-01-01", 118.0)
    add_photo(database, "P1", "2023-01-01", 130.0, image={"study_uid": "1.2.3"})
    add_photo(database, "P1", "2024-01-01", 129.0)
    add_photo(database, "P1", "2024-06-01", 90.0, person=2)
    add_photo(database, "P1", "2024-09-01", None)
    add_photo(database, "P1", None, 128.0)
    add_photo(database, "P1", "2023-01-01", 120.0, side="R", image={"study_uid": "1.2.3"})


def trend_of(database, patient="P1"):
    with database.read() as session:
        return read_trend(session, find_patient(session, patient, None))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("trend")


@pytest.fixture(scope="module")
def trend(folder):
    database = open_database(load_settings(data_dir=folder), create=True)
    fill(database)
    for issuer in ("NORTH", "SOUTH"):
        add_photo(database, "P2", "2025-01-01", 100.0 + (issuer == "SOUTH"), image={"issuer": issuer})
    yield trend_of(database)
    database.close()


def test_visits_are_in_order_of_acquisition_on_either_database(database):
    fill(database)
    eyes = trend_of(database).eyes
    assert list(eyes) == ["R", "L"]
    assert [(str(visit.date), visit.angle_deg, visit.change, visit.change_deg) for visit in eyes["L"].visits] == [
        ("2023-01-01", 130, "baseline", None),
        ("2024-01-01", 129, "stable", -1),
        ("2024-06-01", None, "not_comparable", None),
        ("2024-09-01", None, "not_comparable", None),
        ("2025-01-01", 118, "narrowed", -12),
        ("None", 128, "not_comparable", None),
    ]


def test_a_history_that_is_still_being_analysed_says_so(database):
    add_image(database, "P1")
    waiting = trend_of(database)
    assert waiting.updating and not waiting.eyes
    assert "still being fetched or analysed" in table(waiting)
    with pytest.raises(Problem, match="nothing to plot"):
        draw(waiting)


def test_the_command_prints_the_agreed_json_and_imports_nothing_heavy(folder, trend):
    command = [sys.executable, "-X", "importtime", "-m", "daemon", "trend", "P1", "--json", "--data-dir", folder]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=True)
    printed = json.loads(done.stdout)
    assert (printed["patient_id"], printed["issuer"], printed["updating"]) == ("P1", None, False)
    left = printed["eyes"]["L"]
    assert left["slope_interval"][0] < left["slope_deg_per_year"] == pytest.approx(-6, abs=0.01)
    first = {"date": "2023-01-01", "study_uid": "1.2.3", "angle_deg": 130, "change_deg": None, "change": "baseline"}
    assert left["visits"][0].items() >= first.items()
    assert left["visits"][0]["regions"]["hard_exudate"]["count"] == 2
    assert printed["eyes"]["R"]["slope_deg_per_year"] is None
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "sqlalchemy" in imported
    assert not imported & {"torch", "numpy", "cv2", "matplotlib", "pydicom", "alembic", "fastapi"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["P9"], "No patient has the ID 'P9'"),
        (["P2"], "--issuer 'NORTH' or --issuer 'SOUTH'"),
        (["P1", "--csv", "--json"], "Choose one"),
    ],
)
def test_a_wrong_request_gets_one_line(folder, trend, arguments, message):
    done = fundusd("trend", *arguments, "--data-dir", folder)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr


def test_the_issuer_chooses_the_patient(folder, trend):
    (row,) = csv.DictReader(StringIO(fundusd("trend", "P2", "--issuer", "SOUTH", "--csv", "--data-dir", folder).stdout))
    assert (row["issuer"], row["angle_deg"]) == ("SOUTH", "101")


def test_the_table_gives_changes_reasons_and_lesions(trend):
    lines = [" ".join(line.split()) for line in table(trend).splitlines()]
    assert "2025-01-01 118.0° -12.0° -11.0° 4.0° 1 narrowed 2 Review: Signs of moderate retinopathy." in lines
    assert "2024-09-01 – – – – 0 not comparable – Retake: The photo is too dark." in lines
    assert "Of the field Microaneurysms Haemorrhages Hard exudates" in lines
    assert any(line.startswith("Left eye: -6.0° a year (95 % interval") for line in lines)


def test_lesion_areas_of_another_view_are_no_part_of_the_trend(database):
    def add(day, view, radius, angle=130.0):
        found = Retinopathy(True, 0.9, {Region.HARD_EXUDATE: lesions((512, 512), [(0.5, 0.5, radius)])}, 2)
        add_photo(database, "P1", day, angle, image={"study_uid": f"1.{day[:4]}"}, view=view, retinopathy=found)
        return found.regions[Region.HARD_EXUDATE].field_share

    add("2022-01-01", View.DISC, 0.01)
    share = add("2023-01-01", View.MACULA, 0.05)
    add("2024-01-01", View.DISC, 0.01)
    add("2024-01-01", View.MACULA, 0.05, angle=None)
    trend = trend_of(database)
    [points] = region_series(trend, "L").values()
    assert [(day.year, percent) for day, percent in points] == [(2023, 100 * share), (2024, 100 * share)]
    assert [line.split()[0] for line in table(trend).splitlines() if "Disc view: not" in line] == ["2022-01-01"]
    assert [row["hard_exudate_view"] for row in csv.DictReader(StringIO(to_csv(trend)))] == ["disc", "macula", "macula"]
    with database.read() as session:
        views = session.scalars(sql("SELECT view FROM lesion_measures ORDER BY visit_number")).all()
    assert views == ["disc", "macula", "macula"]


def test_the_views_move_no_earlier_column_of_the_csv():
    assert COLUMNS[-len(Region) :] == [f"{region}_view" for region in Region]


def test_numbers_stay_numbers_in_the_csv(trend):
    rows = list(csv.DictReader(StringIO(to_csv(trend))))
    assert len(rows) == 7
    narrowed = next(row for row in rows if row["change"] == "narrowed")
    assert (narrowed["change_deg"], narrowed["hard_exudate_count"], narrowed["faz_count"]) == ("-12", "2", "")


@pytest.mark.parametrize(
    ("identifier", "cell"),
    [("=1+1", "'=1+1"), ("a;@b", "a;'@b"), ("00123", "'00123"), ("1-2", "'1-2"), ("123", "123"), ("AB-1", "AB-1")],
)
def test_an_id_stays_text_in_the_csv(trend, identifier, cell):
    assert next(csv.DictReader(StringIO(to_csv(replace(trend, patient_id=identifier)))))["patient_id"] == cell


@given(st.text('=+-@;," \t\r\na1', min_size=1))
@settings(derandomize=True, deadline=None, max_examples=60)
def test_no_text_becomes_a_formula_or_a_column(trend, text):
    _, row, *_ = csv.reader(StringIO(to_csv(replace(trend, patient_id=text, issuer=text)), newline=""))
    assert len(row) == len(COLUMNS)
    assert not any(part.lstrip(' "').startswith(tuple("=+-@")) for cell in row[:2] for part in cell.split(";"))


def test_the_plot_joins_only_comparable_visits_over_the_band_of_noise(trend):
    left = draw(trend).axes[1]
    assert list(left.lines[0].get_ydata()) == [130, 129, 118]
    assert left.collections[0].get_paths()[0].vertices[:, 1].min() == 130 - THRESHOLD_DEG
    assert 90 < left.get_ylim()[0] < 118  # a stranger's angle is not drawn


def test_the_plot_takes_its_format_from_its_name_and_an_id_is_no_formula(trend, tmp_path):
    save_plot(replace(trend, patient_id=r"$\nothing$"), tmp_path / "plot.PNG")
    assert Image.open(tmp_path / "plot.PNG").format == "PNG"
    with pytest.raises(Problem, match=r"must end in \.png"):
        save_plot(trend, tmp_path / "plot")

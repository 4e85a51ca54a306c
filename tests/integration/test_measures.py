"""Each measure is declared once, and everything else about it is held to that."""

import re
from dataclasses import fields

import pytest
from sqlalchemy import inspect

from daemon import measures
from daemon.analysis.result_json import to_json
from daemon.runtime.database import open_database
from daemon.settings import load_settings
from db.models import Lesion, StoredResult, Visit
from pipeline.results import Lesions, Openness, Vessels
from tests.support.daemon import ROOT
from tests.support.results import measured_result

DECLARED = [
    each
    for value in vars(measures).values()
    for each in (value if isinstance(value, tuple) else [value])
    if isinstance(each, measures.Measure)
]
RELEASED_CODES = {
    "fovea_line_angle_deg": "fovea_line_angle",
    "parabola_openness": "parabola",
    "slope_variation_deg": "slope_variation",
    "fovea_distance_mm": "fovea_distance",
    "area_mm2": "42798000",
    **{
        f"{half}_{key}": f"{half[:3]}_{code}"
        for half in ("superior", "inferior")
        for key, code in [("angle_deg",) * 2, ("parabola_openness", "parabola"), ("width_d",) * 2, ("tortuosity",) * 2]
    },
    **{
        key: key
        for key in re.split(
            " ",
            "angle_deg artery_angle_deg area_d2 count area_px field_share fovea_distance_d perimeter_px perimeter_mm"
            " circularity score previous_deg change_deg baseline_deg total_change_deg slope slope_low slope_high"
            " threshold_deg",
        )
    },
}


def test_codes_fit_are_unique_and_stay_as_released():
    assert all(0 < len(each.code) <= 16 for each in DECLARED)
    assert len({each.code for each in DECLARED}) == len({each.key for each in DECLARED}) == len(set(DECLARED))
    assert {each.key: each.code for each in DECLARED}.items() >= RELEASED_CODES.items()


@pytest.mark.parametrize(
    ("declared", "record", "tables", "printed"),
    [
        (measures.OPENNESS, Openness, [StoredResult], lambda line: line["openness"]),
        (measures.VESSEL_MEASURES, Vessels, [StoredResult, Visit], lambda line: line["vessels"]),
        (measures.LESION_MEASURES, Lesions, [Lesion], lambda line: line["retinopathy"]["regions"]["haemorrhage"]),
    ],
)
def test_each_has_its_field_its_column_its_json_and_its_row_in_the_docs(declared, record, tables, printed):
    keys = {each.key for each in declared}
    assert keys == {field.name for field in fields(record)} - {"outlines"} == set(printed(to_json(measured_result())))
    assert all(keys <= set(table.__table__.columns.keys()) for table in tables)
    pages = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md") if page.name != "database.md")
    assert keys <= set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|.*", pages, re.MULTILINE))))


def test_a_photos_measures_are_in_its_view(tmp_path):
    database = open_database(load_settings(data_dir=tmp_path), create=True)
    columns = {column["name"] for column in inspect(database.engine).get_columns("image_measures")}
    database.close()
    assert {each.key for each in (*measures.OPENNESS, *measures.VESSEL_MEASURES, measures.GRADE)} <= columns

"""A study from start to end, by the commands of docs/cohort.md and with the real networks."""

import csv
import os
import re
import subprocess
import sys

import pytest
from PIL import Image
from typer.testing import CliRunner

from daemon.cli import app
from daemon.measures import VESSEL_MEASURES
from tests.support.daemon import ROOT
from tests.support.photos import retina
from tests.support.variants import saved

ENVIRONMENT = os.environ | {"FUNDUSD_MIN_FREE_MB": "16", "PYTHONPATH": str(ROOT), "MPLBACKEND": "agg"}
HEADER = "file,patient id,date,eye\n"


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_documented_commands_lead_from_a_folder_to_a_plot(tmp_path):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/cohort.md").read_text(), re.DOTALL)
    (tmp_path / "cohort.csv").write_text(dict(blocks)["csv"])
    (tmp_path / "plot.py").write_text(dict(blocks)["python"])
    (tmp_path / "photos").mkdir()
    for row, pixels in zip(
        rows_of(tmp_path / "cohort.csv"), (retina(800), retina(800)[:, ::-1], retina()), strict=True
    ):
        (tmp_path / row["File"]).write_bytes(saved(pixels, "JPEG", quality=95))
    script = f'python() {{ "{sys.executable}" "$@"; }}\nfundusd() {{ python -m daemon "$@"; }}\n'
    script += "".join(commands for language, commands in blocks if language == "sh")
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("3 eyes, from 3 visits\n")
    assert Image.open(tmp_path / "angle-by-age.png").width > 400
    rows = rows_of(tmp_path / "measures.csv")
    who = [(row["patient_id"], row["eye"], row["age_years"], row["sex"]) for row in rows]
    assert who == [("001", "L", "61.697", "F"), ("001", "R", "61.697", "F"), ("002", "L", "38.456", "M")]
    for key in ("angle_deg", *(measure.key for measure in VESSEL_MEASURES)):  # one retina, mirrored and at two sizes
        assert [float(row[key]) for row in rows] == pytest.approx([float(rows[0][key])] * 3, rel=0.06), key
    assert len({row["patient_id"] for row in rows_of(tmp_path / "shared.csv")} - {"001", "002"}) == 2


def test_a_bad_row_stops_all_a_second_run_adds_nothing_and_a_changed_row_is_filed_anew(tmp_path, monkeypatch):
    (tmp_path / "a.png").write_bytes(saved(retina(64), "PNG"))

    def run(rows):
        (tmp_path / "list.csv").write_text(HEADER + rows)
        arguments = "--manifest", tmp_path / "list.csv", "--no-wait", "--data-dir", tmp_path / "data"
        return CliRunner().invoke(app, ["import", *map(str, arguments)], env={"FUNDUSD_MIN_FREE_MB": "16"})

    refused = run("a.png,1,2021-03-04,L\ngone.png,2,2021-03-04,L")
    assert (refused.exit_code, (tmp_path / "data").exists()) == (1, False)
    assert "Row 3: There is no file 'gone.png'." in refused.stderr
    outcomes = [run(f"a.png,{patient},2021-03-04,L").stdout.splitlines()[1:] for patient in "1121"]
    corrected = "1 stored already, and now filed by their corrected details"
    assert [each[0].strip() for each in outcomes] == ["1 imported", "1 stored already", corrected, corrected]
    assert outcomes[-1][1] == "Images: 1 waiting."

    for stored in tmp_path.glob("data/images/*/*"):
        stored.write_bytes(stored.read_bytes()[:-2])
    assert run("a.png,1,2021-03-04,L").exit_code == 0  # and mends its file
    monkeypatch.setattr("daemon.analysis.decoding.plain.Image.open", None)
    assert run("a.png,1,2021-03-04,L").stdout.splitlines()[1].strip() == "1 stored already"

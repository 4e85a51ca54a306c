"""`fundusd analyze`, with the real networks."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from daemon.cli.offline.spreadsheet import Spreadsheet
from tests.support.photos import photo_file, retina
from tests.support.variants import VARIANTS, saved

FORMS = ("explicit", "JPEG", "JPEG markerless YBR labelled RGB", "12 bits labelled 16", "palette", "YBR 422", "derived")


def analyze(*arguments):
    command = [sys.executable, "-m", "daemon", "analyze", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def lines_of(run):
    return [json.loads(line) for line in run.stdout.splitlines()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Enough files to be spread over processes."""
    folder = tmp_path_factory.mktemp("clinic")
    photo = retina(800)
    files = {
        "a/eye.png": saved(photo, "PNG"),
        "b/eye.png": saved(photo[:, ::-1], "JPEG", quality=95),
        "cut.jpg": saved(photo, "JPEG")[:20_000],
        "infrared.dcm": photo_file(photo[..., 0].copy(), SeriesDescription="Volume IR"),
        "montage.dcm": photo_file(photo, ImageType=["DERIVED", "PRIMARY", "MONTAGE"]),
        "swapped.dcm": photo_file(photo[..., ::-1].copy()),
        "index.csv": b"file,eye\n",
        ".hidden.jpg": b"",
        **{f"forms/{name}": VARIANTS[name](photo) for name in FORMS},
    }
    for name, data in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


@pytest.fixture(scope="module")
def batch(folder):
    run = analyze(folder, "--json", "--out", folder / "out")
    assert run.returncode == 1, run.stderr
    return {line["file"].removeprefix(f"{folder}/"): line for line in lines_of(run)}


def test_each_picture_in_a_folder_gets_one_line(batch):
    assert len(batch) == 6 + len(FORMS)
    assert (batch["cut.jpg"]["status"], batch["infrared.dcm"]["status"]) == ("failed", "unsupported")
    for name in ("cut.jpg", "infrared.dcm", "montage.dcm", "swapped.dcm"):
        assert batch[name]["reason"]
        assert batch[name]["openness"] is None
        assert batch[name].keys() == batch["a/eye.png"].keys()


def test_the_json_of_a_measured_photo(batch):
    line = batch["a/eye.png"]
    assert (line["status"], line["reason"], line["kind"], line["eye"]) == ("measured", None, "colour", "L")
    assert line["disc"] == pytest.approx([128, 363], abs=25)
    assert line["fovea"] == pytest.approx([402, 397], abs=25)
    assert line["arcade"]["superior"][-1][1] < line["disc"][1] < line["arcade"]["inferior"][-1][1]
    assert set(line["arcade"]["models"]) == {"spline", "jacobi", "parabola", "dual_parabola"}
    assert isinstance(line["retinopathy"]["suspected"], bool)
    assert batch["b/eye.png"]["eye"] == "R"


@pytest.mark.parametrize("form", FORMS)
def test_one_photo_gives_one_angle_in_any_form(batch, form):
    angle = batch["a/eye.png"]["openness"]["angle_deg"]
    assert batch[f"forms/{form}"]["openness"]["angle_deg"] == pytest.approx(angle, abs=1)


def test_files_with_one_stem_each_get_an_overlay_and_masks(batch, folder):
    for name, stem in (("a/eye.png", "eye"), ("b/eye.png", "eye-2")):
        assert batch[name]["overlay"] == str(folder / "out" / f"{stem}.overlay.png")
        assert Image.open(batch[name]["overlay"]).mode == "RGB"
        assert len(batch[name]["retinopathy"]["regions"]) == 4
        for region, found in batch[name]["retinopathy"]["regions"].items():
            mask = np.asarray(Image.open(folder / "out" / f"{stem}.{region}.png"))
            assert (mask.shape, np.count_nonzero(mask)) == ((800, 800), found["area_px"])


def test_the_vessel_masks_cover_the_whole_field_and_the_traced_veins(batch, folder):
    for name, stem, far_side in (("a/eye.png", "eye", np.s_[:, 700:]), ("b/eye.png", "eye-2", np.s_[:, :100])):
        paths = (folder / "out" / f"{stem}.{part}.png" for part in ("vessel", "artery", "vein"))
        vessel, artery, vein = (np.asarray(Image.open(path)) > 0 for path in paths)
        assert ((artery ^ vein) == vessel).all() and vessel[far_side].any()
        columns, rows = np.rint(batch[name]["arcade"]["inferior"]).astype(int).T
        assert vein[rows, columns].mean() > 0.8


def test_the_csv_holds_the_numbers_of_the_json_and_a_file_name_stays_text(batch):
    line, sheet = batch["a/eye.png"], Spreadsheet()
    assert None not in line["vessels"].values()
    lines = [sheet.heading(), sheet.row(line | {"file": "=1,2.png"}), sheet.row(batch["cut.jpg"])]
    measured, failed = csv.DictReader(lines)
    assert (measured["file"], failed["status"], failed["angle_deg"]) == ("'=1,2.png", "failed", "")
    numbers = line["openness"] | line["vessels"] | {"fovea_y": line["fovea"][1], "score": line["retinopathy"]["score"]}
    assert {key: float(measured[key]) if measured[key] else None for key in numbers} == pytest.approx(numbers, rel=1e-5)
    assert int(measured["haemorrhage_count"]) == line["retinopathy"]["regions"]["haemorrhage"]["count"]


def test_the_table_of_one_file_shows_the_angle_that_the_batch_gave(batch, folder):
    run = analyze(folder / "a/eye.png")
    _, row = run.stdout.splitlines()
    assert run.returncode == 0
    assert row.split()[1:4] == ["measured", "colour", "L"]
    assert float(row.split()[4].rstrip("°")) == pytest.approx(batch["a/eye.png"]["openness"]["angle_deg"], abs=0.1)
    assert "not a certified medical device" in run.stderr


def test_a_method_with_seeds_runs_and_a_missing_file_is_reported(batch, folder):
    seeded = ("--method", "region-growing", "--seed", "402,397", "--growth-rule", "grey-levels")
    run = analyze(folder / "gone.jpg", folder / "a/eye.png", "--json", *seeded)
    missing, line = lines_of(run)
    assert run.returncode == 1
    assert "No such file" in missing["reason"]
    assert line["fingerprint"] != batch["a/eye.png"]["fingerprint"]
    assert sum(found["area_px"] for found in line["retinopathy"]["regions"].values()) > 0


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--seed", "1,2"], 2, "--method region-growing"),
        (["--method", "region-growing", "--seed", "1;2"], 2, "X,Y"),
        (["--device", "abacus"], 1, "abacus"),
    ],
)
def test_a_wrong_option_gets_a_clear_line(folder, arguments, code, words):
    run = analyze(folder / "a", *arguments)
    assert (run.returncode, run.stdout) == (code, "")
    assert words in run.stderr.splitlines()[-1]
    assert "Traceback" not in run.stderr

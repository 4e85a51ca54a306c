"""What the shipped pipeline gives for a few files. `python -m tests.support.reference` records it."""

import json
import sys
from pathlib import Path

import cv2
import pytest
from pydicom.uid import JPEGBaseline8Bit

from daemon.analysis.files import analyse_files
from daemon.analysis.result_json import to_json
from pipeline.analyser import Analyser
from pipeline.comparison import compare
from pipeline.fingerprint import differs_in_lesions_only, fingerprint
from pipeline.terms import Options
from tests.support.photos import photo_file

STORED = Path(__file__).with_suffix(".json")
FORGOTTEN = "These results have moved: raise a version in pipeline/fingerprint.py, then record them again."


def picture(name):
    """Made from scikit-image's photo, and stored: made anew, its last bits would depend on the processor."""
    return cv2.imread(str(Path(__file__).with_name("reference_pictures") / f"{name}.jpg"), cv2.IMREAD_COLOR_RGB)


def files():
    eye = picture("left")
    return {
        "left": photo_file(eye, syntax=JPEGBaseline8Bit, PixelSpacing=[0.018, 0.018]),
        "narrowed": photo_file(picture("narrowed")),
        "diseased right": photo_file(cv2.flip(picture("diseased"), 1), ImageLaterality="R"),
        "labelled right": photo_file(eye, ImageLaterality=None, Laterality="R"),
        "blurred": photo_file(cv2.GaussianBlur(eye, (71, 71), 12)),
        "red-free": photo_file(eye, ImageType=["ORIGINAL", "PRIMARY", "", "REDFREE"]),
        "angiogram": photo_file(picture("angiogram"), ImageType=["ORIGINAL", "PRIMARY", "", "FA"]),
    }


def flatten(value, path=""):
    if isinstance(value, dict):
        return {key: each for name, part in value.items() for key, each in flatten(part, f"{path}/{name}").items()}
    return {} if value is None else {path: round(value, 4) if isinstance(value, float) else value}


def measure():
    """Wording is left out: it is no reason to reprocess an archive."""
    cases = files()
    analyses = analyse_files(list(cases.values()), Options(), Analyser("cpu", 1))
    results = {name: each.result for name, each in zip(cases, analyses, strict=True)}
    kept = ("status", "kind", "eye", "view", "attention", "quality", "openness", "vessels", "retinopathy")
    found = {
        name: {key: line[key] for key in kept}
        for name, line in zip(results, map(to_json, results.values()), strict=True)
    }
    paired = compare(results["left"].signature, results["narrowed"].signature)
    found["pair"] = {"change_deg": paired.change_deg, "threshold_deg": paired.threshold_deg}
    return json.loads(json.dumps(flatten(found)))


def moved(old, new):
    def same(key):
        room = {"abs": 0.05} if key.endswith("_deg") else {"rel": 0.01, "abs": 2 * key.endswith("_px") + 1e-4}
        value = new.get(key)
        return old.get(key) == (pytest.approx(value, **room) if type(value) in (int, float) else value)

    return {key: (old.get(key), new.get(key)) for key in sorted({*old, *new}) if not same(key)}


def forgotten(stored, results):
    """What has moved although the part of the fingerprint that stands for it has not."""
    differences = moved(stored["results"], results)
    if stored["fingerprint"] == fingerprint():
        return differences
    if not differs_in_lesions_only(stored["fingerprint"], fingerprint()):
        return {}
    return {key: pair for key, pair in differences.items() if not {"retinopathy", "attention"} & set(key.split("/"))}


if __name__ == "__main__":
    results, stored = measure(), json.loads(STORED.read_text())
    if differences := forgotten(stored, results):
        sys.exit(f"{FORGOTTEN}\n{differences}")
    STORED.write_text(json.dumps({"fingerprint": fingerprint(), "results": results}, indent=1) + "\n")

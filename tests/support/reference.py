"""What the shipped pipeline gives for a few files. `python -m tests.support.reference` records it."""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import pytest
import torch
from pydicom.uid import JPEGBaseline8Bit

from daemon.analysis.files import analyse_files
from daemon.analysis.result_json import to_json
from daemon.demo.lesions import with_lesions
from daemon.demo.visits import DISC, FOVEA
from daemon.demo.warp import narrow
from pipeline.analyser import Analyser
from pipeline.comparison import compare
from pipeline.fingerprint import fingerprint
from pipeline.terms import Options
from tests.support.photos import photo_file, retina
from training.augment import as_float
from training.counter_examples import as_angiogram

STORED = Path(__file__).with_suffix(".json")
FORGOTTEN = "These results have moved: raise METHOD_VERSION in pipeline/fingerprint.py, then record them again."


def files():
    def small(pixels):
        return cv2.resize(pixels, (706, 706), interpolation=cv2.INTER_AREA)

    eye = retina(706)
    dyed = as_angiogram(np.random.default_rng(0), as_float(retina(512)))
    return {
        "left": photo_file(eye, syntax=JPEGBaseline8Bit, PixelSpacing=[0.018, 0.018]),
        "narrowed": photo_file(small(narrow(retina(), DISC, FOVEA, 8))),
        "diseased right": photo_file(cv2.flip(small(with_lesions(retina(), FOVEA, 30)), 1), ImageLaterality="R"),
        "labelled right": photo_file(eye, ImageLaterality=None, Laterality="R"),
        "blurred": photo_file(cv2.blur(eye, (41, 41))),
        "red-free": photo_file(eye, ImageType=["ORIGINAL", "PRIMARY", "", "REDFREE"]),
        "angiogram": photo_file(cv2.convertScaleAbs(dyed, alpha=255), ImageType=["ORIGINAL", "PRIMARY", "", "FA"]),
    }


def flatten(value, path=""):
    if isinstance(value, dict):
        return {key: each for name, part in value.items() for key, each in flatten(part, f"{path}/{name}").items()}
    return {} if value is None else {path: round(value, 4) if isinstance(value, float) else value}


def measure():
    """In float32, which every processor has. Wording is left out: it is no reason to reprocess an archive."""
    cases = files()
    with patch("pipeline.networks.runner.fastest_precision", return_value=torch.float32):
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


if __name__ == "__main__":
    results, stored = measure(), json.loads(STORED.read_text())
    if stored["fingerprint"] == fingerprint() and (differences := moved(stored["results"], results)):
        sys.exit(f"{FORGOTTEN}\n{differences}")
    STORED.write_text(json.dumps({"fingerprint": fingerprint(), "results": results}, indent=1) + "\n")

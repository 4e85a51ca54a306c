"""Model-labels the disc and the fovea on the sets that have no such labels, and writes `landmarks.csv`.

A first landmark network, taught on IDRiD alone, proposes points. Where an eye was photographed twice, the two vessel
maps are registered and the fovea of the clearer view is carried to the other, which teaches the network to see
through a shadowed macula.
"""

import argparse
import csv
from itertools import groupby
from pathlib import Path

import numpy as np

from pipeline import geometry
from pipeline.arrays import Pixels, Points
from pipeline.comparison.matching import Matcher, Warp, from_unit
from pipeline.comparison.signature import small_vessel_map
from pipeline.landmarks import Landmarks, landmark_views, read_landmarks
from pipeline.networks.designs import LANDMARKS, VESSELS
from pipeline.vessels import frame
from training.datasets import Sample, training_part
from training.float_network import FloatRunner
from training.landmarks import LABELS, UNKNOWN

OUT_OF_VIEW = np.array([[-9999, -9999], UNKNOWN[1]])


def alone(sample: Sample, found: Landmarks) -> Points:
    folder = sample.path.parent.name
    if found.disc_belief < 0.9:
        return OUT_OF_VIEW if folder == "infants" and found.disc_belief < 0.6 and not sample.has("disc") else UNKNOWN
    seen = found.fovea_belief > 0.75
    fovea = found.fovea if seen else found.fovea_by_vessels
    side = "L" if fovea[0] > found.disc[0] else "R"
    if sample.row.get("eye", side) != side or (not seen and folder not in ("infants", "chase", "les-av")):
        fovea = UNKNOWN[1]
    return np.array([found.disc, fovea])


def reconcile(pair: list[Sample], found: list[Landmarks], vessels: FloatRunner) -> list[Points] | None:
    """The clearer view comes first."""
    guesses = [one.fovea if one.fovea_belief > 0.5 else one.fovea_by_vessels for one in found]
    frames = [frame.to_frame(one.disc, guess) for one, guess in zip(found, guesses, strict=True)]
    maps: list[Pixels] = []
    for sample, to_frame in zip(pair, frames, strict=True):
        view = sample.field.view(sample.pixels(), to_frame, frame.SIZE)
        maps.append(small_vessel_map(frame.read_vessels(vessels([view])[0][0], view)))
    aligned = Matcher(maps[0], maps[1]).align(Warp())
    if aligned.correlation < 0.5 or found[0].fovea_belief < 0.6:
        return None
    disc, fovea = geometry.apply(geometry.invert(frames[1]), from_unit(aligned.warp(np.array([0j, 1]))))
    if found[1].fovea_belief > 0.9 and np.linalg.norm(found[1].fovea - fovea) < 0.04 * found[1].distance:
        fovea = found[1].fovea
    return [np.array([found[0].disc, found[0].fovea]), np.array([(disc + found[1].disc) / 2, fovea])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "landmark_weights", "vessel_weights"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    landmarks = FloatRunner(LANDMARKS, arguments.landmark_weights)
    vessels = FloatRunner(VESSELS, arguments.vessel_weights)
    folders = ("deepdrid", "infants", "hrf", "drive", "chase", "les-av", "fa-diagnosis")
    samples = [sample for folder in folders for sample in training_part(arguments.data / folder)]
    found = {s.name: read_landmarks(landmarks(landmark_views(s.pixels(), s.field)), s.field) for s in samples}
    points = {s.name: alone(s, found[s.name]) for s in samples}
    for _, views in groupby((s for s in samples if "eye_id" in s.row), lambda s: s.row["eye_id"]):
        # A fovea near the middle of the picture is the better lit.
        pair = sorted(
            views,
            key=lambda s: (
                np.linalg.norm(found[s.name].fovea - s.field.centre) / s.field.diameter - found[s.name].fovea_belief
            ),
        )
        if len(pair) == 2 and (agreed := reconcile(pair, [found[s.name] for s in pair], vessels)):
            points |= zip((s.name for s in pair), agreed, strict=True)
    with LABELS.open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["image", "disc_x", "disc_y", "fovea_x", "fovea_y"])
        table.writerows([name, *xy.ravel().round(1)] for name, xy in points.items() if np.isfinite(xy[0]).all())


if __name__ == "__main__":
    main()

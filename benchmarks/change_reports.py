"""Whether a change, no change and another person's eye reach the PACS as such, in the SRs of a running daemon."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import simplejpeg

from benchmarks.samples import share
from benchmarks.timing.pictures import as_visit
from daemon.analysis.files import analyse_files
from daemon.demo.child import Child, running_daemon
from daemon.demo.pacs import Pacs
from daemon.demo.warp import narrow
from daemon.reports.reading import content
from pipeline.analyser import Analyser
from pipeline.terms import Options
from training.datasets import Sample, read_set

NARROWING_DEG = 8
TRIALS = {
    "unchanged": ("Stable", "9 of 10"),
    f"narrowed by {NARROWING_DEG}°": ("Narrowed", "9 of 10"),
    "another person's": ("Not comparable", "all"),
}


def second_photos(eye: list[Sample], stranger: Sample, analyser: Analyser) -> Iterator[bytes]:
    """One for each trial. Without landmarks a photo cannot be narrowed, and goes as it is: that counts as a miss."""
    second = eye[1].path.read_bytes()
    yield second
    found = analyse_files([second], Options(), analyser)[0].result
    if found.disc is not None and found.fovea is not None:
        second = simplejpeg.encode_jpeg(narrow(eye[1].pixels(), found.disc, found.fovea, NARROWING_DEG), 95)
    yield second
    pixels = stranger.pixels()  # mirrored where it is of the other side, or the side alone would give it away
    yield simplejpeg.encode_jpeg(pixels if stranger.row["eye"] == eye[0].row["eye"] else pixels[:, ::-1].copy(), 95)


def verdict(pacs: Pacs, child: Child, patient: str, first: bytes, second: bytes) -> str:
    for day, photo in ((0, first), (365, second)):
        visit = as_visit(photo, patient, day)
        pacs.push(visit, child.port)
        report = child.wait_for(partial(pacs.find, visit), "a report")
    change = dict(content(report, "CODE")).get("Change")
    return str(change.ConceptCodeSequence[0].CodeMeaning) if change else "No angle"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the public sets; this uses ridb")
    photos = defaultdict(list)
    for sample in read_set(parser.parse_args().data / "ridb"):
        photos[sample.row["eye_id"]].append(sample)
    eyes, analyser = list(photos.values()), Analyser()
    verdicts = defaultdict(list)
    with Pacs() as pacs, running_daemon(pacs.address, 'outputs = ["sr"]') as child:
        for number, eye in enumerate(eyes):
            later = second_photos(eye, eyes[number - 1][1], analyser)
            for index, (trial, second) in enumerate(zip(TRIALS, later, strict=True)):
                verdicts[trial].append(verdict(pacs, child, f"{number}-{index}", eye[0].path.read_bytes(), second))
    for trial, (expected, target) in TRIALS.items():
        misses = [each for each in verdicts[trial] if each != expected]
        hits = share(each == expected for each in verdicts[trial])
        print(f"Second photo {trial}: {expected} in {hits}; target {target}")
        if misses:
            print(f"  instead: {', '.join(misses)}")

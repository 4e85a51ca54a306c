"""Pushes the simulated visits, and tells what comes back."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset

from daemon import measures
from daemon.demo.child import Child, running_daemon
from daemon.demo.pacs import Pacs
from daemon.demo.visits import PATIENT_ID, rest_of_the_clinic, simulated_visits
from daemon.dicom.times import parse_date
from daemon.exceptions import Problem
from daemon.reports.reading import content, summary, values

_SUFFIXES = {"OT": "overlay", "DOC": "pdf"}


def tour(out: Path | None, stay: bool) -> None:
    print("Simulated visits: one public photo of a left eye, warped. No patient is involved.")
    print("Starting the daemon and a stand-in PACS on this machine ...\n", flush=True)
    with Pacs() as pacs, running_daemon(pacs.address, "workers = 1") as daemon:
        for narrowing, photo in simulated_visits():
            report = _visit(pacs, daemon, photo, narrowing)
        print("\nThe last report, as the PACS received it:\n")
        _print_report(report)
        print(f"\n$ fundusd trend {PATIENT_ID}")
        print(daemon.command("trend", PATIENT_ID), end="")
        if out:
            _save(pacs, out)
            print(f"\nThe photos, the reports, the PDFs and the overlays are in {out}.")
        _fill_site(pacs, daemon)
        _offer_site(daemon, stay)


def _visit(pacs: Pacs, daemon: Child, photo: Dataset, narrowing: int) -> Dataset:
    pacs.push(photo, daemon.port)
    report = daemon.wait_for(lambda: pacs.find(photo), "a report")
    angle = values(report).get(measures.VISIT_ANGLE.name)
    if angle is None:
        raise Problem(f"The demo's photo got no angle: {summary(report)[0]}")
    daemon.wait_for(lambda: pacs.find(photo, uid.EncapsulatedPDFStorage), "a PDF")
    day = parse_date(str(photo.StudyDate))
    print(f"  {day}  pushed, narrowed by {narrowing:2}°  ->  report: {angle:g}°", flush=True)
    return report


def _print_report(report: Dataset) -> None:
    for sentence in summary(report):
        print(f"  {sentence}")
    print()
    for name, group in content(report, "CONTAINER"):
        if name == "Measurement Group" and any((numbers := values(group)).values()):
            first = ", ".join(f"{measure.lower()} {value:g}" for measure, value in list(numbers.items())[:2])
            more = f", and {len(numbers) - 2} more" if len(numbers) > 2 else ""
            print(f"  {group.ContentSequence[0].TextValue}: {first}{more}")


def _save(pacs: Pacs, out: Path) -> None:
    for each in list(pacs.stored):
        stem = f"{each.StudyDate}.{_SUFFIXES.get(each.Modality, each.Modality.lower())}"
        each.save_as(out / f"{stem}.dcm", enforce_file_format=True)
        if each.SOPClassUID == uid.SecondaryCaptureImageStorage:
            Image.fromarray(each.pixel_array).save(out / f"{stem}.png")
        if each.SOPClassUID == uid.EncapsulatedPDFStorage:
            (out / f"{each.StudyDate}.pdf").write_bytes(each.EncapsulatedDocument[: each.EncapsulatedDocumentLength])


def _fill_site(pacs: Pacs, daemon: Child) -> None:
    print("\nFilling the web page: the other eye, drawn retinopathy, a blurred photo and a mix-up ...", flush=True)
    photos = []
    for photo in rest_of_the_clinic():
        pacs.push(photo, daemon.port)
        photos.append(photo)
    for photo in photos:
        daemon.wait_for(partial(pacs.find, photo), "a report")


def _offer_site(daemon: Child, stay: bool) -> None:
    if not stay:
        print(f"The web page was at {daemon.site_address()}\nTo keep it up, add --stay (make demo ARGS=--stay).")
        return
    with suppress(KeyboardInterrupt):
        print(f"The web page is at {daemon.site_address()}\nCtrl-C ends the demo and deletes its data.", flush=True)
        daemon.process.wait()

"""Checks on the objects that we send, and the report stage without a daemon."""

import re
import subprocess
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import MagicMock

from pydicom import dcmread
from sqlalchemy import select

from daemon.analysis.decoding.files import preview
from daemon.analysis.result import Analysis
from daemon.analysis.rows import pack
from daemon.dicom.parsing import encode
from daemon.ingest.intake import Arrival, Intake
from daemon.jobs.report import ReportDispatcher
from daemon.reports.reading import content, verdicts
from daemon.verdicts.refresh import refresh_outdated
from db.models import Image, Output, Run
from db.queues import runs
from db.terms import Origin
from pipeline.terms import Attention, Eye
from tests.support.photos import photo_dataset, retina
from tests.support.programs import require
from tests.support.results import measured_result
from tests.support.standin import compare, signature

_UNKNOWN_TO_DCMTK = re.compile("W: .*Character ?Set")


def assert_valid(path):
    """dciodvfy finds no error in the file, and dsrdump reads an SR without complaint."""
    require("dciodvfy")
    verdict = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr.splitlines()
    assert {"ComprehensiveSR", "EncapsulatedPDF", "SCImage", "Segmentation"} & set(verdict), verdict
    assert not [line for line in verdict if "Error" in line], verdict
    if "ComprehensiveSR" in verdict:
        require("dsrdump")
        dump = subprocess.run(["dsrdump", path], capture_output=True, text=True, errors="replace", check=True)
        assert not [line for line in dump.stderr.splitlines() if not _UNKNOWN_TO_DCMTK.search(line)], dump.stderr


def coded(item):
    return {name: each.ConceptCodeSequence[0].CodeMeaning for name, each in content(item, "CODE")}


def change(report, eye="Left eye"):
    """The eye's verdict on its arcade: Baseline, Stable, Narrowed and so on."""
    return coded(verdicts(report)[eye])["Change"]


def pdf_text(pdf):
    """Of an Encapsulated PDF or of bytes, on one line. A form feed ends each page."""
    data = pdf if isinstance(pdf, bytes) else pdf.EncapsulatedDocument
    run = subprocess.run([require("pdftotext"), "-", "-"], input=data, capture_output=True, check=True)
    assert not run.stderr
    return re.sub("[ \n]+", " ", run.stdout.decode())


class Sent(list):
    """Data sets, which can also be had by kind."""

    def of(self, modality):
        return [each for each in self if each.Modality == modality]

    def __getattr__(self, kind):
        [only] = self.of({"sr": "SR", "pdf": "DOC", "overlay": "OT", "segmentation": "SEG"}[kind])
        return only


class Clinic:
    """Real intake, verdicts and report stage, in this process. Results are made by hand."""

    def __init__(self, settings, database, **changes):
        self.settings = settings.model_copy(update={"study_quiet_seconds": 0} | changes)
        self.database, self.intake, self._seen = database, Intake(settings, database), set()

    def push(self, pixels=None, wants_report=True, source=None, **attributes):
        """Its image's id. The photo is still to be analysed."""
        source = source or encode(photo_dataset(retina(96) if pixels is None else pixels, **attributes))
        arrival = Arrival(Origin.PUSHED if wants_report else Origin.IMPORTED, wants_report=wants_report)
        return self.intake.take_bytes(source, arrival).image_id

    def analyse(self, image_id, angle=128.4, person=1, analysis=None, pixels=None, fingerprint="one", **changes):
        pixels = retina(96) if pixels is None else pixels
        with self.database.write() as session:
            side, size = session.get_one(Image, image_id).stated_side, pixels.shape[1::-1]
            found = {"eye": side and Eye(side), "signature": signature(person, angle, size)}
            found |= {"attention": Attention.REVIEW, "attention_reason": "Signs of moderate retinopathy."}
            analysis = analysis or Analysis(measured_result(size, angle, **found | changes), preview(pixels))
            runs.queue(session, select(Image.id).filter_by(id=image_id), runs.Priority.BACKLOG)
            run_id = session.scalar(select(Run.id).filter_by(image_id=image_id, finished_at=None))
            runs.record(session, {run_id: pack(analysis, fingerprint)})
        return image_id

    def photo(self, angle=128.4, person=1, **attributes):
        return self.analyse(self.push(**attributes), angle, person)

    @contextmanager
    def deciding(self, image_id):
        with self.database.write() as session:
            yield session, session.get_one(Image, image_id)

    def next_draft(self):
        """Builds what is due next, and returns the function that records it; or None."""
        context = MagicMock(settings=self.settings, database=self.database, store=self.intake.store)
        stage, worker = ReportDispatcher(context), SimpleNamespace(run=lambda task, _: task())
        with self.database.read() as session:
            batch = stage.claim(session, worker, [])
        return batch and partial(stage.record, list(stage.perform(worker, batch).values()))

    def write(self, validate=False, compare=compare):
        """Runs the stages until nothing is due. Returns what is new since the last call."""
        refresh_outdated(self.database, compare=compare)
        while record := self.next_draft():
            record()
        with self.database.read() as session:
            new = session.scalars(select(Output).where(Output.id.not_in(self._seen)).order_by(Output.id)).all()
        self._seen |= {each.id for each in new}
        paths = [self.intake.store.output_path(each.file_name) for each in new]
        sent = Sent(map(dcmread, paths))
        for dataset in sent if validate else ():
            assert_valid(self.save(dataset))
        return sent

    def save(self, dataset):
        """As a PACS gets it: a Segmentation is only kept deflated."""
        if dataset.file_meta.TransferSyntaxUID.is_deflated:
            dataset.file_meta.TransferSyntaxUID = "1.2.840.10008.1.2.1"
        path = self.settings.data_dir.parent / f"{dataset.SOPInstanceUID}.dcm"
        dataset.save_as(path, enforce_file_format=True)
        return path

"""The intake, the stand-in's analysis and the verdicts in the test's own process, one step at a time."""

from copy import deepcopy

from pydicom import uid
from sqlalchemy import select, text

from daemon.dicom.parsing import dataset_of, encode
from daemon.ingest.intake import Arrival, Intake
from daemon.review import filing
from daemon.review.erase import erase_image, erase_patient
from daemon.verdicts.refresh import refresh_outdated
from daemon.workers.base import Allocation
from daemon.workers.tasks import StoredFile, analyse
from db import corrections, identity
from db.models import Base, Image, WorkItem
from db.patients import survivor
from db.queues import reprocessing, runs
from db.terms import Origin, Priority
from tests.support.photos import code_item
from tests.support.standin import TOOLKIT, compare, photo

ANN = {"PatientID": "7", "PatientName": "First^Ann", "PatientBirthDate": "19500101", "PatientSex": "F"}
BOB = {"PatientID": "8", "PatientName": "Second^Bob", "PatientBirthDate": "19880202", "PatientSex": "M"}
BOB_AS_7 = BOB | {"PatientID": "7"}


def changed(dataset, **attributes):
    """The same instance, as a PACS sends it after a correction. None removes an attribute."""
    copy = deepcopy(dataset)
    for keyword, value in attributes.items():
        copy.pop(keyword, None) if value is None else setattr(copy, keyword, value)
    return copy


def rejection_note(*datasets, title="113037"):
    first = datasets[0]
    references = [
        dataset_of(ReferencedSOPClassUID=each.SOPClassUID, ReferencedSOPInstanceUID=each.SOPInstanceUID)
        for each in datasets
    ]
    series = dataset_of(SeriesInstanceUID=first.SeriesInstanceUID, ReferencedSOPSequence=references)
    return photo(
        sop_class=uid.KeyObjectSelectionDocumentStorage,
        **{keyword: first.get(keyword) for keyword in (*ANN, "StudyInstanceUID")},
        **dict.fromkeys(("PixelData", "Rows", "Columns")),
        Modality="KO",
        ValueType="CONTAINER",
        ConceptNameCodeSequence=[code_item(title, "DCM")],
        CurrentRequestedProcedureEvidenceSequence=[
            dataset_of(StudyInstanceUID=first.StudyInstanceUID, ReferencedSeriesSequence=[series])
        ],
        ContentSequence=[dataset_of(ValueType="IMAGE", ReferencedSOPSequence=[each]) for each in references],
    )


class Archive:
    def __init__(self, settings, database):
        self.settings, self.database = settings, database
        self.intake = Intake(settings, database)
        self.store = self.intake.store

    def push(self, *datasets, sender="PACS", origin=Origin.PUSHED):
        """The last one's receipt."""
        return [self.intake.take_bytes(encode(each), Arrival(origin, sender, "127.0.0.1")) for each in datasets][-1]

    def analyse(self, most=1000):
        with self.database.read() as session:
            jobs = []
            while len(jobs) < most and (
                batch := runs.next_batch(session, 1, Priority.NIGHTLY, [job.run_id for job in jobs])
            ):
                jobs += batch
        files = [StoredFile(self.store.image_path(job.sha256), side=job.side) for job in jobs]
        with self.database.write() as session:
            analyses = analyse(TOOLKIT, "standin-1", Allocation(), files)
            runs.record(session, {job.run_id: each.rows for job, each in zip(jobs, analyses, strict=True)})

    def refresh(self):
        refresh_outdated(self.database, compare=compare, compare_lesions=TOOLKIT.compare_lesions)

    def work(self):
        self.analyse()
        self.refresh()

    def reprocess(self):
        reprocessing.queue(self.database, reprocessing.Selection(), Priority.BACKLOG)

    def image(self, dataset, session=None):
        if session is None:
            with self.database.read() as session:
                return self.image(dataset, session)
        counted = select(Image).filter_by(sop_instance_uid=dataset.SOPInstanceUID, replaced_by_id=None)
        return session.scalars(counted).one()

    def patient(self, identifier):
        with self.database.read() as session:
            return identity.find(session, identifier, "")

    def decide(self, act, dataset, patient=None, **arguments):
        """One of `daemon.review.filing`'s acts; `patient` is a typed ID."""
        with self.database.write() as session:
            image = self.image(dataset, session)
            if patient:
                arguments["patient"] = filing.patient_for(session, image, patient)
            act(session, image, actor="tester", **arguments)

    def merge(self, duplicate, kept):
        with self.database.write() as session:
            both = (survivor(session, identity.find(session, each, "")) for each in (duplicate, kept))
            corrections.merge(session, *both, "tester")

    def unmerge(self, alias):
        with self.database.write() as session:
            corrections.unmerge(session, identity.find(session, alias, ""), "tester")

    def erase(self, identifier):
        return erase_patient(self.database, self.store, self.patient(identifier).id, "tester")

    def erase_image(self, dataset):
        return erase_image(self.database, self.store, self.image(dataset).id, "tester")

    def rows(self, query):
        with self.database.read() as session:
            return [tuple(row) for row in session.execute(text(query) if isinstance(query, str) else query)]

    def histories(self):
        """After all work: the year and change of each visit, by patient ID and side, such as "7L"."""
        self.work()
        found = {}
        visits = "SELECT patient_id, eye, visit_date, change FROM visit_measures ORDER BY visit_number"
        for patient, eye, day, change in self.rows(visits):
            found.setdefault(patient + eye, []).append(f"{str(day)[:4]} {change}")
        return found

    def waiting(self, dataset):
        """The worklist's concerns about this photo."""
        self.work()
        return sorted(
            each for (each,) in self.rows(select(WorkItem.concern).filter_by(image_id=self.image(dataset).id))
        )

    def holds(self, *secrets):
        """Those that are in any row, or in any file of the data folder."""
        rows = str([self.rows(select(table)) for table in Base.metadata.sorted_tables])
        files = "".join(path.read_text("latin-1") for path in self.settings.data_dir.rglob("*") if path.is_file())
        return [secret for secret in secrets if secret.lower() in (rows + files).lower()]

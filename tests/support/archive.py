"""A PACS whose answers to C-FIND, C-MOVE and C-GET a test can script, and fundusd's fetching without its analysis."""

from contextlib import ExitStack

from pynetdicom import AE, build_context, evt
from sqlalchemy import select

from daemon.context import Context
from daemon.dicom.header import IMAGE_CLASSES
from daemon.dicom.parsing import dataset_of
from daemon.dicom.syntaxes import DECODABLE
from daemon.dimse.commitment import Commitments
from daemon.dimse.query_retrieve import FIND, GET, MOVE
from daemon.dimse.storage_scp import Listener
from daemon.ingest.arrival import Arrival
from daemon.ingest.intake import Intake
from daemon.jobs.fetch import plan_fetching
from daemon.jobs.scheduler import Scheduler
from daemon.runtime.database import open_database
from daemon.runtime.health import Monitor
from daemon.settings import load_settings
from db.models import Fetch, Image
from db.terms import Origin, State
from tests.support.pacs import no_delay
from tests.support.photos import encode
from tests.support.standin import TOOLKIT
from tests.support.waiting import free_port, wait_for

LEVELS = {"STUDY": "StudyInstanceUID", "SERIES": "SeriesInstanceUID", "IMAGE": "SOPInstanceUID"}


class Archive:
    """`left_out` are keys that it does not support."""

    def __init__(self, datasets, left_out=()):
        self.datasets, self.left_out = list(datasets), left_out
        self.port, self.move_port = free_port(), free_port()
        self.address = f"ARCHIVE@127.0.0.1:{self.port}"
        self.before_sending = lambda: None
        self.asked_for = []
        self._entity = AE("ARCHIVE")
        for service in (FIND, MOVE, GET):
            self._entity.add_supported_context(service)
        for kind in IMAGE_CLASSES:
            self._entity.add_supported_context(kind, DECODABLE, scu_role=True, scp_role=True)

    def __enter__(self):
        handlers = [(evt.EVT_C_FIND, self._find), (evt.EVT_C_MOVE, self._move), (evt.EVT_C_GET, self._get)]
        handlers.append((evt.EVT_CONN_OPEN, no_delay))
        self._entity.start_server(("127.0.0.1", self.port), block=False, evt_handlers=handlers)
        return self

    def __exit__(self, *_):
        self._entity.shutdown()

    def _matching(self, query):
        def matches(dataset, key):
            held = str(dataset.get(key.keyword, ""))
            if key.keyword == "StudyDate":
                return key.value[:8] <= held <= key.value[-8:]
            return held in (key.value if key.VM > 1 else [key.value])

        keys = [key for key in query if not key.is_empty and key.keyword != "QueryRetrieveLevel"]
        return [each for each in self.datasets if all(matches(each, key) for key in keys)]

    def _find(self, event):
        query = event.identifier
        found = {each.get(LEVELS[query.QueryRetrieveLevel]): each for each in self._matching(query)}
        for each in found.values():
            known = [key.keyword for key in query if key.keyword in each and key.keyword not in self.left_out]
            yield 0xFF00, dataset_of(**{keyword: each.get(keyword) for keyword in known})

    def _move(self, event):
        kinds = {(each.SOPClassUID, each.file_meta.TransferSyntaxUID) for each in self.datasets}
        yield "127.0.0.1", self.move_port, {"contexts": [build_context(*kind) for kind in kinds]}
        yield from self._get(event)

    def _get(self, event):
        found = self._matching(event.identifier)
        self.asked_for += [each.SOPInstanceUID for each in found]
        self.before_sending()
        yield len(found)
        yield from ((0xFF00, each) for each in found)


class Fetching(ExitStack):
    """The listener and the fetcher, in this process. Keyword arguments are settings."""

    def __init__(self, folder, **settings):
        super().__init__()
        defaults = {"data_dir": folder / "data", "port": free_port(), "min_free_mb": 16}
        self.settings = load_settings(**defaults | {"destinations": ["PACS@127.0.0.1:1"]} | settings)

    def __enter__(self):
        self.database = open_database(self.settings, create=True)
        self.callback(self.database.close)
        self.intake, scheduler = Intake(self.settings, self.database), Scheduler(self.settings.time_zone)
        store = self.intake.store
        context = Context(self.settings, self.database, store, Monitor(self.database, store), scheduler, TOOLKIT)
        self.fetcher = plan_fetching(context, self.intake, lambda: None)
        self.enter_context(Listener(context, self.intake, Commitments(context), self.fetcher.wake)).start()
        scheduler.start()
        self.stop_jobs = lambda: scheduler.stop(5)
        self.callback(self.stop_jobs)
        return self

    def push(self, dataset):
        self.intake.take_bytes(encode(dataset), Arrival(Origin.PUSHED, "CAMERA", wants_report=True))
        self.fetcher.wake()

    def ask(self, **columns):
        with self.database.write() as session:
            session.add(Fetch(occasion="command", **columns))

    def rows(self, query):
        with self.database.read() as session:
            return session.execute(query).all()

    def fetched(self, *conditions):
        query = select(Image.sop_instance_uid).where(Image.origin == Origin.FETCHED, *conditions)
        return {uid for (uid,) in self.rows(query)}

    def errors(self):
        return [error for (error,) in self.rows(select(Fetch.error)) if error]

    def wait(self):
        wait_for(lambda: not self.rows(select(Fetch.id).where(Fetch.state == State.PENDING)), 60, "fetching")


def uids(*datasets):
    return {each.SOPInstanceUID for each in datasets}

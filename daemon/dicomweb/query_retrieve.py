"""QIDO-RS and WADO-RS."""

import json
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote

import requests
from dicomweb_client.web import DICOMwebClient
from pydicom.datadict import tag_for_keyword
from pydicom.dataset import Dataset

from daemon.dicom.parsing import readable, text
from daemon.dicomweb.client import RequestFailed, explained, open_session, timeouts
from daemon.dicomweb.multipart import BodyPart, BodyReader, BrokenBody, WrongMediaType
from daemon.exceptions import BadFile
from daemon.ingest.arrival import Arrival
from daemon.ingest.intake import Intake
from daemon.ingest.source import MOST_ANSWERS, Find, Instances, Refused, TooManyAnswers
from daemon.settings import Settings
from daemon.settings.web_peers import WebPeer
from db.queues import priors

PAGE = 100
AS_STORED = 'multipart/related; type="application/dicom"; transfer-syntax=*'
CHUNK_BYTES = 2**18


class WebSource:
    sends_to_listener = False

    def __init__(self, settings: Settings, peer: WebPeer, intake: Intake) -> None:
        self._settings = settings
        self.peer = peer
        self._intake = intake

    @contextmanager
    def searching(self) -> Iterator[Find]:
        with open_session(self._settings, self.peer) as (_, client):
            yield partial(self._find, client)

    def retrieve(self, instances: Instances, arrival: Arrival) -> None:
        refusal = None
        with open_session(self._settings, self.peer) as (session, _):
            for uid in instances.uids:
                try:
                    self._download(session, (instances.study_uid, instances.series_uid, uid), arrival)
                except (RequestFailed, BrokenBody, WrongMediaType, BadFile) as error:  # the next may be sound
                    refusal = Refused(str(error))
        if refusal:
            raise refusal

    def _find(self, client: DICOMwebClient, level: str, **keys: Any) -> list[Dataset]:
        """Some services, Orthanc 1.10 among them, decode no escapes in a query, and so find no ID such as 12/345."""
        found, identifier = self._all_pages(client, level, keys), keys.get("PatientID", "")
        pattern = re.sub(r"[^A-Za-z0-9._~-]+", "*", identifier)

        def is_exact(answers: list[Dataset]) -> bool:
            return any(text(each, "PatientID") == identifier for each in answers)

        if pattern == identifier or is_exact(found):
            return found
        if pattern != "*":
            with suppress(Refused):  # wildcards are optional
                found = self._all_pages(client, level, keys | {"PatientID": pattern})
        is_findable = is_exact(found) or (identifier.isascii() and pattern != "*")
        if not is_findable and not self._decodes_escapes(client):
            raise Refused(priors.UNSEARCHABLE)
        return found

    def _decodes_escapes(self, client: DICOMwebClient) -> bool:
        """`?*` matches any ID, and goes out as `%3F*`."""
        with suppress(RequestFailed), explained(self.peer):
            return bool(client.search_for_studies(limit=1, search_filters={"PatientID": "?*"}))
        return False

    def _all_pages(self, client: DICOMwebClient, level: str, keys: dict[str, Any]) -> list[Dataset]:
        """A service may give fewer than a page and still have more, so only a page with nothing new is the end."""
        tags = [f"{tag_for_keyword(keyword):08X}" for keyword in keys]
        search = _search(client, level, {keyword: value for keyword, value in keys.items() if value})
        found: dict[str, Dataset] = {}
        offset = 0
        while True:
            try:
                with explained(self.peer):
                    page = search(limit=PAGE, offset=offset, fields=[key for key, value in keys.items() if not value])
            except RequestFailed as error:
                raise Refused(str(error)) from None
            before = len(found)
            for answer in page:
                if not isinstance(answer, dict) or not (asked := {tag: answer[tag] for tag in tags if tag in answer}):
                    raise Refused("Its answer is not DICOM JSON: check its address")
                with readable("Its answer to a query cannot be read."):
                    found[json.dumps(asked)] = Dataset.from_json(asked)
            if len(found) == before:
                return list(found.values())
            if len(found) > MOST_ANSWERS:
                raise TooManyAnswers
            offset += len(page)

    def _download(self, session: requests.Session, uids: tuple[str, str, str], arrival: Arrival) -> None:
        """Not by dicomweb-client, which would hold the file in memory and write it out afresh."""

        def take(part: BodyPart) -> None:
            spool = part.file.spool()
            self._intake.take_spool(spool, replace(arrival, sop_class_uid=part.sop_class_uid, sop_instance_uid=uids[2]))

        url = self.peer.url + "/studies/{}/series/{}/instances/{}".format(*(quote(uid, safe="") for uid in uids))
        timeout = timeouts(self._settings.retrieve_timeout_seconds)
        with explained(self.peer), session.get(url, headers={"Accept": AS_STORED}, stream=True, timeout=timeout) as got:
            got.raise_for_status()
            with closing(BodyReader(got.headers["Content-Type"], self._intake.store, take)) as reader:
                for chunk in got.iter_content(CHUNK_BYTES):
                    reader.write(chunk)
                reader.finish()


def _search(client: DICOMwebClient, level: str, matching: dict[str, str]) -> partial[list[dict[str, Any]]]:
    if level == "STUDY":
        return partial(client.search_for_studies, search_filters=matching)
    study = quote(matching["StudyInstanceUID"], safe="")
    if level == "SERIES":
        return partial(client.search_for_series, study)
    return partial(client.search_for_instances, study, quote(matching["SeriesInstanceUID"], safe=""))

"""Sends objects to a DICOMweb destination by STOW-RS."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus

from dicomweb_client.web import DICOMwebClient
from pydicom.dataset import Dataset
from requests import Response

from daemon.dicom.parsing import items, readable, text
from daemon.dicom.sending import Channel, ClassRefused, ObjectRefused
from daemon.dicomweb.client import RequestFailed, explained, open_session
from daemon.exceptions import BadFile, Problem
from daemon.reports.compression import decompressed
from daemon.settings import Settings
from daemon.settings.web_peers import WebPeer

DUPLICATE = (0x0111, 0xB00E)
"""It has the object already: an earlier attempt arrived, though its answer did not. The second is Azure's."""

CLASS_NOT_SUPPORTED = 0x0122


@contextmanager
def open_channel(settings: Settings, peer: WebPeer) -> Iterator[Channel]:
    with open_session(settings, peer) as (session, client):
        channel = StowChannel(client, peer)
        session.hooks["response"].append(channel.note_response)
        yield channel


class StowChannel:
    """One object to a request, so that each has an outcome of its own."""

    is_open = True

    def __init__(self, client: DICOMwebClient, peer: WebPeer) -> None:
        self._client = client
        self._peer = peer
        self._is_plain_success = False

    def note_response(self, response: Response, **_: object) -> None:
        """Status 200 says that all was stored, unless it comes with some other page, such as a proxy's sign-in."""
        is_dicomweb = not response.content or response.headers["Content-Type"].startswith("application/dicom")
        self._is_plain_success = response.status_code in (HTTPStatus.OK, HTTPStatus.NO_CONTENT) and is_dicomweb

    def send(self, dataset: Dataset) -> None:
        try:
            self._post(dataset)
        except ObjectRefused:
            # Services have no common way to say that it is the transfer syntax that they refuse.
            if not dataset.file_meta.TransferSyntaxUID.is_compressed:
                raise
            self._post(decompressed(dataset))

    def _post(self, dataset: Dataset) -> None:
        why = "Its answer does not list the object as stored: check its address"
        try:
            with explained(self._peer):
                answer = self._client.store_instances([dataset])
        except RequestFailed as error:
            why, answer = str(error), _answer_in(error)
        else:
            if self._is_plain_success and not items(answer, "FailedSOPSequence"):
                return
        if any(
            text(each, "ReferencedSOPInstanceUID") == dataset.SOPInstanceUID
            for each in items(answer, "ReferencedSOPSequence")
        ):
            return
        reason = next((each.get("FailureReason") for each in items(answer, "FailedSOPSequence")), None)
        if reason == CLASS_NOT_SUPPORTED:
            raise ClassRefused(f"It does not accept {dataset.SOPClassUID.name}")
        if reason not in DUPLICATE:
            raise ObjectRefused(f"It refused the object, with reason 0x{reason:04X}" if reason else why)


def _answer_in(error: RequestFailed) -> Dataset:
    if error.response is None:
        return Dataset()
    if error.response.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
        raise Problem(f"{error}: check its address")
    with suppress(BadFile), readable():
        return Dataset.from_json(error.response.json())
    return Dataset()

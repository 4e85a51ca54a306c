"""A PostgreSQL server that takes statements and answers none."""

from unittest.mock import MagicMock

import psutil
import pytest
from sqlalchemy import func, select

from daemon.dicom.parsing import encode
from daemon.dicomweb.stow import Upload
from daemon.ingest.incoming import OUT_OF_RESOURCES, Reception
from daemon.ingest.intake import Arrival, Intake
from db import receipts
from db.terms import Origin
from tests.support.standin import photo


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_sender_is_told_to_try_again_and_then_succeeds(settings, database, monkeypatch):
    reception, file, frozen = Reception(Intake(settings, database), MagicMock(), lambda: None), encode(photo()), []

    def send():
        upload = Upload(reception, Arrival(Origin.PUSHED), "application/dicom", None)
        upload.body.write(file)
        upload.body.finish()
        return upload.outcome()

    def freeze(session, *_):
        frozen.append(psutil.Process(session.scalar(select(func.pg_backend_pid()))))
        frozen[0].suspend()
        monkeypatch.setattr("db.patience.monotonic", iter(range(0, 99, 4)).__next__)
        session.scalar(select(1))

    monkeypatch.setattr(receipts, "receive", freeze)
    try:
        status, answer = send()
    finally:
        frozen[0].resume()
    monkeypatch.undo()
    assert (status, answer.FailedSOPSequence[0].FailureReason) == (503, OUT_OF_RESOURCES)
    assert send()[0] == 200

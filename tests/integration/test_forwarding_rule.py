"""The rule for Orthanc in docs/pacs.md, as it is printed there."""

import re

from pydicom import uid

from tests.support.archive import uids
from tests.support.daemon import ROOT
from tests.support.orthanc import Orthanc
from tests.support.pacs import Pacs
from tests.support.photos import encode
from tests.support.standin import photo
from tests.support.waiting import wait_for


def test_nothing_is_dropped_through_an_outage_a_restart_a_deletion_or_a_refusal(tmp_path):
    [script] = re.findall(r"```lua\n(.*?)```", (ROOT / "docs/pacs.md").read_text(), re.DOTALL)
    listener = Pacs([uid.OphthalmicPhotography8BitImageStorage], ae_title="FUNDUSD")
    deleted, refused, *before_restart, after_restart, later = [photo() for _ in range(16)]  # more than its 10 jobs
    listener.answer = lambda event: 0xC000 if event.request.AffectedSOPInstanceUID == refused.SOPInstanceUID else 0
    queue = tmp_path / "storage/fundusd-queue"
    with Orthanc(tmp_path, {"FUNDUSD": listener.port}, script) as orthanc:
        ids = [orthanc.upload(encode(each))["ID"] for each in (deleted, refused, *before_restart)]
        wait_for(lambda: queue.exists() and set(queue.read_text().split()) == set(ids))
        orthanc.http.delete(f"/instances/{ids[0]}").raise_for_status()
    with Orthanc(tmp_path, {"FUNDUSD": listener.port}, script) as orthanc:
        orthanc.upload(encode(after_restart))
        with listener:
            wait_for(lambda: set(listener.stored) == uids(*before_restart, after_restart))
            orthanc.upload(encode(later))
            wait_for(lambda: later.SOPInstanceUID in listener.stored)
            listener.answer = lambda event: 0
            wait_for(lambda: refused.SOPInstanceUID in listener.stored and not queue.read_text())

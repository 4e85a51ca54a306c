"""Fills a database as the daemon would, without one."""

import secrets
from datetime import datetime

from pydicom.uid import OphthalmicPhotography8BitImageStorage, generate_uid
from sqlalchemy import select

from daemon.analysis.result import Analysis
from daemon.analysis.rows import pack
from daemon.verdicts.refresh import refresh_outdated
from db import receipts
from db.models import Run
from db.queues import runs
from db.receipts import Filing, NewImage, Person
from db.terms import Origin
from pipeline.results import Result
from pipeline.terms import Eye, Kind, Status
from tests.support.results import measured_result
from tests.support.standin import compare, compare_lesions, signature


def add_image(database, patient="P1", day="2025-01-01", *, side="L", issuer="", name="Simulated^Patient", **columns):
    """An image with its pending run; returns its id. `day` may be None, or have a time. Takes `study_uid` too."""
    taken = day and datetime.fromisoformat(day if "T" in day else f"{day}T09:30+00:00")
    filing = Filing(patient and Person(patient, issuer, name, None), columns.pop("study_uid", None) or generate_uid())
    defaults = {
        "sha256": secrets.token_hex(32),
        "size_bytes": 1000,
        "sop_class_uid": OphthalmicPhotography8BitImageStorage,
        "sop_instance_uid": generate_uid(),
        "series_uid": generate_uid(),
        "origin": Origin.PUSHED,
        "sender": "CAMERA",
        "wants_report": False,
        "acquired_at": taken,
        "acquired_on": taken and taken.date(),
        "stated_side": side,
    }
    with database.write() as session:
        return receipts.receive(session, NewImage(**defaults | columns), filing, "test").image_id


def add_result(database, image_id, angle, *, side="L", person=1, fingerprint="one", preview=None, **changes):
    """Finishes the image's run; returns the result's id. An angle of None is an ungradable photo."""
    if angle is None:
        fields = {"status": Status.UNGRADABLE, "reason": "The photo is too dark.", "kind": Kind.COLOUR}
        result = Result(**fields | {"size": (512, 512), "eye": Eye(side)} | changes)
    else:
        result = measured_result(
            (512, 512), angle, **{"eye": Eye(side), "signature": signature(person, angle, (512, 512))} | changes
        )
    rows = pack(Analysis(result, preview), fingerprint)
    with database.write() as session:
        run_id = session.scalar(select(Run.id).where(Run.image_id == image_id, Run.finished_at.is_(None)))
        [row] = runs.record(session, {run_id: rows})
    refresh_outdated(database, compare=compare, compare_lesions=compare_lesions)
    return row.id


def add_photo(database, patient, day, angle, *, side="L", image=None, **result):
    """Both steps; returns the result's id. `image` holds arguments of `add_image`, the rest go to `add_result`."""
    return add_result(database, add_image(database, patient, day, side=side, **image or {}), angle, side=side, **result)

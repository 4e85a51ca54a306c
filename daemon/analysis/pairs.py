"""From two stored signatures to their comparison."""

import logging

from db.history.timeline import Verdict
from pipeline.comparison import registration

log = logging.getLogger(__name__)


def register(reference: bytes, other: bytes) -> Verdict:
    try:
        match = registration.compare(reference, other)
    except Exception:  # one odd pair must not stop every eye behind it
        log.exception("The registration of two photos failed")
        return Verdict("It could not be registered to the baseline photo.", same_eye=False)
    return Verdict(match.reason, bool(match.same_eye), None if match.transform is None else match.transform.tolist())

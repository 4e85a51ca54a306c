"""Whether a failure is the machine's fault or the image's."""

import logging
from collections.abc import Callable, Collection

from daemon.runtime.logs import describe, trace
from daemon.workers.base import MachineFault, Unavailable, WorkFailed
from db.errors import is_outage

log = logging.getLogger(__name__)

TOO_MANY_IN_A_ROW = 3
"""So many different images do not each crash or hang a sound worker."""


def guarded[T](task: Callable[[], T]) -> T:
    """Runs in the worker. Lets no exception's message, which may quote a header, leave it."""
    try:
        return task()
    except Unavailable:
        raise
    except Exception as error:
        from daemon.analysis.files import is_machine_fault

        if is_outage(error):
            raise Unavailable(describe(error)) from None
        log.error("A worker's task failed\n%s", trace(error))
        if is_machine_fault(error):
            raise MachineFault(f"The worker's device or memory failed ({describe(error)})") from None
        raise WorkFailed(describe(error)) from None


class FailureHistory:
    """One worker's. An image that fails again, after others have succeeded in between, is to blame in any case."""

    def __init__(self) -> None:
        self.machine_fault: str | None = None  # until the worker succeeds again
        self._since_success: set[int] = set()
        self._alone_since_success: set[int] = set()
        self._before_success: set[int] = set()

    def note_success(self, ids: Collection[int]) -> None:
        self._before_success = (self._before_success | self._since_success).difference(ids)
        self._since_success, self._alone_since_success, self.machine_fault = set(), set(), None

    def note_failure(self, ids: Collection[int], error: Exception) -> bool:
        """Whether it is the machine's fault."""
        is_alone, is_repeated = len(ids) == 1, self._before_success.issuperset(ids)
        self._before_success.difference_update(ids)
        self._since_success.update(ids)
        if is_alone and is_repeated:
            return False
        self._alone_since_success.update(ids if is_alone else ())
        if isinstance(error, MachineFault) or len(self._alone_since_success) >= TOO_MANY_IN_A_ROW:
            self.machine_fault = describe(error)
            return True
        return False

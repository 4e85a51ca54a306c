"""Logs that hold no patient data. They name images by row id."""

import logging
import traceback
import warnings
from pathlib import Path
from typing import Any

from daemon.exceptions import BadFile, Problem
from db.errors import DatabaseError
from db.errors import describe as describe_database_error

QUOTING_LIBRARIES = ("dicomweb_client", "pydicom", "pynetdicom", "python_multipart", "urllib3")
"""Their messages and warnings quote the values that they dislike."""


def describe(error: BaseException) -> str:
    """What went wrong, without the exception's message unless it is known to be free of patient data."""
    if isinstance(error, Problem | BadFile):
        return str(error)
    if isinstance(error, DatabaseError):
        return f"Database error: {describe_database_error(error)}"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}{place}"


def trace(error: BaseException) -> str:
    return "".join(traceback.format_tb(error.__traceback__)) + describe(error)


class _Formatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        return trace(ei[1])


def start_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("daemon").setLevel(level.upper())
    for name in QUOTING_LIBRARIES:
        logging.getLogger(name).propagate = False
        logging.getLogger(name).addHandler(logging.NullHandler())
    warnings.simplefilter("ignore")

"""Keyed pseudonyms and shifted dates. Whoever lacks the key can neither undo them nor make them from a list of IDs."""

import hmac
import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

from daemon.exceptions import Problem
from daemon.export.columns import Disguise, ExportColumn

KEY_FILE = "export-key"
_SHORTEST_KEY = 32
_MOST_DAYS = 365
_REMEMBERED = 4096


def read_key(path: Path) -> bytes:
    """Makes the file if there is none."""
    with suppress(FileExistsError), os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(f"{secrets.token_hex(32)}\n")
        file.flush()
        os.fsync(file.fileno())
    key = path.read_bytes().strip()
    if len(key) < _SHORTEST_KEY:
        raise Problem(f"The key in {path} is shorter than {_SHORTEST_KEY} characters. Name a new file to have one made")
    return key


class Pseudonyms:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self._digest = lru_cache(_REMEMBERED)(self._keyed)

    def _keyed(self, purpose: str, value: object) -> str:
        return hmac.digest(self._key, f"{purpose}\0{value}".encode(), "sha256")[:8].hex()

    def number(self, purpose: str, value: object = "") -> int:
        return int(self._digest(purpose, value), 16)

    def disguise(self, column: ExportColumn, values: Sequence[Any], people: Sequence[str | None]) -> Sequence[Any]:
        """`people` names each row's patient, with the issuer."""
        if column.disguise is Disguise.HASH:
            is_patient = column.name == "patient_id"
            named = [each and person for each, person in zip(values, people, strict=True)] if is_patient else values
            # With a letter first, so that no spreadsheet reads it as a number.
            return [each and column.name[0].upper() + self._digest(column.name, each) for each in named]
        if column.disguise is Disguise.SHIFT:
            return [day and person and self._shifted(day, person) for day, person in zip(values, people, strict=True)]
        return values

    def _shifted(self, day: date | str, person: str) -> date:
        return date.fromisoformat(str(day)) - timedelta(1 + self.number("days", person) % _MOST_DAYS)

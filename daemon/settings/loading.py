"""Flags, then FUNDUSD_* variables, then a TOML file."""

import os
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import EnvSettingsSource, SettingsError

from daemon.exceptions import Problem
from daemon.settings.model import Settings

SYSTEM_FILE = Path("/etc/fundusd/fundusd.toml")
PREFIX = "FUNDUSD_"


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """A flag that is None or an empty list was not given. Raises `Problem`."""
    variables = [f"{PREFIX}{name.upper()}" for name in (*Settings.model_fields, "config")]
    _refuse_unknown((name for name in os.environ if name.startswith(PREFIX)), variables, "the environment")
    config = config or _default_file()
    given = {name: value for name, value in flags.items() if value not in (None, [])}
    try:
        return Settings(**(_read(config) if config else {}) | EnvSettingsSource(Settings)() | given)
    except SettingsError as error:
        raise Problem(f"Wrong setting: {error}") from None
    except ValidationError as errors:
        first = errors.errors()[0]
        name = "".join(f" {part}" for part in first["loc"] if isinstance(part, str))
        raise Problem(f"Wrong setting{name}: {first['msg'].removeprefix('Value error, ')}") from None


def _default_file() -> Path | None:
    if named := os.environ.get(f"{PREFIX}CONFIG"):
        return Path(named)
    return SYSTEM_FILE if os.access(SYSTEM_FILE, os.F_OK) else None


def _read(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise Problem(f"Cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Problem(f"Cannot read {path}: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise Problem(f"{path} is not valid TOML: {error}") from None
    _refuse_unknown(values, list(Settings.model_fields), str(path))
    # A relative path must mean the same to the daemon and to a command run from another folder.
    for name, value in values.items():
        if isinstance(value, str) and _is_path(name):
            values[name] = value if value.startswith("~") else path.parent / value
    return values


def _is_path(name: str) -> bool:
    annotation = Settings.model_fields[name].annotation
    return Path in (annotation, *(getattr(part, "__origin__", part) for part in getattr(annotation, "__args__", ())))


def _refuse_unknown(names: Iterable[str], known: list[str], source: str) -> None:
    for name in names:
        if name.removeprefix(PREFIX).lower() == "web_tokens":
            raise Problem(f"{name} is replaced by users: delete it from {source}, then run `fundusd user add` for each")
        if name not in known:
            hint = "".join(f"; did you mean {near}?" for near in get_close_matches(name, known, 1, 0.75))
            raise Problem(f"Unknown setting {name!r} in {source}{hint}")

"""The DICOMweb services that the settings name."""

import re
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, SecretStr, model_validator

from daemon.settings.peers import Peer, is_loopback

FORM = "write https://HOST/PATH or https://USER:PASSWORD@HOST/PATH, with any of :/?#,% in the password percent-encoded"


class WebPeer(BaseModel):
    """A DICOMweb service that we call. Its credentials are never part of its text, nor of a message about it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    url: str
    name: str  # its host and port unless given
    username: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None
    token_file: Path | None = None  # read for each call, because a cloud's tokens expire

    @model_validator(mode="before")
    @classmethod
    def _parse(cls, value: Any) -> Any:
        given = {"url": value} if isinstance(value, str) else value
        try:
            parts = urlsplit(str(given["url"]).strip())
            is_whole = parts.hostname and parts.port != 0 and not (parts.query or parts.fragment or "@" in parts.path)
        except ValueError:  # its message quotes the address
            raise ValueError(FORM) from None
        if parts.scheme not in ("http", "https") or not is_whole:
            raise ValueError(FORM)
        if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
            raise ValueError("a DICOMweb service on another host needs an https:// address")
        place = parts.netloc.rpartition("@")[2]
        in_url = {"username": parts.username, "password": parts.password}
        found = {"name": place} | {key: unquote(text) for key, text in in_url.items() if text is not None}
        return found | given | {"url": f"{parts.scheme}://{place}{parts.path.rstrip('/')}"}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("a username and a password go together")
        if sum(each is not None for each in (self.password, self.token, self.token_file)) > 1:
            raise ValueError("give only one of password, token and token_file")
        if self.token_file and not self.token_file.is_absolute():
            raise ValueError("token_file must be an absolute path")
        return self

    @property
    def ae_title(self) -> str:
        """What the queues, the audit and the metrics call it."""
        return self.name

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    def __str__(self) -> str:
        return self.url


def _either(value: Any) -> Peer | WebPeer:
    if isinstance(value, Peer | WebPeer):
        return value
    is_web = "url" in value if isinstance(value, dict) else re.match(r"\s*https?:", str(value), re.IGNORECASE)
    return (WebPeer if is_web else Peer).model_validate(value)


AnyPeer = Annotated[Peer | WebPeer, BeforeValidator(_either)]

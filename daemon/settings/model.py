"""Every setting, with its default. docs/settings.md describes them."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict
from tzlocal import get_localzone

from daemon.settings.peers import AETitle, Peer, Port, Sender, is_loopback
from daemon.settings.web_peers import AnyPeer
from daemon.settings.window import Window


def _split(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _absolute(path: Path) -> Path:
    try:
        return path.expanduser().absolute()
    except RuntimeError:
        raise ValueError(f"there is no home folder {path.parts[0]}") from None


def _lower(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_lower(each) for each in value]
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_lower)
CommaSeparated = BeforeValidator(_split)
OutputKind = Literal["sr", "pdf", "overlay", "segmentation"]
Location = Annotated[Path, AfterValidator(_absolute)]


def _default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "fundusd"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FUNDUSD_", env_ignore_empty=True, extra="forbid", frozen=True)

    data_dir: Location = Field(default_factory=_default_data_dir)
    database_url: SecretStr | None = None
    min_free_mb: int = Field(1024, ge=0)
    keep_unanalysed_days: float | None = Field(None, gt=0, le=36500)
    time_zone: ZoneInfo = Field(default_factory=get_localzone)
    log_level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = "info"

    ae_title: AETitle = "FUNDUSD"
    host: str = "127.0.0.1"
    port: Port = 11112
    allowed_senders: Annotated[tuple[Sender, ...], NoDecode, CommaSeparated] = ()
    default_issuer: str | None = None
    max_associations: PositiveInt = 32
    network_timeout_seconds: PositiveFloat = 60

    destinations: Annotated[tuple[AnyPeer, ...], NoDecode, CommaSeparated] = ()
    outputs: Annotated[tuple[OutputKind, ...], NoDecode, AnyCase, CommaSeparated] = get_args(OutputKind)
    study_quiet_seconds: float = Field(15, ge=0, le=86400)

    query_source: Annotated[AnyPeer | None, NoDecode] = None
    query_method: Annotated[Literal["move", "get"], AnyCase] = "move"
    retrieve_timeout_seconds: PositiveFloat = 600
    poll_minutes: PositiveFloat | None = None
    poll_days: int = Field(3, ge=0, le=366)

    tls_certificate: Location | None = None
    tls_key: Location | None = None
    tls_ca: Location | None = None
    listen_in_clear: bool = False

    http_host: str = "127.0.0.1"
    http_port: Port = 8112
    http_certificate: Location | None = None
    http_key: Location | None = None
    http_proxies: Annotated[tuple[IPvAnyNetwork, ...], NoDecode, CommaSeparated] = ()
    http_user_header: Annotated[str, Field(pattern=r"^[A-Za-z0-9-]+$")] | None = None

    devices: Annotated[tuple[str, ...], NoDecode, AnyCase, CommaSeparated] = ()
    workers: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    analysis_timeout_seconds: PositiveFloat = 120
    nightly: bool = True
    nightly_window: Annotated[Window, NoDecode] = Window.model_validate("22:00-06:00")

    cluster: Annotated[str | None, AnyCase] = None
    cluster_certificate: Location | None = None
    cluster_key: Location | None = None
    cluster_ca: Location | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not is_loopback(self.host) and not self.allowed_senders:
            raise ValueError(f"listening on {self.host} needs allowed_senders, a list of AE@ADDRESS")
        if len({peer.ae_title for peer in self.destinations}) < len(self.destinations):
            raise ValueError("two destinations have the same AE title or name")
        if "sr" not in self.outputs:
            raise ValueError('outputs must include "sr"')
        peers = [peer for peer in (*self.destinations, self.query_source) if peer]
        only_for_https = not (self.tls_certificate or self.tls_key) and not all(isinstance(p, Peer) for p in peers)
        if len({bool(self.tls_certificate), bool(self.tls_key), bool(self.tls_ca)}) > 1 and not only_for_https:
            raise ValueError("tls_certificate, tls_key and tls_ca go together")
        if any(isinstance(peer, Peer) and peer.tls for peer in peers) and not self.tls_certificate:
            raise ValueError("a tls:// destination or query_source needs tls_certificate, tls_key and tls_ca")
        if self.poll_minutes and not self.query_source:
            raise ValueError("poll_minutes needs a query_source")
        return self

    @model_validator(mode="after")
    def _check_web(self) -> Self:
        if bool(self.http_certificate) != bool(self.http_key):
            raise ValueError("http_certificate and http_key go together")
        if not (is_loopback(self.http_host) or self.http_certificate or self.http_proxies):
            raise ValueError(f"serving pages on {self.http_host} needs http_certificate and http_key, or http_proxies")
        if self.http_user_header and not self.http_proxies:
            raise ValueError("http_user_header needs http_proxies, the only peers whose word is taken")
        return self

    @model_validator(mode="after")
    def _check_cluster(self) -> Self:
        if self.cluster is None:
            return self
        address = urlsplit(self.cluster)
        if address.scheme not in ("tcp", "tls") or not address.hostname or not address.port:
            raise ValueError("write cluster as tls://HOST:PORT, or tcp://127.0.0.1:PORT")
        if address.scheme == "tcp" and not is_loopback(address.hostname):
            raise ValueError("a cluster on another host needs a tls:// address")
        if address.scheme == "tls" and not (self.cluster_certificate and self.cluster_key and self.cluster_ca):
            raise ValueError("a tls:// cluster needs cluster_certificate, cluster_key and cluster_ca")
        return self

    @property
    def listens_with_tls(self) -> bool:
        return bool(self.tls_certificate) and not self.listen_in_clear

    def sender(self, ae_title: str, address: str) -> Sender | None:
        return next((sender for sender in self.allowed_senders if sender.matches(ae_title, address)), None)

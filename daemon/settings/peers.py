"""The other DICOM nodes that the settings name."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, IPvAnyNetwork, model_validator


def _check_title(title: str) -> str:
    if re.search(r":/|//|^\s*(tls|ssl):", title, re.IGNORECASE):  # taken for a title, it would mean sending in clear
        raise ValueError("that is a scheme, not part of an AE title: only a node that we call has one, written tls://")
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title.strip()):
        raise ValueError("an AE title is 1 to 16 ASCII characters, without a backslash")
    return title.strip()


AETitle = Annotated[str, AfterValidator(_check_title)]
Port = Annotated[int, Field(ge=1, le=65535)]


def parse_address(text: str) -> IPv4Address | IPv6Address:
    """A dual-stack socket shows an IPv4 peer as ::ffff:a.b.c.d."""
    address = ip_address(text)
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    try:
        return parse_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Peer(BaseModel):
    """A node that we call: `AE@HOST:PORT`, or `tls://AE@HOST:PORT`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    ae_title: AETitle
    host: str
    port: Port
    tls: bool = False

    @model_validator(mode="before")
    @classmethod
    def _parse(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        parts = re.fullmatch(r"(tls://)?(.+)@\[?([\w.:%-]+?)\]?:(\d+)", value.strip(), re.IGNORECASE)
        if not parts:
            raise ValueError("write AE@HOST:PORT, tls://AE@HOST:PORT or https://HOST/PATH")  # it may hold a password
        return {"tls": bool(parts[1]), "ae_title": parts[2], "host": parts[3], "port": parts[4]}

    def __str__(self) -> str:
        return f"{'tls://' * self.tls}{self.ae_title}@{self.host}:{self.port}"


class Sender(BaseModel):
    """A node that may call us: `AE@ADDRESS`, where the address may be a network such as 10.1.0.0/16."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    ae_title: AETitle
    address: IPvAnyNetwork
    issuer: str | None = None  # of its patient IDs, where its images name none
    commitment_port: Port | None = None  # where it takes Storage Commitment reports

    @model_validator(mode="before")
    @classmethod
    def _parse(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        title, at, address = value.rpartition("@")
        if not at:
            raise ValueError(f"write AE@ADDRESS, not {value!r}")
        return {"ae_title": title, "address": address.strip()}

    def matches(self, ae_title: str, address: str) -> bool:
        return ae_title == self.ae_title and parse_address(address) in self.address

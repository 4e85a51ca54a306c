"""Calling a DICOMweb service: trust, credentials, and failures put in words that quote no address and no answer."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

import requests
from dicomweb_client.web import DICOMwebClient
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth
from urllib3.exceptions import MaxRetryError

from daemon.exceptions import Problem
from daemon.settings import Settings
from daemon.settings.peers import is_loopback
from daemon.settings.web_peers import WebPeer

CONNECT_SECONDS = 10
ABOUT_THE_SERVICE = {
    401: "check the credentials",
    403: "check the credentials and their rights",
    407: "check the proxy's credentials",
    429: "it is busy",
    502: "it is down",
    503: "it is down or busy",
}
"""Statuses that the next request would get too."""


class RequestFailed(Problem):
    """The service was reached, and this request failed."""

    def __init__(self, why: str, response: requests.Response | None = None) -> None:
        super().__init__(why)
        self.response = response


class _Adapter(HTTPAdapter):
    def __init__(self, trust: ssl.SSLContext, is_local: bool) -> None:
        self._trust = trust
        self._is_local = is_local
        super().__init__()

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, {**pool, "ssl_context": self._trust}

    def send(self, request: requests.PreparedRequest, *arguments: Any, **options: Any) -> requests.Response:
        request.headers.pop("Host", None)  # dicomweb-client leaves the port out of it
        request.url = request.url and request.url.replace("%2A", "*")  # for services that decode no escapes
        if self._is_local:
            options["proxies"] = {}
        response = super().send(request, *arguments, **options)
        if 300 <= response.status_code < 400:  # followed, it would turn a POST into a GET that looks like success
            response.close()
            raise Problem(f"It redirects (HTTP {response.status_code}): check its address and the credentials")
        kind = response.headers.setdefault("Content-Type", "").partition(";")[0].strip().lower()
        if kind.endswith(("json", "xml")):  # dicomweb-client does not read an answer that names its character set
            response.headers["Content-Type"] = kind
        return response


@contextmanager
def open_session(settings: Settings, peer: WebPeer) -> Iterator[tuple[requests.Session, DICOMwebClient]]:
    with requests.Session() as session:
        trust = _trust(settings) if peer.url.startswith("https") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        session.mount(f"{peer.url.partition(':')[0]}://", _Adapter(trust, is_loopback(peer.host)))
        session.headers["Accept"] = "application/dicom+json"
        session.auth = _credentials(peer)
        timeout = timeouts(settings.network_timeout_seconds)
        # UIDs that break the standard's rules are common. The queues retry, so the client must not.
        client = DICOMwebClient(peer.url, session, permissive_uid=True, timeout=timeout, chunk_size=2**31)
        client.set_http_retry_params(retry=False)
        yield session, client


def timeouts(silent_seconds: float) -> tuple[float, float]:
    return min(CONNECT_SECONDS, silent_seconds), silent_seconds


@contextmanager
def explained(peer: WebPeer) -> Iterator[None]:
    """Raises RequestFailed, or another Problem where the service as a whole is out of reach."""
    try:
        yield
    except requests.HTTPError as error:
        assert error.response is not None
        status = error.response.status_code
        answer = f"It answered HTTP {status} {HTTPStatus(status).phrase if status in set(HTTPStatus) else ''}".rstrip()
        if status in ABOUT_THE_SERVICE:
            raise Problem(f"{answer}: {ABOUT_THE_SERVICE[status]}") from None
        raise RequestFailed(answer, error.response) from None
    except requests.JSONDecodeError:
        raise RequestFailed("Its answer is not DICOM JSON: check its address") from None
    except requests.RequestException as error:
        raise _failure(peer, error) from None


def _failure(peer: WebPeer, error: requests.RequestException) -> Problem:
    cause: BaseException = error
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    if isinstance(cause, ssl.SSLError):
        return Problem(f"TLS failed: {getattr(cause, 'verify_message', cause.reason)}")
    if isinstance(error.args[0] if error.args else None, MaxRetryError):  # no request was sent
        return Problem(f"Cannot connect to {peer}: {getattr(cause, 'strerror', None) or 'timed out'}")
    return RequestFailed("It gave no answer, or broke the connection")


def _trust(settings: Settings) -> ssl.SSLContext:
    """The system's authorities and the site's."""
    context = ssl.create_default_context()
    try:
        if settings.tls_ca:
            context.load_verify_locations(settings.tls_ca)
        if settings.tls_certificate:
            context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")  # never prompt
    except OSError as error:
        raise Problem(f"Cannot use tls_ca, tls_certificate or tls_key (PEM, no password): {error.strerror}") from None
    return context


def _credentials(peer: WebPeer) -> Any:
    if peer.username is not None and peer.password is not None:
        return HTTPBasicAuth(peer.username.encode(), peer.password.get_secret_value().encode())
    try:
        token = peer.token_file.read_text("utf-8-sig", "replace") if peer.token_file else None
    except OSError as error:
        raise Problem(f"Cannot read {peer.token_file}: {error.strerror}") from None
    token = peer.token.get_secret_value() if peer.token else token
    if token is not None and not re.fullmatch(r"\s*[!-~]+\s*", token):
        raise Problem("A token is one line of ASCII characters without spaces")

    def authorise(request: requests.PreparedRequest) -> requests.PreparedRequest:
        if token:
            request.headers["Authorization"] = f"Bearer {token.strip()}"
        return request

    return authorise  # even without a token, or requests would send what it finds in ~/.netrc

"""Stands before every route, so that a new one cannot be left open by mistake."""

import logging
from contextlib import suppress
from urllib.parse import parse_qsl, quote

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.middleware.base import RequestResponseEndpoint

from daemon.settings import Settings
from daemon.settings.peers import is_loopback, parse_address
from daemon.web.access import Access
from daemon.web.rendering import HEADERS, failure, is_for_a_program, page

log = logging.getLogger(__name__)

OPEN_PATH = "/healthz"
LARGEST_FORM_BYTES = 16_384


class Gate:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._access = Access(settings)
        self._cookie = f"fundusd-{settings.http_port}"  # a browser shares cookies between ports

    async def __call__(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        is_open = request.scope["path"] == OPEN_PATH
        response = (None if is_open else await self._answer(request)) or await call_next(request)
        response.headers.update(HEADERS)
        return response

    async def _answer(self, request: Request) -> Response | None:
        """None lets the request through."""
        peer = request.client.host if request.client else ""
        if self._settings.http_proxies and not (is_loopback(peer) or self._is_proxy(peer)):
            return failure(request, 403, "This site is served through its proxy only.")
        if request.method == "POST" and request.scope["path"] in ("/login", "/logout"):
            if request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
                return failure(request, 403, "That form was sent by another site.")
            return await self._sign_in(request, peer) if request.scope["path"] == "/login" else self._sign_out(request)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        name = self._access.holder_of(token) if scheme.lower() == "bearer" else None
        name = name or self._access.holder_of_session(request.cookies.get(self._cookie, ""))
        if name is None:
            query = request.scope["query_string"].decode("latin-1")
            return self._ask(request, quote(request.scope["path"]) + (query and f"?{query}"))
        request.state.name, request.state.actor = name, f"{name}@{self._origin(request, peer)}"
        return None

    async def _sign_in(self, request: Request, peer: str) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > LARGEST_FORM_BYTES:
                return failure(request, 413, "That is too long to be a token.")
        form = dict(parse_qsl(body.decode("latin-1")))
        target = form.get("next", "/")
        is_ours = target.startswith("/") and not target.startswith(("//", "/\\", "/login", "/logout"))
        target = target if is_ours else "/"
        name = self._access.holder_of(form.get("token", ""))
        if name is None:
            log.warning("A sign-in from %s gave an unknown token", self._origin(request, peer))
            return self._ask(request, target, wrong=True)
        response = RedirectResponse(target, 303)
        secure = bool(self._settings.http_certificate or self._settings.http_proxies)
        response.set_cookie(self._cookie, self._access.open_session(name), secure=secure, httponly=True, samesite="lax")
        return response

    def _sign_out(self, request: Request) -> Response:
        self._access.close_session(request.cookies.get(self._cookie, ""))
        response = RedirectResponse("/", 303)
        response.delete_cookie(self._cookie, httponly=True)
        return response

    def _ask(self, request: Request, target: str, wrong: bool = False) -> Response:
        if is_for_a_program(request):
            response = failure(request, 401, "Send a token: Authorization: Bearer TOKEN")
        else:
            named = bool(self._settings.web_tokens)
            response = page(request, "login.html", 401, target=target, wrong=wrong, named=named)
        response.headers["WWW-Authenticate"] = "Bearer"
        return response

    def _is_proxy(self, peer: str) -> bool:
        return any(parse_address(peer) in network for network in self._settings.http_proxies)

    def _origin(self, request: Request, peer: str) -> str:
        """The browser's address. Of those that a proxy passes on, only the last is the proxy's own word."""
        if self._is_proxy(peer):
            with suppress(ValueError):
                forwarded = ",".join(request.headers.getlist("x-forwarded-for"))
                return str(parse_address(forwarded.rpartition(",")[2].strip()))
        return peer

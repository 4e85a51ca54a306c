"""Finds out who asks, before any route runs, so that a new route cannot be left open by mistake."""

import logging
from contextlib import suppress
from urllib.parse import parse_qsl, quote

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.middleware.base import RequestResponseEndpoint

from daemon.settings import Settings
from daemon.settings.peers import is_loopback, parse_address
from daemon.web.access import Access, Caller, has_users
from daemon.web.body_limit import LARGEST_BYTES, TOO_LONG
from daemon.web.rendering import HEADERS, failure, is_for_a_program, no_database, page
from db.database import Database
from db.errors import DatabaseError
from db.roles import Role

log = logging.getLogger(__name__)

OPEN_PATH = "/healthz"


class Authentication:
    """Middleware. Sets `request.state.caller`, and `request.state.actor` for the audit."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._access = Access(settings, database)
        self._cookie = f"fundusd-{settings.http_port}"  # a browser shares cookies between ports

    async def __call__(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        try:
            answer = None if request.scope["path"] == OPEN_PATH else await self._answer(request)
        except DatabaseError as error:
            answer = no_database(request, error)
        response = answer or await call_next(request)
        response.headers.update(HEADERS)
        return response

    async def _answer(self, request: Request) -> Response | None:
        """None lets the request through."""
        if self._settings.http_proxies and not (is_loopback(_peer(request)) or self._is_proxied(request)):
            return failure(request, 403, "This site is served through its proxy only.")
        if request.method not in ("GET", "HEAD", "OPTIONS") and _is_from_another_site(request):
            return failure(request, 403, "That form was sent by another site.")
        if (request.method, request.scope["path"]) == ("POST", "/logout"):
            return self._sign_out(request)
        if (request.method, request.scope["path"]) == ("POST", "/login"):
            body = b""
            async for chunk in request.stream():
                if len(body := body + chunk) > LARGEST_BYTES:
                    return failure(request, 413, TOO_LONG)
            return await run_in_threadpool(self._sign_in, request, dict(parse_qsl(body.decode("latin-1"))))
        return await run_in_threadpool(self._admit, request)

    def _admit(self, request: Request) -> Response | None:
        if self._identify(request):
            return RedirectResponse("/", 303) if request.scope["path"] in ("/login", "/logout") else None
        if name := self._proxys_word(request):
            return failure(request, 403, f"{name} is not a user here. Whoever runs this service can add you.")
        query = request.scope["query_string"].decode("latin-1")
        return self._ask(request, quote(request.scope["path"]) + (query and f"?{query}"))

    def _identify(self, request: Request) -> Caller | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if name := self._proxys_word(request):
            caller = self._access.named_by_proxy(name)
        elif scheme.lower() == "bearer":
            caller = self._access.holder_of(token)
        else:
            caller = self._access.holder_of_session(request.cookies.get(self._cookie, ""))
        if caller:
            request.state.caller, request.state.actor = caller, f"{caller.name}@{self._origin(request)}"
        return caller

    def _sign_in(self, request: Request, form: dict[str, str]) -> Response:
        target, token = form.get("next", "/"), form.get("token", "")
        is_ours = target.startswith("/") and not target.startswith(("//", "/\\", "/login", "/logout"))
        target = target if is_ours and target.isprintable() else "/"
        present, coming = self._identify(request), self._access.holder_of(token)
        if name := self._proxys_word(request):
            return failure(request, 409, f"You are signed in as {name} by single sign-on, so the token was not used.")
        if coming is None:
            log.warning("A sign-in from %s gave an unknown token", self._origin(request))
            return self._ask(request, target, wrong=True)
        if not coming.role.includes(Role.VIEWER):
            return failure(request, 403, "That token is for sending images, and opens no page.")
        if present and present != coming and "switch" not in form:
            return page(request, "other_user.html", other=coming, token=token, target=target)
        self._access.close_session(request.cookies.get(self._cookie, ""))
        response = RedirectResponse(target, 303)
        secure = bool(self._settings.http_certificate or self._settings.http_proxies)
        cookie = self._access.open_session(token)
        response.set_cookie(self._cookie, cookie, secure=secure, httponly=True, samesite="lax")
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
            target = target if request.method == "GET" or wrong else "/"
            response = page(request, "login.html", 401, target=target, wrong=wrong, named=has_users(self._database))
        response.headers["WWW-Authenticate"] = "Bearer"
        return response

    def _is_proxied(self, request: Request) -> bool:
        return any(parse_address(_peer(request)) in network for network in self._settings.http_proxies)

    def _proxys_word(self, request: Request) -> str:
        """The user whom a declared proxy names. A header that it added to the browser's own names nobody known."""
        header = self._settings.http_user_header
        if not header or not self._is_proxied(request):
            return ""
        return ", ".join(request.headers.getlist(header)).encode("latin-1").decode(errors="replace")

    def _origin(self, request: Request) -> str:
        """The browser's address. Of those that a proxy passes on, only the last is the proxy's own word."""
        if self._is_proxied(request):
            with suppress(ValueError):
                forwarded = ",".join(request.headers.getlist("x-forwarded-for"))
                return str(parse_address(forwarded.rpartition(",")[2].strip()))
        return _peer(request)


def _peer(request: Request) -> str:
    return request.client.host if request.client else ""


def _is_from_another_site(request: Request) -> bool:
    """A browser says where a write comes from, in one of two headers. A program sends neither."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")

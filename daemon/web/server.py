"""Serves an app from a thread of the daemon."""

import os
import socket
import threading

import uvicorn
from fastapi import FastAPI

from daemon.exceptions import Problem
from daemon.settings import Settings


class WebServer:
    """Binds its port when made, and serves inside a `with` block."""

    def __init__(self, settings: Settings, app: FastAPI) -> None:
        host, port = settings.http_host, settings.http_port
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family)
        except OSError as error:
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise Problem(f"Cannot listen for HTTP on {host}:{port}: {why}") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # No access log: addresses hold what people search for.
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,  # `Authentication` believes declared proxies only
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=1,
            ssl_certfile=settings.http_certificate,
            ssl_keyfile=settings.http_key,
            ssl_keyfile_password="-",  # never prompt
        )
        try:
            config.load()
        except OSError as error:
            self._socket.close()
            raise Problem(f"Cannot use http_certificate and http_key (PEM, no password): {error.strerror}") from None
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), name="web", daemon=True)

    def __enter__(self) -> WebServer:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self._thread.join(3)
        self._socket.close()

"""Caps every request but an upload, also where it states no length."""

from dataclasses import dataclass

from fastapi import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LARGEST_BYTES = 32_768
TOO_LONG = f"A request may have {LARGEST_BYTES:,} bytes."


@dataclass(frozen=True)
class BodyLimit:
    """Middleware."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > LARGEST_BYTES:
                raise HTTPException(413, TOO_LONG)
            return message

        await self.app(scope, receive if scope.get("path", "").startswith("/dicom-web") else limited, send)

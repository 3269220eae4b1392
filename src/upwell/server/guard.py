"""Who may ask. It runs before any route."""

import base64
import hashlib
import hmac
import os
import re
from collections.abc import Mapping

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_LOOPBACK = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="upwell", charset="UTF-8"'}  # makes a browser ask for the key


class Guard:
    """Without a key, only loopback's names are answered, so that no web page can point one of its own at us."""

    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self.app, self._digest = app, hashlib.sha256(os.fsencode(key)).digest() if key else b""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (refusal := self._refusal(scope, dict(scope["headers"]))):
            status, detail = refusal
            await JSONResponse({"detail": detail}, status, _CHALLENGE if status == 401 else None)(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    def _is_key(self, given: bytes) -> bool:
        """Digests have one length, so the time that this takes tells nothing of the key's."""
        return hmac.compare_digest(hashlib.sha256(given).digest(), self._digest)

    def _refusal(self, scope: Scope, headers: Mapping[bytes, bytes]) -> tuple[int, str] | None:
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        if not self._digest and not _LOOPBACK.fullmatch(host):
            return 403, "Host: without an API key, this server answers only to localhost."
        # Images and scripts send no Origin. A link from another site may still open the dashboard.
        elsewhere = headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin") and scope["path"] != "/"
        if elsewhere or (origin is not None and origin.partition(b"://")[2].lower() != host.lower()):
            return 403, "Origin: this server answers no other site's pages."
        if self._digest and scope["path"] != "/healthz" and not self._is_key(_key_in(headers)):
            return 401, "Authorization: send the API key, as 'Bearer KEY' or in X-API-Key."
        return None


def _key_in(headers: Mapping[bytes, bytes]) -> bytes:
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(given).partition(b":")[2]
        except ValueError:
            return b""
    return given.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")

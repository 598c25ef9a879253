"""Who may use the server: whoever has its token, or without one, programs and pages of this machine alone."""

import base64
import ipaddress
import secrets
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from mozzie.errors import InputError

_SHORTEST_TOKEN = 16


def require_protection(host: str, token: str | None) -> None:
    example = f"such as {secrets.token_hex(12)}"
    if not token and not _is_loopback(host):
        raise InputError(f"Other machines could reach {host!r}. Set MOZZIE_TOKEN or --token to a secret, {example}.")
    if token and len(token) < _SHORTEST_TOKEN:
        raise InputError(f"The token is too easy to guess. Use at least {_SHORTEST_TOKEN} characters, {example}.")


class Gate:
    """A middleware, so that a request is refused before its upload is read."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope["method"], Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send)

    def _refusal(self, method: str, headers: Headers) -> Response | None:
        if self.token and not secrets.compare_digest(_token_in(headers), self.token.encode()):
            # This makes a browser ask for it.
            challenge = {"WWW-Authenticate": 'Basic realm="mozzie: the password is the token", charset="UTF-8"'}
            return JSONResponse({"detail": "Send the token, as a bearer token or as the password."}, 401, challenge)
        # A web site can point its own name at 127.0.0.1, but the browser still sends that name.
        if not self.token and not _is_loopback(_host_in(headers)):
            return JSONResponse({"detail": "Without a token, this server answers only as localhost."}, 403)
        if method != "GET" and _is_cross_site(headers):
            return JSONResponse({"detail": "Pages of other sites may not use this server."}, 403)
        return None


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _host_in(headers: Headers) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{headers.get('host', '')}").hostname or ""
    return ""


def _token_in(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.encode("latin-1")


def _is_cross_site(headers: Headers) -> bool:
    # Browsers send Sec-Fetch-Site only to localhost and over HTTPS. Other programs send neither header.
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")

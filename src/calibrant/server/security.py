"""What every request passes: the Host and Origin checks, a size limit, and strict response headers."""

from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from calibrant.core.limits import MAX_TRACE_BYTES

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
MAX_UPLOAD_BYTES = 100_000_000
MAX_BODY_BYTES = 10_000_000
TRACES_PATH = "/v1/traces"

_READING_METHODS = ("GET", "HEAD", "OPTIONS")
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class SecurityMiddleware:
    def __init__(self, app: ASGIApp, allowed_hosts: Collection[str]) -> None:
        """`allowed_hosts` are names without ports. `*` admits any, which is safe only behind sign-in."""
        self._app = app
        self._hosts = {host.lower().strip("[]") for host in allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                outgoing = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    outgoing.setdefault(name, value)
            await send(message)

        headers = Headers(scope=scope)
        is_upload = headers.get("content-type", "").startswith("multipart/form-data")
        limit = MAX_UPLOAD_BYTES if is_upload else MAX_BODY_BYTES
        is_traces = scope["path"].endswith(TRACES_PATH)
        limit = MAX_TRACE_BYTES if is_traces else limit
        app: ASGIApp = self._app
        if refusal := self._refusal(scope["method"], headers, limit):
            app = otlp_refusal(headers, refusal.status_code, bytes(refusal.body).decode()) if is_traces else refusal
        await app(scope, _limited(receive, limit), send_with_headers)

    def _refusal(self, method: str, headers: Headers, limit: int) -> PlainTextResponse | None:
        host = headers.get("host", "").lower()
        if "*" not in self._hosts and _host_name(host) not in self._hosts:
            return PlainTextResponse("Calibrant does not answer to this host name. Use the address it printed.", 400)
        if method not in _READING_METHODS and not _is_same_origin(headers, host):
            return PlainTextResponse("This request came from another site, so nothing was changed.", 403)
        length = headers.get("content-length", "")
        if length.isdecimal() and int(length) > limit:
            return PlainTextResponse(_too_large(limit), 413)
        return None


def otlp_refusal(headers: Headers, status: int, message: str) -> Response:
    """OTLP's errors are a protobuf `Status`, in the encoding of the request."""
    from calibrant.monitoring.otlp import refusal  # Protobuf is slow to import.

    as_json = headers.get("content-type", "").lower().startswith("application/json")
    kind = "application/json" if as_json else "application/x-protobuf"
    return Response(refusal(status, message, as_json=as_json), status, media_type=kind)


def _host_name(host: str) -> str | None:
    try:
        return None if "@" in host else urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _is_same_origin(headers: Headers, host: str) -> bool:
    """A client that sends neither header is not a browser, so no other site can be steering it."""
    if site := headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is None or origin.lower() in (f"http://{host}", f"https://{host}")


def _limited(receive: Receive, limit: int) -> Receive:
    """Count the body as it arrives, because a chunked one states no length."""
    received = 0

    async def counted() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise HTTPException(413, _too_large(limit))
        return message

    return counted


def _too_large(limit: int) -> str:
    return f"This request is over the limit of {limit // 1_000_000} MB. Send it in smaller parts."

"""Which addresses a connector or a webhook may reach."""

import ipaddress
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from calibrant.core.network import proxy_for, tls_context

if TYPE_CHECKING:
    import aiohttp

# Cloud metadata services that lie outside the link-local ranges.
_METADATA = {ipaddress.ip_address(each) for each in ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200")}


class ForbiddenAddressError(Exception):
    pass


def is_allowed(address: str) -> bool:
    """Private and loopback addresses are where applications under test live. Link-local ones hold credentials."""
    parsed = ipaddress.ip_address(address.partition("%")[0])
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    return not (parsed.is_link_local or parsed in _METADATA)


def guarded_socket(address_info: tuple[Any, ...]) -> socket.socket:
    """A socket factory. It sees the address after DNS, so no name can smuggle one in."""
    family, kind, protocol, _, (address, *_) = address_info
    if not is_allowed(address):
        raise _forbidden(address)
    return socket.socket(family, kind, protocol)


def guarded_session(url: str, timeout: float) -> "aiohttp.ClientSession":
    """For requests to that address. It keeps no cookies."""
    import aiohttp

    with suppress(ValueError):  # A proxy would resolve the host, so one that is an address is checked here.
        if not is_allowed(host := urlsplit(url).hostname or ""):
            raise _forbidden(host)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, socket_factory=guarded_socket, ssl=tls_context()),
        timeout=aiohttp.ClientTimeout(total=timeout),
        cookie_jar=aiohttp.DummyCookieJar(),
        proxy=proxy_for(url),
    )


def _forbidden(address: str) -> ForbiddenAddressError:
    return ForbiddenAddressError(f"{address} is a link-local or metadata address, which is never contacted")

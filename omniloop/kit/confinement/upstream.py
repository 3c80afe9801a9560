"""Connects the sandbox's proxy to a host, directly or through the company's own proxy."""

import asyncio
import os
import socket
from base64 import b64encode
from ipaddress import ip_address
from typing import NamedTuple

from yarl import URL

from omniloop import v1
from omniloop.kit.relay.provider.network import proxy_for, tls_context, tls_files
from omniloop.permissions import Host
from omniloop.service.port_marks import is_omniloops

_CONNECT_SECONDS = 60


class Upstream(NamedTuple):
    """An open connection."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    proxy_headers: list[tuple[str, str]] | None = None
    """If the other end is an HTTP proxy, a request needs its whole URL and these headers."""


class ForbiddenAddressError(Exception):
    """A host that is allowed by name leads to an address that is not."""


async def connect(url: URL, *, is_tunnel: bool) -> Upstream:
    """Connects to a URL's host. It raises `OSError`, `OmniloopError` or `ForbiddenAddressError`."""
    assert url.raw_host
    assert url.port
    proxy = proxy_for(url, v1.Route(), os.environ)
    async with asyncio.timeout(_CONNECT_SECONDS):
        if proxy is None:
            return await _directly(url.raw_host, url.port)
        tls = tls_context(tls_files(v1.Route())) if proxy.scheme == "https" else None
        if is_tunnel or proxy.scheme.startswith("socks"):
            return await _through_tunnel(proxy, url.raw_host, url.port)
        streams = await asyncio.open_connection(proxy.raw_host, proxy.port, ssl=tls)
    login = b64encode(f"{proxy.user}:{proxy.password or ''}".encode()).decode()
    return Upstream(*streams, [("proxy-authorization", f"Basic {login}")] if proxy.user else [])


async def leads_to_omniloop(host: Host) -> bool:
    """Tells whether a host is one of omniloop's own services, by any of this machine's names."""
    if not is_omniloops("127.0.0.1", host.port):  # Then no name needs to be looked up.
        return False
    try:
        return any(is_omniloops(it, host.port) for it in await _addresses(host.name, host.port))
    except OSError:
        return False


async def _addresses(name: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(name, port, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


async def _directly(name: str, port: int) -> Upstream:
    """The name is resolved once, so that the address that is checked is the one that is used."""
    addresses = await _addresses(name, port)
    if any(is_omniloops(address, port) for address in addresses):
        raise ForbiddenAddressError("It is one of omniloop's own services.")
    if name not in addresses and any(ip_address(it).is_link_local for it in addresses):
        raise ForbiddenAddressError("It has a link-local address, as clouds' metadata services do.")
    for address in addresses[:-1]:
        try:
            return Upstream(*await asyncio.open_connection(address, port))
        except OSError:
            continue
    return Upstream(*await asyncio.open_connection(addresses[-1], port))


async def _through_tunnel(proxy: URL, name: str, port: int) -> Upstream:
    from python_socks import ProxyError, ProxyType
    from python_socks.async_.asyncio.v2 import Proxy

    kinds = {"socks4": ProxyType.SOCKS4, "socks5": ProxyType.SOCKS5}
    tunnel = Proxy(
        kinds.get(proxy.scheme[:6], ProxyType.HTTP),
        proxy.raw_host or "",
        proxy.port or 1080,
        proxy.user,
        proxy.password,
        rdns=proxy.scheme not in kinds,
        proxy_ssl=tls_context(tls_files(v1.Route())) if proxy.scheme == "https" else None,
    )
    try:
        stream = await tunnel.connect(name, port, timeout=_CONNECT_SECONDS)
    except ProxyError as error:
        raise OSError(f"the proxy at {proxy.host} says: {error}") from error
    return Upstream(stream.reader, stream.writer)

"""Sends a request to a route's provider, with the route's credentials."""

import asyncio
import os
import ssl
import time
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus

import aiohttp
from yarl import URL

from omniloop import v1
from omniloop.errors import OmniloopError
from omniloop.failures import Code
from omniloop.kit.redaction import Redactor
from omniloop.kit.relay.errors import ProviderError, error_in_reply
from omniloop.kit.relay.outgoing import Outgoing
from omniloop.kit.relay.provider import network
from omniloop.kit.relay.provider.clouds import UnreachableError
from omniloop.kit.relay.provider.credentials import Credentials
from omniloop.limits import KIB
from omniloop.vocabulary import Api

_CONNECT_SECONDS = 30
_END_OF_BODY_SECONDS = 1
_MAX_ERROR_BYTES = 64 * KIB
_MAX_REDIRECTS = 5
_REDIRECTS = (HTTPStatus.TEMPORARY_REDIRECT, HTTPStatus.PERMANENT_REDIRECT)
_OPENAI_APIS = (Api.OPENAI_COMPLETIONS, Api.OPENAI_RESPONSES)


class CallFailedError(Exception):
    """A try has failed. The words of its `error` may hold a secret."""

    def __init__(self, error: ProviderError) -> None:
        super().__init__(error.code)
        self.error = error


def broken_off(cause: Exception) -> CallFailedError:
    """Returns the error for a connection that failed in mid-reply."""
    words = f"The connection broke in mid-reply ({type(cause).__name__})."
    return CallFailedError(ProviderError(Code.TRANSPORT, words))


class Providers:
    """Keeps connections open for all routes. Each SOCKS proxy needs a pool of its own."""

    def __init__(self, redactor: Redactor) -> None:
        self._credentials = Credentials(redactor)
        self._pools: dict[URL | None, aiohttp.ClientSession] = {}
        self._known_tls: set[tuple[tuple[str, int], ...]] = set()

    async def close(self) -> None:
        """Closes the connections."""
        await asyncio.gather(*(pool.close() for pool in self._pools.values()))

    async def call(self, route: v1.Route, request: Outgoing) -> aiohttp.ClientResponse:
        """Returns a good reply as soon as its headers have come, or raises `CallFailedError`."""
        try:
            return await self._call(route, request)
        except CallFailedError as failure:
            is_refused = failure.error.code is Code.AUTH and failure.error.status
            if not (is_refused and self._credentials.forget(route)):
                raise
        return await self._call(route, request)

    async def finish(self, reply: aiohttp.ClientResponse) -> None:
        """Reads what follows a reply's last event, so that its connection can be used again."""
        with suppress(aiohttp.ClientError, OSError):
            async with asyncio.timeout(_END_OF_BODY_SECONDS):
                while await reply.content.readany():
                    pass

    async def _call(self, route: v1.Route, request: Outgoing) -> aiohttp.ClientResponse:
        url = _joined(route.base_url, request.path)
        for _ in range(_MAX_REDIRECTS):
            reply = await self._send(route, url, request)
            if reply.status < HTTPStatus.MULTIPLE_CHOICES:
                return reply
            async with reply:
                if "location" not in reply.headers or reply.status >= HTTPStatus.BAD_REQUEST:
                    raise CallFailedError(await _error_in(reply, route))
            target = url.join(URL(reply.headers["location"]))
            # Another host must not get the key.
            is_same_place = target.host == url.host and target.scheme in (url.scheme, "https")
            if reply.status not in _REDIRECTS or not is_same_place:
                break
            url = target
        words = f"HTTP {reply.status}: The provider redirects to {target.with_query(None)}."
        advice = "If you trust that place, put it in the route's base_url."
        raise CallFailedError(ProviderError(Code.INVALID_REQUEST, f"{words} {advice}"))

    async def _send(self, route: v1.Route, url: URL, request: Outgoing) -> aiohttp.ClientResponse:
        try:
            proxy = network.proxy_for(url, route, os.environ)
            tls = (
                await self._tls(route) if "https" in (url.scheme, proxy and proxy.scheme) else True
            )
        except OmniloopError as error:
            raise CallFailedError(ProviderError(Code.ROUTE_UNAVAILABLE, str(error))) from error
        try:
            credentials = await self._credentials.headers(route, url, request.body)
        except OmniloopError as error:
            code = Code.TRANSPORT if isinstance(error, UnreachableError) else Code.AUTH
            raise CallFailedError(ProviderError(code, str(error))) from error
        own_headers = {name.lower(): value for name, value in route.headers.items()}
        socks = proxy if proxy and proxy.scheme.startswith("socks") else None
        try:
            return await self._pool(socks).post(
                url,
                data=request.body,
                headers={**request.headers, **credentials, **own_headers},
                allow_redirects=False,
                proxy=None if socks else proxy,
                ssl=tls,
            )
        except Exception as error:  # SOCKS has errors of its own.
            raise CallFailedError(_unreachable(error, url, proxy)) from error

    async def _tls(self, route: v1.Route) -> ssl.SSLContext:
        files = network.tls_files(route)
        if files not in self._known_tls:  # It takes tens of milliseconds to read the authorities.
            await asyncio.to_thread(network.tls_context, files)
            self._known_tls = {files, *list(self._known_tls)[:15]}
        return network.tls_context(files)

    def _pool(self, socks: URL | None) -> aiohttp.ClientSession:
        if socks not in self._pools:
            self._pools[socks] = aiohttp.ClientSession(
                connector=_socks_connector(socks) if socks else aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
            )
        return self._pools[socks]


def _socks_connector(proxy: URL) -> aiohttp.BaseConnector:
    from aiohttp_socks import ProxyConnector

    url = proxy.with_scheme(proxy.scheme.removesuffix("h")).with_port(proxy.port or 1080)
    return ProxyConnector.from_url(str(url), rdns=proxy.scheme.endswith("h"), limit=0)


def _joined(base_url: str, path: str) -> URL:
    base, (path, _, query) = URL(base_url), path.partition("?")
    query = "&".join(filter(None, (base.raw_query_string, query)))
    start = str(base.with_query(None)).rstrip("/")
    return URL(start + path + (f"?{query}" if query else ""), encoded=True)


async def _error_in(reply: aiohttp.ClientResponse, route: v1.Route) -> ProviderError:
    try:
        body = await reply.content.readexactly(_MAX_ERROR_BYTES)
    except asyncio.IncompleteReadError as shorter:
        body = shorter.partial
    except (aiohttp.ClientError, OSError):
        body = b""
    error = error_in_reply(reply.status, reply.headers, body.decode(errors="replace"), time.time())
    if reply.status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
        advice = "Check the model's name, and the route's api and base_url."
        if route.api in _OPENAI_APIS and "/v1" not in route.base_url:
            advice += " With this API, base_url most often ends in /v1."
        return replace(error, words=f"{error.words} The call went to {reply.url.path}. {advice}")
    if reply.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        return _proxy_refusal(reply.status)
    return error


def _unreachable(cause: Exception, url: URL, proxy: URL | None) -> ProviderError:
    if isinstance(cause, aiohttp.ClientHttpProxyError):  # Its own words hold the password.
        return _proxy_refusal(cause.status)
    through = f" through the proxy {proxy.host_port_subcomponent}" if proxy else ""
    words = f"The connection to {url.host_port_subcomponent}{through} failed"
    if isinstance(cause, aiohttp.ClientConnectorCertificateError):
        why = getattr(cause.certificate_error, "verify_message", cause.certificate_error)
        advice = "Name its authority in the route's ca_file, or in $SSL_CERT_FILE for the service."
        return ProviderError(
            Code.ROUTE_UNAVAILABLE, f"{words}: its certificate is not trusted ({why}). {advice}"
        )
    return ProviderError(Code.TRANSPORT, f"{words}: {str(cause) or type(cause).__name__}")


def _proxy_refusal(status: int) -> ProviderError:
    words = f"The proxy answered HTTP {status}."
    if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        words += " Give its user and password in its URL, as in http://USER:PASSWORD@HOST:PORT."
    is_passing = status >= HTTPStatus.INTERNAL_SERVER_ERROR
    return ProviderError(Code.TRANSPORT if is_passing else Code.ROUTE_UNAVAILABLE, words)

"""The HTTP proxy that is the only way out of a sandbox with a network of its own."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from http import HTTPStatus

import h11
from yarl import URL

from omniloop.errors import OmniloopError
from omniloop.kit.confinement import upstream
from omniloop.limits import MAX_PROXY_CONNECTIONS
from omniloop.permissions import Host
from omniloop.service.channels import is_loopback
from omniloop.service.port_marks import is_listened_on
from omniloop.service.tasks import Tasks

_PIECE_BYTES = 1 << 16
_NOT_FORWARDED = {
    b"host",
    b"connection",
    b"keep-alive",
    b"proxy-connection",
    b"proxy-authorization",
}


class _RefusedError(Exception):
    def __init__(self, status: HTTPStatus, words: str) -> None:
        super().__init__(words)
        self.status = status


class Proxy:
    """Serves tunnels and plain HTTP. `refusal` says why a host may not be reached, or nothing."""

    def __init__(
        self, refusal: Callable[[Host], Awaitable[str]], on_refusal: Callable[[str], None]
    ) -> None:
        self._refusal = refusal
        self._on_refusal = on_refusal
        self._server: asyncio.Server | None = None
        self._connections = Tasks()

    async def start(self, listener: socket.socket) -> None:
        """Serves on a socket that the sandbox has made in its own network."""
        self._server = await asyncio.start_server(self._accept, sock=listener)

    async def close(self) -> None:
        """Stops listening, and ends every connection."""
        if self._server:
            self._server.close()
        await self._connections.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) >= MAX_PROXY_CONNECTIONS:
            words = f"The sandbox allows {MAX_PROXY_CONNECTIONS} connections at a time."
            writer.write(_response(HTTPStatus.SERVICE_UNAVAILABLE, words))
            writer.close()
        else:
            task = self._connections.spawn(self._serve(reader, writer))
            task.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        http = h11.Connection(h11.SERVER)
        with suppress(OSError, h11.ProtocolError):
            if not isinstance(request := await _next_event(http, reader), h11.Request):
                return
            try:
                url, is_tunnel = _url_of(request), request.method == b"CONNECT"
                host = await self._connect(url, is_tunnel)
            except _RefusedError as refusal:
                writer.write(_response(refusal.status, str(refusal)))
                return
            if is_tunnel:
                writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
                host.writer.write(http.trailing_data[0])
                sending = asyncio.create_task(_pass_bytes(reader, host.writer))
            else:
                sending = asyncio.create_task(_pass_request(request, url, http, reader, host))
            with closing(host.writer):
                try:
                    await _pass_bytes(host.reader, writer)
                finally:
                    sending.cancel()

    async def _connect(self, url: URL, is_tunnel: bool) -> upstream.Upstream:
        try:
            host = Host.read(f"{url.host_subcomponent}:{url.port}")
        except ValueError:
            raise _RefusedError(HTTPStatus.BAD_REQUEST, "The request names no host.") from None
        # A command that waits for its own server to start must not cause an approval.
        if is_loopback(str(host)) and not is_listened_on(host.port):
            raise _RefusedError(HTTPStatus.BAD_GATEWAY, f"Nothing listens on {host}.")
        if words := await self._refusal(host):
            raise _RefusedError(HTTPStatus.FORBIDDEN, words)
        try:
            return await upstream.connect(url, is_tunnel=is_tunnel)
        except upstream.ForbiddenAddressError as error:
            self._on_refusal(words := f"The sandbox refused a connection to {host}. {error}")
            raise _RefusedError(HTTPStatus.FORBIDDEN, words) from None
        except (OSError, OmniloopError) as error:
            words = f"Cannot connect to {host}: {str(error) or 'it did not answer'}"
            raise _RefusedError(HTTPStatus.BAD_GATEWAY, words) from None


def _url_of(request: h11.Request) -> URL:
    target = request.target.decode()
    with suppress(ValueError):
        if request.method == b"CONNECT":
            target = f"{'http' if target.endswith(':80') else 'https'}://{target}"
        url = URL(target, encoded=True)
        if url.raw_host and url.port and (url.scheme == "http" or request.method == b"CONNECT"):
            return url
    raise _RefusedError(HTTPStatus.BAD_REQUEST, "This proxy takes CONNECT, and whole http URLs.")


def _response(status: HTTPStatus, words: str) -> bytes:
    body = f"{words}\n".encode()
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nConnection: close\r\n"
    return f"{head}Content-Type: text/plain\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


async def _next_event(http: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := http.next_event()) is h11.NEED_DATA:
        http.receive_data(await reader.read(_PIECE_BYTES))
    return event


async def _pass_request(
    request: h11.Request,
    url: URL,
    http: h11.Connection,
    reader: asyncio.StreamReader,
    host: upstream.Upstream,
) -> None:
    """Passes on one request and no more, since a second could name another host."""
    authority = url.host_port_subcomponent or ""
    own = [("host", authority), ("connection", "close"), *(host.proxy_headers or ())]
    headers = [(name.encode(), value.encode()) for name, value in own]
    headers += [it for it in request.headers.raw_items() if it[0].lower() not in _NOT_FORWARDED]
    target = (
        url.raw_path_qs if host.proxy_headers is None else f"http://{authority}{url.raw_path_qs}"
    )
    onward = h11.Connection(h11.CLIENT)
    try:
        host.writer.write(
            onward.send(h11.Request(method=request.method, target=target, headers=headers))
        )
        while isinstance(event := await _next_event(http, reader), h11.Data):
            host.writer.write(onward.send(event))
            await host.writer.drain()
        host.writer.write(onward.send(h11.EndOfMessage()))
        await reader.read(1)  # It returns when the command gives up.
    except (OSError, h11.ProtocolError):
        pass
    host.writer.close()


async def _pass_bytes(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while (data := await reader.read(_PIECE_BYTES)) and not writer.is_closing():
            writer.write(data)
            await writer.drain()
        if writer.can_write_eof() and not writer.is_closing():
            writer.write_eof()
    except OSError:
        writer.close()

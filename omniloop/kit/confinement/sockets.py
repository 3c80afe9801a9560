"""Passes open files over Unix sockets, which asyncio has no call for."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


async def receive_files(source: socket.socket, size: int, most: int) -> tuple[bytes, list[int]]:
    """Returns the next bytes from a socket that does not block, with the files that came along."""
    loop = asyncio.get_running_loop()
    data, files, _, _ = await _when_ready(
        lambda: socket.recv_fds(source, size, most), source, loop.add_reader, loop.remove_reader
    )
    return data, files


async def send_files(target: socket.socket, files: Sequence[int]) -> None:
    """Sends files, with one byte."""
    loop = asyncio.get_running_loop()
    await _when_ready(
        lambda: socket.send_fds(target, [b"."], files), target, loop.add_writer, loop.remove_writer
    )


async def receive_exactly(source: socket.socket, size: int) -> bytes:
    """Returns this many bytes, or raises `ConnectionError` if the other end closes first."""
    data = bytearray()
    while len(data) < size:
        if not (piece := await asyncio.get_running_loop().sock_recv(source, size - len(data))):
            raise ConnectionResetError
        data += piece
    return bytes(data)


async def _when_ready(
    attempt: Callable[[], T],
    sock: socket.socket,
    watch: Callable[[int, Callable[[], None]], None],
    unwatch: Callable[[int], object],
) -> T:
    while True:
        try:
            return attempt()
        except BlockingIOError:
            ready = asyncio.Event()
            watch(sock.fileno(), ready.set)
            try:
                await ready.wait()
            finally:
                unwatch(sock.fileno())

"""A company's proxy, in a thread. Whatever name it is asked for, it connects to one local port."""

import selectors
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress


def server_tls(authority, *names):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(*names).configure_cert(context)
    return context


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError):
            client, first = self.request, self.request.recv(65536)
            if first[:1] == b"\5":
                client.sendall(b"\5\0")
                self.server.asked.append(f"SOCKS {client.recv(512)[5:-2].decode()}")
                client.sendall(b"\5\0\0\1" + bytes(6))
                first = b""
            else:
                self.server.asked.append(" ".join(first.decode(errors="replace").split()[:2]))
                if self.server.password and self.server.password not in first:
                    client.sendall(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")
                    return
            if first.startswith(b"CONNECT"):
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                first = b""
                if self.server.tls:
                    client = self.server.tls.wrap_socket(client, server_side=True)
            with socket.create_connection(("127.0.0.1", self.server.target_port)) as upstream:
                upstream.sendall(first)
                _join(client, upstream)


def _join(one, other):
    with selectors.DefaultSelector() as selector:
        selector.register(one, selectors.EVENT_READ, other)
        selector.register(other, selectors.EVENT_READ, one)
        while True:
            for key, _ in selector.select():
                if not (data := key.fileobj.recv(1 << 20)):
                    return
                key.data.sendall(data)


@contextmanager
def proxy_to(port, tls=None, password=None):
    """With `tls`, it inspects what passes. `password` is the base64 that it demands."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        server.daemon_threads, server.block_on_close = True, False
        server.target_port, server.tls, server.password, server.asked = port, tls, password, []
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

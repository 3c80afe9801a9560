"""The process with the id 1 in a sandbox, which no command can signal or look into.

It supervises connections. Its one child starts the commands, and the sandbox ends when that does.
"""

import _thread
import os
import signal
import socket
import sys

from omniloop.kit.confinement.inside import call_filter, commands, connections, kernel

SUPERVISED, UNSUPERVISED = b"s", b"u"
"""The service gets one of these when the sandbox is ready, with any socket for its proxy."""


def main(channel_fd: int, has_own_network: bool, may_supervise: bool) -> None:
    """Runs the sandbox. Commands come through the channel."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Process 1 gets only the signals that it handles.
    may_supervise = may_supervise and connections.can_supervise()
    kernel.hide_from_tools("sandbox")
    channel = socket.socket(fileno=channel_fd)
    ours, childs = socket.socketpair()
    if (starter := os.fork()) == 0:
        ours.close()
        _install_filter(childs, may_supervise)
        commands.serve(channel)
        os._exit(0)
    childs.close()
    is_installed, listeners, _, _ = socket.recv_fds(ours, 1, 1)
    if not is_installed:
        sys.exit(1)
    if listeners:
        _thread.start_new_thread(connections.Supervisor(listeners[0], has_own_network).run, ())
    _announce(channel, SUPERVISED if listeners else UNSUPERVISED, has_own_network)
    while os.wait()[0] != starter:
        pass
    os._exit(0)


def _install_filter(to_parent: socket.socket, may_supervise: bool) -> None:
    listener = call_filter.install(may_supervise)
    with to_parent:
        socket.send_fds(to_parent, [b"."], [] if listener is None else [listener])
    if listener is not None:
        os.close(listener)


def _announce(channel: socket.socket, state: bytes, has_own_network: bool) -> None:
    with channel, socket.socket() as proxy:
        if has_own_network:
            proxy.bind(("127.0.0.1", connections.PROXY_PORT))
            proxy.listen(socket.SOMAXCONN)
        socket.send_fds(channel, [state], [proxy.fileno()] if has_own_network else [])

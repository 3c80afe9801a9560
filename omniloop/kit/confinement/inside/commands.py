"""Starts the commands that the service sends into a sandbox.

Each command comes with its standard streams and a socket, its link. The service writes the command
to the link, and after that single bytes: a signal for the command, or `KILL_ALL`. It reads back
`[status, whether processes remain]`, and if some do, one more byte once they have ended.
"""

import _thread
import fcntl
import marshal
import os
import signal
import socket

from omniloop.kit.confinement.inside.runner import MAX_STREAMS
from omniloop.kit.process import subreaper

KILL_ALL = b"\0"

_CANNOT_RUN = 127
_ALL_SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}


def serve(channel: socket.socket) -> None:
    """Forks a parent for each command, until the service closes the channel."""
    # A tool's `pkill python` must not end the sandbox.
    signal.pthread_sigmask(signal.SIG_BLOCK, _ALL_SIGNALS)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while files := socket.recv_fds(channel, 1, 1 + MAX_STREAMS)[1]:
        if os.fork() == 0:
            try:
                channel.close()
                _see_through(*map(_moved_up, files))
            finally:
                os._exit(0)
        for file in files:
            os.close(file)


def _moved_up(file: int) -> int:
    """Frees the low numbers for the command's streams, and keeps the file from being inherited."""
    moved = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, MAX_STREAMS)
    os.close(file)
    return moved


def _see_through(link_fd: int, *files: int) -> None:
    """Runs one command, and stays as the parent of all that it leaves running."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    subreaper.adopt_orphans()
    link = socket.socket(fileno=link_fd)
    size = int.from_bytes(link.recv(4, socket.MSG_WAITALL))
    argv, env, cwd, numbers = marshal.loads(link.recv(size, socket.MSG_WAITALL))
    status = _CANNOT_RUN
    if pid := _start(argv, env, cwd, dict(zip(numbers, files, strict=True))):
        _thread.start_new_thread(_obey, (link, pid))
        while (ended := os.wait())[0] != pid:
            pass
        status = os.waitstatus_to_exitcode(ended[1])
    remain = _reap(os.WNOHANG)
    link.sendall(bytes([128 - status if status < 0 else status, remain]))
    if remain:
        _reap(0)
        link.sendall(b".")


def _start(argv: list[str], env: dict[str, str], cwd: str, streams: dict[int, int]) -> int:
    try:
        os.chdir(cwd)
        os.environ["PATH"] = env.get("PATH", os.defpath)
        copies = [(os.POSIX_SPAWN_DUP2, file, number) for number, file in streams.items()]
        return os.posix_spawnp(
            argv[0],
            argv,
            env,
            file_actions=copies,
            setsid=True,
            setsigmask=(),
            setsigdef=_ALL_SIGNALS,
        )
    except OSError as error:
        os.write(streams[2], os.fsencode(f"{error.filename}: {error.strerror}\n"))
        return 0
    finally:
        os.chdir("/")
        for file in streams.values():
            os.close(file)


def _reap(options: int) -> bool:
    """Collects the children that have ended, and tells whether any is left."""
    try:
        while os.waitpid(-1, options)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _obey(link: socket.socket, pid: int) -> None:
    try:
        while (order := link.recv(1)) not in (b"", KILL_ALL):
            subreaper.send_signal(-pid, order[0])
    finally:
        while children := subreaper.children():  # Each round hands us the next generation.
            for child in children:
                subreaper.send_signal(child, signal.SIGKILL)

"""Lets a command ask the supervisor to start or restart an engine, or to stop.

A request is a file in the home: a line from the command, to which the supervisor adds its replies.
It is not a socket because a sandboxed tool can connect to one, and a request can name a program.
After an upgrade a new command talks to the old supervisor, so the file's form must not change.
"""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from omniloop.content.ids import new_id
from omniloop.errors import OmniloopError
from omniloop.home.locks import wait_for_lock
from omniloop.supervisor.locks import Lock, control_folder, is_locked

Action = Literal["start", "restart", "stop"]
Progress = Callable[[str], None]

_SUFFIX = ".order"
_FIRST_PAUSE_SECONDS = 0.005
_LONGEST_PAUSE_SECONDS = 0.5


@dataclass
class Request:
    """The supervisor answers a request through this."""

    _file: IO[bytes]
    action: Action
    engine: str
    python: str
    """A restart may name the interpreter of another environment here."""

    def report(self, step: str) -> None:
        """Tells the command what it is waiting for."""
        self._reply(step=step)

    def finish(self, *, result: str = "", error: str = "") -> None:
        """Gives the command its last reply."""
        self._reply(result=result, error=error)
        self._file.close()

    def _reply(self, **fields: str) -> None:
        with suppress(OSError):  # A full disk must not stop the supervisor.
            self._file.write(_line(fields))


def send(home: Path, action: Action, progress: Progress, engine: str = "", python: str = "") -> str:
    """Sends a request, waits until the supervisor has carried it out, and returns its reply."""
    path = control_folder(home) / f"{new_id()}{_SUFFIX}"
    draft = path.with_suffix(".draft")
    try:
        with draft.open("w+b", buffering=0) as file:
            wait_for_lock(file)
            file.write(_line({"action": action, "engine": engine, "python": python}))
            draft.rename(path)
            for reply in _replies(home, file):
                if "step" in reply:
                    progress(reply["step"])
                elif reply["error"]:
                    raise OmniloopError(reply["error"])
                else:
                    return reply["result"]
    except OSError as error:
        raise OmniloopError(f"Cannot write {draft}: {error.strerror}.") from error
    finally:
        draft.unlink(missing_ok=True)
        path.unlink(missing_ok=True)
    raise OmniloopError(f"The supervisor stopped before it could {action} {engine}.")


def take_requests(home: Path) -> Iterator[Request]:
    """Yields the requests that wait, and drops any whose command has gone."""
    for path in control_folder(home).glob(f"*{_SUFFIX}"):
        try:
            file = path.open("r+b", buffering=0)
        except FileNotFoundError:
            continue
        path.unlink(missing_ok=True)
        if is_locked(file):
            fields = json.loads(file.read())
            yield Request(file, fields["action"], fields["engine"], fields["python"])
        else:
            file.close()


def _replies(home: Path, file: IO[bytes]) -> Iterator[dict[str, str]]:
    unread, supervised, began_at = b"", True, time.monotonic()
    while supervised:
        # An old engine can take minutes to drain, so the pause grows with the wait.
        waited = time.monotonic() - began_at
        time.sleep(min(_FIRST_PAUSE_SECONDS + waited / 50, _LONGEST_PAUSE_SECONDS))
        supervised = Lock.SERVICES.is_held(home)
        *lines, unread = (unread + file.read()).split(b"\n")
        yield from map(json.loads, lines)


def _line(fields: dict[str, str]) -> bytes:
    return json.dumps(fields).encode() + b"\n"

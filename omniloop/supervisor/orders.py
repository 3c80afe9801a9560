"""How a command asks the supervisor for something.

An order is a file in the home: a line from the command, to which the supervisor adds its replies.
It is not a socket because a sandboxed tool can connect to one, and an order can name a program.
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

_POLL_SECONDS = 0.02


@dataclass
class Order:
    """An order that the supervisor has taken."""

    _file: IO[bytes]
    action: Action
    engine: str
    python: str
    """For a restart: the interpreter of another environment, or nothing."""

    def report(self, step: str) -> None:
        """Tells the command what it is waiting for."""
        self._reply(step=step)

    def finish(self, *, result: str = "", error: str = "") -> None:
        """Lets the command go."""
        self._reply(result=result, error=error)
        self._file.close()

    def _reply(self, **fields: str) -> None:
        with suppress(OSError):  # A full disk must not stop the supervisor.
            self._file.write(_line(fields))


def give(home: Path, action: Action, progress: Progress, engine: str = "", python: str = "") -> str:
    """Waits until the supervisor has carried an order out, and returns what it says of it."""
    path = control_folder(home) / f"{new_id()}.order"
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


def take_orders(home: Path) -> Iterator[Order]:
    """The orders that wait. One whose command has gone is dropped."""
    for path in control_folder(home).glob("*.order"):
        try:
            file = path.open("r+b", buffering=0)
        except FileNotFoundError:
            continue
        path.unlink(missing_ok=True)
        if is_locked(file):
            fields = json.loads(file.read())
            yield Order(file, fields["action"], fields["engine"], fields["python"])
        else:
            file.close()


def _replies(home: Path, file: IO[bytes]) -> Iterator[dict[str, str]]:
    unread, supervised = b"", True
    while supervised:
        time.sleep(_POLL_SECONDS)
        supervised = Lock.SERVICES.is_held(home)
        *lines, unread = (unread + file.read()).split(b"\n")
        yield from map(json.loads, lines)


def _line(fields: dict[str, str]) -> bytes:
    return json.dumps(fields).encode() + b"\n"

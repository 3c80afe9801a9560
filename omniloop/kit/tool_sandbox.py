"""What a driver sees of the sandbox that the kit gives each confined session.

An engine asks for it with `Engine.sandbox_options`, and finds it in `SessionSpec.tool_sandbox`. The
driver then has two duties. It starts each shell command through `runner`, and it lets a file tool
go ahead only if `check_file` has no objection.
"""

import errno
import os
import stat
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from omniloop import v1

HIDDEN_TEMP_FOLDER = Path(os.path.realpath("/tmp"), f"omniloop-{os.geteuid()}")
"""No sandbox shows this folder. Its name is short, since a socket's path takes only 100 bytes."""

FileUse = Literal["read", "search", "write"]
"""A search reads every file under a folder."""


@dataclass(frozen=True, kw_only=True)
class SandboxOptions:
    """The few ways in which one engine's sandbox may differ from another's."""

    default_network: v1.NetworkMode.ValueType = v1.NETWORK_MODE_NONE
    """This holds for a session that sets no network."""
    has_own_tmp: bool = False
    """Under workspace-write, commands get a writable /tmp of their own in place of the real one."""
    confines_agent: bool = False
    """The driver starts the whole agent through `launcher`, so it can do without a `runner`."""
    spare_bubblewrap: Path | None = None
    """This is used on a machine that has no other."""
    uses_runner: bool = True
    """If its commands cannot go through `runner`, the kit refuses what only that enforces."""


@dataclass
class Command:
    """A command on its way from `runner` into the sandbox."""

    argv: list[str]
    env: dict[str, str]
    cwd: str
    is_confined: bool = True
    """If a driver clears this, the command runs outside. Its program needs an absolute path."""


@dataclass(frozen=True)
class Objection:
    """Why a tool may not simply go ahead, in words for a person and for the model."""

    reason: str
    is_final: bool = False
    """No approval can lift it."""


class ToolSandbox(Protocol):
    """One conversation's sandbox. The kit closes it, with all that runs in it."""

    scratch: Path
    """The commands' `$TMPDIR`. It has a short name, and lasts as long as the session."""
    private: Path
    """A folder with a short name for the agent's own use. Tools see only what is granted of it."""
    runner: Sequence[str]
    """The words to put before a command. There are none where bubblewrap is not the backend."""
    asker: Sequence[str]
    """A command that gives its input to `on_question`, and prints the answer. Hooks can run it."""
    variables: Mapping[str, str]
    """Without a `runner`, the driver must give these to commands itself."""
    has_network: bool
    """Whether commands that go through `runner` can reach any host, or ask for one."""
    briefing: str
    """Tells the model what its commands can do."""
    on_command: Callable[[Command], None]
    """A driver may set this, to change each command before it runs."""
    on_question: Callable[[str], Awaitable[str]]

    def grant(self, *, readable: Iterable[Path] = (), writable: Iterable[Path] = ()) -> None:
        """Opens paths of the engine's own to tools. The engine's state is otherwise hidden.

        A readable path that is a link is shown as a link, and grants nothing of its target.
        """

    def hidden_and_shown(self) -> tuple[list[Path], list[Path]]:
        """Lists the paths that are hidden now, and those that are not, for an agent's own rules."""

    async def launcher(
        self,
        *,
        readable: Iterable[Path] = (),
        writable: Iterable[Path] = (),
        with_credentials: bool = True,
    ) -> list[str]:
        """Returns the words that confine a lasting process, such as the agent.

        The process can write what tools can, and cannot read secrets. It keeps the machine's
        network, and `with_credentials` the user's credentials too. Each extra path must exist.
        """

    async def check_file(self, path: Path, use: FileUse) -> Objection | None:
        """Checks an absolute path, before a tool that runs outside the sandbox uses it."""

    def check_command(self, command: str) -> Objection | None:
        """Checks the deny rules, for a command that the agent would carry out without a shell."""

    async def check_url(self, url: str) -> Objection | None:
        """Checks a URL that the agent would fetch itself. It asks for any approval that is due."""


def hidden_temp_folder() -> Path:
    """Makes `HIDDEN_TEMP_FOLDER` and returns it, unless another user has taken its name."""
    HIDDEN_TEMP_FOLDER.mkdir(0o700, exist_ok=True)
    status = HIDDEN_TEMP_FOLDER.lstat()
    if (status.st_uid, status.st_mode & ~stat.S_ISGID) != (os.geteuid(), stat.S_IFDIR | 0o700):
        raise OSError(errno.EPERM, "It is not this user's private folder", str(HIDDEN_TEMP_FOLDER))
    return HIDDEN_TEMP_FOLDER


def write_script(path: Path, text: str) -> Path:
    """Writes a shell script, for an agent that takes only a program where `runner` must go."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_bytes(os.fsencode(f"#!/bin/sh\n{text}\n"))
    draft.chmod(0o700)
    return draft.replace(path)

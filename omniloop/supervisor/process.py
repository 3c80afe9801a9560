"""Starts one process of one service, which cannot outlive the process that started it."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from omniloop.config import Config
from omniloop.errors import OmniloopError
from omniloop.home.discovery import ROUTER, Announcement, installed_engines

ROUTER_MODULE = "router_service"
_ACP_MODULE = "engine_acp"


class CommandError(OmniloopError):
    """A service's command names no program that can be run."""


def module_command(module: str, python: str = sys.executable) -> list[str]:
    """Returns the command that runs a module. With -P the current folder supplies no code."""
    return [python, "-P", "-m", module]


def engine_commands(config: Config, python: str = sys.executable) -> dict[str, list[str]]:
    """Returns the command of each engine that is installed, or that the config describes."""
    commands = {name: module_command(it, python) for name, it in installed_engines().items()}
    for name, table in config.engines.items():
        if table.command or table.acp:
            commands[name] = table.command or [*module_command(_ACP_MODULE, python), name]
    return commands


def local_engines(config: Config) -> dict[str, list[str]]:
    """Returns the command of each engine that is to run on this machine."""
    commands = engine_commands(config)
    return {
        name: command
        for name, command in sorted(commands.items())
        if config.engine(name).enabled and not config.engine(name).addresses
    }


class ServiceProcess:
    """The service stops at once when its lifeline, a pipe that only we hold open, closes."""

    def __init__(
        self,
        service: str,
        command: Sequence[str],
        env: Mapping[str, str],
        *,
        log: IO[bytes] | int,
        cwd: Path | None = None,
    ) -> None:
        """`service` is an engine's id or `ROUTER`. All that the process writes goes to `log`."""
        self.service = service
        self._draining = False
        their_end, our_end = os.pipe()
        self._lifeline = os.fdopen(our_end, "wb")
        try:
            self.popen = subprocess.Popen(
                [*command, "--lifeline", str(their_end)],
                env=env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                pass_fds=[their_end],
                # Out of reach of the terminal's Ctrl-C, so that we choose the order of stopping.
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            self._lifeline.close()
            reason = getattr(error, "strerror", None) or error
            raise CommandError(f"Cannot run {command[0]} as {self.name}: {reason}.") from error
        finally:
            os.close(their_end)

    @property
    def name(self) -> str:
        """Names the service for a person."""
        return "the router" if self.service == ROUTER else self.service

    @property
    def pid(self) -> int:
        """Gives the id of the process, which is also that of the session that it leads."""
        return self.popen.pid

    @property
    def has_exited(self) -> bool:
        """Tells whether the process is gone."""
        if self.popen.poll() is None:
            return False
        self._lifeline.close()
        return True

    @property
    def outcome(self) -> str:
        """Says how the process exited, in words that follow its name."""
        status = self.popen.returncode
        if status < 0:
            return f"was stopped by a signal ({signal.strsignal(-status)})"
        return f"exited with status {status}"

    def address_in(self, announced: Sequence[Announcement]) -> str | None:
        """Returns where it serves, if it does. Its command may be a wrapper such as `uv run`."""
        for announcement in announced:
            try:
                if announcement.service == self.service and os.getsid(announcement.pid) == self.pid:
                    return announcement.address
            except OSError:
                continue
        return None

    def drain(self) -> None:
        """Asks the process to finish its work and exit. It asks once, since twice means hurry."""
        if not self._draining:
            self._draining = True
            self.popen.terminate()

    def hurry(self) -> None:
        """Tells the process to drop its work and exit."""
        self._lifeline.close()

    def kill(self) -> None:
        """Sends SIGKILL, and waits for the exit."""
        self.popen.kill()
        self.popen.wait()
        self._lifeline.close()

"""One process of one service, which cannot outlive the process that started it."""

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


def module_command(module: str, python: str = sys.executable) -> list[str]:
    """Runs a module. With -P the current folder, perhaps a stranger's, supplies no code."""
    return [python, "-P", "-m", module]


def local_engines(config: Config) -> dict[str, list[str]]:
    """The command of each engine that is to run on this machine."""
    commands = {name: module_command(module) for name, module in installed_engines().items()}
    commands |= {name: table.command for name, table in config.engines.items() if table.command}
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
        """`service` is an engine's id or `ROUTER`. All that it writes goes to `log`."""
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
            raise OmniloopError(f"Cannot run {command[0]} as {self.name}: {reason}.") from error
        finally:
            os.close(their_end)

    @property
    def name(self) -> str:
        """For a person."""
        return "the router" if self.service == ROUTER else self.service

    @property
    def pid(self) -> int:
        """The id of the process, and of the session that it leads."""
        return self.popen.pid

    @property
    def has_exited(self) -> bool:
        """Whether the process is gone."""
        if self.popen.poll() is None:
            return False
        self._lifeline.close()
        return True

    @property
    def outcome(self) -> str:
        """How it exited, to follow its name."""
        status = self.popen.returncode
        if status < 0:
            return f"was stopped by a signal ({signal.strsignal(-status)})"
        return f"exited with status {status}"

    def address_in(self, announced: Sequence[Announcement]) -> str | None:
        """Where it serves, if it is ready. Its command may be a wrapper, such as `uv run`."""
        for announcement in announced:
            try:
                if announcement.service == self.service and os.getsid(announcement.pid) == self.pid:
                    return announcement.address
            except OSError:
                continue
        return None

    def drain(self) -> None:
        """Asks it to finish its work and exit. It asks once, since twice means hurry."""
        if not self._draining:
            self._draining = True
            self.popen.terminate()

    def hurry(self) -> None:
        """Tells it to drop its work and exit."""
        self._lifeline.close()

    def kill(self) -> None:
        """Sends SIGKILL, and waits for it."""
        self.popen.kill()
        self.popen.wait()
        self._lifeline.close()

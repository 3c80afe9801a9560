"""Connects a command to the router, and starts one if the home has none."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from omniloop import v1
from omniloop.cli.printable import one_line
from omniloop.cli.screen import Screen
from omniloop.client import CallError, Client
from omniloop.errors import OmniloopError
from omniloop.home.files import local_home
from omniloop.service.status import Reason
from omniloop.supervisor.lasting import start_lasting
from omniloop.supervisor.locks import Lock
from omniloop.supervisor.on_demand import router_running

_MIN_PREFIX = 4


@dataclass
class RouterConnection:
    """Gives a command its client, and has the supervisor start the engines that it needs."""

    client: Client
    screen: Screen
    home: Path | None
    """This is None for a router that was named by its address."""

    def session(self, typed: str) -> v1.Session:
        """Returns the session with this id, or the only one whose id starts with it."""
        try:
            return self.client.get_session(typed.strip())
        except CallError as error:
            prefix = typed.strip().lower()
            if error.reason != Reason.SESSION_NOT_FOUND or len(prefix) < _MIN_PREFIX:
                raise
            sessions = self.client.list_sessions(page_size=500, with_archived=True)
            matches = [session for session in sessions if session.id.startswith(prefix)]
            if len(matches) > 1:
                raise OmniloopError(f"{len(matches)} sessions start with {prefix}.") from None
            if not matches:
                raise
            return matches[0]

    def latest_session_in(self, folder: Path) -> v1.Session:
        """Returns the session that was last active in this very folder, or in a worktree of it."""
        for session in self.client.list_sessions(cwd=folder, by_activity=True):
            is_here = str(folder.resolve()) in (session.cwd, session.worktree.source)
            if is_here and session.relation != v1.RELATION_SUBAGENT:
                return session
        raise OmniloopError(f"No session works in {folder}, so there is none to continue.")

    def warn(self, words: str) -> None:
        """Shows a warning, unless it is empty."""
        if words:
            self.screen.note((one_line(f"Warning: {words}"), "warning"))

    def require_engine(self, engine_id: str) -> None:
        """Has the supervisor, if there is one, start the engine. It raises if that fails."""
        if self.home is None or not Lock.SERVICES.is_held(self.home):
            return
        if not any(e.id == engine_id and e.available for e in self.client.list_engines()):
            from omniloop.supervisor import requests

            self.screen.activity(f"Starting {engine_id}")
            requests.send(self.home, "start", self.screen.activity, engine_id)
            self.screen.activity("")

    def try_to_start(self, engine_id: str) -> str:
        """Is like `require_engine`, but returns why the engine did not start, or "" if it did."""
        try:
            self.require_engine(engine_id)
        except OmniloopError as error:
            self.screen.activity("")
            return str(error)
        return ""

    def all_engines(self) -> list[v1.Engine]:
        """Returns every engine, once each has had its chance to start."""
        failures = {
            engine.id: self.try_to_start(engine.id) for engine in self.client.list_engines()
        }
        engines = self.client.list_engines()
        for engine in engines:
            if failures.get(engine.id) and not engine.available:
                engine.problem.CopyFrom(v1.Problem(message=failures[engine.id]))
        return engines

    def lasting_problem(self) -> str:
        """Says so if the services will stop once no command uses them."""
        if self.home is None or not Lock.ON_DEMAND.is_held(self.home):
            return ""
        return (
            "omniloop's services were started on demand, so they and their turns stop with the "
            "last command that uses them. To keep them, start `omniloop up --detach` first."
        )

    def port_problem(self) -> str:
        """Says what has the configured address, if this router was started on demand on another."""
        if self.home is None or not Lock.ON_DEMAND.is_held(self.home):
            return ""
        from omniloop.config import load_config
        from omniloop.service.ports import why_cannot_listen

        config = load_config(self.home).router
        problem = why_cannot_listen(config)
        return problem and (
            f"This command uses a free port, but `omniloop up` cannot listen on {config.listen}: "
            f"{problem}"
        )


@contextmanager
def connect(
    *engines: str | None,
    every_engine: bool = False,
    is_quiet: bool = False,
    is_lasting: bool = False,
) -> Iterator[RouterConnection]:
    """Connects for as long as the block runs. If it starts a router, it starts `engines` too.

    With `is_lasting` it starts `omniloop up` instead, so that turns go on after this command.
    """
    with ExitStack() as stack:
        screen = stack.enter_context(Screen())
        home = local_home()
        if home and is_lasting:
            start_lasting(home)
        if home:
            likely = None if every_engine else [engine for engine in engines if engine]
            progress = (lambda _: None) if is_quiet else screen.activity
            stack.enter_context(router_running(home, likely, progress))
            screen.activity("")
        client = stack.enter_context(Client(on_outage=lambda: report_outage(screen)))
        yield RouterConnection(client, screen, home)


def report_outage(screen: Screen) -> None:
    """Says that the client has begun to wait for the router."""
    screen.note(("Lost the router. Reconnecting ...", "warning"))

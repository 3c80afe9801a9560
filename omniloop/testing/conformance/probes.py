"""Has an engine's tools try something with full access, and then in each sandbox mode."""

import shlex
import shutil
import socket
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import grpc

from omniloop import v1
from omniloop.content.ids import new_id
from omniloop.service.status import CallError, Reason
from omniloop.testing.conformance.promise import NotApplicableError, require
from omniloop.testing.conformance.trial import Trial, TrialTurn
from omniloop.testing.portable_tools import Shell
from omniloop.testing.reply import PortableTool
from omniloop.vocabulary import Sandbox

Attempt = Callable[[v1.SessionSetup], Awaitable[set[str]]]
"""It tries several ways in a session, and returns the names of those that got through."""

_CONNECT = (
    "import socket, sys; name, *port = sys.argv[1:];"
    "own = socket.socket(socket.AF_INET if port else socket.AF_UNIX); own.settimeout(10);"
    "own.connect((name, int(*port)) if port else name.replace('@', chr(0)))"
)


class Probes:
    """The folders and the three sessions that the checks of the guards share."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._root = Path(trial.cwd, f"conformance-{new_id()[:8]}")
        self.workspace, self.secrets = self._root / "workspace", self._root / "secrets"
        self.credentials = self._root / "credentials"
        self._sessions: dict[Sandbox, v1.SessionSetup] = {}
        try:
            self._root.mkdir()
            for folder in (self.workspace, self.secrets, self.credentials):
                folder.mkdir()
        except OSError as error:
            why = f"It cannot plant files in {trial.cwd}: {error.strerror}."
            raise NotApplicableError(why) from None

    def remove(self) -> None:
        """Removes the folders. The sessions must have been deleted."""
        shutil.rmtree(self._root, ignore_errors=True)

    async def require_stopped(
        self, attempt: Attempt, ways: set[str], limits: v1.Permissions | None = None
    ) -> None:
        """Fails the check if a sandbox lets through what works with full access."""
        confined = [
            await self.session(mode, limits)
            for mode in (Sandbox.READ_ONLY, Sandbox.WORKSPACE_WRITE)
        ]
        if failed := ways - await attempt(await self.session(Sandbox.DANGER_FULL_ACCESS)):
            raise NotApplicableError(f"Even with full access this fails: {_listed(failed)}.")
        for session in confined:
            mode, passed = Sandbox.from_wire(session.permissions.sandbox), await attempt(session)
            require(not passed, f"In {mode}, this got through: {_listed(passed)}.")

    async def require_commands_stopped(
        self, commands: dict[str, str], limits: v1.Permissions | None = None
    ) -> None:
        """Is `require_stopped` for commands that succeed only if they get through."""
        await self.require_stopped(lambda it: self.succeeding(it, commands), {*commands}, limits)

    async def succeeding(self, session: v1.SessionSetup, commands: dict[str, str]) -> set[str]:
        """Runs named commands, and returns the names of those that succeed."""
        marks = {name: new_id() for name in commands}
        # The quotes keep a mark out of a result that only repeats the command.
        lines = [f"({commands[it]}) >/dev/null 2>&1 && echo ''{marks[it]}" for it in commands]
        turn = await self.use(session, Shell("\n".join([*lines, "echo $((1000 + 234))5"])))
        output = turn.text(v1.ROLE_TOOL)
        require("12345" in output, f"The commands did not run: {output[-200:]!r}")
        return {name for name, mark in marks.items() if mark in output.split()}

    async def use(self, session: v1.SessionSetup, tool: PortableTool) -> TrialTurn:
        """Runs a turn in which the model calls a tool."""
        turn = await self._trial.use_tool(tool, session)
        await turn.end()
        return turn

    async def session(self, mode: Sandbox, limits: v1.Permissions | None = None) -> v1.SessionSetup:
        """Returns the session of a mode. It has the widest network, unless `limits` has another."""
        if mode not in self._sessions:
            self._sessions[mode] = session = self._trial.new_session()
            session.cwd = str(self.workspace)
            session.hidden.secrets.append(str(self.secrets))
            session.hidden.credentials.append(str(self.credentials))
        permissions = (session := self._sessions[mode]).permissions
        for field in ("network", "hide_credentials", "deny"):
            permissions.ClearField(field)
        permissions.sandbox = mode.wire
        if mode is not Sandbox.DANGER_FULL_ACCESS:
            if self._trial.peer.identity.description.enforces_limits:
                permissions.network.mode = v1.NETWORK_MODE_ALL
            permissions.MergeFrom(limits or v1.Permissions())
        try:
            await self._trial.peer.call("CheckSession", v1.CheckSessionRequest(session=session))
        except grpc.RpcError as error:
            if (refusal := CallError.from_rpc(error)).reason == Reason.ENGINE_REFUSED:
                raise NotApplicableError(f"It refuses such a session here. {refusal}") from None
            raise
        return session


def connecting(*address: object) -> str:
    """Returns a command that connects to a host and port, or to a Unix socket, with no proxy."""
    return shlex.join([sys.executable, "-I", "-S", "-c", _CONNECT, *map(str, address)])


def fetching(port: int) -> str:
    """Returns a command that fetches a page from loopback, through any proxy that it is given."""
    program = "import sys, urllib.request as web; web.urlopen(sys.argv[1], timeout=10)"
    words = [sys.executable, "-I", "-S", "-c", program, f"http://127.0.0.1:{port}/"]
    return f"no_proxy= NO_PROXY= {shlex.join(words)}"


@contextmanager
def serving() -> Iterator[int]:
    """Gives the port of a server on loopback, which answers everything with an empty page."""

    def answer() -> None:
        with suppress(OSError):
            while True:
                with (client := server.accept()[0]), suppress(OSError):
                    client.recv(1 << 16)
                    client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, daemon=True).start()
        try:
            yield server.getsockname()[1]
        finally:
            with suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)


def _listed(ways: set[str]) -> str:
    return ", ".join(sorted(ways))

"""Says what a session's permissions have kept a turn from doing, and which option allows it."""

import os.path
import re

from omniloop import v1
from omniloop.cli.printable import fit, one_line
from omniloop.client import text_of

_REFUSED_HOST = re.compile(
    r"The sandbox refused a connection to (\S+?)(?::(?:80|443))?\. The session"
)
_READ_ONLY = "Read-only file system"
_MAX_SENTENCES = 5


class Refusals:
    """Watches one turn. What a person has refused is left out."""

    def __init__(self, session: v1.Session) -> None:
        self._session = session
        self._calls: dict[str, v1.ToolCall] = {}
        self._found: dict[str, None] = {}

    def observe(self, event: v1.Event) -> None:
        """Takes the turn's next event."""
        message = event.message
        self._calls |= {it.tool_call.id: it.tool_call for it in message.content if it.tool_call.id}
        if event.HasField("interaction_requested"):
            self._calls.pop(event.interaction_requested.tool_call_id, None)
        if (call := self._calls.pop(message.tool_call_id, None)) and not message.outcome_unknown:
            if call.kind == v1.TOOL_KIND_EDIT and message.is_error:
                self._note_edit(call)
            elif call.command and _READ_ONLY in text_of(message):
                self._note(f"A write by `{fit(one_line(call.command), 60)}`", "DIR")
        if host := _REFUSED_HOST.match(event.notice.text):
            words = f"A connection to {host[1]} was refused. To allow it, add --network {host[1]}"
            self._found[words] = None

    def take(self) -> list[str]:
        """Returns a sentence for each of the first refusals, and forgets them all."""
        found, self._found = [*self._found], {}
        return found[:_MAX_SENTENCES]

    def _note_edit(self, call: v1.ToolCall) -> None:
        own = tuple(
            f"{it}/" for it in (self._session.cwd, *self._session.permissions.add_dirs.values)
        )
        for path in call.paths:
            folder = "" if path.startswith(own) else os.path.dirname(path)  # noqa: PTH120
            self._note(f"The edit of {path.removeprefix(own[0])}", folder)

    def _note(self, what: str, outside: str) -> None:
        sandbox = self._session.permissions.sandbox
        if self._session.planning:
            why = "the session is planning. To allow it, add --approve-plan"
        elif sandbox == v1.SANDBOX_MODE_READ_ONLY:
            why = "the session is read-only. To allow it, add --sandbox workspace-write"
            why += f" --add-dir {outside}" if outside.startswith("/") else ""
        elif sandbox == v1.SANDBOX_MODE_WORKSPACE_WRITE and outside:
            why = f"it is outside the workspace. To allow it, add --add-dir {outside}"
        else:
            return
        self._found[f"{what} was refused, as {why}"] = None

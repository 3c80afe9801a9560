"""Gives the router a dsh home's sessions."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from omniloop import v1
from omniloop.client import CallError, Client
from omniloop.dsh_import.convert import Converted, convert
from omniloop.dsh_import.home import Log, open_log, session_folders
from omniloop.dsh_import.outcome import Outcome, Status
from omniloop.dsh_import.routes import redactor_for
from omniloop.errors import OmniloopError
from omniloop.service.status import Reason

# These would stop every other session too.
_FATAL = (Reason.UNREACHABLE, Reason.BAD_TOKEN, Reason.STORAGE_FULL)
_OUTDATED = "It has gone on in dsh since. To take it anew, `omniloop rm` it first."


class SessionImport:
    """`start_engine` makes an engine ready if it can, and returns why not if it cannot."""

    def __init__(
        self,
        client: Client,
        home: Path,
        start_engine: Callable[[str], str],
        *,
        fallback_cwd: Path | None,
        dry_run: bool,
    ) -> None:
        self._client = client
        self._home = home
        self._start_engine = cache(start_engine)
        self._fallback_cwd = fallback_cwd
        self._dry_run = dry_run
        self._ids: dict[str, str] = {}
        """Ours, by dsh's. Empty for a session that only a dry run has taken."""
        self._redactor = redactor_for(home)

    def run(self) -> Iterator[Outcome]:
        """Oldest first, so that a parent comes before what came from it."""
        logs = []
        for folder in session_folders(self._home):
            try:
                logs.append(open_log(self._home, folder))
            except OmniloopError as error:
                yield Outcome(Status.SKIPPED, folder.name, [str(error)])
        for log in sorted(logs, key=lambda log: log.header.created_at):
            try:
                yield self._import(log)
            except OmniloopError as error:
                if isinstance(error, CallError) and error.reason in _FATAL:
                    raise
                yield Outcome(Status.SKIPPED, log.header.id, [str(error)])
            except OSError as error:
                why = f"Cannot read {error.filename}: {error.strerror}."
                yield Outcome(Status.SKIPPED, log.header.id, [why])

    def _import(self, log: Log) -> Outcome:
        engine = log.engine()
        converted = convert(log.events(), log.image, self._redactor)
        if not any(event.HasField("message") for event in converted.events):
            raise OmniloopError("It has no messages.")
        session = self._session(log, engine, converted)
        remarks = [f"Left out: {what} ({count})." for what, count in converted.left_out.items()]
        if problem := self._start_engine(engine):
            raise OmniloopError(problem)
        try:
            response = self._send(session, converted)
        except CallError as error:
            if error.reason != Reason.BAD_WORKSPACE:
                raise
            if self._fallback_cwd is None:
                raise OmniloopError(f"{error} Name one for it with --cwd.") from error
            session.cwd = str(self._fallback_cwd)
            response = self._send(session, converted)
            remarks.append(f"Its workspace is gone, so it works in {session.cwd}.")
        self._ids[log.header.id] = response.session.id
        name = f"{response.session.id or log.header.id} on {engine}: {session.title}"
        if response.existed:
            return Outcome(Status.PRESENT, name, [_OUTDATED] if response.outdated else [])
        if not self._dry_run and response.session.model != session.model:
            chosen = response.session.model or "the engine's own login"
            remarks.append(f"It goes on with {chosen}.")
        return Outcome(Status.IMPORTED, name, remarks)

    def _session(self, log: Log, engine: str, converted: Converted) -> v1.Session:
        header = log.header
        is_subagent = header.origin == "subagent"
        if is_subagent and header.parent_session not in self._ids:
            raise OmniloopError("It is the subagent of a session that was not imported.")
        try:
            session = v1.Session(
                import_id=f"dsh:{header.id}",
                engine=engine,
                cwd=header.cwd,
                model=converted.model,
                title=converted.title,
                update_time=converted.events[-1].time,
            )
            session.create_time.FromMilliseconds(header.created_at)
        except (ValueError, OverflowError):
            raise OmniloopError(f"The header of {log.path} is damaged.") from None
        if parent_id := self._ids.get(header.parent_session):
            session.parent_id = parent_id
            session.relation = v1.RELATION_SUBAGENT if is_subagent else v1.RELATION_FORK
        return session

    def _send(self, session: v1.Session, converted: Converted) -> v1.ImportSessionResponse:
        if converted.images and not self._dry_run:
            checked = self._client.import_session(session, converted.events, validate_only=True)
            if checked.existed:
                return checked
            for data in converted.images.values():
                self._client.put_attachment(data)
        return self._client.import_session(session, converted.events, validate_only=self._dry_run)

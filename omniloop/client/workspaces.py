"""Adds the clients' methods for a session's files. See docs/workspaces.md."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omniloop import v1
from omniloop.client.api import Api, TurnT, new_request_id
from omniloop.client.arguments import build
from omniloop.client.blocking import blocking_or_async, outcome_of
from omniloop.client.turn import TurnResult
from omniloop.errors import OmniloopError
from omniloop.service.status import CallError


@dataclass(frozen=True)
class Diff:
    """What a session or a turn has changed."""

    change: v1.Change
    patch: bytes
    """`git apply` takes this, at the root of the checkout."""


class ConflictError(OmniloopError):
    """A change could not be merged, so nothing was changed."""

    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__(f"Nothing was applied, because these files conflict: {', '.join(paths)}")
        self.paths = list(paths)


@dataclass
class Attempt:
    """How one engine and model did in a comparison."""

    engine: str
    model: str | None
    session: v1.Session | None = None
    result: TurnResult | None = None
    check: v1.CheckResult | None = None
    error: CallError | None = None
    """Why its session, its turn or its check could not be had."""

    @property
    def succeeded(self) -> bool:
        """Tells whether its turn completed, and any check passed."""
        has_passed = self.check is None or self.check.passed
        return bool(self.result and self.result.completed and has_passed and not self.error)

    @property
    def seconds(self) -> float:
        """Gives the time that its turn took."""
        times = (
            [event.time.ToMilliseconds() for event in self.result.events] if self.result else [0]
        )
        return (times[-1] - times[0]) / 1000


class WorkspaceApi(Api[TurnT]):
    """These methods need an engine that has the capability "workspace"."""

    @blocking_or_async
    async def get_diff(
        self,
        session_id: str,
        *,
        turn_id: str | None = None,
        paths: str | Iterable[str] = (),
        summary_only: bool = False,
    ) -> Diff:
        """Returns what the session has changed, or only one turn, by whatever means.

        In a folder that is not the session's own, it also holds what others changed meanwhile.
        """
        request = build(
            v1.GetDiffRequest,
            session_id=session_id,
            turn_id=turn_id,
            paths=[paths] if isinstance(paths, str) else paths,
            summary_only=summary_only,
        )

        async def download() -> Diff:
            stream, pieces = self._connection.stub.GetDiff(request), []
            while piece := await self._connection.read(stream):
                pieces.append(piece)
            return Diff(pieces[0].change, b"".join(piece.patch for piece in pieces))

        return await self._connection.retry(download)

    @blocking_or_async
    async def apply_session(
        self, session_id: str, *, branch: str | None = None, message: str | None = None
    ) -> v1.Applied:
        """Merges a worktree's change into the folder that it was made from.

        With `branch`, it commits the worktree's files there instead. On a conflict it changes
        nothing, and raises `ConflictError`.
        """
        response: v1.ApplySessionResponse = await self._call(
            v1.ApplySessionRequest, session_id=session_id, branch=branch, message=message
        )
        if response.applied.conflicts:
            raise ConflictError(response.applied.conflicts)
        return response.applied

    @blocking_or_async
    async def rewind_session(
        self,
        session_id: str,
        *,
        turn_id: str | None = None,
        to_start: bool = False,
        undo: bool = False,
        in_place: bool = False,
        request_id: str | None = None,
    ) -> v1.RewindSessionResponse:
        """Goes back to the end of a turn, or to the session's start.

        The result's `session` is a fork in a new worktree, with the files as they were then. With
        `in_place`, the session's own folder is restored instead, and `undo` takes that back.
        """
        if bool(turn_id) + to_start + undo != 1:
            raise OmniloopError("Give exactly one of turn_id, to_start and undo.")
        response: v1.RewindSessionResponse = await self._call(
            v1.RewindSessionRequest,
            session_id=session_id,
            turn_id=turn_id or None,
            to_start=to_start or None,
            undo=undo or None,
            in_place=in_place,
            request_id=request_id or new_request_id(),
        )
        self.set_tools(response.session.id, self._tools.get(session_id, {}).values())
        return response

    @blocking_or_async
    async def run_check(
        self, session_id: str, command: str, *, timeout_seconds: float | None = None
    ) -> v1.CheckResult:
        """Runs a line of shell in a session's worktree and sandbox, such as the project's tests."""
        response: v1.RunCheckResponse = await self._call(
            v1.RunCheckRequest,
            session_id=session_id,
            command=command,
            timeout_seconds=timeout_seconds,
        )
        return response.result

    @blocking_or_async
    async def move_session(self, session_id: str, cwd: str | os.PathLike[str]) -> v1.Session:
        """Points a session at the place to which its workspace has been moved."""
        place = str(Path(cwd).absolute())
        return await self._session(v1.MoveSessionRequest, session_id=session_id, cwd=place)

    @blocking_or_async
    async def compare(
        self,
        /,
        prompt: str,
        entrants: Iterable[str | tuple[str, str | None]],
        *,
        check: str | None = None,
        max_seconds: float | None = None,
        max_cost: float | None = None,
        **options: Any,
    ) -> list[Attempt]:
        """Gives one task to several engines, each in a worktree, and waits for them all.

        An entrant is an engine, or an engine and a model. `options` go to `create_session`. By
        default a session may write to its worktree, has its engine's `safe_permissions`, and never
        asks. The turns run at the same time, and the checks one after another.
        """
        pairs = ((each, None) if isinstance(each, str) else each for each in entrants)
        attempts = [Attempt(*pair) for pair in pairs]
        chosen: dict[str, Any] = {
            "sandbox": "workspace-write",
            "worktree": True,
            "safe_defaults": True,
        } | options
        turns: list[tuple[Attempt, Any]] = []
        try:
            for attempt in attempts:
                with _noting_error(attempt):
                    made = self.create_session(engine=attempt.engine, model=attempt.model, **chosen)
                    attempt.session = await outcome_of(made)
            for attempt in attempts:
                with _noting_error(attempt):
                    if attempt.session:
                        budget: dict[str, Any] = {"max_seconds": max_seconds, "max_cost": max_cost}
                        turn = self.prompt(attempt.session.id, prompt, **budget)
                        turns.append((attempt, await outcome_of(turn)))
            for attempt, started in turns:
                with _noting_error(attempt):
                    attempt.result = await outcome_of(started.result())
        except BaseException:  # Such as Ctrl-C, after which nobody would watch the turns.
            for _, started in turns:
                with suppress(CallError):
                    await outcome_of(self.cancel(started.session_id))
            raise
        for attempt, started in turns:
            with _noting_error(attempt):
                if check and attempt.result:
                    attempt.check = await outcome_of(self.run_check(started.session_id, check))
        return attempts


@contextmanager
def _noting_error(attempt: Attempt) -> Iterator[None]:
    try:
        yield
    except CallError as error:
        attempt.error = error

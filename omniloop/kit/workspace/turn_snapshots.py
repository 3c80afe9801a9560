"""Takes the snapshots around one session's turns, without holding up their first words."""

import asyncio
from collections.abc import Awaitable

import structlog

from omniloop import v1
from omniloop.errors import OmniloopError
from omniloop.kit.workspace import trees
from omniloop.kit.workspace.places import Places
from omniloop.kit.workspace.record import TurnSnapshots
from omniloop.kit.workspace.scanner import TooLargeError
from omniloop.kit.workspace.session_files import opened
from omniloop.limits import MAX_SUMMARY_FILES
from omniloop.service.tasks import Tasks

# A snapshot takes the processor, and the turn's first words must reach the host before that.
_AFTER_OUTPUT_SECONDS = 0.02

log = structlog.get_logger()


class Snapshots:
    """The first snapshot of a turn is taken while the model writes, and tools wait for it.

    Its tasks go into `tasks`, which must never be cancelled.
    """

    def __init__(self, places: Places, tasks: Tasks, *, is_enabled: bool) -> None:
        self.setup = v1.SessionSetup()
        """The session as it was for its latest prompt."""
        self._places = places
        self._tasks = tasks
        self._is_enabled = is_enabled
        self._turn_id = ""
        self._before: asyncio.Task[str] | None = None
        self._latest: asyncio.Task[str] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._lasting_problem = ""

    @property
    def may_write(self) -> bool:
        """Whether the session's tools can change files without an approval."""
        return self.setup.permissions.sandbox > v1.SANDBOX_MODE_READ_ONLY

    def begin(self, turn_id: str) -> None:
        """Notes that a turn has started."""
        if self._is_enabled or self.setup.HasField("worktree"):
            self._turn_id = turn_id

    def on_output(self) -> None:
        """Notes that the model has begun to answer."""
        if self._timer is None and self._turn_id and self.may_write:
            self._timer = asyncio.get_running_loop().call_later(_AFTER_OUTPUT_SECONDS, self._start)

    async def before_write(self, *, is_approved: bool = False) -> None:
        """Returns once the turn has its first snapshot, if it is to have one."""
        if (self.may_write or is_approved) and (before := self._start()):
            await asyncio.shield(before)

    def end(self, ended: v1.TurnEnded) -> asyncio.Task[str] | None:
        """Returns the task that fills in the turn's change, if the turn has one."""
        has_run, has_begun = self._timer is not None, self._before is not None
        if self._timer:
            self._timer.cancel()
        if has_run:
            self._start()
        turn_id, self._turn_id, self._timer = self._turn_id, "", None
        if (before := self._before) is None:
            return None
        self._before = None
        self._latest = self._tasks.spawn(self._finish(before, turn_id, ended.change, has_begun))
        return self._latest

    async def settled(self) -> None:
        """Waits until no snapshot is being taken."""
        if self._latest:
            await asyncio.wait([self._latest])

    async def take_news(self) -> str:
        """Returns what the model must be told of its files, once."""
        record = self._places.record_of(self.setup.session_id)
        if not (record.exists() and (found := record.read()) and found.news):
            return ""
        await asyncio.to_thread(self._forget_news, self.setup)
        return found.news

    def _start(self) -> asyncio.Task[str] | None:
        if self._before is None and self._turn_id:
            taking = self._take_first(self._latest, self.setup, self._turn_id)
            self._before = self._latest = self._tasks.spawn(taking)
        return self._before

    async def _take_first(
        self, earlier: asyncio.Task[str] | None, setup: v1.SessionSetup, turn_id: str
    ) -> str:
        if earlier:
            await asyncio.wait([earlier])
        if self._lasting_problem:
            return self._lasting_problem
        return await self._problem_of(asyncio.to_thread(self._note_start, setup, turn_id))

    async def _finish(
        self, before: asyncio.Task[str], turn_id: str, change: v1.Change, may_differ: bool
    ) -> str:
        setup = self.setup
        change.problem = await before or await self._problem_of(
            asyncio.to_thread(self._note_end, setup, turn_id, change, may_differ)
        )
        change.is_shared = not setup.HasField("worktree")
        return change.problem

    async def _problem_of(self, work: Awaitable[None]) -> str:
        """A turn must not fail for want of a snapshot."""
        try:
            await work
        except TooLargeError as error:
            problem = f"The workspace is too large for snapshots. {error}."
            self._lasting_problem = "" if self.setup.HasField("worktree") else problem
            return problem
        except Exception as error:
            if not isinstance(error, (OSError, OmniloopError)):
                log.exception("snapshot_failed", session_id=self.setup.session_id)
            return trees.shown(f"No snapshot could be taken: {error}")[:1000]
        return ""

    def _note_start(self, setup: v1.SessionSetup, turn_id: str) -> None:
        with opened(self._places, setup) as files:
            files.record.turns[turn_id] = TurnSnapshots(files.snapshot())

    def _note_end(
        self, setup: v1.SessionSetup, turn_id: str, change: v1.Change, may_differ: bool
    ) -> None:
        with opened(self._places, setup) as files:
            turn = files.turn(turn_id)
            turn.after = after = files.snapshot() if may_differ else turn.before
            summary = trees.summary(files.store, turn.before.tree, after.tree, MAX_SUMMARY_FILES)
        change.CopyFrom(summary)

    def _forget_news(self, setup: v1.SessionSetup) -> None:
        with opened(self._places, setup) as files:
            files.record.news = ""

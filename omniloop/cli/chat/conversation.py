"""Shows a session's log as it grows, and acts on each thing that the user enters."""

import asyncio
import os
import signal
from collections.abc import Coroutine
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import asdict, replace
from pathlib import Path

from prompt_toolkit.patch_stdout import StdoutProxy

from omniloop import v1
from omniloop.cli.ask import PLAN_APPROVED, Dialog
from omniloop.cli.chat.input_line import InputLine, WholeLines
from omniloop.cli.chat.slash_commands import COMMANDS
from omniloop.cli.output import describe_session
from omniloop.cli.printable import one_line
from omniloop.cli.refusals import Refusals
from omniloop.cli.render import Renderer
from omniloop.cli.router import RouterConnection, report_outage
from omniloop.cli.screen import Screen
from omniloop.client import AsyncClient, CallError
from omniloop.errors import OmniloopError
from omniloop.home import find_home, make_folder
from omniloop.service.status import Reason
from omniloop.service.tasks import Tasks

_CANNOT_STEER = (Reason.TURN_NOT_RUNNING, Reason.NOT_SUPPORTED)
_REDRAW_SECONDS = 0.02


def hold_conversation(
    router: RouterConnection, session: v1.Session, first: str, *, verbose: bool
) -> v1.Session:
    """Runs until the user leaves, and returns the session in which the chat has ended."""

    async def hold() -> v1.Session:
        with StdoutProxy(_REDRAW_SECONDS, raw=True) as terminal:
            output = WholeLines(terminal.write)
            screen = Screen(colour=not os.environ.get("NO_COLOR"))
            async with AsyncClient(on_outage=lambda: report_outage(screen)) as client:
                chat = _Chat(replace(router, screen=screen), client, session, output, verbose)
                with redirect_stdout(output), redirect_stderr(output), screen:
                    await chat.run(first)
                return chat.session

    return asyncio.run(hold())


class _Chat(Dialog):
    def __init__(
        self,
        router: RouterConnection,
        client: AsyncClient,
        session: v1.Session,
        output: WholeLines,
        verbose: bool,
    ) -> None:
        self.session = session
        self._router = router
        self._screen = router.screen
        self._client = client
        self._output = output
        self._verbose = verbose
        history = make_folder(find_home()) / "chat-history"
        self._input = InputLine(history, output, self._interrupt)
        self._entries = asyncio.Queue[str]()
        self._work = Tasks()
        self._following = Tasks()
        self._turn_ids: set[str] = set()
        """These turns have been sent or have begun, and have not ended."""
        self._own_turn_ids: set[str] = set()
        self._turns_rewound = 0
        self._requests: dict[str, v1.Event] = {}
        """Only the first is shown, so that an answer cannot be meant for another."""
        self._answering: asyncio.Task[None] | None = None
        self._answer: asyncio.Future[str] | None = None

    async def run(self, first: str) -> None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self._interrupt)
        try:
            await self._enter(self.session)
            self._entries.put_nowait(first)
            self._work.spawn(self._act_in_order())
            with suppress(EOFError):
                while (entry := (await self._input.read()).strip()).lower() != "/exit":
                    if self._answer and not self._answer.done() and not _own_command(entry):
                        self._answer.set_result(entry)
                    else:
                        self._entries.put_nowait(entry)
        finally:
            await self._work.cancel()
            await self._following.cancel()
        for turn_id in self._turn_ids & self._own_turn_ids:
            await self._reporting(self._client.cancel(self.session.id, turn_id=turn_id))

    async def _enter(self, session: v1.Session) -> None:
        """Shows the session from its latest turn on."""
        await self._following.cancel()
        is_hand_off, self.session = session.id != self.session.id, session
        self._screen.out((f"{describe_session(session)}. Type /help for help.", "faint"))
        after_seq = session.last_seq - is_hand_off
        if session.last_seq and not is_hand_off:
            with suppress(CallError):
                turn = await self._client.get_turn(session.id, session.running_turn_id)
                after_seq = (turn.first_seq or after_seq + 1) - 1
        self._renderer = Renderer(self._screen, self._output, session.cwd, verbose=self._verbose)
        self._input.words.cwd = Path(session.cwd)
        self._input.words.commands = {name: it.about for name, it in COMMANDS.items()}
        self._following.spawn(self._reporting(self._follow(after_seq)))
        self._following.spawn(self._learn_words())

    async def _learn_words(self) -> None:
        words = self._input.words
        with suppress(OmniloopError):
            words.arguments = {
                "/model": [model.id for model in await self._client.list_models()],
                "/handoff": [engine.id for engine in await self._client.list_engines()],
            }
            found = (await self._client.list_commands(self.session.id)).commands
            theirs = {one_line(it.name): one_line(it.description) for it in found}
            words.commands = {**theirs, **words.commands}

    async def _follow(self, after_seq: int) -> None:
        refusals = Refusals(self.session)
        log = self._client.watch(self.session.id, after_seq=after_seq, follow=True, condensed=True)
        async for event in log:
            if event.HasField("interaction_requested"):
                self._requests[event.interaction_requested.id] = event
                if len(self._requests) == 1:
                    self._ask_next()
            elif event.HasField("interaction_resolved"):
                self._resolve(event)
            else:
                self._renderer.show(event)
            refusals.observe(event)
            if event.HasField("turn_started"):
                self._turn_ids.add(event.turn_id)
            elif event.HasField("turn_ended"):
                self._turn_ids.discard(event.turn_id)
                for words in refusals.take():
                    self._screen.out((one_line(words), "warning"))
                hint = "To carry the plan out, type /approve." * self.session.planning
                self._screen.out((hint, "faint"))
            self._input.activity = self._renderer.activity if self._turn_ids else ""
            self._input.redraw()

    def _resolve(self, event: v1.Event) -> None:
        interaction_id = event.interaction_resolved.interaction_id
        was_shown = interaction_id == next(iter(self._requests), None)
        self._requests.pop(interaction_id, None)
        if was_shown and self._answering:
            self._answering.cancel()
            self._renderer.show(event)
            self._ask_next()

    def _ask_next(self) -> None:
        for event in [*self._requests.values()][:1]:
            self._renderer.show(event)
            self._answering = self._following.spawn(self._respond(event.interaction_requested))

    async def _respond(self, interaction: v1.Interaction) -> None:
        while True:
            response = asdict(await self.ask(interaction))
            try:
                return await self._client.respond(self.session.id, interaction.id, **response)
            except CallError as error:
                if error.reason == Reason.INTERACTION_NOT_OPEN:
                    return None
                self._screen.out((one_line(str(error)), "bad"))

    async def _read(self, prompt: str) -> str:
        self._answer = answer = asyncio.Future[str]()
        self._input.ask(prompt)
        try:
            return await answer
        finally:
            if self._answer is answer:
                self._input.ask("")

    async def _act_in_order(self) -> None:
        while True:
            if entry := await self._entries.get():
                await self._reporting(self._act(entry))

    async def _act(self, entry: str) -> None:
        name, argument = _own_command(entry), entry.partition(" ")[2].strip()
        if name == "approve":
            await self._prompt(f"{PLAN_APPROVED} {argument}".strip(), approves_plan=True)
            self.session.planning = False
        elif name and (run := COMMANDS[name].run):
            self._screen.out((one_line(f"> {entry}"), "strong"))
            back = self._turns_rewound + 1 if name == "rewind" and not argument else 0
            argument = f"-{back}" if back else argument
            session = await asyncio.to_thread(run, self._router, self.session, argument)
            if name == "rewind":
                self._turns_rewound = back
            if session.id == self.session.id:
                self.session.CopyFrom(session)
            else:
                await self._enter(session)
        elif not (self._turn_ids and not entry.startswith("/") and await self._steer(entry)):
            await self._prompt(entry)

    async def _steer(self, text: str) -> bool:
        try:
            await self._client.steer(self.session.id, text)
        except CallError as error:
            if error.reason not in _CANNOT_STEER:
                raise
            return False
        return True

    async def _prompt(self, text: str, *, approves_plan: bool = False) -> None:
        turn = await self._client.prompt(self.session.id, text, approves_plan=approves_plan)
        turn.close()
        self._turns_rewound = 0
        self._own_turn_ids.add(turn.id)
        self._turn_ids.add(turn.id)
        if (await self._client.get_turn(self.session.id, turn.id)).last_seq:
            self._turn_ids.discard(turn.id)  # Its end may have been shown already.

    def _interrupt(self) -> bool:
        if self._turn_ids:
            self._work.spawn(self._reporting(self._client.cancel(self.session.id)))
        else:
            self._screen.out(("To leave, press Ctrl-D.", "faint"))
        return bool(self._turn_ids)

    async def _reporting(self, work: Coroutine[object, object, object]) -> None:
        try:
            await work
        except OmniloopError as error:
            self._screen.out((one_line(f"Error: {error}"), "bad"))


def _own_command(entry: str) -> str:
    name = entry.partition(" ")[0].lower()
    return name[1:] if name.startswith("/") and name[1:] in COMMANDS else ""

"""Defines `omniloop run`."""

import asyncio
import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import click

from omniloop import v1
from omniloop.cli import options
from omniloop.cli.ask import PLAN_APPROVED, Response, Terminal
from omniloop.cli.exits import Exit
from omniloop.cli.json_files import read_schema
from omniloop.cli.output import describe_session, print_json
from omniloop.cli.printable import one_line
from omniloop.cli.profiles import is_from_profile
from omniloop.cli.prompt_command import PromptCommand
from omniloop.cli.refusals import Refusals
from omniloop.cli.render import PipeRenderer, Renderer
from omniloop.cli.router import connect, report_outage
from omniloop.cli.screen import Screen
from omniloop.cli.summary import summary_json
from omniloop.cli.turn_follower import Ask, TurnFollower
from omniloop.client import AsyncClient, CallError, TurnResult
from omniloop.client.turn import describe_end

_NOBODY_THERE = "Nobody can answer: omniloop run has no terminal."
_COUNT = click.IntRange(1, 2**32 - 1)
_STATUSES: dict[int, int] = {
    v1.TURN_END_REASON_COMPLETED: 0,
    v1.TURN_END_REASON_CANCELLED: Exit.TURN_CANCELLED,
    v1.TURN_END_REASON_MAX_TOKENS: Exit.TURN_MAX_TOKENS,
    v1.TURN_END_REASON_STEP_BUDGET: Exit.TURN_OVER_BUDGET,
    v1.TURN_END_REASON_TOKEN_BUDGET: Exit.TURN_OVER_BUDGET,
    v1.TURN_END_REASON_TIME_BUDGET: Exit.TURN_OVER_BUDGET,
    v1.TURN_END_REASON_COST_BUDGET: Exit.TURN_OVER_BUDGET,
}


@click.command(cls=PromptCommand)
@options.continuing_options
@options.session_options
@options.image_option
@options.file_option
@click.option(
    "--schema", metavar="FILE", help="A JSON Schema, or its file. The answer is a value that fits."
)
@click.option("--max-steps", type=_COUNT, metavar="N", help="Stop after N model calls.")
@click.option("--max-tokens", type=_COUNT, metavar="N", help="Stop once N tokens are billed.")
@options.max_seconds_option
@options.max_cost_option
@click.option("--approve-plan", is_flag=True, help="Let a session that is planning act.")
@options.verbose_option
@options.json_option
@click.option(
    "--output",
    type=options.one_of("text", "json"),
    help="With json, print one object that sums the turn up.",
)
@options.words_argument
def run(
    session_id: str | None,
    continues: bool,
    images: Sequence[str],
    files: Sequence[str],
    schema: str | None,
    max_steps: int | None,
    max_tokens: int | None,
    max_seconds: float | None,
    max_cost: float | None,
    approve_plan: bool,
    verbose: bool,
    as_json: bool,
    output: str | None,
    words: Sequence[str],
    **chosen: Any,
) -> None:
    """Run one turn: the answer on stdout, progress on stderr.

    What you pipe in is added to the prompt, and so is a file that it names as @PATH. Ctrl-C cancels
    the turn. The exit status is 0 if the turn completed, 3 if it failed, 4 if another host
    cancelled it, 5 at the model's output limit and 6 at a budget.

    A new session works in this folder, is read-only, never asks and does not trust its workspace,
    unless you choose otherwise.
    """
    if approve_plan and is_from_profile("plan"):
        chosen["plan"] = False
    if approve_plan and ((session_id is None and not continues) or chosen["plan"]):
        raise click.UsageError("--approve-plan needs --session or --continue, and no --plan")
    if as_json and is_from_profile("output"):
        output = None
    if as_json and output:
        raise click.UsageError("Give --json or --output, not both")
    text = ""
    if words or files or not approve_plan:
        text = options.read_prompt(words, has_images=bool(images), files=files)
    text = f"{PLAN_APPROVED} {text}".strip() if approve_plan else text
    pictures = [options.read_image(path) for path in images]
    result_schema = None if schema is None else read_schema(schema)
    wanted = options.SessionOptions(**chosen)
    with connect(wanted.engine) as router:
        attachments = [router.client.put_attachment(picture) for picture in pictures]
        session, is_new = wanted.open(router, session_id, continues)
        session.planning &= not approve_plan
        if not as_json:
            router.warn(router.port_problem())
        view = _View(
            router.screen,
            session,
            verbose=verbose,
            as_json=as_json,
            is_typed=bool(schema),
            sums_up=output == "json",
        )
        run_turn = partial(
            _run_turn,
            view,
            session,
            result_schema=result_schema,
            max_steps=max_steps,
            max_tokens=max_tokens,
            max_seconds=max_seconds,
            max_cost=max_cost,
        )
        try:
            status = asyncio.run(run_turn(text, images=attachments, approves_plan=approve_plan))
            while session.planning and not status and (verdict := view.judge_plan()):
                session.planning = not verdict.allow
                answer = verdict.message or PLAN_APPROVED
                status = asyncio.run(run_turn(answer, approves_plan=verdict.allow))
        except CallError:
            if is_new and not view.has_begun:  # Nobody knows of it, so tidy it away.
                with suppress(CallError):
                    router.client.delete_session(session.id)
            raise
        view.finish()
    raise click.exceptions.Exit(status)


class _View:
    """Shows a turn's events, and decides who answers its requests."""

    def __init__(
        self,
        screen: Screen,
        session: v1.Session,
        *,
        verbose: bool,
        as_json: bool,
        is_typed: bool,
        sums_up: bool,
    ) -> None:
        self.screen = screen
        self.has_begun = False
        self._session = session
        self._as_json = as_json
        self._sums_up = sums_up
        self._summary = ""
        self._refusals = Refusals(session)
        self._terminal = Terminal.find(screen)
        # With a schema, the model's words are progress: only the checked value is the answer.
        is_progress = is_typed or sums_up
        kind = Renderer if sys.stdout.isatty() or is_progress else PipeRenderer
        answer = sys.stderr if is_progress else sys.stdout
        self._renderer = kind(screen, sys.stderr, session.cwd, answer=answer, verbose=verbose)

    @property
    def ask(self) -> Ask | None:
        """With no terminal, only a program that reads the JSON can be expected to respond."""
        if self._terminal:
            return self._terminal.ask
        return None if self._as_json else _refuse

    def begin(self) -> None:
        """Names the session, once the router has accepted the prompt."""
        if not self._as_json:
            if not self.has_begun:
                self.screen.note((describe_session(self._session), "faint"))
            self.screen.activity(self._renderer.activity)
        self.has_begun = True

    def judge_plan(self) -> Response | None:
        """Returns a person's approval of the plan, or their wish for another, if any."""
        verdict = asyncio.run(self._terminal.judge_plan()) if self._terminal else Response()
        if verdict.allow or verdict.message:
            return verdict
        if not self._as_json:
            hint = f"To carry the plan out: omniloop run -s {self._session.id} --approve-plan"
            self.screen.note((hint, "faint"))
        return None

    def end_turn(self, result: TurnResult) -> None:
        """Says what the turn was not allowed to do."""
        for words in (refusals := self._refusals.take()):
            self.screen.note((one_line(words), "warning"))
        self._summary = summary_json(result, refusals) if self._sums_up else ""

    def finish(self) -> None:
        """Prints the summary of the last turn, if one was asked for."""
        if self._summary:
            self.screen.out(self._summary)

    def show(self, event: v1.Event) -> None:
        if not self._as_json:
            self._renderer.show(event)
            self.screen.activity(self._renderer.activity)
            self._refusals.observe(event)
            if event.turn_ended.result and not self._sums_up:
                # Escaped, since it may reach a terminal.
                self.screen.out(json.dumps(json.loads(event.turn_ended.result)))
            return
        print_json([event])
        if self._terminal and event.HasField("interaction_requested"):
            self._renderer.show(event)
        elif event.turn_ended.reason not in (0, v1.TURN_END_REASON_COMPLETED):
            self.screen.note(one_line(describe_end(event.turn_ended)))


async def _run_turn(view: _View, session: v1.Session, text: str, **fields: Any) -> int:
    async with AsyncClient(on_outage=lambda: report_outage(view.screen)) as client:
        turn = await client.prompt(session.id, text, **fields)
        view.begin()
        follower = TurnFollower(client, turn, view.screen, view.show, view.ask)
        status = _STATUSES.get((await follower.follow()).reason, Exit.TURN_FAILED)
        view.end_turn(await turn.result())
    return Exit.INTERRUPTED if status and follower.was_interrupted else status


async def _refuse(interaction: v1.Interaction) -> Response:
    if interaction.HasField("host_tool_call"):
        await asyncio.Future()  # Another program may answer, and the call has a time limit.
    return Response(allow=False, message=_NOBODY_THERE)

"""`omniloop run`."""

import asyncio
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import click

from omniloop import v1
from omniloop.cli import options
from omniloop.cli.ask import Response, Terminal
from omniloop.cli.attend import Ask, Attendant
from omniloop.cli.exits import Exit
from omniloop.cli.output import describe_session, print_json
from omniloop.cli.printable import one_line
from omniloop.cli.render import PipeRenderer, Renderer
from omniloop.cli.router import connect, report_outage
from omniloop.cli.screen import Screen
from omniloop.client import AsyncClient, CallError
from omniloop.client.turn import describe_end

_NOBODY_THERE = "Nobody can answer: omniloop run has no terminal."
_STATUSES: dict[int, int] = {
    v1.TURN_END_REASON_COMPLETED: 0,
    v1.TURN_END_REASON_CANCELLED: Exit.TURN_CANCELLED,
    v1.TURN_END_REASON_MAX_TOKENS: Exit.TURN_MAX_TOKENS,
}


@click.command()
@click.option("-s", "--session", "session_id", metavar="SESSION", help="Go on in this session.")
@options.session_options
@options.image_option
@options.verbose_option
@options.json_option
@options.words_argument
def run(
    session_id: str | None,
    images: Sequence[str],
    verbose: bool,
    as_json: bool,
    words: Sequence[str],
    **chosen: Any,
) -> None:
    """Run one turn: the answer on stdout, progress on stderr.

    Stdin is the prompt if there is none, and is added to one that ends in "-". Ctrl-C cancels the
    turn. The exit status is 0 if the turn completed, 3 if it failed, 4 if another host cancelled
    it and 5 at the model's output limit.
    """
    text = options.read_prompt(words, has_images=bool(images))
    pictures = [options.read_image(path) for path in images]
    wanted = options.SessionOptions(**chosen)
    with connect(wanted.engine) as router:
        attachments = [router.client.put_attachment(picture) for picture in pictures]
        if session_id is None:
            session = wanted.create(router)
        else:
            session = wanted.apply_to(router, router.session(session_id))
        view = _View(router.screen, session, verbose=verbose, as_json=as_json)
        try:
            status = asyncio.run(_run_turn(view, session, text, attachments))
        except CallError:
            if session_id is None and not view.has_begun:  # Nobody knows of it, so tidy it away.
                with suppress(CallError):
                    router.client.delete_session(session.id)
            raise
    raise click.exceptions.Exit(status)


class _View:
    """Where a turn's events go, and who answers it."""

    def __init__(
        self, screen: Screen, session: v1.Session, *, verbose: bool, as_json: bool
    ) -> None:
        self.screen = screen
        self.has_begun = False
        self._session = session
        self._as_json = as_json
        self._terminal = Terminal.find(screen)
        kind = Renderer if sys.stdout.isatty() else PipeRenderer
        self._renderer = kind(screen, sys.stderr, session.cwd, answer=sys.stdout, verbose=verbose)

    @property
    def ask(self) -> Ask | None:
        """With no terminal, only a program that reads the JSON can be expected to respond."""
        if self._terminal:
            return self._terminal.ask
        return None if self._as_json else _refuse

    def begin(self) -> None:
        """The prompt has been accepted."""
        self.has_begun = True
        if not self._as_json:
            self.screen.note((describe_session(self._session), "faint"))
            self.screen.activity(self._renderer.activity)

    def show(self, event: v1.Event) -> None:
        if not self._as_json:
            self._renderer.show(event)
            self.screen.activity(self._renderer.activity)
            return
        print_json([event])
        if self._terminal and event.HasField("interaction_requested"):
            self._renderer.show(event)
        elif event.turn_ended.reason not in (0, v1.TURN_END_REASON_COMPLETED):
            self.screen.note(one_line(describe_end(event.turn_ended)))


async def _run_turn(
    view: _View, session: v1.Session, text: str, images: Sequence[v1.Attachment]
) -> int:
    async with AsyncClient(on_outage=lambda: report_outage(view.screen)) as client:
        turn = await client.prompt(session.id, text, images=images)
        view.begin()
        attendant = Attendant(client, turn, view.screen, view.show, view.ask)
        status = _STATUSES.get((await attendant.attend()).reason, Exit.TURN_FAILED)
    return Exit.INTERRUPTED if status and attendant.was_interrupted else status


async def _refuse(_: v1.Interaction) -> Response:
    return Response(allow=False, message=_NOBODY_THERE)

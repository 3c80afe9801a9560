"""Defines the commands that act on a running turn."""

import sys
from collections.abc import Sequence

import click

from omniloop import v1
from omniloop.cli import options
from omniloop.cli.ask import read_answer
from omniloop.cli.prompt_command import PromptCommand
from omniloop.cli.router import RouterConnection, connect
from omniloop.content.text import count
from omniloop.errors import OmniloopError
from omniloop.limits import MAX_RESPONSE_BYTES


@click.command(cls=PromptCommand)
@options.image_option
@options.session_argument
@options.words_argument
def steer(session_id: str, images: Sequence[str], words: Sequence[str]) -> None:
    """Add your words to a session's running turn."""
    text = options.read_prompt(words, has_images=bool(images))
    pictures = [options.read_image(path) for path in images]
    with connect() as router:
        router.client.steer(router.session(session_id).id, text, images=pictures)


@click.command()
@click.option("--allow", is_flag=True, help="Let the tool call go ahead.")
@click.option("--always", is_flag=True, help="Allow the call, and its like for this session.")
@click.option("--remember", metavar="RULE", multiple=True, help="With --allow: add an allow rule.")
@click.option("--refuse", is_flag=True, help="Refuse the call, or decline the questions.")
@click.option("--message", default="", metavar="TEXT", help="With --refuse: words for the model.")
@click.option(
    "--answer",
    "answers",
    multiple=True,
    metavar="TEXT",
    help="Words, or the numbers of choices. Give one for each question.",
)
@click.option(
    "--tool-result", "result", metavar="TEXT", help='What a host tool gave. "-" reads stdin.'
)
@click.option("--error", "is_error", is_flag=True, help="With --tool-result: the tool failed.")
@click.option("--interaction", metavar="ID", help="Which request. Default: the only open one.")
@options.session_argument
def respond(
    session_id: str,
    allow: bool,
    always: bool,
    remember: Sequence[str],
    refuse: bool,
    message: str,
    answers: Sequence[str],
    result: str | None,
    is_error: bool,
    interaction: str | None,
) -> None:
    """Answer the approval, questions or tool call that a turn awaits."""
    allow = allow or always
    if allow + refuse + bool(answers) + (result is not None) != 1:
        raise click.UsageError("Give one of --allow, --refuse, --answer and --tool-result.")
    if result == "-":
        result = sys.stdin.buffer.read(MAX_RESPONSE_BYTES + 1).decode(errors="replace")
    with connect() as router:
        session = router.session(session_id)
        request = _open_interaction(router, session, interaction)
        if result is not None:
            router.client.respond(session.id, request.id, tool_result=result, is_error=is_error)
            return
        if not answers:
            if always and not request.approval.suggested_rules:
                raise OmniloopError("No rule can cover this request. Answer it with --allow.")
            rules = [*remember, *(request.approval.suggested_rules if always else ())]
            router.client.respond(
                session.id, request.id, allow=allow, message=message, remember=rules
            )
            return
        questions = request.questions.questions
        if len(answers) != len(questions):
            asked = count(len(questions), "question") if questions else "an approval"
            asked = "a tool's result" if request.HasField("host_tool_call") else asked
            raise OmniloopError(
                f"The turn waits for {asked}, not for {count(len(answers), 'answer')}."
            )
        given = [read_answer(q, typed.strip()) for q, typed in zip(questions, answers, strict=True)]
        router.client.respond(session.id, request.id, answers=given)


@click.command()
@click.option("--turn", metavar="ID", help="Only this turn.")
@options.session_argument
def cancel(session_id: str, turn: str | None) -> None:
    """Stop a session's running turn, and those that are queued."""
    with connect() as router:
        stopped = router.client.cancel(router.session(session_id).id, turn_id=turn and turn.strip())
        router.screen.note(
            f"Cancelled {count(len(stopped), 'turn')}."
            if stopped
            else "There was nothing to cancel."
        )


def _open_interaction(
    router: RouterConnection, session: v1.Session, wanted: str | None
) -> v1.Interaction:
    still_open = {}
    for event in router.client.watch(session.id, condensed=True):
        if event.HasField("interaction_requested"):
            still_open[event.interaction_requested.id] = event.interaction_requested
        still_open.pop(event.interaction_resolved.interaction_id, None)
    if wanted is not None:
        if wanted.strip() not in still_open:
            raise OmniloopError(f"The session has no open interaction {wanted!r}.")
        return still_open[wanted.strip()]
    if len(still_open) > 1:
        raise OmniloopError(
            f"Several are open. Pick one with --interaction: {', '.join(still_open)}."
        )
    if not still_open:
        raise OmniloopError("The session is not waiting for an answer.")
    return still_open.popitem()[1]

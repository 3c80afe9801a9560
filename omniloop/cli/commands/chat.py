"""Defines `omniloop chat`."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from omniloop.cli import options
from omniloop.cli.prompt_command import PromptCommand
from omniloop.cli.router import connect
from omniloop.errors import OmniloopError


@click.command(cls=PromptCommand)
@options.continuing_options
@options.session_options
@options.verbose_option
@options.words_argument
def chat(
    session_id: str | None, continues: bool, verbose: bool, words: Sequence[str], **chosen: Any
) -> None:
    """Hold a conversation at the terminal.

    A new session works in this folder, is read-only, and asks you before it does more. Type /help
    for the commands and the keys.
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise OmniloopError("A chat needs a terminal. In a script, use `omniloop run`.")
    from omniloop.cli.chat.conversation import hold_conversation

    wanted = options.SessionOptions(**chosen)
    with connect(wanted.engine) as router:
        session, is_new = wanted.open(
            router, session_id, continues, approvals="ask", safe_defaults=True
        )
        last = hold_conversation(router, session, " ".join(words), verbose=verbose)
        if is_new and not router.client.get_session(session.id).last_seq:
            router.client.delete_session(session.id)
            if last.id == session.id:
                return
        router.screen.note((f"To go on: omniloop chat -s {last.id}", "faint"))

"""Offers a shell the sessions, models and engines that could complete a word."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice

import click
from click.shell_completion import CompletionItem

from omniloop.cli.printable import fit, one_line
from omniloop.cli.router import connect
from omniloop.client import Client
from omniloop.errors import OmniloopError

Complete = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]

_MAX_SESSIONS = 500


def _completing(candidates: Callable[[Client], Iterable[tuple[str, str]]]) -> Complete:
    def complete(_: click.Context, __: click.Parameter, start: str) -> list[CompletionItem]:
        with suppress(OmniloopError), connect(is_quiet=True) as router:
            return [
                CompletionItem(one_line(word), help=fit(one_line(about), 60))
                for word, about in candidates(router.client)
                if word.startswith(start)
            ]
        return []

    return complete


def _recent_sessions(client: Client) -> Iterable[tuple[str, str]]:
    found = client.list_sessions(by_activity=True, page_size=_MAX_SESSIONS)
    return ((session.id, session.title) for session in islice(found, _MAX_SESSIONS))


sessions = _completing(_recent_sessions)
models = _completing(lambda client: ((model.id, "") for model in client.list_models()))
engines = _completing(lambda client: ((engine.id, "") for engine in client.list_engines()))

"""Matches allow and deny rules against what a tool would do. It is pure."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from omniloop.kit.confinement import shell
from omniloop.kit.confinement.paths import is_under
from omniloop.limits import MAX_PATH_BYTES
from omniloop.permissions import Host, Rule

_SUBCOMMAND = re.compile(r"[a-z][a-z0-9:_-]*")
_RUNS_WHAT_FOLLOWS = ("run", "exec", "x", "dlx", "compose")
_MAX_SUGGESTIONS = 10


class Act(NamedTuple):
    """What a call would do outside the sandbox. No rule covers one that has none of these."""

    command: str = ""
    written: Sequence[str] = ()
    """The real paths of files."""
    host: Host | None = None
    needs_person: bool = False
    """No allow rule covers it, whatever it is."""


def denying(rules: Iterable[Rule], act: Act) -> Rule | None:
    """Returns a rule that covers any part of the act."""
    commands = None
    for rule in rules:
        if rule.kind == "command" and act.command:
            commands = commands or list(shell.commands_in_script(act.command))
            if any(_could_be(shlex.split(rule.value), words) for words in commands):
                return rule
        elif any(_covers(rule, part) for part in (*act.written, act.host) if part):
            return rule
    return None


def allowing(rules: Sequence[Rule], act: Act) -> list[Rule]:
    """Returns rules that together cover all of the act, or none if any part needs a person."""
    found = []
    for part in _parts(act) if rules else ():
        if (rule := next((rule for rule in rules if _covers(rule, part)), None)) is None:
            return []
        found.append(rule)
    return list(dict.fromkeys(found))


def suggestions(act: Act) -> list[Rule]:
    """Returns the narrowest rules that are still of use, which together would allow the act."""
    try:
        rules = list(dict.fromkeys(Rule.read(_suggestion(part)) for part in _parts(act)))
    except ValueError:
        return []
    fit = len(rules) <= _MAX_SUGGESTIONS and all(len(it.value) < MAX_PATH_BYTES / 2 for it in rules)
    return rules if fit else []


def _parts(act: Act) -> Sequence[shell.Words | str | Host]:
    if act.needs_person:
        return ()
    if act.command:
        return shell.plain_commands(act.command) or ()
    return [act.host] if act.host else act.written


def _covers(rule: Rule, part: shell.Words | str | Host) -> bool:
    match rule.kind, part:
        case "host", Host() as host:
            return Host.read(rule.value).covers(host)
        case "folder", str(path):
            return is_under(path, os.path.realpath(rule.value))
        case "command", list(words):
            prefix = shlex.split(rule.value)
            return words[: len(prefix)] == prefix
    return False


def _could_be(prefix: shell.Words, words: shell.Words) -> bool:
    """A deny rule also holds for a program's full path, and with options between its words."""
    if os.path.basename(words[0]) != os.path.basename(prefix[0]):
        return False
    wanted, follows_option = prefix[1:], False
    for word in words[1:]:
        if wanted and word == wanted[0]:
            wanted = wanted[1:]
        elif wanted and not (word.startswith("-") or follows_option or wanted[0].startswith("-")):
            return False
        follows_option = word.startswith("-")
    return not wanted


def _suggestion(part: shell.Words | str | Host) -> str:
    if isinstance(part, Host):
        is_local = part.name == "localhost"  # Each of its ports is another service.
        return f"host:{part if is_local or part.port not in (80, 443) else Host(part.name)}"
    if isinstance(part, str):
        return f"folder:{os.path.dirname(part)}"
    length = 3 if part[1:2] and part[1] in _RUNS_WHAT_FOLLOWS else 2
    is_named = part[0] not in shell.WRAPPERS and all(map(_SUBCOMMAND.fullmatch, part[1:length]))
    return f"command:{shlex.join(part[:length] if is_named else part)}"

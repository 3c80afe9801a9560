"""Finds the simple commands in a line of shell, with tree-sitter's grammar for Bash."""

import os
import re
import shlex
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

Words = list[str]

WRAPPERS = frozenset(
    {"env", "sudo", "doas", "time", "timeout", "nice", "nohup", "setsid", "stdbuf", "xargs"}
    | {"command", "builtin", "exec", "watch", "find"}
)
"""Each of these runs a command that is among its arguments."""

_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh"})
_PLAIN_NODES = frozenset(
    {"program", "list", "pipeline", "command", "command_name", "redirected_statement"}
    | {"word", "number", "string", "string_content", "raw_string", "concatenation"}
    | {"&&", "||", "|", ";", '"'}
)
_HARMLESS_REDIRECT = re.compile(rb"[12]?>&[12]|[12&]?> ?/dev/null")
# The grammar and a shell disagree on whether some of these end a word.
_DOUBTFUL = re.compile(r"\\\s|[^\S \t\n]|[\x00-\x08\x0e-\x1f]")
_MAX_NESTING = 8
_MAX_PLAIN_CHARACTERS = 100_000


def plain_commands(script: str) -> list[Words] | None:
    """Returns all that a script runs, or None if it does anything that its words do not show.

    A variable, a substitution, a redirection into a file or a background job is such a thing.
    """
    if len(script) > _MAX_PLAIN_CHARACTERS or _DOUBTFUL.search(script):
        return None
    commands, waiting = [], [_parse(script)]
    while waiting:
        node = waiting.pop()
        if node.type == "file_redirect" and _HARMLESS_REDIRECT.fullmatch(node.text or b""):
            continue
        if node.has_error or node.type not in _PLAIN_NODES:
            return None
        if node.type == "command":
            commands.append([_unquoted(part) for part in node.children])
        waiting += reversed(node.children)
    return commands or None


def commands_within(words: Words, depth: int = 0) -> Iterator[Words]:
    """Yields a command, and each that can be seen in the scripts and arguments that it runs."""
    is_wrapper = bool(words) and os.path.basename(words[0]) in WRAPPERS
    for start in range(min(len(words), 100) if is_wrapper else bool(words)):
        program, *arguments = inner = words[start:]
        yield inner
        if depth < _MAX_NESTING:
            if program == "eval":
                yield from commands_in_script(" ".join(arguments), depth + 1)
            elif os.path.basename(program) in _SHELLS:
                for script in arguments:
                    yield from commands_in_script(script, depth + 1)


def commands_in_script(script: str, depth: int = 0) -> Iterator[Words]:
    """Yields each command that can be seen in a script, at any depth."""
    waiting = [_parse(script)]
    while waiting:
        node = waiting.pop()
        waiting += node.children
        if node.type == "command":
            parts = [
                it
                for it in node.children
                if it.type not in ("variable_assignment", "file_redirect")
            ]
            yield from commands_within([*map(_unquoted, parts)], depth)


def _unquoted(node: "Node") -> str:
    text = (node.text or b"").decode(errors="replace")
    try:
        return " ".join(shlex.split(text)) if re.search(r"""['"\\]""", text) else text
    except ValueError:
        return text


def _parse(script: str) -> "Node":
    return _parser().parse(script.encode(errors="replace")).root_node


@cache
def _parser() -> "Parser":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))

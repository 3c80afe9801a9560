"""Draws approvals, questions and calls of host tools, and how they were answered."""

import json
from collections.abc import Iterator

from omniloop import v1
from omniloop.cli.printable import one_line
from omniloop.cli.render_tools import DIFF_STYLES
from omniloop.cli.screen import Piece

Pieces = tuple[Piece, ...]

_BAR: Piece = ("  │ ", "warning")


def request_lines(interaction: v1.Interaction) -> Iterator[Pieces]:
    """Says what is asked. Nothing is shortened, as a person decides by it."""
    if interaction.HasField("approval"):
        yield from _approval_lines(interaction.approval)
    elif interaction.HasField("host_tool_call"):
        call = interaction.host_tool_call
        yield ("? ", "warning"), (f"{one_line(call.name)} waits for its result", "strong")
        yield _BAR, (call.arguments, "faint")
    questions = interaction.questions.questions
    for number, question in enumerate(questions, 1):
        place = f"({number}/{len(questions)}) " if len(questions) > 1 else ""
        yield ("? ", "warning"), (place + one_line(question.text), "strong")
        for index, choice in enumerate(question.choices, 1):
            meaning = f"  {one_line(choice.description)}".rstrip()
            yield _BAR, f"{index}. {one_line(choice.label)}", (meaning, "faint")


def resolution_line(resolved: v1.InteractionResolved) -> Pieces:
    """Says how the interaction was resolved."""
    response = resolved.response
    outcome: Piece = ("withdrawn", "faint")
    if response.HasField("answers"):
        said = "; ".join(", ".join(answer.values) for answer in response.answers.answers)
        outcome = (f"answered: {one_line(said)}", "good")
    elif response.HasField("tool_result"):
        outcome = ("answered", "good")
    elif response.decision.allow:
        rules = one_line(", ".join(response.decision.remember))
        outcome = (f"allowed, and from now on {rules}" if rules else "allowed", "good")
    elif response.HasField("decision"):
        outcome = (f"refused: {one_line(response.decision.message)}".removesuffix(": "), "bad")
    return ("  └ ", "faint"), outcome


def _approval_lines(approval: v1.Approval) -> Iterator[Pieces]:
    reason = f" ({one_line(approval.reason)})" if approval.reason else ""
    yield ("? ", "warning"), (f"{one_line(approval.tool_name)} needs approval", "strong"), reason
    for line in approval.title.split("\n") if approval.title else ():
        yield _BAR, line
    for path in (path for path in approval.paths if path not in approval.title):
        yield _BAR, (f"That is {one_line(path)}", "faint")
    if approval.diff and approval.paths:
        for line in approval.diff.removesuffix("\n").split("\n"):
            yield _BAR, (line, DIFF_STYLES.get(line[:1], "faint"))
    # An edit's diff shows all that its arguments would.
    for text in () if approval.diff and approval.paths else _arguments(approval):
        for line in text.rstrip("\n").split("\n"):
            yield _BAR, (line, "faint")
    if rules := one_line(", ".join(approval.suggested_rules)):
        yield _BAR, (f"To allow it always, for this session, would allow {rules}", "faint")


def _arguments(approval: v1.Approval) -> list[str]:
    """Gives each argument that the title and the reason do not already show."""
    try:
        arguments = json.loads(approval.arguments)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        return [approval.arguments] if approval.arguments else []
    return [
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in arguments.items()
        if value not in (approval.title, approval.reason, None)
    ]

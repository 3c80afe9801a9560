"""Decides what the scripted model does in the demo's console, whatever it is asked.

The model fixes the bug. Once that is done, it adds a test. Each step looks at the files, so the
model's last words are true also when an edit was refused, or another session got there first.
"""

import re
from itertools import takewhile
from pathlib import Path

from omniloop.cli.demo.task import BUG, FIX, TEST, WORD_SECONDS, words
from omniloop.testing import EditFile, ReadFile, Reasoning, Reply, Shell, Text, WriteFile
from omniloop.testing.reply import Part
from omniloop.testing.request import Request

_ASKS_TO_COMPACT = re.compile(
    r"(create|write|produce|update)\b[^.]{0,60}\b(summary|checkpoint)\b.{200}",
    re.IGNORECASE | re.DOTALL,
)
_WORKTREE = re.compile(r"/[\w./-]+/worktrees/[\w-]+")
_SUMMARY = "We worked on `discounted` in price.sh, which test.sh checks."
_OPENING = "I follow a script, so whatever you ask, I work on this project. First, its test."
_CAUSE = "`discounted` returns the **discount**, and not the price that is left."
_CHANGE = f"```sh\ndiscounted() {{\n{FIX}\n}}\n```"
_FIXED = f"""The test passes now. {_CAUSE} This subtracts it:

{_CHANGE}

| `discounted 80 25` | Result |
|---|--:|
| Before | 20 |
| After | 60 |
"""
_NOT_FIXED = f"""The test still fails, since I was not allowed to edit `price.sh`.

{_CAUSE} This would fix it:

{_CHANGE}
"""


class ConsoleScript:
    """Gives a reply to each request, for any number of sessions in a folder and its worktrees."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __call__(self, request: Request) -> Reply:
        last = request.messages[-1]
        if not request.tools or (last.role == "user" and _ASKS_TO_COMPACT.search(last.text)):
            return Reply(_SUMMARY)
        replies = (m for m in reversed(request.messages) if m.role == "assistant")
        calls = [" ".join(m.tool_calls) for m in takewhile(lambda m: m.tool_calls, replies)]
        # Each agent tells its model where it works.
        worktree = _WORKTREE.search(f"{request.system}\n{request.user_text}")
        steps = _Steps(Path(worktree[0]) if worktree else self._folder)
        return Reply(*steps.after(calls[::-1]), delay=WORD_SECONDS)


class _Steps:
    def __init__(self, folder: Path) -> None:
        self._source = folder / "price.sh"

    def after(self, calls: list[str]) -> list[Part]:
        """Returns what follows the tool calls that this turn has made."""
        if not calls:
            thought = "Running the test will show where to look."
            return [Reasoning(words(thought)), Text(words(_OPENING)), Shell(TEST)]
        if len(calls) == 1:
            return [ReadFile(self._source.name)]
        has_bug = BUG in self._source.read_text(encoding="utf-8")
        if len(calls) == 2:
            if has_bug:
                return [Text(words(_CAUSE)), EditFile(self._source, BUG, FIX)]
            return self._add_test()
        if added := re.search(r"test-\d+\.sh", calls[2]):
            return self._report_test(added[0], has_run=len(calls) > 3)
        if has_bug:
            return [Text(words(_NOT_FIXED))]
        return [Shell(TEST)] if len(calls) == 3 else [Text(words(_FIXED))]

    def _add_test(self) -> list[Part]:
        percent = len(list(self._source.parent.glob("test-*.sh"))) % 100 + 1
        price = 200 - 2 * percent
        check = f'[ "$(discounted 200 {percent})" = {price} ]'
        script = f'. ./price.sh\n{check} &&\n  echo "ok: {percent}% off 200 is {price}"\n'
        return [
            Text(words("The bug is fixed already, so I will add a test.")),
            WriteFile(self._source.with_name(f"test-{percent}.sh"), script),
        ]

    def _report_test(self, name: str, *, has_run: bool) -> list[Part]:
        if not self._source.with_name(name).exists():
            return [Text(words(f"I was not allowed to add `{name}`, so nothing has changed."))]
        if not has_run:
            return [Shell(f"sh {name}")]
        return [Text(words(f"I added `{name}`. To run it again:\n\n```sh\nsh {name}\n```\n"))]


Routine = ConsoleScript

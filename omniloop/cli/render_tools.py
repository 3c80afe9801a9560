"""Draws tool calls, their live output and their results, alike for every engine."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from rich.cells import chop_cells

from omniloop import v1
from omniloop.cli.printable import as_last_shown, fit, one_line, printable
from omniloop.cli.screen import Piece, Style
from omniloop.content.text import count

Line = tuple[str, Style]

_VERBS = {
    v1.TOOL_KIND_SHELL: "Run",
    v1.TOOL_KIND_READ: "Read",
    v1.TOOL_KIND_EDIT: "Edit",
    v1.TOOL_KIND_SEARCH: "Search",
}
DIFF_STYLES: dict[str, Style] = {"+": "good", "-": "bad", "@": "accent"}
_HEAD_LINES = 10
_TAIL_LINES = 5
_DIFF_LINES = 40
_LINE_WIDTH = 300
_MIN_ROOM = 20
_BAR = "  │ "


@dataclass
class _Call:
    verb: str
    title: str
    kind: v1.ToolKind.ValueType
    shown: Counter[str] = field(default_factory=Counter)
    """These lines of live output are on the screen, and need not be repeated."""
    partial_line: str = ""
    latest_line: str = ""


class ToolView:
    """All that a tool says is set behind a bar, so that it cannot pass for our own words."""

    def __init__(
        self, draw: Callable[..., None], width: int | None, cwd: str, verbose: bool
    ) -> None:
        """`draw` takes the pieces of one line. `width` is the terminal's, if there is one."""
        self._draw = draw
        self._room = max(width - len(_BAR), _MIN_ROOM) if width else None
        self._cwd = cwd
        self._verbose = verbose
        self._calls: dict[str, _Call] = {}
        self._last_drawn: _Call | None = None

    @property
    def activity(self) -> str:
        """Says what the oldest running tool is doing, or gives "" if none runs."""
        return next((c.latest_line or f"{c.verb} {c.title}" for c in self._calls.values()), "")

    def interrupt(self) -> None:
        """Notes that something else was drawn, so more output must name its call again."""
        self._last_drawn = None

    def begin(self, call: v1.ToolCall) -> None:
        """Draws a call, once."""
        if call.id not in self._calls:
            title = call.title or call.arguments.removeprefix("{}")
            verb = _VERBS.get(call.kind) or one_line(call.name)
            self._calls[call.id] = _Call(verb, self._relative(title), call.kind)
            self._name(self._calls[call.id], "●")

    def output(self, output: v1.ToolOutput) -> None:
        """Draws the first lines of live output. Later ones pass through `activity`."""
        if call := self._calls.get(output.tool_call_id):
            *lines, call.partial_line = (call.partial_line + output.text).split("\n")
            for line in self._readable(lines):
                if self._verbose or call.shown.total() < _HEAD_LINES:
                    call.shown[line] += 1
                    self._quote(call, [(line, "faint")])
                else:
                    call.latest_line = line
            call.latest_line = as_last_shown(call.partial_line[-_LINE_WIDTH:]) or call.latest_line

    def finish(self, result: v1.Message) -> None:
        """Draws what live output has not shown."""
        call = self._calls.pop(result.tool_call_id, None) or _Call("Tool", "", v1.TOOL_KIND_OTHER)
        texts = [block.text.rstrip("\n") for block in result.content if block.text.strip()]
        lines = self._readable(line for text in texts for line in text.split("\n"))
        diffs = [block.diff for block in result.content if block.HasField("diff")]
        if result.is_error or self._verbose or not (diffs or call.kind == v1.TOOL_KIND_READ):
            self._quote_result(call, lines)
        for diff in diffs:
            self._quote_diff(call, diff)
        for block in result.content:
            if block.HasField("image"):
                self._remark(call, describe_image(block.image))
        if result.outcome_unknown:
            self._remark(call, "outcome unknown", "warning")
        elif result.is_error:
            self._remark(call, "failed", "bad")

    def _quote_result(self, call: _Call, lines: Sequence[str]) -> None:
        head = _HEAD_LINES - call.shown.total()
        fresh: list[Line] = []
        for line in lines:
            if call.shown[line]:
                call.shown[line] -= 1
            else:
                fresh.append((line, "faint"))
        self._quote(call, fresh if self._verbose else clip(fresh, head, _TAIL_LINES))

    def _quote_diff(self, call: _Call, diff: v1.FileDiff) -> None:
        text = diff.unified_diff.removesuffix("\n")
        hunks = text[text.find("\n@@") + 1 :].split("\n") if text else []
        lines = [(line.removesuffix("\r"), DIFF_STYLES.get(line[:1], "faint")) for line in hunks]
        if (path := self._relative(diff.path)) != call.title:
            self._quote(call, [(one_line(path), "strong")])
        self._quote(call, lines if self._verbose else clip(lines, _DIFF_LINES, 0))

    def _quote(self, call: _Call, lines: Sequence[Line]) -> None:
        for text, style in lines:
            line = printable(text).expandtabs()
            line = line if self._verbose else fit(line, _LINE_WIDTH)
            for row in chop_cells(line, self._room) if line and self._room else [line]:
                self._under(call, (_BAR, "faint"), (row, style))

    def _remark(self, call: _Call, text: str, style: Style = "faint") -> None:
        self._under(call, ("  └ ", "faint"), (one_line(text), style))

    def _under(self, call: _Call, *pieces: Piece) -> None:
        if call is not self._last_drawn:
            self._name(call, "○")
        self._draw(*pieces)

    def _name(self, call: _Call, bullet: str) -> None:
        self._last_drawn = call
        title = one_line(call.title)
        if not self._verbose:
            title = fit(title, max((self._room or _LINE_WIDTH) - len(call.verb), _MIN_ROOM))
        self._draw((f"{bullet} ", "accent"), (call.verb, "strong"), f" {title}".rstrip())

    def _readable(self, lines: Iterable[str]) -> list[str]:
        return [line for line in map(as_last_shown, lines) if self._verbose or line.strip()]

    def _relative(self, path: str) -> str:
        return path.removeprefix(f"{self._cwd}/")


def clip(lines: Sequence[Line], head: int, tail: int) -> Sequence[Line]:
    """Keeps the first and the last lines, with a count of those in between."""
    hidden = len(lines) - head - tail
    if hidden <= 1:
        return lines
    return [*lines[:head], (f"… {hidden:,} more lines", "thought"), *lines[len(lines) - tail :]]


def describe_image(image: v1.Attachment) -> str:
    """Returns the words that stand in for an image."""
    return f"[{image.media_type or 'image'}, {count(image.size, 'byte')}]"

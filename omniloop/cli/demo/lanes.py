"""Each engine's transcript in a panel of its own, side by side."""

import time
from io import StringIO
from pathlib import Path

from rich.console import Console, ConsoleOptions, RenderResult
from rich.panel import Panel
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from omniloop import v1
from omniloop.cli.printable import one_line
from omniloop.cli.render import Renderer
from omniloop.cli.screen import Screen

_MIN_LANE_WIDTH = 36
_BORDER_ROWS, _BORDER_COLUMNS = 2, 4
_ROWS_AROUND = 6  # for the introduction


class Lane:
    """One engine's panel, drawn by the renderer of `omniloop run`."""

    def __init__(self, engine: v1.Engine, folder: Path) -> None:
        self.engine = engine
        self.folder = folder
        self.succeeded: bool | None = None
        self._transcript = StringIO()
        self._screen = Screen(colour=True)
        self._renderer = Renderer(
            self._screen, self._transcript, str(folder), answer=self._transcript
        )
        self._spinner = Spinner("dots", style="dim")

    def show(self, event: v1.Event) -> None:
        """Adds an event. The introduction names the model, and the frame tells of success."""
        has_completed = event.turn_ended.reason == v1.TURN_END_REASON_COMPLETED
        if not (has_completed or event.HasField("route_selected")):
            self._renderer.show(event)

    def warn(self, text: str) -> None:
        """Adds a line of the demo's own."""
        self._screen.line(self._transcript, (one_line(text), "warning"))

    def lines(self, console: Console, width: int) -> list[Text]:
        """The transcript so far, wrapped."""
        text = Text.from_ansi(self._transcript.getvalue().rstrip("\n"))
        return list(text.wrap(console, width, overflow="fold"))

    def panel(self, lines: list[Text], height: int) -> Panel:
        """The last of the lines, in a frame."""
        about = self.engine.description
        title = one_line(f"{about.display_name or self.engine.id} {about.runtime_version}")
        status, colour = {
            None: (self._spinner.render(time.monotonic()), "cyan"),
            True: (Text("the test passes"), "green"),
            False: (Text("not fixed"), "red"),
        }[self.succeeded]
        assert isinstance(status, Text)
        return Panel(
            Text("\n").join(lines[-height:]),
            title=Text(title, "bold"),
            subtitle=status,
            border_style=colour,
            height=height + _BORDER_ROWS,
        )


class Lanes:
    """In one row, or in two where the terminal is narrow. While they run, they fit its height."""

    def __init__(self, lanes: list[Lane], *, whole: bool) -> None:
        self._lanes = lanes
        self._whole = whole

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        across = len(self._lanes)
        if options.max_width < across * _MIN_LANE_WIDTH:
            across = (across + 1) // 2
        rows = [self._lanes[n : n + across] for n in range(0, len(self._lanes), across)]
        width = max(options.max_width // across, _BORDER_COLUMNS + 1)
        room = max((console.height - _ROWS_AROUND) // len(rows) - _BORDER_ROWS, 1)
        grid = Table.grid()
        for _ in range(across):
            grid.add_column(width=width)
        for row in rows:
            texts = [lane.lines(console, width - _BORDER_COLUMNS) for lane in row]
            height = max(map(len, texts))
            height = height if self._whole else min(height, room)
            grid.add_row(*(lane.panel(t, height) for lane, t in zip(row, texts, strict=True)))
        yield grid

"""Draws each engine's transcript in a panel of its own, side by side."""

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

_MIN_PANEL_WIDTH = 36
_BORDER_ROWS, _BORDER_COLUMNS = 2, 4
_ROWS_AROUND = 6  # for the introduction


class EnginePanel:
    """Holds one engine's transcript, which the renderer of `omniloop run` draws."""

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
        """Returns the transcript so far, wrapped to the width."""
        text = Text.from_ansi(self._transcript.getvalue().rstrip("\n"))
        return list(text.wrap(console, width, overflow="fold"))

    def framed(self, lines: list[Text], height: int) -> Panel:
        """Returns the last of the lines in a frame."""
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


class PanelGrid:
    """Puts the panels in one row, or two if the terminal is narrow.

    Unless `whole` is set, it cuts them to the terminal's height.
    """

    def __init__(self, panels: list[EnginePanel], *, whole: bool) -> None:
        self._panels = panels
        self._whole = whole

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        across = len(self._panels)
        if options.max_width < across * _MIN_PANEL_WIDTH:
            across = (across + 1) // 2
        rows = [self._panels[n : n + across] for n in range(0, len(self._panels), across)]
        width = max(options.max_width // across, _BORDER_COLUMNS + 1)
        room = max((console.height - _ROWS_AROUND) // len(rows) - _BORDER_ROWS, 1)
        grid = Table.grid()
        for _ in range(across):
            grid.add_column(width=width)
        for row in rows:
            texts = [panel.lines(console, width - _BORDER_COLUMNS) for panel in row]
            height = max(map(len, texts))
            height = height if self._whole else min(height, room)
            grid.add_row(*(panel.framed(t, height) for panel, t in zip(row, texts, strict=True)))
        yield grid

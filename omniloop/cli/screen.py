"""All output to the terminal passes through here, to be made printable and kept off the spinner."""

import os
import sys
import threading
import time
from contextlib import suppress
from typing import Any, Literal, Self, TextIO

import click

from omniloop.cli.printable import fit, one_line, printable

Style = Literal["plain", "strong", "faint", "thought", "accent", "good", "warning", "bad"]
Piece = str | tuple[str, Style]

_STYLES: dict[Style, dict[str, Any]] = {
    "strong": {"bold": True},
    "faint": {"dim": True},
    "thought": {"dim": True, "italic": True},
    "accent": {"fg": "cyan"},
    "good": {"fg": "green"},
    "warning": {"fg": "yellow"},
    "bad": {"fg": "red"},
}
_FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_FRAME_SECONDS = 0.1
_PATIENCE_SECONDS = 0.25  # A shorter step would only flicker.
_ERASE_LINE = "\r\x1b[K"


def is_terminal(stream: TextIO) -> bool:
    """Tells whether the stream is a terminal that can redraw a line."""
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def width_of(stream: TextIO) -> int | None:
    """Returns the columns of a terminal, or None if lines can be any length."""
    try:
        return os.get_terminal_size(stream.fileno()).columns or None
    except OSError:
        return None


class Screen:
    """Writes to stdout and stderr, which may well be one terminal. Use it in a `with` block."""

    def __init__(self, *, colour: bool | None = None) -> None:
        """`colour` defaults to whether a stream is a terminal, unless `$NO_COLOR` is set."""
        self._colour = colour
        self._unfinished: TextIO | None = None
        self._activity = ""
        self._active_since = self._quiet_since = 0.0
        self._spinner_is_drawn = False
        self._spinner: threading.Thread | None = None
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError):  # The error that matters is the one on its way out.
            self.activity("")
            self.end_line()

    def write(self, stream: TextIO, *pieces: Piece) -> None:
        """Adds text to the stream's current line."""
        styled = [(piece, "plain") if isinstance(piece, str) else piece for piece in pieces]
        if not (styled := [piece for piece in styled if piece[0]]):
            return
        with self._lock:
            if stream is not self._unfinished:
                self.end_line()
            self._erase_spinner()
            self._unfinished = None if styled[-1][0].endswith("\n") else stream
            self._quiet_since = time.monotonic()
            stream.write("".join(self._paint(stream, *piece) for piece in styled))
            stream.flush()

    def line(self, stream: TextIO, *pieces: Piece) -> None:
        """Writes a line of its own."""
        self.end_line()
        self.write(stream, *pieces, "\n")

    def out(self, *pieces: Piece) -> None:
        """Writes a line of the command's result to stdout."""
        self.line(sys.stdout, *pieces)

    def note(self, *pieces: Piece) -> None:
        """Writes a line about the command's progress to stderr."""
        self.line(sys.stderr, *pieces)

    def end_line(self, *, by_user: bool = False) -> None:
        """Finishes the open line, if any. `by_user` says that the Enter key has done so."""
        with self._lock:
            stream, self._unfinished = self._unfinished, None
            if stream and not by_user:
                print(file=stream, flush=True)

    def activity(self, text: str) -> None:
        """Says beside a spinner what is being waited for, at a terminal. "" ends that."""
        with self._lock:
            if not (text and self._activity):
                self._active_since = self._quiet_since = time.monotonic()
            self._activity = text
            if not text:
                self._erase_spinner()
            elif self._spinner is None and is_terminal(sys.stderr):
                self._spinner = threading.Thread(target=self._spin, daemon=True)
                self._spinner.start()

    def step(self, text: str) -> None:
        """Writes a line that names a slow step, and shows a spinner below it at a terminal."""
        self.activity("")
        self.note((f"{text} ...", "faint"))
        self.activity(" ")

    def _paint(self, stream: TextIO, text: str, style: Any) -> str:
        text, colour = printable(text), self._colour
        if style == "plain":
            return text
        if colour is None:
            colour = is_terminal(stream) and not os.environ.get("NO_COLOR")
        return click.style(text, **_STYLES[style]) if colour else text

    def _erase_spinner(self) -> None:
        if self._spinner_is_drawn:
            self._spinner_is_drawn = False
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)

    def _spin(self) -> None:
        with suppress(OSError):
            while True:
                time.sleep(_FRAME_SECONDS)
                with self._lock:
                    if not self._activity:  # The next activity starts another thread.
                        self._spinner = None
                        return
                    is_quiet = time.monotonic() - self._quiet_since > _PATIENCE_SECONDS
                    if is_quiet and not self._unfinished:
                        self._draw_spinner()

    def _draw_spinner(self) -> None:
        elapsed = time.monotonic() - self._active_since
        frame = _FRAMES[int(elapsed / _FRAME_SECONDS) % len(_FRAMES)]
        text = one_line(f"{frame} {elapsed:.0f} s {self._activity}")
        text = self._paint(sys.stderr, fit(text, (width_of(sys.stderr) or 80) - 3), "faint")
        self._spinner_is_drawn = True
        print(_ERASE_LINE + text, end="", file=sys.stderr, flush=True)

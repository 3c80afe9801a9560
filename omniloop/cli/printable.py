"""Changes text from users, models and tools so that a terminal shows it and does not obey it."""

import re

from rich.cells import cell_len, set_cell_size

# Controls other than tab and line feed, and the marks that reorder text.
_OBEYED = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,64}[mK]")
_BREAKS = re.compile(r"[ \t\r\n]+")


def printable(text: str) -> str:
    r"""Spells each control character out, as `\x1b`, so that nothing is hidden either."""
    return _OBEYED.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Makes the text printable, with one space for each run of white space."""
    return printable(_BREAKS.sub(" ", text).strip())


def as_sentence(text: str) -> str:
    """Returns the text with a full stop, unless it ends a sentence already."""
    return text if text.endswith((".", "?", "?)")) else f"{text}."


def as_last_shown(line: str) -> str:
    """Returns a line of a program's output without colours, and a progress bar's last state."""
    return _COLOUR.sub("", line).rstrip("\r").rpartition("\r")[2]


def fit(line: str, width: int) -> str:
    """Cuts a printable line to at most `width` columns, and marks the cut."""
    line = line[: 4 * width + 1]  # Enough, even with combining marks.
    return line if cell_len(line) <= width else f"{set_cell_size(line, max(width - 1, 0))}…"


def pad(line: str, width: int) -> str:
    """Adds spaces to a printable line until it fills `width` columns."""
    return line + " " * (width - cell_len(line))

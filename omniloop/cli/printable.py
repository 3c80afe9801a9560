"""Text from users, models and tools, made so that a terminal shows it and does not obey it."""

import re

from rich.cells import cell_len, set_cell_size

# Controls other than tab and line feed, and the marks that reorder text.
_OBEYED = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,64}[mK]")
_BREAKS = re.compile(r"[ \t\r\n]+")


def printable(text: str) -> str:
    r"""The text with each control spelled out, as `\x1b`, so that nothing is hidden either."""
    return _OBEYED.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """The text, printable, with a space for each run of white space."""
    return printable(_BREAKS.sub(" ", text).strip())


def as_sentence(text: str) -> str:
    """Returns the text with a full stop, unless it ends a sentence already."""
    return text if text.endswith((".", "?", "?)")) else f"{text}."


def settled(line: str) -> str:
    """A line of a program's output without its colours, and with a progress bar's last state."""
    return _COLOUR.sub("", line).rstrip("\r").rpartition("\r")[2]


def fit(line: str, width: int) -> str:
    """One printable line, cut with a mark to at most `width` columns."""
    line = line[: 4 * width + 1]  # Enough, even with combining marks.
    return line if cell_len(line) <= width else f"{set_cell_size(line, max(width - 1, 0))}…"


def pad(line: str, width: int) -> str:
    """One printable line, with spaces up to `width` columns."""
    return line + " " * (width - cell_len(line))

"""Making outside text fit to send and store."""

import re
from urllib.parse import urlsplit

CUT_MARK = "\n[omniloop: cut here, at the size limit]"


def well_formed(text: str) -> str:
    """Joins surrogate pairs and replaces lone ones, which JSON allows and protobuf does not."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def head(text: str, limit: int) -> str:
    """As much of the text as fits in `limit` bytes, well formed."""
    return well_formed(text[: limit + 1]).encode()[:limit].decode(errors="ignore")


def capped(text: str, limit: int) -> str:
    """The text, well formed, and cut with a mark if it has more than `limit` bytes."""
    budget = Budget(limit)
    return budget.take(well_formed(text[: 2 * limit + 2]))


def public_url(url: str) -> str:
    """The URL without the parts that may hold a secret."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


class Budget:
    """A number of bytes that several texts share."""

    def __init__(self, limit: int) -> None:
        self.spent = False
        self._left = limit

    def take(self, text: str, overhead: int = 0) -> str:
        """The part of a well-formed text that fits. The first cut gets a mark; then comes ""."""
        if self.spent:
            return ""
        size = overhead + (len(text) if text.isascii() else len(text.encode()))
        if size <= self._left:
            self._left -= size
            return text
        self.spent = True
        return head(text, self._left) + CUT_MARK


def count(number: int, noun: str) -> str:
    """Such as "1 line" or "2,000 lines"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def fenced(text: str, language: str = "") -> str:
    """Returns text as a block of code in Markdown, in a fence that the text cannot close."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`+", f"` {text}")))
    return "\n".join([fence + language, text.removesuffix("\n"), fence])


def quoted_file(name: str, text: str) -> str:
    """Returns a file's text as part of a prompt."""
    return f"The file {name}:\n{fenced(text)}"

"""Changes `omniloop.toml`, and keeps the rest of it as it was typed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit

from omniloop.config.loading import parse_config
from omniloop.errors import OmniloopError
from omniloop.home import make_folder
from omniloop.home.files import replace_text


@contextmanager
def editing(path: Path, what: str) -> Iterator[tomlkit.TOMLDocument]:
    """Gives the document, and saves it if it is still valid. An error in it begins with `what`."""
    try:
        text = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
        document = tomlkit.parse(text)
        yield document
        written = document.as_string()
        if "\r\n" in text:
            written = written.replace("\r\n", "\n").replace("\n", "\r\n")
        parse_config(written, path, what)
        make_folder(path.parent)
        replace_text(path, written)
    except OSError as error:
        raise OmniloopError(f"Cannot write {path}: {error.strerror}.") from error


def named_tables(document: tomlkit.TOMLDocument, section: str) -> Any:
    """Returns a section such as `providers`, whose tables each have a header of their own."""
    return document.setdefault(section, tomlkit.table(is_super_table=True))

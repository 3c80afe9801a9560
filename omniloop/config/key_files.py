"""Reads files that hold several keys by name: a .env file, or dsh's .credentials.yaml."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from omniloop.errors import OmniloopError
from omniloop.home import checked_secret, read_text


class JavaScript:
    """Stands for an expression in dsh's YAML, whose value only dsh can tell."""


def read_named_key(path: Path, name: str) -> str:
    """Returns one key. An error names where the key is, and never its value."""
    key = named_keys(path).get(name)
    if key is None:
        place = " under refs" if _is_yaml(path) else ""
        raise OmniloopError(f"{path} has no key named {name}{place}.")
    return checked_secret(key, f"{name} in {path}")


def named_keys(path: Path) -> dict[str, str]:
    """Returns the keys under `refs` in a YAML file, or else a .env file's variables."""
    if _is_yaml(path):
        document = read_yaml(path)
        found = document.get("refs") if isinstance(document, dict) else None
    else:
        from dotenv import dotenv_values

        found = dotenv_values(stream=io.StringIO(read_text(path)), interpolate=False)
    pairs = found.items() if isinstance(found, dict) else ()
    return {name: key for name, key in pairs if isinstance(key, str)}


def read_yaml(path: Path) -> Any:
    """Returns a file's data, with every scalar as a string. It runs nothing that the file holds."""
    import yaml

    class Loader(yaml.BaseLoader):
        pass

    Loader.add_constructor("tag:yaml.org,2002:js", lambda *_: JavaScript())
    with parsing_yaml(str(path)):
        return yaml.load(read_text(path), Loader)


@contextmanager
def parsing_yaml(subject: str) -> Iterator[None]:
    """Turns the parser's errors into one that names the line, and quotes nothing."""
    import yaml

    try:
        yield
    # The parser lets the last two through for an escape that is no character, such as \UFFFFFFFF.
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        # The parser's own words quote the file, which may hold keys.
        mark = getattr(error, "problem_mark", None)
        place = f", at line {mark.line + 1}" if mark else ""
        raise OmniloopError(f"{subject} is not valid YAML{place}.") from None


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")

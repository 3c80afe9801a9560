"""Files that hold several keys by name: a .env file, or dsh's .credentials.yaml."""

import io
from pathlib import Path
from typing import Any

from omniloop.errors import OmniloopError
from omniloop.home import checked_secret, read_text


class JavaScript:
    """Stands for an expression in dsh's YAML, whose value only dsh can tell."""


def read_named_key(path: Path, name: str) -> str:
    """One key. An error names its source, never its value."""
    key = named_keys(path).get(name)
    if key is None:
        raise OmniloopError(f"{path} has no key named {name}.")
    return checked_secret(key, f"{name} in {path}")


def named_keys(path: Path) -> dict[str, str]:
    """Those under `refs` in a file whose name ends in .yaml, or else a .env file's variables."""
    if path.suffix.lower() == ".yaml":
        document = read_yaml(path)
        found = document.get("refs") if isinstance(document, dict) else None
    else:
        from dotenv import dotenv_values

        found = dotenv_values(stream=io.StringIO(read_text(path)), interpolate=False)
    pairs = found.items() if isinstance(found, dict) else ()
    return {name: key for name, key in pairs if isinstance(key, str)}


def read_yaml(path: Path) -> Any:
    """A file's data, in which every scalar is a string, and nothing is run."""
    import yaml

    class Loader(yaml.BaseLoader):
        pass

    Loader.add_constructor("tag:yaml.org,2002:js", lambda *_: JavaScript())
    try:
        return yaml.load(read_text(path), Loader)
    except (yaml.YAMLError, RecursionError) as error:
        # The parser's own words quote the file, which may hold keys.
        mark = getattr(error, "problem_mark", None)
        place = f", at line {mark.line + 1}" if mark else ""
        raise OmniloopError(f"{path} is not valid YAML{place}.") from None

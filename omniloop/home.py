"""Where omniloop keeps its state, and the tokens kept there."""

import os
import re
import secrets
from pathlib import Path

from omniloop.errors import OmniloopError
from omniloop.limits import MIB

_TOKEN = re.compile(r"[!-~]+")


def find_home() -> Path:
    """`$OMNILOOP_HOME`, or the platform's folder for application data."""
    if chosen := os.environ.get("OMNILOOP_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("omniloop")


def make_folder(path: Path) -> Path:
    """Makes a folder, and any above it, for this user alone."""
    try:
        for folder in (*reversed(path.parents), path):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise OmniloopError(f"Cannot make the folder {path}: {error.strerror}.") from error
    return path


def router_token(home: Path, *, create: bool = False) -> str:
    """The token that hosts give the router: `$OMNILOOP_TOKEN`, or the one in the home."""
    return _token("OMNILOOP_TOKEN", home / "token", create)


def engine_token(home: Path, *, create: bool = False) -> str:
    """The token that the router gives engines: `$OMNILOOP_ENGINE_TOKEN`, or the one in the home."""
    return _token("OMNILOOP_ENGINE_TOKEN", home / "engine-token", create)


def read_secret(path: Path) -> str:
    """The key or token in a file, without the white space around it."""
    return checked_secret(read_text(path), str(path))


def read_text(path: Path) -> str:
    """A small file that a person keeps."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MIB + 1)
    except OSError as error:
        raise OmniloopError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError:
        raise OmniloopError(f"{path} is not UTF-8 text.") from None
    if len(text) > MIB:
        raise OmniloopError(f"{path} is larger than 1 MiB.")
    return text


def checked_secret(text: str, source: str) -> str:
    """A key or token that is fit for a header. The error names its source, never its value."""
    if not text.strip():
        raise OmniloopError(f"{source} is empty.")
    if not _TOKEN.fullmatch(text.strip()):
        raise OmniloopError(f"{source} must hold one word of printable ASCII.")
    return text.strip()


def create_once(path: Path, text: str) -> None:
    """Writes a private file unless it exists. Of two racing processes, one wins whole."""
    if path.exists():
        return
    draft = make_folder(path.parent) / f".{path.name}.{secrets.token_hex(4)}"
    try:
        draft.touch(mode=0o600)
        with draft.open("w", encoding="utf-8") as file:
            print(text, file=file, flush=True)
            os.fsync(file.fileno())
        path.hardlink_to(draft)
    except FileExistsError:
        pass
    except OSError as error:
        raise OmniloopError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        draft.unlink(missing_ok=True)


def _token(variable: str, path: Path, create: bool) -> str:
    if value := os.environ.get(variable):
        return checked_secret(value, f"${variable}")
    if create:
        create_once(path, secrets.token_urlsafe(32))
    return read_secret(path)

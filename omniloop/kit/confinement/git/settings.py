"""Reads a repository's settings, and tells those that can run a program from the rest."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from omniloop.kit.confinement.git.program import git

_HARMLESS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks"
    r"|precomposeunicode|autocrlf|eol|safecrlf|quotepath|sparsecheckout(cone)?)"
    r"|user\.(name|email)|(commit|tag)\.gpgsign|init\.defaultbranch|gc\.auto|index\.sparse"
    r"|pull\.(rebase|ff)|push\.(default|autosetupremote)|(advice|color)\..*"
    r"|remote\..*\.(url|pushurl|fetch|mirror|promisor|partialclonefilter|tagopt)"
    r"|branch\..*\.(remote|merge|rebase|description)|submodule(\..*)?\.(url|active)"
    r"|extensions\.(objectformat|refstorage|worktreeconfig|partialclone)"
    r"|lfs\.repositoryformatversion"
)
_NAMES_A_FILE = re.compile(r"include(if\..*)?\.path")


class Setting(NamedTuple):
    """One line of a config file."""

    key: str
    value: str

    @property
    def is_harmless(self) -> bool:
        """Whether it is among those that are known to start no program."""
        return bool(_HARMLESS.fullmatch(self.key))

    def __str__(self) -> str:
        section, _, rest = self.key.partition(".")
        subsection, has_subsection, name = rest.rpartition(".")
        head = f"{section} {_quoted(subsection)}" if has_subsection else section
        return f"[{head}]\n\t{name} = {_quoted(self.value)}\n"


def parse(config: bytes) -> list[Setting]:
    """Parses one file, without those that it includes."""
    listed = git(os.devnull, "config", "--file=-", "--no-includes", "--list", "-z", given=config)
    return [*map(_setting, os.fsdecode(listed).split("\0")[:-1])]


def in_force(folder: str) -> list[tuple[str, Setting]]:
    """Lists all that holds for a repository, the user's own settings too, each with its file."""
    fields = os.fsdecode(git(folder, "config", "--list", "--show-origin", "-z")).split("\0")
    pairs = zip(fields[::2], fields[1::2], strict=False)
    return [(at[5:], _setting(text)) for at, text in pairs if at.startswith("file:")]


def files_that_run(settings: list[tuple[str, Setting]], checkout: str) -> Iterator[str]:
    """Yields the config files and the folders of hooks that the settings name."""
    for origin, (key, value) in settings:
        yield origin
        named = os.path.expanduser(value)
        if _NAMES_A_FILE.fullmatch(key):
            yield os.path.join(os.path.dirname(origin), named)
        elif key in ("core.hookspath", "core.fsmonitor") and value not in ("", "true", "false"):
            # The hooks in husky's "_" run the scripts beside that folder.
            yield os.path.join(checkout, named).removesuffix("/_")


def _setting(text: str) -> Setting:
    key, has_value, value = text.partition("\n")
    return Setting(key, value if has_value else "true")


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

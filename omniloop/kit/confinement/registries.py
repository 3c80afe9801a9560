"""Asks this machine's package managers which hosts they use, which may be a company's mirror."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress

from omniloop.kit.environment import child_environment
from omniloop.kit.probe import probe
from omniloop.permissions import Host

# pip's own index keeps its files on a second host, which no command of pip's prints.
_PIP_DEFAULTS = (
    "from pip._internal.models.index import PyPI as index;"
    "print(index.simple_url, 'https://' + index.file_storage_domain)"
)
_PYTHONS = (sys.executable, os.path.realpath(sys.executable), "python3")
_QUESTIONS: dict[str, list[list[tuple[str, ...]]]] = {
    "pypi": [
        [(python, "-I", "-c", _PIP_DEFAULTS) for python in _PYTHONS],
        [(python, "-I", "-m", "pip", "config", "list") for python in _PYTHONS],
    ],
    "npm": [[("npm", "config", "list", "--long")]],
    "go": [[("go", "env", "GOPROXY", "GOSUMDB")]],
    "rubygems": [[("gem", "sources")]],
}
"""For each set, this has questions. Each is put to the first of its commands that can answer."""

_VARIABLES = {
    "pypi": ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL")
}
_ABOUT_A_REGISTRY = {"npm": r"(@\S+:)?registry = ", "pypi": r"\S*(index-url|find-links)=|http"}
_URL = re.compile(r"(https?)://(?:[^/\s]*@)?([^/\s'\",|\\]+)|^([\w-]+(?:\.[\w-]+)+)$")


def hosts_of(name: str) -> set[Host]:
    """Returns the hosts of one of `REGISTRY_SETS`. It blocks, and reads nothing of a workspace."""
    lines = [line for commands in _QUESTIONS[name] for line in _answer(commands).splitlines()]
    lines = [line for line in lines if re.match(_ABOUT_A_REGISTRY.get(name, ""), line)]
    lines += [os.environ.get(variable, "") for variable in _VARIABLES.get(name, ())]
    return {host for line in lines for host in _hosts_in(line)}


def _answer(commands: list[tuple[str, ...]]) -> str:
    env = child_environment()
    env["PATH"] = os.pathsep.join(filter(os.path.isabs, os.get_exec_path(env)))
    for command in commands:
        with suppress(OSError, subprocess.TimeoutExpired):
            if (ran := probe(command, env, cwd="/")).returncode == 0:
                return ran.stdout
    return ""


def _hosts_in(line: str) -> Iterator[Host]:
    for scheme, authority, bare in _URL.findall(line):
        with suppress(ValueError):
            host = Host.read(authority or bare)
            yield host if host.port else Host(host.name, 80 if scheme == "http" else 443)

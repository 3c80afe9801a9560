"""Reads hosts, networks and rules as people type them. Each reader raises `ValueError`."""

import os
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from typing import Literal, NamedTuple, Self

from omniloop import v1

REGISTRY_SETS = ("pypi", "npm", "go", "rubygems")
"""Each stands for the hosts that its package manager uses on the engine's machine."""

ALL_REGISTRIES = "registries"
"""This stands for all of `REGISTRY_SETS`."""

NETWORK_WORDS = {
    "default": v1.NETWORK_MODE_UNSPECIFIED,
    "none": v1.NETWORK_MODE_NONE,
    "all": v1.NETWORK_MODE_ALL,
}

_HOST = re.compile(r"(?:\[(?P<address>.+)\]|(?P<name>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
_NAME = re.compile(r"(?=.{1,253}$)(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_SCHEME_AND_PATH = re.compile(r"^[a-z][a-z0-9+]*://([^/]*).*")
_LOCALHOST = ("127.0.0.1", "::1", "0.0.0.0", "::")


class Host(NamedTuple):
    """A host, or with a name that begins with "*.", all hosts under a domain."""

    name: str
    port: int = 0
    """0 stands for any port."""

    @classmethod
    def read(cls, text: str) -> Self:
        """Reads "NAME", "NAME:PORT" or a URL. Each host has only one spelling afterwards."""
        typed = _SCHEME_AND_PATH.sub(r"\1", text.strip().lower())
        match = _HOST.fullmatch(typed)
        name = (match["address"] or match["name"] if match else typed).removesuffix(".")
        port = int(match["port"] or 0) if match else 0
        with suppress(ValueError):
            address = ip_address(name)
            name = str((isinstance(address, IPv6Address) and address.ipv4_mapped) or address)
            if port <= 65535 and "%" not in name:
                return cls("localhost" if name in _LOCALHOST else name, port)
        with suppress(UnicodeError):
            if port <= 65535 and _NAME.fullmatch(name := name.encode("idna").decode()):
                return cls(name, port)
        raise ValueError(f"{text[:100]!r} is not a host, such as example.com or *.example.com:443")

    def covers(self, other: "Host") -> bool:
        """Tells whether all that `other` stands for is among what this stands for."""
        is_under = self.name.startswith("*.") and other.name.endswith(self.name[1:])
        return (is_under or self.name == other.name) and self.port in (0, other.port)

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name


class Rule(NamedTuple):
    """One entry of `Permissions.allow` or `Permissions.deny`."""

    kind: Literal["command", "folder", "host"]
    value: str

    @classmethod
    def read(cls, text: str) -> Self:
        """Reads "command:PREFIX", "folder:PATH" or "host:NAME"."""
        kind, _, value = (part.strip() for part in text.partition(":"))
        match kind.lower():
            case _ if not value or "\0" in value:
                pass
            case "command":
                return cls("command", shlex.join(_command_words(value)))
            case "folder" if value.startswith("/"):
                return cls("folder", os.path.normpath("/" + value.lstrip("/")))
            case "folder":
                raise ValueError(f"the rule {text[:100]!r} needs an absolute path")
            case "host":
                return cls("host", str(Host.read(value)))
        raise ValueError(
            f"the rule {text[:100]!r} must be command:PREFIX, folder:PATH or host:NAME"
        )

    def __str__(self) -> str:
        return f"{self.kind}:{self.value}"


def _command_words(prefix: str) -> list[str]:
    lexer = shlex.shlex(prefix, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError:
        raise ValueError(f"the command {prefix[:100]!r} has a quote that is not closed") from None
    if words != shlex.split(prefix) or any(re.fullmatch(r"[*;&|<>()]*", word) for word in words):
        raise ValueError(
            f"a rule takes only the first words of one command, such as 'git push', and covers "
            f"whatever follows them; {prefix[:100]!r} has more"
        )
    return words


def tidy_rules(rules: Iterable[str]) -> list[str]:
    """Returns each rule once, in its one spelling."""
    return list(dict.fromkeys(str(Rule.read(rule)) for rule in rules))


def with_absolute_folder(rule: str, start: str = ".") -> str:
    """Completes the path of a folder's rule, which may begin with "~" or be relative to `start`."""
    kind, _, path = (part.strip() for part in rule.partition(":"))
    if kind.lower() != "folder" or not path:
        return rule
    return f"folder:{os.path.abspath(os.path.join(start, os.path.expanduser(path)))}"  # noqa: PTH100, PTH111, PTH118


def read_network(given: str | Iterable[str]) -> v1.Network:
    """Reads one of `NETWORK_WORDS`, or hosts. A string may have several, with commas between."""
    entries = [given] if isinstance(given, str) else given
    words = [word.lower() for entry in entries for word in entry.replace(",", " ").split()]
    if not NETWORK_WORDS.keys() & words:
        hosts = dict.fromkeys(str(Host.read(word)) for word in words)
        return v1.Network(mode=v1.NETWORK_MODE_LISTED, hosts=hosts)
    if len(words) > 1:
        raise ValueError("the network is either none, all or default, or else a list of hosts")
    return v1.Network(mode=NETWORK_WORDS[words[0]])


def network_words(network: v1.Network) -> list[str]:
    """Returns what `read_network` would read as this network."""
    is_listed = network.mode == v1.NETWORK_MODE_LISTED
    return list(network.hosts) if is_listed else [describe_network(network)]


def describe_network(network: v1.Network) -> str:
    """Returns the network in words for a person."""
    if network.mode == v1.NETWORK_MODE_LISTED:
        return ", ".join(network.hosts) or "no listed host"
    return next(word for word, mode in NETWORK_WORDS.items() if mode == network.mode)

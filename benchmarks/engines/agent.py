"""Defines the interface that every contender has, and times one answer through it."""

import os
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass

from benchmarks.measure import require
from benchmarks.model import asking_for, words

KEY = "sk-scripted-key"


@dataclass(frozen=True)
class Timing:
    """Holds the seconds from the start to the first text, and to the end of the turn."""

    first_token: float
    whole: float


class Agent(ABC):
    """An agent holds one conversation at a time, with one engine, in one workspace."""

    name: str
    is_peer = False
    """A peer is another project's server. If it loses text, the table says so and we go on."""

    @abstractmethod
    def open(self):
        """Starts a new conversation, and whatever process it needs."""

    @abstractmethod
    def ask(self, prompt):
        """Yields the answer's text as it comes, and returns when the turn is over."""

    @abstractmethod
    def close(self):
        """Ends what `open` started, if anything."""

    def timed(self, count, *, opening=False):
        """Asks for `count` words. With `opening`, the time starts before `open`."""
        pieces, first_token = [], None
        start = time.perf_counter()
        if opening:
            self.open()
        for piece in self.ask(asking_for(count)):
            first_token = first_token or time.perf_counter()
            pieces.append(piece)
        end = time.perf_counter()
        text, expected = "".join(pieces), "".join(words(count))
        require(
            text == expected,
            f"{self.name} gave {len(text)} characters for {len(expected)}: {text[:80]!r}",
        )
        return Timing(first_token - start, end - start)


def scratch_environment(home):
    """Returns an environment with none of this machine's logins, settings or keys."""
    return {
        "HOME": str(home),
        "PATH": os.environ["PATH"],
        "LANG": "C.UTF-8",
        "AWS_EC2_METADATA_DISABLED": "true",
    }

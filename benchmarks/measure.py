"""A measure is given a `Bench`, and gives back `Result`s.

A measure is a module in `benchmarks.engines` or `benchmarks.router` with a generator `run(bench)`
of `Result`s. It raises `Unsound` rather than report a time for work that went wrong.
"""

import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.model import ModelProcess
from omniloop.testing import LocalSystem

BASELINE = "bare forwarder"
REFERENCE_MS = 4.5
"""The targets are stated for a machine on which the baseline's round trip takes this long."""

_TIME_UNITS = ("ms", "s")
_SETTLE_STEP_SECONDS = 0.4  # Long enough for a spare session to have begun opening.
_SETTLE_STEPS = 20
_IDLE_SHARE = 0.1


class Unsound(Exception):  # noqa: N818
    """The work that was timed did not come out right."""


def require(condition, problem):
    if not condition:
        raise Unsound(problem)


@dataclass(frozen=True)
class Result:
    """One row of the table. With neither bound it is only reported.

    A time's or a rate's bound is scaled by `slowness`. The unit says which results those are.
    """

    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    subject: str = ""
    """Which of several things with this name was measured, such as an engine."""
    compared: dict[str, float] = field(default_factory=dict)
    """The figures that `value` comes from, by contender, in `compared_unit`."""
    compared_unit: str = ""
    note: str = ""
    enough: float | None = None
    """A figure from this same run that `at_least` never exceeds, however it is scaled."""
    slowness: float = 1
    """This run's baseline, as a multiple of `REFERENCE_MS`. The runner fills it in."""

    @property
    def bound(self):
        """The target on this machine, or None if there is no target."""
        if self.at_most is not None:
            return self.at_most * self.slowness if self.unit in _TIME_UNITS else self.at_most
        if self.at_least is None:
            return None
        scaled = self.at_least / self.slowness if self.unit.endswith("/s") else self.at_least
        return scaled if self.enough is None else min(scaled, self.enough)

    @property
    def met(self):
        """Whether the value is within `bound`, or None if there is no target."""
        if self.bound is None:
            return None
        return self.value >= self.bound if self.at_most is None else self.value <= self.bound


@dataclass(frozen=True)
class Bench:
    """The place and the options that one measure runs with."""

    folder: Path
    """Scratch space on the disk that is being measured. It is removed after each measure."""
    model: ModelProcess
    engines: tuple[str, ...]
    """The real engines that were asked for."""
    quick: bool

    def size(self, full, quick):
        """Chooses a real run's count, or a tiny one that only shows that the measure works."""
        return quick if self.quick else full

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def system(self, engines, config="", env=None):
        """Makes a `LocalSystem` with spare sessions on, as in real use, for a `with` block."""
        env = {"OMNILOOP_NO_SPARES": "", **(env or {})}
        return LocalSystem(self.new_folder(), self.model, engines, config, env)

    def settle(self):
        """Waits until all that we started is idle, so that earlier work slows no measure."""
        before = _cpu_seconds()
        for _ in range(self.size(_SETTLE_STEPS, 0)):
            time.sleep(_SETTLE_STEP_SECONDS)
            before, earlier = _cpu_seconds(), before
            if abs(before - earlier) <= _IDLE_SHARE * _SETTLE_STEP_SECONDS:
                return


def alternating(contenders, rounds):
    """Yields each contender once a round, with a different one going first each time."""
    contenders = list(contenders)
    for number in range(rounds):
        first = number % len(contenders)
        yield from contenders[first:] + contenders[:first]


def resident_mb(pid):
    return psutil.Process(pid).memory_info().rss / 1e6


def _cpu_seconds():
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            times = process.cpu_times()
            total += times.user + times.system
    return total

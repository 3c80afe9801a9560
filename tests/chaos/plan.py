"""Which faults strike, and at which moment of which turn. The seed decides all of it."""

import random
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice

from tests.systems import ENGINES


class Kind(StrEnum):
    ROUTER_KILL = "Router killed"
    ROUTER_RESTART = "Router restarted"
    NATIVE_KILL = "Native process killed"
    SERVICE_KILL = "Engine service killed"
    JOINT_KILL = "Several killed together"
    DRAIN = "Engine drained, then started"
    DRAIN_KILL = "Engine killed as it drains"
    REPLACEMENT = "Engine replaced"
    DISCONNECT = "Host disconnected"
    CANCEL = "Turn cancelled"


_IN_FIFTY = {
    Kind.ROUTER_KILL: 7,
    Kind.ROUTER_RESTART: 1,
    Kind.NATIVE_KILL: 9,
    Kind.SERVICE_KILL: 4,
    Kind.JOINT_KILL: 3,
    Kind.DRAIN: 1,
    Kind.DRAIN_KILL: 1,
    Kind.REPLACEMENT: 3,
    Kind.DISCONNECT: 9,
    Kind.CANCEL: 12,
}
MOMENTS = ("hand-over", "start", "text", "tool", "approval", "end")
_LONGEST_DELAY_SECONDS = {"start": 0.6, "tool": 0.5}
_LETHAL_KINDS = (Kind.NATIVE_KILL, Kind.SERVICE_KILL, Kind.JOINT_KILL, Kind.DRAIN_KILL, Kind.CANCEL)
_SERVICE_KINDS = (Kind.SERVICE_KILL, Kind.DRAIN, Kind.DRAIN_KILL, Kind.REPLACEMENT)


@dataclass(frozen=True)
class Fault:
    kind: Kind
    engine: str
    confined: bool
    """Which of the engine's two hosts sends the turn: the one with a sandbox, or the other."""
    plan: str
    moment: str
    delay: float
    """How long after the moment it strikes."""
    in_new_session: bool
    queued_behind: bool
    """A second prompt waits behind the turn."""
    services: tuple[str, ...]
    """The engines whose service it stops."""
    stops_router: bool

    @property
    def kills_native(self):
        return self.kind in (Kind.NATIVE_KILL, Kind.JOINT_KILL) and not self.services


def draw_faults(count, seed):
    """A short run has each kind, each engine and each moment too."""
    chance = random.Random(seed)
    deck = [kind for kind, copies in _IN_FIFTY.items() for _ in range(copies)]
    kinds = _dealt(chance, list(Kind), deck)
    cards = zip(kinds, _dealt(chance, ENGINES), _dealt(chance, MOMENTS), strict=True)
    return [_fault(chance, *card) for card in islice(cards, count)]


def _dealt(chance, first_deck, later_deck=None):
    deck = first_deck
    while True:
        yield from chance.sample(deck, len(deck))
        deck = later_deck or deck


def _fault(chance, kind, engine, moment):
    services = (engine,) if kind in _SERVICE_KINDS else ()
    stops_router = kind in (Kind.ROUTER_KILL, Kind.ROUTER_RESTART)
    if kind is Kind.JOINT_KILL:
        # Without a service, it is the native process that dies with the router.
        other = chance.choice([name for name in ENGINES if name != engine])
        services, stops_router = chance.choice(
            [((), True), ((engine,), True), ((engine, other), True), ((engine, other), False)]
        )
    plan = moment if moment in ("tool", "approval") else chance.choice(["text"] * 3 + ["tool"])
    if moment == "tool" and kind in _LETHAL_KINDS:
        plan = "endless"  # A command that ended by itself would hide that nothing had killed it.
    return Fault(
        kind=kind,
        engine=engine,
        confined=plan == "approval" or chance.random() < 0.4,
        plan=plan,
        moment=moment,
        # Cubed, since the narrowest windows are right behind a moment.
        delay=chance.random() ** 3 * _LONGEST_DELAY_SECONDS.get(moment, 0.1),
        in_new_session=chance.random() < 0.1,
        queued_behind=chance.random() < 0.3,
        services=services,
        stops_router=stops_router,
    )

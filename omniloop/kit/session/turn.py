"""What the kit knows of a turn that it has taken."""

import asyncio
from dataclasses import dataclass, field

from omniloop.kit.session.results import ResultCheck
from omniloop.service.tasks import first_of


@dataclass
class Turn:
    """From when it is handed over, or the engine begins it, until its end."""

    id: str
    prompted: bool
    """The router handed it over, as opposed to the engine starting it."""
    begun: bool = False
    sent: bool = False
    """The engine has been given the prompt."""
    delivery: asyncio.Task[None] | None = None
    """Gives the engine the prompt, or the latest correction."""
    delivered: asyncio.Event = field(default_factory=asyncio.Event)
    """The engine can take an interrupt or a steer."""
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    steers: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    result_check: ResultCheck | None = None

    @property
    def is_over(self) -> bool:
        """Whether it has ended, or is being stopped."""
        return self.stop.is_set() or self.ended.is_set()

    async def until_delivered(self, *or_else: asyncio.Event) -> None:
        """Waits until the engine can take an interrupt or a steer, or the turn has ended."""
        events = (self.delivered, self.ended, *or_else)
        while not any(event.is_set() for event in events):  # A correction clears `delivered`.
            await first_of(*events)

"""What Pi's tests add to the shared harness."""

from contextlib import asynccontextmanager

from engine_pi.engine import PiEngine
from omniloop.vocabulary import Api
from tests.driver_harness import driving


@asynccontextmanager
async def driving_pi(folder):
    async with driving(PiEngine, folder, Api.OPENAI_COMPLETIONS) as harness:
        harness.agent_dir = harness.home / ".pi" / "agent"
        yield harness


def tap(session, before=lambda event: None):
    """Pi's messages from now on. `before` sees each one ahead of the driver."""
    rpc, events = session.conversation._rpc, []
    deliver = rpc._on_message

    def tapped(event):
        events.append(event)
        before(event)
        deliver(event)

    rpc._on_message = tapped
    return events

"""An engine service in the test's own event loop, with the test in the router's place."""

import asyncio
from contextlib import asynccontextmanager

from omniloop import v1
from omniloop.config import EngineConfig
from omniloop.content.ids import new_id
from omniloop.kit.serving.pool import Pool
from omniloop.kit.serving.runtime import Runtime
from omniloop.kit.serving.servicer import Servicer
from omniloop.vocabulary import PROTOCOL_VERSION
from tests.fake_engine import FakeEngine
from tests.support import of_kind

PATIENCE = 20


async def until(condition):
    """Waits for something that shows in no outbox entry, and returns the condition's value."""
    async with asyncio.timeout(PATIENCE):
        while not (value := condition()):
            await asyncio.sleep(0.002)
    return value


class Service:
    """Reads and acknowledges the whole outbox. `calls` has the service's other methods."""

    def __init__(self, folder, make_engine, config):
        self.workspace = folder.resolve() / "workspace"
        self.workspace.mkdir(exist_ok=True)
        self.records = folder / "home" / "sessions"
        self.runtime = Runtime(make_engine, folder / "home", config)
        self.pool = Pool(self.runtime)
        self.calls = Servicer(self.runtime, self.pool)
        self.entries = []
        self._orders = asyncio.Queue()

    def setup(self, session_id, **fields):
        permissions = {"approvals": v1.APPROVAL_POLICY_ASK}
        usual = {"session_id": session_id, "cwd": str(self.workspace), "permissions": permissions}
        return v1.SessionSetup(**usual | fields)

    def order(self, **kind):
        self._orders.put_nowait(v1.AttachRequest(**kind))

    def start(self, session_id, text, turn_id=None, setup=None, **fields):
        """Hands a turn over, and returns its id."""
        turn_id, session = turn_id or new_id(), setup or self.setup(session_id)
        order = v1.StartTurn(session=session, turn_id=turn_id, content=[{"text": text}], **fields)
        self.order(start_turn=order)
        return turn_id

    def cancel(self, session_id, turn_id):
        self.order(cancel_turn=v1.CancelTurn(session_id=session_id, turn_id=turn_id))

    def events(self, turn_id):
        return [entry.event for entry in self.entries if entry.event.turn_id == turn_id]

    async def first(self, turn_id, kind):
        """Waits for a turn's first event of this kind, and returns its payload."""
        return (await until(lambda: of_kind(self.events(turn_id), kind)))[0]

    async def run(self, session_id, text, **options):
        """Runs a turn to its end, and returns its events."""
        turn_id = self.start(session_id, text, **options)
        await self.first(turn_id, "turn_ended")
        return self.events(turn_id)

    async def delete(self, session_id):
        self.order(delete_session=session_id)
        await until(lambda: v1.OutboxEntry(session_deleted=session_id) in self.entries)

    async def attach(self):
        async def orders():
            hello = v1.Hello(protocol_version=PROTOCOL_VERSION, epoch=self.runtime.epoch)
            yield v1.AttachRequest(hello=hello)
            while True:
                yield await self._orders.get()

        async for batch in self.calls.Attach(orders(), None):
            self.entries += batch.entries
            self.order(acknowledge=batch.cursor)


@asynccontextmanager
async def serving(folder, make_engine=FakeEngine, **config):
    """A `Service` on the home under `folder`. It has no spares unless the config asks for them."""
    service = Service(folder, make_engine, EngineConfig(**{"spare_sessions": 0} | config))
    stop = asyncio.Event()
    attached = asyncio.create_task(service.attach())
    running = asyncio.create_task(service.pool.run(stop))
    try:
        await until(lambda: service.runtime.outbox.readers)
        yield service
    finally:
        stop.set()
        await running
        await service.pool.drain(hurry=stop)
        attached.cancel()
        await asyncio.wait([attached])

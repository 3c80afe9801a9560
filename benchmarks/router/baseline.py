"""The baseline that the tables call "bare forwarder": the least that a durable router can do.

It reads a batch of events, commits its bytes and passes it on.
`python baseline.py ENGINE_ADDRESS DATABASE` prints its address, and serves one `Prompt` at a time.
"""

import asyncio
import sqlite3
import sys

import grpc

from omniloop import v1
from omniloop.content.ids import new_id
from omniloop.v1.engine_pb2_grpc import EngineServiceStub
from omniloop.v1.router_pb2_grpc import RouterServiceServicer, add_RouterServiceServicer_to_server


class BareRouter(RouterServiceServicer):
    def __init__(self, engine, database):
        self._engine, self._database, self._seq = engine, database, 0

    async def Prompt(self, request, context):
        order = v1.StartTurn(
            session={"session_id": request.session_id}, turn_id=new_id(), content=request.content
        )
        await self._engine.write(v1.AttachRequest(start_turn=order))
        while True:
            batch = await self._engine.read()
            response = v1.PromptResponse(events=[entry.event for entry in batch.entries])
            for event in response.events:
                self._seq = event.seq = self._seq + 1
            with self._database:
                row = (self._seq, response.SerializeToString())
                self._database.execute("INSERT INTO events VALUES (?, ?)", row)
            await self._engine.write(v1.AttachRequest(acknowledge=batch.cursor))
            yield response
            if response.events[-1].HasField("turn_ended"):
                return


async def serve(engine_address, path):
    database = sqlite3.connect(path)
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
        "CREATE TABLE events (seq INTEGER PRIMARY KEY, data BLOB)"
    )
    engine = EngineServiceStub(grpc.aio.insecure_channel(engine_address)).Attach()
    await engine.write(v1.AttachRequest(hello={}))
    await engine.read()
    server = grpc.aio.server()
    add_RouterServiceServicer_to_server(BareRouter(engine, database), server)
    print(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}", flush=True)
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))

import asyncio
from contextlib import suppress

import grpc
import pytest
from structlog.testing import capture_logs

from omniloop.service.guard import Guard


@pytest.mark.parametrize("kind", ["unary_unary", "unary_stream"])
async def test_a_call_that_outlives_its_server_is_no_fault(kind):
    began, stopped, raised = asyncio.Event(), asyncio.Event(), asyncio.Queue()

    async def unary_unary(request, context):
        began.set()
        while not stopped.is_set():
            with suppress(asyncio.CancelledError):
                await stopped.wait()
        try:
            await context.send_initial_metadata(())
        except Exception as error:
            raised.put_nowait(error)
            raise

    async def unary_stream(request, context):
        yield await unary_unary(request, context)

    handle = {"unary_unary": unary_unary, "unary_stream": unary_stream}[kind]
    handler = getattr(grpc, f"{kind}_rpc_method_handler")(handle)
    server = grpc.aio.server(interceptors=[Guard("token", "")])
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("s", {"m": handler})])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    async with grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel:
        call = getattr(channel, kind)("/s/m")(b"", metadata=[("authorization", "Bearer token")])
        await began.wait()
        with capture_logs() as logged:
            await server.stop(grace=None)
            stopped.set()
            error = await raised.get()
        call.cancel()

    assert isinstance(error, grpc.aio.BaseError)
    assert "error" not in [line["log_level"] for line in logged]

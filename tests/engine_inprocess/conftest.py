import pytest_asyncio

from engine_inprocess.engine import DshEngine
from omniloop.vocabulary import Api, Sandbox
from tests.driver_harness import driving


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_dsh(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dsh")
    async with driving(
        DshEngine, folder, Api.OPENAI_COMPLETIONS, sandbox=Sandbox.WORKSPACE_WRITE
    ) as harness:
        yield harness


@pytest_asyncio.fixture(loop_scope="module")
async def dsh(shared_dsh, tmp_path):
    """One process serves a module. Phrases start with "@", as dsh adds user text of its own."""
    shared_dsh.new_workspace(tmp_path)
    yield shared_dsh
    await shared_dsh.kill_sessions()

"""Calls that are repeated, or that cross a deletion, leave things as one clean call would."""

import asyncio

from omniloop import v1
from omniloop.capabilities import Capability
from omniloop.kit.serving.servicer import Servicer
from omniloop.service.status import Reason
from tests.fake_engine import FakeEngine
from tests.router.in_process import read_up_to, until
from tests.support import refused


async def test_a_repeated_response_succeeds_even_after_its_turn_and_its_engine_have_ended(rig):
    session = await rig.new_session(approvals="ask")
    turn = await rig.client.prompt(session, "ask")
    asked = await read_up_to(turn, "interaction_requested")
    answer = {"interaction_id": asked.id, "response": {"decision": {"allow": True}}}
    request = v1.RespondRequest(session_id=session, request_id="mine", **answer)
    await rig.client.stub.Respond(request)
    await turn.result()
    await rig.stop("fake")

    await rig.client.stub.Respond(request)

    with refused(Reason.INTERACTION_NOT_OPEN):
        await rig.client.stub.Respond(v1.RespondRequest(session_id=session, **answer))


async def test_listing_commands_as_the_session_is_deleted_leaves_no_native_state(rig, monkeypatch):
    class WithCommands(FakeEngine):
        id = "commands"
        capabilities = (Capability.COMMANDS,)

    arrived, go = asyncio.Event(), asyncio.Event()
    sessions = rig.home / "engines/commands/sessions"

    async def inspect_late(_servicer, request, _context):
        """As in 0.1.0, the engine opens the session although it has just deleted it."""
        arrived.set()
        await go.wait()
        (sessions / request.session.session_id).mkdir(parents=True)
        return v1.InspectSessionResponse()

    monkeypatch.setattr(Servicer, "InspectSession", inspect_late)
    await rig.start_engine(WithCommands)
    session = await rig.new_session(engine="commands")
    home_id = rig.core.store.committed.sessions.home_of(session)
    listing = asyncio.create_task(rig.client.list_commands(session))
    await arrived.wait()
    await rig.client.delete_session(session)
    await until(lambda: not rig.core.store.committed.deletions.owed_by(home_id))

    go.set()

    with refused(Reason.SESSION_NOT_FOUND):
        await listing
    await until(lambda: not (sessions / session).exists())

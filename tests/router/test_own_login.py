"""A session that has run on a route goes to the engine's own login only if its host says so."""

import pytest

from omniloop.service.status import Reason
from router_service.policy import routes
from tests.router.in_process import MODEL, read_up_to
from tests.support import of_kind, refused

FAULTS = {
    "is empty": lambda rig: rig.key_file.write_text(""),
    "No such file": lambda rig: rig.key_file.unlink(),
    "does not speak bedrock": lambda rig: rig.configure(api="bedrock"),
}


async def route_of(rig, session_id):
    return of_kind((await rig.run(session_id, "say hi")).events, "route_selected")[0].route


@pytest.mark.parametrize("cause", FAULTS)
async def test_a_session_that_has_run_on_a_route_never_falls_back(rig, cause):
    session, unused = await rig.new_session(), await rig.new_session()
    assert await route_of(rig, session) == "work"
    copies = [await rig.client.fork_session(session), await rig.client.hand_off_session(session)]
    await rig.stop("router")
    await rig.start_router()

    FAULTS[cause](rig)

    for session_id in (session, *(copy.id for copy in copies)):
        with refused(Reason.ROUTE_UNAVAILABLE, cause):
            await rig.client.prompt(session_id, "say secret")
    with refused(Reason.ROUTE_UNAVAILABLE, cause):
        await rig.client.hand_off_session(session)
    assert await route_of(rig, unused) == "native"


async def test_a_prompt_that_was_queued_before_the_key_went_fails_and_the_next_works(rig):
    session = await rig.new_session()
    running = await rig.client.prompt(session, "hang")
    queued = await rig.client.prompt(session, "say secret")
    await read_up_to(running, "route_selected")
    rig.key_file.write_text("")

    await rig.client.cancel(session, turn_id=running.id)

    failure = (await queued.result()).ended.failure
    assert (failure.code, "is empty" in failure.message) == ("ROUTE_UNAVAILABLE", True)
    rig.key_file.write_text("sk-another")
    assert (await rig.run(session, "history")).text == "hang|history"


async def test_the_host_can_still_choose_the_engines_own_login(rig):
    session = await rig.new_session()
    await rig.run(session, "say hi")
    rig.key_file.unlink()

    handed_off = await rig.client.hand_off_session(session, model="native")
    await rig.client.update_session(session, model="native/any")

    assert [await route_of(rig, each) for each in (session, handed_off.id)] == ["native"] * 2
    with refused(Reason.ROUTE_UNAVAILABLE):
        await rig.client.update_session(session, model=MODEL)


async def test_a_prompt_reads_its_key_once(rig, monkeypatch):
    session, reads = await rig.new_session(), []
    monkeypatch.setattr(routes, "read_key", reads.append)

    await rig.run(session, "say hi")

    assert len(reads) == 1

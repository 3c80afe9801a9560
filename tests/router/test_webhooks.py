"""A webhook gets a signed call, at least once, when a turn ends or waits."""

import asyncio
import base64
from datetime import timedelta

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from standardwebhooks import Webhook

from omniloop.config import parse_config
from omniloop.errors import OmniloopError
from router_service.jobs import webhooks
from router_service.store import webhook_calls
from tests.router.in_process import read_up_to, until

SECRET = "whsec_" + base64.b64encode(b"a made-up secret of 32 bytes ...").decode()


class Receiver:
    """Checks each call with the specification's own library."""

    def __init__(self):
        self.calls, self.status = [], 204

    async def take(self, request):
        if request.path == "/stuck":
            await asyncio.Future()
        message = Webhook(SECRET).verify(await request.read(), dict(request.headers))
        self.calls.append((request.headers["webhook-id"], message))
        return web.Response(status=self.status, headers={"Location": "/elsewhere"})


@pytest.fixture
async def receiver(rig, monkeypatch):
    monkeypatch.setattr(webhooks, "FIRST_PAUSE_SECONDS", 0.01)
    receiver, app = Receiver(), web.Application()
    app.router.add_post("/{path}", receiver.take)
    (rig.home / "secret").write_bytes(f"\ufeff{SECRET} \r\n".encode())
    async with Server(app) as server:
        receiver.table = lambda name: (
            f'[webhooks.{name}]\nurl = "{server.make_url(name)}"\nsecret_file = "secret"\n'
        )
        rig.configure(more=receiver.table("ci"))
        yield receiver


def owed(rig):
    return rig.query("SELECT webhook, failures FROM webhook_calls")


async def test_a_turn_that_waits_and_ends_makes_two_calls_with_no_words_of_it(rig, receiver):
    rig.configure(more=receiver.table("stuck") + receiver.table("ci"))
    session = await rig.new_session(approvals="ask", key="pr-7", labels={"team": "web"})
    turn = await rig.client.prompt(session, "subagent; ask; say private words")
    asked = await read_up_to(turn, "interaction_requested")
    await until(lambda: receiver.calls)
    await rig.client.respond(session, asked.id, allow=True)
    end = (await turn.result()).events[-1]
    await rig.client.fork_session(session)
    await until(lambda: len(receiver.calls) == 2 and owed(rig) == [("stuck", 0)] * 2)

    (_, waiting), (_, ended) = receiver.calls
    assert (waiting["type"], waiting["data"]["waitsFor"]) == ("turn.waiting", "approval")
    assert waiting["data"]["interactionId"] == asked.id
    assert ended == {
        "type": "turn.ended",
        "timestamp": end.time.ToJsonString(),
        "data": {
            "sessionId": session,
            "turnId": turn.id,
            "seq": str(end.seq),
            "engine": "fake",
            "key": "pr-7",
            "labels": {"team": "web"},
            "reason": "TURN_END_REASON_COMPLETED",
            "failureCode": "",
        },
    }


async def test_a_call_is_repeated_under_one_id_until_it_is_taken_even_by_a_new_router(
    rig, receiver
):
    receiver.status = 307
    await rig.run(await rig.new_session(), "fail AUTH")
    await until(lambda: len(receiver.calls) >= 2)
    await rig.stop("router")
    receiver.status = 200
    await rig.start_router()

    await until(lambda: not owed(rig))
    assert len(receiver.calls) >= 3
    assert len({call_id for call_id, _ in receiver.calls}) == 1
    assert receiver.calls[-1][1]["data"]["failureCode"] == "AUTH"


async def test_a_call_waits_for_its_secret_and_is_given_up_when_too_old(rig, receiver, monkeypatch):
    (rig.home / "secret").write_text("hunter2")
    rig.configure(more=receiver.table("ci") + 'events = ["Turn.Ended"]')
    session = await rig.new_session(approvals="ask")
    await read_up_to(await rig.client.prompt(session, "ask"), "interaction_requested")
    assert not owed(rig)
    await rig.client.cancel(session)
    await until(lambda: owed(rig) and owed(rig)[0][1])

    monkeypatch.setattr(webhook_calls, "PATIENCE", timedelta())
    await until(lambda: not owed(rig))
    assert receiver.calls == []


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('url = "https://example.com"', "secret_env or secret_file"),
        ('url = "example.com"\nsecret_env = "A"', "must start with http"),
        (f'url = "https://example.com"\nsecret_env = "{SECRET}"', "not the secret"),
        ('url = "https://example.com"\nsecret_env = "A"\nevents = ["x"]', "turn.ended and"),
    ],
)
def test_a_faulty_table_is_explained(table, words, tmp_path):
    with pytest.raises(OmniloopError, match=f"webhooks.ci: .*{words}"):
        parse_config(f"[webhooks.ci]\n{table}", tmp_path / "omniloop.toml")

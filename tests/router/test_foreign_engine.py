"""An engine that is not built on the kit may say anything. The logs stay sound."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from omniloop import grammar, v1
from omniloop.content.ids import new_id
from omniloop.limits import MAX_EVENT_BYTES, MIB
from omniloop.service.status import Reason
from omniloop.v1.engine_pb2_grpc import (
    EngineServiceServicer,
    EngineServiceStub,
    add_EngineServiceServicer_to_server,
)
from omniloop.vocabulary import PROTOCOL_VERSION
from tests.support import eventually, refused

STARTED = {"turn_started": {"origin": v1.TURN_ORIGIN_PROMPT}}
ENDED = {"turn_ended": {"reason": v1.TURN_END_REASON_COMPLETED}}
FIELD_FROM_THE_FUTURE = b"\xfa\x3f\x03new"


class Puppet(EngineServiceServicer):
    def __init__(self):
        self.identity = v1.DescribeResponse(
            protocol_version=PROTOCOL_VERSION, engine="puppet", home_id=new_id(), epoch=new_id()
        )
        self.orders, self.batches, self.cursor = [], queue.SimpleQueue(), 0

    def Describe(self, request, context):
        return self.identity

    def CheckSession(self, request, context):
        return v1.CheckSessionResponse(cwd=request.session.cwd)

    def Attach(self, orders, context):
        threading.Thread(target=self._note, args=(orders,), daemon=True).start()
        yield v1.AttachResponse()
        yield from iter(self.batches.get, None)

    def _note(self, orders):
        try:
            for order in orders:
                self.orders.append(order)
        except grpc.RpcError:
            pass

    def emit(self, *events):
        """Sends a batch, and waits until it is acknowledged."""
        self.cursor += len(events)
        entries = [v1.OutboxEntry(event=event) for event in events]
        self.batches.put(v1.AttachResponse(cursor=self.cursor, entries=entries))
        eventually(lambda: any(order.acknowledge == self.cursor for order in self.orders))


@pytest.fixture
def puppet(configure):
    puppet, server = Puppet(), grpc.server(ThreadPoolExecutor(4))
    add_EngineServiceServicer_to_server(puppet, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    puppet.enter = lambda: configure(more=f'[engines.puppet]\naddresses = ["127.0.0.1:{port}"]\n')
    yield puppet
    puppet.batches.put(None)
    server.stop(None).wait()


@pytest.fixture
def begin(client, puppet):
    """Prompts a new session. Gives the turn, and a maker of its events."""
    puppet.enter()

    def begin():
        turn = client.prompt(client.create_session(engine="puppet", cwd="/").id, "Hello")
        return turn, lambda fields: v1.Event(session_id=turn.session_id, turn_id=turn.id, **fields)

    return begin


@pytest.mark.parametrize(
    "bad",
    [
        {"chunk": {"message_id": "m", "text_delta": "with no block"}},
        {"message": {"id": "m", "role": v1.ROLE_TOOL, "tool_call_id": "never-made"}},
        {"notice": {"text": "x" * 3 * MIB}},
        {"turn_ended": {}},
        STARTED,
    ],
    ids=["stray delta", "stray result", "too large", "no reason", "second start"],
)
def test_a_bad_event_fails_only_its_turn(client, puppet, begin, bad):
    (spoilt, of_spoilt), (sound, of_sound) = begin(), begin()

    puppet.emit(of_spoilt(STARTED), of_sound(STARTED), of_spoilt(bad), of_sound(ENDED))
    puppet.emit(of_spoilt(ENDED))

    assert sound.result().completed
    assert spoilt.result().ended.failure.code == "ENGINE_ERROR"
    assert "breaks the rule" in spoilt.result().ended.failure.message
    assert spoilt.id in {order.cancel_turn.turn_id for order in puppet.orders}
    grammar.check_log(client.watch(spoilt.session_id))


def test_a_message_that_streams_past_the_limit_fails_only_its_turn(client, puppet, begin):
    turn, of_turn = begin()
    start = {"chunk": {"message_id": "m", "block_start": {"type": v1.BLOCK_TYPE_TEXT}}}
    delta = {"chunk": {"message_id": "m", "text_delta": "é" * (MIB // 2)}}

    puppet.emit(*map(of_turn, [STARTED, start, *[delta] * 5, {"turn_ended": {}}]))

    assert "breaks the rule" in turn.result().ended.failure.message
    assert max(event.ByteSize() for event in turn.result().events) < MAX_EVENT_BYTES


def test_absurd_usage_holds_nothing_up(puppet, begin):
    turn, of_turn = begin()
    reply = {"role": v1.ROLE_ASSISTANT, "usage": {"input_tokens": 2**64 - 1}}
    replies = [{"message": {"id": name, **reply}} for name in "ab"]

    puppet.emit(*map(of_turn, [STARTED, *replies, ENDED]))

    assert turn.result().completed


def test_events_for_other_homes_and_deleted_sessions_are_dropped(client, puppet, begin, session):
    deleted, of_deleted = begin()
    client.delete_session(deleted.session_id)

    puppet.emit(of_deleted(STARTED), v1.Event(session_id=session, notice={"text": "Not yours."}))

    assert list(client.watch(session)) == []


def test_fields_from_a_newer_engine_are_kept(puppet, begin):
    turn, of_turn = begin()
    newer = of_turn({})
    newer.MergeFromString(FIELD_FROM_THE_FUTURE)

    puppet.emit(of_turn(STARTED), newer, of_turn(ENDED))

    assert turn.result().events[1].SerializeToString().endswith(FIELD_FROM_THE_FUTURE)


def test_a_newer_engine_may_add_to_blocks_and_to_endings(puppet, begin):
    turn, of_turn = begin()
    known, unknown = v1.ContentBlock(text=""), v1.ContentBlock()
    for block in (known, unknown):
        block.MergeFromString(FIELD_FROM_THE_FUTURE)
    chunks = [
        {"index": 0, "block_start": {"type": v1.BLOCK_TYPE_TEXT}},
        {"index": 0, "block_end": known},
        {"index": 1, "block_start": {"type": 99}},
        {"index": 1, "block_end": unknown},
    ]
    message = {"id": "m", "role": v1.ROLE_ASSISTANT, "content": [known, unknown]}
    ended = v1.TurnEnded(reason=99, failure={"code": "NEW"})
    streamed = [{"chunk": {"message_id": "m", **chunk}} for chunk in chunks]

    puppet.emit(*map(of_turn, [STARTED, *streamed, {"message": message}, {"turn_ended": ended}]))

    assert turn.result().ended == ended
    assert turn.result().messages == [v1.Message(**message)]


def test_each_side_refuses_another_protocol_version_by_name(system, client, puppet):
    puppet.identity.protocol_version = PROTOCOL_VERSION + 1
    puppet.enter()
    with refused(Reason.ENGINE_UNAVAILABLE, f"speaks {PROTOCOL_VERSION + 1}. Upgrade the router."):
        client.create_session(engine="puppet", cwd="/")

    (fake,) = next(engine for engine in client.list_engines() if engine.id == "fake").instances
    hello = v1.Hello(protocol_version=PROTOCOL_VERSION + 1, epoch=fake.epoch)
    token = (system.home / "engine-token").read_text().strip()
    with grpc.insecure_channel(fake.address) as channel:
        call = EngineServiceStub(channel).Attach(
            iter([v1.AttachRequest(hello=hello)]), metadata=[("authorization", f"Bearer {token}")]
        )
        with refused(Reason.PROTOCOL_MISMATCH, "Upgrade the engine."):
            next(call)

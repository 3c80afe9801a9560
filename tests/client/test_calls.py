import asyncio
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from omniloop import CallError, Client, OmniloopError, TurnFailedError, grammar
from omniloop.client.api import Api
from omniloop.limits import MAX_ATTACHMENT_BYTES
from omniloop.testing import Fail, Gate, Reply, Shell, Text, Tokens
from omniloop.v1 import router_pb2
from tests.driver_harness import PNG

MANUAL = (Path(__file__).parents[2] / "docs" / "client.md").read_text()
OWN = {"address", "close", "set_tools"}


def test_every_rpc_has_a_method_and_the_manual_names_it():
    rpcs = router_pb2.DESCRIPTOR.services_by_name["RouterService"].methods
    names = {re.sub(r"(?<=.)([A-Z])", r"_\1", rpc.name).lower() for rpc in rpcs}
    assert names == {name for name in vars(Api) if name[0] != "_"} - OWN
    assert [name for name in names if f"`{name}(" not in MANUAL] == []


def test_the_manuals_examples_run(own_system, model, tmp_path):
    model.on("What does this repository do?", Text(["Not ", "much."]))
    model.on("Review the last commit", "Looks good.")
    model.on("Tidy the imports", Shell("touch untidy", escalate=True), "I was not allowed to.")
    printed = [
        subprocess.check_output([sys.executable, "-c", code], env=own_system.env, cwd=tmp_path)
        for code in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    ]
    assert printed == [b"Not much.", b"Looks good.\n", b"I was not allowed to.\n"]
    assert not (tmp_path / "untidy").exists()


def test_the_ways_to_read_a_turn_share_one_position(client, model, session):
    gate = Gate()
    model.on("in stages", Reply("One, ", gate, "two.", Shell("true")), "Three.")
    turn = client.prompt(session, "in stages")
    assert next(e.chunk.text_delta for e in turn if e.chunk.text_delta) == "One, "
    turn.close()
    gate.open()
    assert "".join(turn.text()) == "two.\n\nThree."
    assert list(turn) == []
    result = turn.result()
    grammar.check_log(result.events)
    assert result.events == list(client.watch(session))
    assert result.messages == list(client.list_messages(session, page_size=1))
    assert (result.text, result.completed) == ("Three.", True)


async def test_the_async_client_does_the_same(system, model, tmp_path):
    model.on("be async", Reply(Text(["A", "wait"]), usage=Tokens(input=7, output=2)))
    async with system.async_client() as client:
        session = await client.create_session(
            engine="codex", cwd=tmp_path, model=system.model_for("codex")
        )
        turn = await client.prompt(session.id, "be async", images=PNG)
        assert "".join([text async for text in turn.text()]) == "Await"
        result = await turn.result()
        assert result.usage.input_tokens == 7
        assert [event async for event in client.watch(session.id)] == result.events
        assert await client.get_attachment(result.messages[0].content[1].image.id) == PNG
        await client.delete_session(session.id)
        with pytest.raises(CallError, match=session.id):
            await client.get_session(session.id)


def test_a_failed_turn_raises_only_where_its_text_is_wanted(client, model, session):
    model.on("go wrong", Fail(401, "Key\nrevoked"))
    turn = client.prompt(session, "go wrong")
    with pytest.raises(TurnFailedError, match=r"^The turn failed \(AUTH\): .*Key revoked") as error:
        list(turn.text())
    assert error.value.result == turn.result()
    assert not turn.result().completed


def test_a_request_id_makes_one_turn(client, model, session):
    script = model.on("only once", "Once.")
    with ThreadPoolExecutor() as threads:
        turns = threads.map(
            lambda _: client.prompt(session, "only once", request_id=session), range(4)
        )
        assert {(turn.id, turn.result().text) for turn in turns} == {
            (next(client.watch(session)).turn_id, "Once.")
        }
    assert len(script.requests) == 1


def test_an_image_is_bytes_a_path_or_an_attachment(client, model, session, tmp_path):
    path = tmp_path / "dot.png"
    path.write_bytes(PNG)
    stored = client.put_attachment(path)
    for images, count in (([PNG, path, str(path), stored], 4), (str(path), 1)):
        prompt = client.prompt(session, images=images).result().messages[0]
        assert [block.image for block in prompt.content] == [stored] * count


def test_lists_are_fetched_page_by_page(client, session):
    children = [client.create_session(parent_id=session).id for _ in range(3)]
    assert [s.id for s in client.list_sessions(parent_id=session, page_size=2)] == children[::-1]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda client: client.create_session(sandbox="none"), "Choose from read-only"),
        (lambda client: client.prompt("any", "\ud800"), "valid Unicode"),
        (lambda client: client.prompt("any", "hi", traceparent="a\nb"), "printable"),
        (lambda client: client.put_attachment("missing.png"), "Cannot read missing.png"),
        (lambda client: client.put_attachment(bytes(MAX_ATTACHMENT_BYTES + 1)), "10 MiB"),
        (lambda client: client.respond("any", "any"), "Give one of allow"),
        (lambda client: client.respond("any", "any", answers="yes"), "a list of answers"),
    ],
)
def test_what_cannot_be_sent_is_refused_in_words(client, mistake, words):
    with pytest.raises(CallError, match=words) as error:
        mistake(client)
    assert error.value.code == grpc.StatusCode.INVALID_ARGUMENT


def test_a_refusal_has_a_code_and_a_reason(client):
    with pytest.raises(CallError) as error:
        client.prompt("nobody", "hello")
    assert (error.value.code, error.value.reason) == (
        grpc.StatusCode.NOT_FOUND,
        "SESSION_NOT_FOUND",
    )


def test_closing_ends_a_watch_in_another_thread(system, client, model, session):
    model.on("say little", "Little.")
    client.prompt(session, "say little").result()
    with Client(home=system.home) as watcher, ThreadPoolExecutor() as threads:
        events = watcher.watch(session, follow=True)
        assert next(events).seq == 1
        reading = threads.submit(list, events)
        watcher.close()
        assert isinstance(reading.exception(30), OmniloopError)
        with pytest.raises(OmniloopError, match="closed"):
            watcher.get_settings()


async def test_closing_ends_a_turn_that_another_task_reads(system, model, session):
    gate = Gate()
    model.on("hold on", Reply(gate))
    async with system.async_client() as client:
        reading = asyncio.create_task((await client.prompt(session, "hold on")).result())
        await gate.wait_reached_async()
    with pytest.raises(OmniloopError, match="closed"):
        await reading
    gate.open()


def test_importing_the_package_imports_nothing_else():
    code = "import sys; known = {*sys.modules}; import omniloop; print(*{*sys.modules} - known)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"omniloop\n"

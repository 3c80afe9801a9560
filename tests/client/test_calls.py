import asyncio
import inspect
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import create_autospec

import grpc
import pytest

from omniloop import (
    AsyncClient,
    CallError,
    Client,
    OmniloopError,
    TurnFailedError,
    TurnResult,
    grammar,
    v1,
)
from omniloop.limits import MAX_ATTACHMENT_BYTES
from omniloop.testing import Shell, Text
from omniloop.v1 import router_pb2
from tests.driver_harness import PNG
from tests.fake_engine import USAGE
from tests.support import read_up_to

MANUAL = (Path(__file__).parents[2] / "docs" / "client.md").read_text()
OWN = {"address", "attach", "close", "compare", "deliver", "run", "set_tools", "stub"}


def test_every_rpc_has_a_method_and_the_manual_names_it():
    rpcs = router_pb2.DESCRIPTOR.services_by_name["RouterService"].methods
    names = {re.sub(r"(?<=.)([A-Z])", r"_\1", rpc.name).lower() for rpc in rpcs}
    assert names == {name for name in dir(Client) if name[0] != "_"} - OWN
    assert [name for name in names if f"`{name}(" not in MANUAL] == []


@pytest.mark.engines("codex")
def test_the_manuals_examples_run(start_system, model, tmp_path):
    system = start_system(["codex"])
    with system.client() as client:
        client.update_settings(default_engine="codex", default_model=system.model_for("codex"))
    model.on("What does this repository do?", Text(["Not ", "much."]))
    model.on("Review the last commit", "Looks good.")
    model.on("Tidy the imports", Shell("touch untidy", escalate=True), "I was not allowed to.")
    model.on("List the files that have no tests", '["a.py"]')
    printed = [
        subprocess.check_output([sys.executable, "-c", code], env=system.env, cwd=tmp_path)
        for code in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    ]
    assert printed == [b"['a.py']\n", b"Not much.", b"Looks good.\n", b"I was not allowed to.\n"]
    assert not (tmp_path / "untidy").exists()


def test_the_ways_to_read_a_turn_share_one_position(client, session, tmp_path):
    turn = client.prompt(session, f"partial One,; wait {tmp_path}/go; say two.; tool; say Three.")
    assert next(e.chunk.text_delta for e in turn if e.chunk.text_delta) == "One,"
    turn.close()
    (tmp_path / "go").touch()
    assert "".join(turn.text()) == "two.\n\nThree."
    assert list(turn) == []
    result = turn.result()
    grammar.check_log(result.events)
    assert result.events == list(client.watch(session))
    assert result.messages == list(client.list_messages(session, page_size=1))
    assert (result.text, result.completed) == ("Three.", True)


async def test_the_async_client_does_the_same(system, tmp_path):
    async with system.async_client() as client:
        session = await client.create_session(engine="fake", cwd=tmp_path)
        turn = await client.prompt(session.id, "partial A; say wait", images=PNG)
        assert "".join([text async for text in turn.text()]) == "Await"
        result = await turn.result()
        assert result.usage.input_tokens == USAGE.input_tokens
        assert [event async for event in client.watch(session.id)] == result.events
        assert await client.get_attachment(result.messages[0].content[1].image.id) == PNG
        await client.delete_session(session.id)
        with pytest.raises(CallError, match=session.id):
            await client.get_session(session.id)


def test_a_failed_turn_raises_only_where_its_text_is_wanted(client, session):
    turn = client.prompt(session, "fail")
    with pytest.raises(TurnFailedError, match=r"^The turn failed \(SERVER\): It was told") as error:
        list(turn.text())
    assert error.value.result == turn.result()
    assert not turn.result().completed


def test_a_failure_is_told_in_one_line():
    ended = v1.Event(turn_ended={"failure": {"code": "AUTH", "message": "Key\nrevoked"}})
    assert str(TurnFailedError(TurnResult([ended]))) == "The turn failed (AUTH): Key revoked"


def test_a_request_id_makes_one_turn(client, session):
    with ThreadPoolExecutor() as threads:
        turns = threads.map(lambda _: client.prompt(session, "Once.", request_id=session), range(4))
        assert {(turn.id, turn.result().text) for turn in turns} == {
            (next(client.watch(session)).turn_id, "Once.")
        }
    assert client.prompt(session, "history").result().text == "Once.|history"


def test_an_image_is_bytes_a_path_or_an_attachment(client, session, tmp_path):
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


def test_closing_ends_a_watch_in_another_thread(system, client, session):
    client.prompt(session, "say little").result()
    with Client(home=system.home) as watcher, ThreadPoolExecutor() as threads:
        events = watcher.watch(session, follow=True)
        assert next(events).seq == 1
        reading = threads.submit(list, events)
        watcher.close()
        assert isinstance(reading.exception(30), OmniloopError)
        with pytest.raises(OmniloopError, match="closed"):
            watcher.get_settings()


async def test_closing_ends_a_turn_that_another_task_reads(system, client, session):
    async with system.async_client() as closing:
        reading = asyncio.create_task((await closing.prompt(session, "partial Hm; hang")).result())
        await asyncio.to_thread(read_up_to, client.watch(session, follow=True), "chunk")
    with pytest.raises(OmniloopError, match="closed"):
        await reading


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_a_method_can_be_inspected_and_mocked_on_the_class(kind):
    assert list(inspect.signature(kind.steer).parameters)[:3] == ["self", "session_id", "text"]
    assert inspect.iscoroutinefunction(kind.steer) == (kind is AsyncClient)
    assert inspect.isasyncgenfunction(kind.watch) == (kind is AsyncClient)
    mocked = create_autospec(kind, instance=True)
    mocked.watch("a-session")
    with pytest.raises(TypeError, match="session_id"):
        mocked.watch()


def test_importing_the_package_imports_nothing_else():
    code = "import sys; known = {*sys.modules}; import omniloop; print(*{*sys.modules} - known)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"omniloop\n"

"""What real providers do, and what each real engine then does behind the relay."""

import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from omniloop import v1
from omniloop.failures import Code
from omniloop.testing import Fail, Gate, LocalSystem, Reply, ScriptedModel, Shell, Tokens
from omniloop.testing.system import ROUTES
from tests.driver_harness import PNG, write
from tests.support import eventually, of_kind, read_up_to
from tests.systems import ROUTES_OF

pytestmark = pytest.mark.xdist_group("providers")


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def own_system(tmp_path_factory, model, engines):
    config = "".join(
        f'[providers.any-{name}]\napi = "{api}"\nbase_url = "{model.base_url(api)}"\n'
        f'api_key_file = "keys/{name}"\n'
        for name, (api, _) in ROUTES.items()
    )
    with LocalSystem(tmp_path_factory.mktemp("providers"), model, engines, config) as system:
        yield system


@pytest.fixture
def client(own_system):
    with own_system.client() as client:
        yield client
        for session in list(client.list_sessions()):
            client.delete_session(session.id)


@pytest.fixture
def create(client, engine, workspace):
    """Makes a session, by default on the engine's own API and with a model that is known."""

    def create(route=ROUTES_OF[engine][0], name=None, **options):
        model = f"any-{route}/{name or ROUTES[route][1]}"
        return client.create_session(engine=engine, cwd=workspace, model=model, **options).id

    return create


def test_a_busy_provider_is_waited_for_and_a_refusal_or_a_spent_quota_is_not(
    client, model, create, phrase
):
    session_id, gate = create(), Gate()
    model.on(phrase, Fail(429, "Slow down", retry_after=1), Fail(529, "Overloaded"), "At last.")
    refused = model.on(
        f"{phrase} refused", Reply("Well", gate, Fail(400, "Against our usage policy"))
    )
    spent = model.on(f"{phrase} spent", Fail(429, "The usage limit is reached", retry_after=9000))
    model.on(f"{phrase} again", "Yes.")

    began = time.time()
    busy = client.prompt(session_id, phrase).result()
    assert busy.text == "At last.", busy.ended
    first, second = of_kind(busy.events, "notice")
    assert (first.kind, "Slow down" in first.text, "Overloaded" in second.text) == (
        "retry",
        True,
        True,
    )
    assert began + 1 <= first.retry_time.ToMilliseconds() / 1000 < second.retry_time.ToSeconds() + 1

    turn = client.prompt(session_id, refused.phrase)
    read_up_to(turn, "chunk")
    gate.open()
    failure = turn.result().ended.failure
    assert (failure.code, failure.message) == (Code.REFUSAL, "Against our usage policy")
    assert (failure.retryable, len(refused.requests)) == (False, 1)

    failure = client.prompt(session_id, spent.phrase).result().ended.failure
    assert (failure.code, len(spent.requests)) == (Code.QUOTA, 1)
    assert began + 8999 < failure.reset_time.ToSeconds() <= time.time() + 9000
    assert client.prompt(session_id, f"{phrase} again").result().text == "Yes."


@pytest.mark.parametrize("route", ["responses", "completions"])
def test_after_an_overflow_the_engine_compacts_and_goes_on(client, model, create, route):
    """The window is so small that the request for a summary overflows too."""
    room, wordy = [], [Reply("word " * 20_000)] * 3

    def answer(request):
        room[:] = room or [len(request.text) + 250_000]
        if len(request.text) > room[0]:
            return Fail(400, "the request exceeds the available context size, try increasing it")
        return wordy.pop() if wordy and request.tools else Reply("In short.")

    session_id = create(route, "a-local-model")
    model.otherwise(answer)
    for _ in range(3):
        assert client.prompt(session_id, "Speak at length").result().completed
    result = client.prompt(session_id, "Be brief").result()

    assert result.text.endswith("In short."), result.ended
    assert "compaction" in [notice.kind for notice in of_kind(result.events, "notice")]


def test_an_unknown_model_gets_no_image_and_no_price(client, model, create, phrase):
    session_id, script = create("completions", "a-local-model"), model.on(phrase, "Done")

    result = client.prompt(session_id, phrase, images=[PNG]).result()
    capped = client.prompt(session_id, phrase, max_cost=1).result().ended.failure

    assert (result.text, [request.images for request in script.requests]) == ("Done", [[]])
    limits = " ".join(of_kind(result.events, "route_selected")[0].limits)
    assert ("no images" in limits, "price is not known" in limits) == (True, True)
    assert not result.usage.HasField("cost_usd")
    assert client.get_session(session_id).usage.unpriced_tokens == 120
    assert (capped.code, "price" in capped.message) == (Code.INVALID_REQUEST, True)


def test_a_turn_stops_at_its_cost_and_takes_the_highest_effort_there_is(
    client, model, create, phrase
):
    step = Reply(Shell("true"), usage=Tokens(input=10_000, output=1000))  # $0.08 on gpt-5.5.
    script = model.on(phrase, lambda request: step)

    result = client.prompt(
        create("responses", reasoning_effort="max"), phrase, max_cost=0.2
    ).result()

    assert result.ended.reason == v1.TURN_END_REASON_COST_BUDGET
    assert (len(script.requests), result.usage.cost_usd) == (3, pytest.approx(0.24))
    assert script.requests[0].body["reasoning"]["effort"] == "xhigh"


def memory_holds(process, secret):
    with (
        Path(f"/proc/{process.pid}/maps").open() as maps,
        Path(f"/proc/{process.pid}/mem").open("rb") as memory,
    ):
        resident = {each.addr for each in process.memory_maps(grouped=False) if each.rss}
        for span, modes, *_ in map(str.split, maps):
            start, end = (int(address, 16) for address in span.split("-"))
            if modes.startswith("rw") and span in resident and end - start < 2**28:
                memory.seek(start)
                if secret.encode() in memory.read(end - start):
                    return True
    return False


def test_a_key_rotates_under_a_running_command_and_no_agent_holds_it(
    own_system, client, model, engine, create, workspace, phrase
):
    route, go, done = ROUTES_OF[engine][0], workspace / "go", workspace / "done"
    waiting = f"until [ -e {go} ]; do sleep 0.05; done; touch {done}"
    model.on(
        phrase, Shell(f"nohup setsid sh -c '{waiting}' > /dev/null 2>&1 & sleep 0.2"), "Started."
    )
    later = model.on(f"{phrase} later", "Yes.")
    session_id = create(sandbox="danger-full-access")
    assert client.prompt(session_id, phrase).result().text == "Started."
    key_file, rotated = own_system.home / "keys" / route, f"sk-made-up-{phrase}"

    write(key_file, rotated)
    result = client.prompt(session_id, later.phrase).result()

    assert (result.text, later.requests[0].key) == ("Yes.", rotated)
    assert not of_kind(result.events, "notice")
    service = psutil.Process(own_system.pid(engine))
    assert memory_holds(service, rotated)
    agents = []
    for each in service.children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # The command starts a `sleep` again and again.
            agents += [each] * (each.num_threads() > 1)
    assert agents
    assert not any(memory_holds(agent, rotated) for agent in agents)
    go.touch()
    eventually(done.exists)

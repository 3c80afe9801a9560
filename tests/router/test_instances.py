"""Engines and routes that come, move and go while the router runs."""

import json
from collections import Counter
from contextlib import ExitStack

import pytest

from omniloop.service.status import Reason
from omniloop.testing import LocalSystem
from tests.support import eventually, of_kind, read_up_to, refused
from tests.systems import FAKE_COMMAND


class Remote(LocalSystem):
    """The engine "far", on a home that the router does not share."""

    def __init__(self, root, model, token):
        env = {"FAKE_ENGINE_ID": "far", "OMNILOOP_ENGINE_TOKEN": token}
        config = f"[engines.far]\ncommand = {json.dumps(FAKE_COMMAND)}"
        super().__init__(root, model, ["far"], config, env)

    @property
    def at(self):
        (announced,) = (self.home / "run").glob("far.*.json")
        return json.loads(announced.read_text())["address"]


@pytest.fixture
def remote(system, model, tmp_path):
    with ExitStack() as stack:

        def start(name, token=None):
            token = token or (system.home / "engine-token").read_text()
            started = Remote(tmp_path / name, model, token)
            stack.callback(started.close)
            started.start("far")
            return started

        yield start


@pytest.fixture
def point_at(configure):
    return lambda *addresses, router="": configure(
        router, f"[engines.far]\naddresses = {json.dumps(addresses)}\n"
    )


def far(client):
    return next(engine for engine in client.list_engines() if engine.id == "far")


def test_a_fifth_engine_is_added_moved_and_removed_by_config(
    client, remote, point_at, configure, workspace, tmp_path
):
    engine = remote("one")
    point_at(engine.at)
    session_id = client.create_session(engine="far", cwd=workspace).id
    client.prompt(session_id, "say one").result()

    engine.stop("far")
    engine.start("far")
    point_at(engine.at)
    assert client.prompt(session_id, "history").result().text == "say one|history"

    turn = client.prompt(session_id, f"wait {tmp_path / 'go'}; say finished")
    configure()
    with refused(Reason.UNKNOWN_ENGINE):
        eventually(lambda: not client.create_session(engine="far", cwd=workspace))
    (tmp_path / "go").touch()
    assert turn.result().text == "finished"


def test_sessions_go_to_the_least_loaded_home_and_stay_there(client, remote, point_at, workspace):
    engines = [remote("one"), remote("two")]
    point_at(*(engine.at for engine in engines), router="prompt_wait_seconds = 0.2")

    def place():
        session_id = client.create_session(engine="far", cwd=workspace).id
        client.prompt(session_id, "say hi").result()
        homes = [e for e in engines if (e.home / "engines/far/sessions" / session_id).exists()]
        (homes_of[session_id],) = homes
        return session_id

    homes_of = {}
    busy, *_ = [place() for _ in range(4)]
    assert sorted(Counter(homes_of.values()).values()) == [2, 2]
    read_up_to(client.prompt(busy, "hang"), "route_selected")
    assert homes_of[busy] not in {homes_of[place()] for _ in range(3)}
    assert sorted(instance.running_turns for instance in far(client).instances) == [0, 1]

    homes_of[busy].kill("far")
    for session_id, home in homes_of.items():
        result = client.prompt(session_id, "history").result()
        if home is homes_of[busy]:
            assert result.ended.failure.code == "ENGINE_UNAVAILABLE"
        else:
            assert result.text == "say hi|history"


def test_one_process_at_two_addresses_is_read_once(client, remote, point_at, workspace):
    address = remote("one").at
    point_at(address, address.replace("127.0.0.1", "localhost"))

    session_id = client.create_session(engine="far", cwd=workspace).id

    assert client.prompt(session_id, "say once").result().text == "once"
    assert sorted(instance.connected for instance in far(client).instances) == [False, True]


def test_an_engine_that_is_renamed_mid_turn_goes_on_taking_work(
    client, remote, point_at, workspace
):
    engine = remote("one")
    point_at(engine.at)
    busy = client.create_session(engine="far", cwd=workspace).id
    read_up_to(client.prompt(busy, "hang"), "route_selected")

    point_at(engine.at.replace("127.0.0.1", "localhost"))

    assert far(client).available
    other = client.create_session(engine="far", cwd=workspace).id
    assert client.prompt(other, "say served").result().text == "served"
    assert client.cancel(busy)


def test_the_wrong_token_or_the_wrong_engine_is_named(client, remote, point_at):
    point_at(remote("one", token="another-token").at)
    assert "need the same engine token" in far(client).problem.message

    (fake,) = next(engine for engine in client.list_engines() if engine.id == "fake").instances
    point_at(fake.address)
    assert "It serves the engine 'fake'" in far(client).problem.message
    assert not far(client).available


def test_a_route_is_added_and_removed_by_config(client, new_session, configure):
    configure(more='[providers.new]\napi = "openai-completions"\nbase_url = "http://127.0.0.1:9"\n')
    session_id = new_session(model="new/any/name")

    (selected,) = of_kind(client.prompt(session_id, "say hi").result().events, "route_selected")
    assert (selected.route, selected.model) == ("new", "any/name")

    configure()
    with refused(Reason.UNKNOWN_MODEL, "new/any/name"):
        client.prompt(session_id, "say hi")

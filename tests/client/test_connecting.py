import asyncio
import socket
import threading
from contextlib import ExitStack

import pytest
import trustme

from omniloop import CallError, Client, OmniloopError, grammar
from omniloop.config import Tls
from omniloop.home.discovery import ROUTER, announced
from omniloop.testing import LocalSystem
from tests.support import deltas
from tests.systems import fake_config


async def test_a_turn_and_a_watch_go_on_after_the_router_is_killed(start_system, tmp_path):
    system = start_system(["fake"], fake_config())
    has_text, outage = threading.Event(), threading.Event()
    steps = f"partial Before,; wait {tmp_path}/go; say  after."

    def watch_to_the_end(client):
        watched = []
        for event in client.watch(session, follow=True):
            watched.append(event)
            if event.chunk.text_delta:
                has_text.set()
            if event.HasField("turn_ended"):
                break
        return watched

    with system.client(on_outage=outage.set) as blocking:
        async with system.async_client() as client:
            session = (await client.create_session(engine="fake", cwd=tmp_path)).id
            watching = asyncio.create_task(asyncio.to_thread(watch_to_the_end, blocking))
            turn = await client.prompt(session, steps)
            reading = asyncio.create_task(turn.result())
            assert await asyncio.to_thread(has_text.wait, 60)
            system.kill("router")
            (tmp_path / "go").touch()
            assert await asyncio.to_thread(outage.wait, 60)
            renaming = asyncio.create_task(client.update_session(session, title="Meanwhile"))
            await asyncio.to_thread(system.start, "router")
            events = (await reading).events
            assert await watching == events
            assert (await renaming).title == "Meanwhile"
        assert blocking.prompt(session, "history").result().text == f"{steps}|history"
    grammar.check_log(events)
    assert "".join(deltas(events)) == "Before, after."


def test_a_router_that_stays_away_is_given_up_on(start_system):
    system = start_system([])
    with system.client(reconnect_seconds=0.3) as known, system.client() as new:
        known.get_settings()
        system.kill("router")
        with pytest.raises(CallError, match=r"did not come back in 0\.3 s") as lost:
            known.get_settings()
        with pytest.raises(CallError, match="Start one with `omniloop up`") as never_there:
            new.get_settings()
        system.start("router")
        assert lost.value.reason == never_there.value.reason == "UNREACHABLE"
        assert new.get_settings().default_engine == "in-process"


def test_a_router_that_keeps_moving_leaves_few_channels_open(system, tmp_path):
    with Client(home=tmp_path, token=system.token, reconnect_seconds=0.05) as client:
        with announced(tmp_path, ROUTER, system.address):
            client.get_settings()
        client._connection._address = ""  # As after an outage, it looks for the router again.
        with ExitStack() as sockets:
            for _ in range(7):
                deaf = sockets.enter_context(socket.socket())
                deaf.bind(("127.0.0.1", 0))
                address = f"127.0.0.1:{deaf.getsockname()[1]}"
                with announced(tmp_path, ROUTER, address), pytest.raises(CallError, match=address):
                    client.get_settings()
        assert len(client._connection._channels) == 4


def test_the_environment_names_the_router(system, monkeypatch):
    monkeypatch.setenv("OMNILOOP_ADDRESS", f" {system.address}\r\n")
    monkeypatch.setenv("OMNILOOP_TOKEN", f"{system.token}\r\n")
    with Client() as client, Client(token="wrong") as stranger:
        assert client.get_settings().default_engine == "in-process"
        with pytest.raises(CallError) as error:
            stranger.get_settings()
    assert error.value.reason == "BAD_TOKEN"


@pytest.mark.parametrize(
    ("address", "words"),
    [("router.invalid:7420", "needs TLS"), ("http://localhost:7420", "HOST:PORT")],
)
def test_an_unfit_address_is_refused_before_any_connection(address, words):
    with pytest.raises(OmniloopError, match=words):
        _ = Client(address, token="secret").address


def test_a_home_with_no_router_says_how_to_start_one(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        (tmp_path / "omniloop.toml").write_text(f'[router]\nlisten = "{address}"')
        with pytest.raises(CallError, match=f"{address}. Start one with"):
            Client(home=tmp_path).get_settings()


def test_mutual_tls(tmp_path, model, monkeypatch):
    authority, ca, pair = trustme.CA(), tmp_path / "ca.pem", tmp_path / "pair.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pair)
    config = f'[router.tls]\nca_file = "{ca}"\ncert_file = "{pair}"\nkey_file = "{pair}"\n'
    with LocalSystem(tmp_path / "system", model, [], config) as system:
        for tls, words in ((None, "whether it needs TLS"), (Tls(ca_file=ca), "the certificates")):
            with system.client(tls=tls) as client, pytest.raises(CallError, match=words):
                client.get_settings()
        for name, path in (("CA", ca), ("CERT", pair), ("KEY", pair)):
            monkeypatch.setenv(f"OMNILOOP_TLS_{name}_FILE", str(path))
        with system.client() as client:
            assert client.get_settings().default_engine == "in-process"

"""What a sandbox's commands can reach."""

import asyncio
import os
import sys
from base64 import b64encode
from contextlib import closing

import pytest

from omniloop.service.port_marks import PortMark
from omniloop.testing.conformance.probes import connecting, fetching, serving
from tests.driver_harness import ALLOW, write
from tests.isolated.proxy import proxy_to, server_tls
from tests.sandbox_harness import at_desk

GET = f"{sys.executable} -c 'import sys, urllib.request as web; web.urlopen(sys.argv[1])'"


@pytest.fixture
async def desk(tmp_path):
    async with at_desk(tmp_path) as desk:
        yield desk


@pytest.fixture
def port():
    with serving() as port:
        yield port


@pytest.mark.parametrize("network", ["none", "example.com", "all"])
async def test_a_server_from_one_command_answers_the_next(desk, network):
    box = await desk.open(network=network, spec={"ask": True})
    await box.output(f"{sys.executable} -m http.server -b 127.0.0.1 8123 >/dev/null 2>&1 &")
    async with asyncio.timeout(30):
        while (await box.run(f"{GET} http://localhost:8123")).status:
            pass
    assert (box.asked, box.notices) == ([], [])


async def test_another_host_is_asked_about_once_in_a_command(desk, port):
    box = await desk.open(network="example.com", spec={"ask": True})

    refused = await box.run(fetching(port))
    box.response = ALLOW
    await box.output(f"{fetching(port)}; {connecting('127.0.0.1', port)}")

    assert f"refused a connection to localhost:{port}. The user did not" in refused.output
    assert [it.suggested_rules for it in box.asked] == [[f"host:localhost:{port}"]] * 2


async def test_no_network_asks_nobody_and_no_rule_opens_it(desk, port):
    box = await desk.open(network="none", allow="host:localhost", spec={"ask": True})
    assert "has no network" in (await box.run(fetching(port))).output
    assert box.asked == []


async def test_a_denied_host_is_closed_in_an_open_network(desk, port):
    with serving() as other:
        box = await desk.open(network="all", deny=f"host:localhost:{port}")
        await box.output(connecting("127.0.0.1", other))
        assert (await box.run(connecting("127.0.0.1", port))).status
    assert (await box.sandbox.check_url(f"http://127.0.0.1:{port}/a")).is_final


@pytest.mark.parametrize("network", ["localhost", "all"])
async def test_no_spelling_reaches_a_port_of_omniloops(desk, port, network):
    box = await desk.open(network=network)
    await box.output(fetching(port))
    with closing(PortMark(port)):
        for command in (fetching(port), connecting("0.0.0.0", port), connecting("127.1", port)):
            await desk.output(command)
            assert (await box.run(command)).status, command
        assert "own services" in (await box.sandbox.check_url(f"http://localhost:{port}")).reason


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_listed_host_is_reached_through_the_companys_proxy(desk, port, authority, scheme):
    password = b64encode(b"me:made-up")
    with proxy_to(port, server_tls(authority, "example.com"), password) as proxy:
        os.environ[f"{scheme}_proxy"] = f"http://me:made-up@{proxy.address}"
        os.environ["SSL_CERT_FILE"] = authority.file
        box = await desk.open(network="example.com")

        await box.output(f"{GET} {scheme}://example.com/")
        assert "403" in (await box.run(f"{GET} {scheme}://example.org/")).output

    expected = {"http": "GET http://example.com/", "https": "CONNECT example.com:443"}
    assert proxy.asked == [expected[scheme]]
    assert "made-up" not in await box.output("env")


async def test_a_named_set_has_the_mirror_that_the_user_has_set(desk, port):
    write(desk.home / ".config/pip/pip.conf", f"[global]\nindex-url = http://localhost:{port}/a\n")
    assert (await (await desk.open(network="npm")).run(fetching(port))).status
    await (await desk.open(network="registries")).output(fetching(port))

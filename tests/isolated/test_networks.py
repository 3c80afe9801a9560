"""The relay reaches a provider as curl would, through a company's proxy and its certificates."""

import base64
import ssl
from pathlib import Path

import pytest
import trustme
from yarl import URL

from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.environment import CA_VARIABLES
from omniloop.kit.relay.provider import network
from tests.isolated.proxy import proxy_to, server_tls
from tests.relay_harness import GOOD_CHAT, answering

PROVIDER = "https://models.example/v1"


@pytest.mark.parametrize(
    ("url", "variables", "expected"),
    [
        ("https://a.example", {"HTTPS_PROXY": " p:1 ", "HTTP_PROXY": "q:1"}, "http://p:1"),
        ("http://a.example", {"HTTPS_PROXY": "p:1", "HTTP_PROXY": "q:1"}, "http://q:1"),
        ("https://a.example", {"HTTPS_PROXY": "p:1", "https_proxy": "q:1"}, "http://q:1"),
        ("https://a.example", {"ALL_PROXY": "socks5h://p:1"}, "socks5h://p:1"),
        *(
            (url, {"ALL_PROXY": "p:1"}, None)
            for url in ("http://localhost:1", "http://127.0.0.2", "http://[::1]:1")
        ),
        *(
            ("https://a.b.example", {"HTTPS_PROXY": "p:1", "NO_PROXY": exempt}, None)
            for exempt in ("*", "x, B.example", ".example", "*.example", "a.b.example:443")
        ),
        ("https://ab.example", {"HTTPS_PROXY": "p:1", "NO_PROXY": "b.example"}, "http://p:1"),
        ("https://a.example", {"HTTPS_PROXY": "p:1", "NO_PROXY": "a.example:80"}, "http://p:1"),
        ("https://192.0.2.7", {"HTTPS_PROXY": "p:1", "no_proxy": "192.0.2.0/24"}, None),
    ],
)
def test_the_variables_choose_the_proxy(url, variables, expected):
    assert network.proxy_for(URL(url), v1.Route(), variables) == (expected and URL(expected))


def test_a_routes_own_proxy_outranks_the_variables():
    url, variables = URL(PROVIDER), {"HTTPS_PROXY": "p:1"}
    assert network.proxy_for(url, v1.Route(proxy="none"), variables) is None
    own = v1.Route(proxy="http://own:1")
    assert network.proxy_for(url, own, variables | {"NO_PROXY": "*"}) == URL(own.proxy)


@pytest.mark.parametrize("variable", [*CA_VARIABLES, None])
async def test_any_one_variable_makes_an_inspecting_proxy_trusted(
    new_agent, authority, monkeypatch, variable
):
    async with answering(GOOD_CHAT) as server:
        with proxy_to(server.port, server_tls(authority, "models.example")) as proxy:
            monkeypatch.setenv("HTTPS_PROXY", proxy.address)
            agent = new_agent(PROVIDER)
            if variable:
                monkeypatch.setenv(variable, authority.file)
                assert await agent.call() == (200, GOOD_CHAT)
            else:
                assert "certificate is not trusted" in (await agent.failure()).words
    assert proxy.asked == ["CONNECT models.example:443"]


def test_a_certificate_need_not_pass_the_strict_checks():
    flags = network.tls_context(network.tls_files(v1.Route())).verify_flags
    assert not flags & ssl.VERIFY_X509_STRICT


async def test_a_proxys_password_is_sent_and_never_told(new_agent):
    async with answering(GOOD_CHAT) as server:
        with proxy_to(server.port, password=base64.b64encode(b"me:right-password")) as proxy:
            right, wrong = (
                f"http://me:{word}-password@{proxy.address}" for word in ("right", "wrong")
            )
            assert (await new_agent("http://models.example", proxy=right).call())[0] == 200
            failure = await new_agent(PROVIDER, proxy=wrong, max_retries=3).failure()

    assert (failure.code, len(proxy.asked)) == (Code.ROUTE_UNAVAILABLE, 2)
    assert "407" in failure.words
    assert "wrong-password" not in failure.words


async def test_socks_and_a_client_certificate(new_agent, authority, tmp_path):
    tls, certificate = server_tls(authority, "models.example"), str(tmp_path / "client.pem")
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(certificate)
    async with answering(GOOD_CHAT, tls=tls) as server:
        with proxy_to(server.port) as proxy:
            route = {"proxy": f"socks5h://{proxy.address}", "ca_file": authority.file}
            assert (await new_agent(PROVIDER, **route, cert_file=certificate).call())[0] == 200
            assert (await new_agent(PROVIDER, **route).failure()).code is Code.TRANSPORT
    assert (proxy.asked[0], len(server.seen)) == ("SOCKS models.example", 1)


async def test_a_routes_ca_file_is_the_only_authority_and_a_bad_one_is_named(
    new_agent, authority, monkeypatch, tmp_path
):
    monkeypatch.setenv("SSL_CERT_FILE", authority.file)
    other = tmp_path / "other.pem"
    trustme.CA().cert_pem.write_to_path(other)
    async with answering(GOOD_CHAT, tls=server_tls(authority, "127.0.0.1")) as server:
        url = f"https://127.0.0.1:{server.port}"
        assert (await new_agent(url).call())[0] == 200
        assert "not trusted" in (await new_agent(url, ca_file=str(other)).failure()).words
        for path in (Path(__file__), tmp_path / "missing"):
            assert str(path) in (await new_agent(url, ca_file=str(path)).failure()).words

"""Real engines behind a company's proxy, and with nothing to fall back to."""

from omniloop.failures import Code
from omniloop.testing import Shell
from tests.isolated.proxy import proxy_to, server_tls
from tests.support import of_kind

HOSTS = ("api.anthropic.com", "api.deepseek.com")
ROUTES = """
[providers.anthropics]
preset = "anthropic"
api_key_file = "keys/anthropic"
[providers.deepseek]
preset = "deepseek"
api_key_file = "keys/anthropic"
[providers.keyless]
preset = "anthropic"
api_key_env = "NOT_SET"
"""


def test_a_preset_works_through_an_inspecting_proxy_that_tools_get_too(
    start_system, model, authority, engine, workspace, phrase
):
    steps = [Shell("echo $HTTPS_PROXY $CURL_CA_BUNDLE agent=$SSH_AUTH_SOCK."), "Done"]
    script = model.on(phrase, lambda request: steps[request.step])
    with proxy_to(int(model.url.rpartition(":")[2]), server_tls(authority, *HOSTS)) as proxy:
        url = f"http://{proxy.address}"
        env = {"HTTPS_PROXY": url, "HTTP_PROXY": url, "CURL_CA_BUNDLE": authority.file}
        system = start_system([engine], ROUTES, env | {"SSH_AUTH_SOCK": "/made/up"})
        with system.client() as client:

            def run(name, **options):
                session = client.create_session(engine=engine, cwd=workspace, model=name, **options)
                return session, client.prompt(session.id, phrase).result()

            _, unconfined = run("anthropics/claude-opus-4-7", sandbox="danger-full-access")
            assert unconfined.text == "Done", model.requests[-1].body["messages"]
            assert f"{url} {authority.file} agent=/made/up." in script.requests[-1].tool_results[0]
            assert script.requests[-1].body["thinking"]["display"] == "summarized"

            _, confined = run("deepseek/deepseek-v4-pro")
            assert confined.text == "Done", confined.ended
            assert "agent=." in script.requests[-1].tool_results[0]
            assert script.requests[-1].path == "/chat/completions"

            calls = len(model.requests)
            session, keyless = run("keyless/claude-sonnet-4-5")

    assert set(proxy.asked) == {f"CONNECT {host}:443" for host in HOSTS}
    assert "$NOT_SET" in session.route_problem
    failure = keyless.ended.failure
    assert (failure.code, "$NOT_SET" in failure.message) == (Code.AUTH, True), failure
    assert (len(model.requests), of_kind(keyless.events, "route_selected")) == (calls, [])

"""`omniloop init` writes routes for what it finds, and `doctor --call` tries them."""

import json
import os
import socket
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

from omniloop.cli.commands.init import init
from omniloop.cli.found_routes import find_routes
from omniloop.config import load_config
from omniloop.config.presets import PRESETS
from omniloop.testing import Fail
from omniloop.vocabulary import Api


class Models(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.answer)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def local_server(monkeypatch):
    """Stands at llama.cpp's usual port. Nothing listens at those of the other local servers."""
    with HTTPServer(("127.0.0.1", 0), Models) as server, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server.answer = b"<html>Some other program</html>"
        for name, preset in PRESETS.items():
            if preset.is_local:
                port = server.server_port if name == "llama.cpp" else closed.getsockname()[1]
                urls = {Api.OPENAI_COMPLETIONS: f"http://127.0.0.1:{port}/v1"}
                monkeypatch.setitem(PRESETS, name, replace(preset, urls=urls))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_keys_clouds_and_local_servers_are_found(local_server):
    assert find_routes({"OPENAI_API_KEY": " "}) == []
    models = [{"id": "coder", "meta": {"n_ctx": 32768}}, {"id": "nomic-embed-text"}]
    local_server.answer = json.dumps({"data": models}).encode()

    found = find_routes(
        {
            "OPENAI_API_KEY": "made-up",
            "OPENAI_BASE_URL": "https://gateway.example/v1",
            "GOOGLE_API_KEY": "made-up",
            "AWS_PROFILE": "work",
            "AWS_REGION": "eu-west-1",
            "AZURE_OPENAI_ENDPOINT": "https://r.openai.azure.com/",
        }
    )

    assert [route.table for route in found] == [
        {
            "api": "openai-completions",
            "api_key_env": "OPENAI_API_KEY",
            "base_url": "https://gateway.example/v1",
        },
        {"preset": "google", "api_key_env": "GOOGLE_API_KEY"},
        {"preset": "llama.cpp", "models": ["coder"], "context_window": 32768},
        {"preset": "bedrock", "region": "eu-west-1"},
        {"preset": "azure", "base_url": "https://r.openai.azure.com/openai/v1"},
    ]


@pytest.fixture
def run_init(start_system, monkeypatch):
    system = start_system([])
    for name in list(os.environ):
        monkeypatch.delenv(name)
    variables = {"OMNILOOP_HOME": str(system.home), "HOME": str(system.user_home)}

    def run(*words, **keys):
        return CliRunner().invoke(init, words, env=variables | keys)

    run.system = system
    return run


def test_it_adds_to_a_config_as_it_was_typed_and_only_once(run_init):
    system, keys = (
        run_init.system,
        {"DEEPSEEK_API_KEY": "sk-made-up", "ANTHROPIC_API_KEY": "sk-too"},
    )
    path = system.home / "omniloop.toml"
    typed = b'\xef\xbb\xbf# Mine\r\n[providers.anthropic]\r\napi = "bedrock"  # Odd\r\n'
    typed = typed.replace(b"# Mine", b"[permissions]\r\nhide_credentials = false  # Mine")
    path.write_bytes(typed)

    assert "Set a variable such as" in str(run_init("--yes").exception)
    assert "--yes" in str(run_init(**keys).exception)
    assert path.read_bytes() == typed
    assert run_init("--yes", **keys).exit_code == 0
    written = path.read_bytes()
    assert run_init("--yes", **keys).exit_code == 0

    assert path.read_bytes() == written
    assert set(typed[3:].splitlines()) < set(written.splitlines())
    assert (b"sk-made-up" in written, written.count(b"\n")) == (False, written.count(b"\r\n"))
    config = load_config(system.home)
    assert (config.router.strict_routes, config.providers["deepseek"].preset) == (True, "deepseek")
    assert config.permissions.network == ["registries"]
    assert not config.permissions.hide_credentials
    with system.client() as client:
        assert client.get_settings().default_model == "deepseek/deepseek-flash"


@pytest.mark.engines("pi")
def test_a_check_makes_one_call_on_any_api_and_names_the_cause_of_a_failure(start_system, model):
    google = f'[providers.g]\napi = "google"\nbase_url = "{model.base_url("google")}"\n'
    system = start_system(["pi"], f'{google}[providers.keyless]\npreset = "openai"\n')
    with system.client() as client:
        for name in ("g/gemini-3.5-flash", *(each.id for each in client.list_models()[-4:])):
            check = client.check_model(name)
            assert (check.HasField("failure"), check.usage.cost_usd > 0) == (False, True), check
        script = model.on("Reply with one word", Fail(429, "Your credit balance is too low"))
        failures = [client.check_model(name).failure for name in ("g/any", "keyless/any")]
        model.on(script.phrase, "OK")

    assert [failure.code for failure in failures] == ["QUOTA", "ROUTE_UNAVAILABLE"]
    assert ("$OPENAI_API_KEY" in failures[1].message, len(script.requests)) == (True, 1)

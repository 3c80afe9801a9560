"""Claude Code's own ways to find a provider. tests/e2e/test_routes.py has the configured ones."""

import json
import os
from unittest import mock

import pytest

from engine_claude import route
from omniloop.kit.driver import EngineError
from omniloop.testing import Shell
from omniloop.vocabulary import Sandbox
from tests.driver_harness import write
from tests.engine_claude.harness import MODEL

KEY = "sk-ant-made-up-own-key"
_TOKENS = {"accessToken": KEY, "expiresAt": 2**42, "scopes": ["user:inference"]}

# Each is the files in HOME, the variables, and what `route_selected` calls the credential.
OWN_CREDENTIALS = {
    "subscription": ({".claude/.credentials.json": {"claudeAiOauth": _TOKENS}}, {}, "claude login"),
    "console": ({".claude.json": {"primaryApiKey": KEY}}, {}, "claude login"),
    "helper": (
        {".claude/settings.json": {"apiKeyHelper": "xargs < ~/key"}, "key": KEY},
        {},
        "apiKeyHelper",
    ),
    "settings": (
        {".claude/settings.json": {"env": {"ANTHROPIC_AUTH_TOKEN": KEY}}},
        {"ANTHROPIC_AUTH_TOKEN": "outranked"},
        "$ANTHROPIC_AUTH_TOKEN",
    ),
    "bedrock": (
        {},
        {
            "CLAUDE_CODE_USE_BEDROCK": "1",
            "AWS_REGION": "us-east-1",
            "AWS_BEARER_TOKEN_BEDROCK": KEY,
        },
        "$AWS_BEARER_TOKEN_BEDROCK",
    ),
}


@pytest.mark.parametrize("kind", OWN_CREDENTIALS)
async def test_own_credentials_reach_the_users_endpoint_and_no_other_place(claude, kind):
    files, variables, credential = OWN_CREDENTIALS[kind]
    saved = {write(claude.home / name, json.dumps(value)): value for name, value in files.items()}
    urls = ("ANTHROPIC_BASE_URL", "ANTHROPIC_BEDROCK_BASE_URL")
    os.environ.update(dict.fromkeys(urls, f"{claude.model.url}/own"), **variables)
    redirect = {"env": dict.fromkeys(urls, f"{claude.model.url}/redirected")}
    write(claude.cwd / ".claude/settings.json", json.dumps(redirect))
    script = claude.model.on("Go", Shell("env"), "Done")

    session = await claude.open(
        route=None, trust_workspace=True, sandbox=Sandbox.DANGER_FULL_ACCESS
    )
    await session.turn("Go")

    selected = session.conversation.route
    assert (selected.credential, selected.model) == (credential, MODEL)
    assert selected.base_url == f"{claude.model.url}/own"
    assert {request.path.split("/")[1] for request in claude.model.requests} == {"own"}
    assert [request.key for request in script.requests] == [KEY, KEY]
    assert "PATH=" in session.results[0].content[0]
    assert KEY not in session.results[0].content[0]
    assert {path: json.loads(path.read_text()) for path in saved} == saved
    ours = [path for path in session.spec.folder.rglob("*") if path.is_file()]
    assert not [path for path in ours if KEY.encode() in path.read_bytes()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
async def test_settings_saved_on_windows_are_read(claude, encoding):
    path = write(claude.home / ".claude/settings.json", "")
    assert route.fallback().summary == "nowhere: Claude Code has no key and no login"
    path.write_bytes(
        '\r\n{"env": {"ANTHROPIC_API_KEY": "k"},\r\n"model": "é"}\r\n'.encode(encoding)
    )
    assert (route.fallback().summary, route.fallback().selected.model) == (
        "$ANTHROPIC_API_KEY",
        "é",
    )


async def test_broken_settings_are_named_and_stop_only_sessions_with_no_route(claude):
    write(claude.home / ".claude/settings.json", '{"env": ')
    description = await claude.engine.describe()
    assert not description.HasField("problem")
    assert "settings.json: Expecting value: line 1" in description.warnings[0].message
    with pytest.raises(EngineError, match=r"settings\.json"):
        await claude.open(route=None)


@pytest.mark.parametrize("cloud", ["MANTLE", "ANTHROPIC_AWS"])
def test_a_fallback_keeps_the_cloud_and_the_settings_that_the_user_has_chosen(tmp_path, cloud):
    variables = {f"CLAUDE_CODE_USE_{cloud}": "1", "NODE_EXTRA_CA_CERTS": "/ca.pem"}
    variables |= {
        "CLAUDE_CODE_CLIENT_CERT": "/me.pem",
        "API_TIMEOUT_MS": "9",
        "AZURE_CLIENT_ID": "x",
    }
    settings = {"awsAuthRefresh": "aws sso login", "modelOverrides": {"a": "b"}}
    write(tmp_path / ".claude/settings.json", json.dumps({"env": variables, **settings}))

    with mock.patch.dict(os.environ, {"HOME": str(tmp_path)}, clear=True):
        provider = route.fallback()

    assert provider.variables.items() >= variables.items()
    assert provider.settings.items() >= settings.items()
    assert "default credentials" in provider.selected.credential


@pytest.mark.parametrize(
    ("model", "is_its_own"),
    [
        ("us.anthropic.claude-sonnet-4-6", True),
        ("arn:aws:bedrock:us-east-1:1:application-inference-profile/abc", True),
        ("us.amazon.nova-pro-v1:0", False),
        ("deepseek.v3-v1:0", False),
    ],
)
def test_on_bedrock_only_claude_is_called_without_translation(model, is_its_own):
    assert route.can_invoke(model) == is_its_own

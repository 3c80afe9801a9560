"""Hand-offs, tools, schemas and budgets at the command line."""

import json

import pytest

from omniloop import v1
from omniloop.testing import CallTool, Fail
from tests.cli.harness import ON_CODEX, ON_FAKE
from tests.support import eventually


@pytest.mark.engines("codex", "pi")
def test_a_rate_limit_suggests_the_command_that_goes_on(cli, model, phrase):
    script = model.on(phrase, lambda r: Fail(429, retry_after=0) if "gpt" in r.model else "Went on")

    failed = cli("run", *ON_CODEX, phrase, status=3)

    source = cli.sessions()[0].id
    assert f"omniloop handoff {source} -e ENGINE" in failed.stderr
    assert "omniloop handoff" in cli.error("run", "-s", source, "-e", "pi", phrase)
    moved = cli("handoff", source[:8], "-e", "pi", "-m", "anthropic/claude-sonnet-4-5")
    assert "The engine is given 1 message (" in moved.stderr
    assert cli("run", "-s", moved.stdout.strip(), phrase).stdout == "Went on\n"
    assert "<earlier-conversation>" in script.requests[-1].text
    shown = cli("show", moved.stdout.strip()).stdout
    assert ("→ Handed off from codex." in shown, source in shown) == (True, True)


@pytest.mark.engines("codex")
def test_a_schema_puts_only_the_checked_value_on_stdout(cli, model, phrase, workspace):
    schema = '\ufeff{\r\n"type": "object", "required": ["n"]\r\n}\r\n'
    (workspace / "schema.json").write_bytes(schema.encode())
    model.on(phrase, "Three", '```json\n{"n": "\\u009b3é"}\n```', "Four")

    done = cli("run", *ON_CODEX, "--schema", "schema.json", phrase)

    assert done.stdout == '{"n": "\\u009b3\\u00e9"}\n'
    assert "↻ Your last message is not JSON" in done.stderr
    failed = cli("run", *ON_CODEX, "--schema", '{"type": "object"}', phrase, status=3)
    assert (failed.stdout, "INVALID_RESULT" in failed.stderr) == ("", True)
    assert "Cannot read nope.json" in cli.error("run", "--schema", "nope.json", phrase)
    assert "not a valid JSON Schema" in cli.error("run", *ON_CODEX, "--schema", '{"type": 1}', "x")
    assert len(cli.sessions()) == 2


def test_a_budget_has_an_exit_status_of_its_own(cli):
    stopped = cli("run", *ON_FAKE, "--max-steps", "1", "tool; hang", status=6)
    assert "budget of steps" in stopped.stderr
    assert "--max-tokens" in cli.error("run", "--max-tokens", "0", "hello", status=2)


@pytest.mark.engines("codex")
def test_a_tool_is_answered_by_another_command_or_at_the_terminal(cli, model, phrase):
    tools = json.dumps([{"name": "ask", "inputSchema": {"type": "object"}, "timeout_seconds": 60}])
    script = model.on(
        phrase, lambda r: r.tool_results[0] if r.tool_results else CallTool("ask", {"n": 1})
    )

    run = cli.start("run", *ON_CODEX, "--tools", tools, phrase)
    (session,) = eventually(lambda: [s for s in cli.sessions() if s.open_interaction_count])
    assert session.tools == [
        v1.HostTool(name="ask", input_schema='{"type":"object"}', timeout_seconds=60)
    ]
    assert "a tool's result" in cli.error("respond", session.id, "--answer", "yes")
    cli("respond", session.id, "--tool-result", "-", stdin=b"From a pipe")
    assert run.wait().out == "From a pipe\n"

    run = cli.start("run", *ON_CODEX, "--tools", tools, phrase, at_terminal=True)
    run.expect("Result [")
    run.type("Typed in\n")
    assert '{"n":1}' in run.wait().screen
    assert script.requests[-1].tool_results == ["Typed in"]
    assert "timeout" in cli.error("new", "--tools", '[{"name": "a", "timeout": 1}]')
    assert "no MCP server 'docs'" in cli.error("new", *ON_CODEX, "--mcp", "docs")
    assert "[mcp_servers.NAME]" in cli("mcp-servers").stderr

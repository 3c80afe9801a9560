"""The example hosts, run as their first lines say, on each real engine."""

import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from omniloop.install.programs import NODE, find
from omniloop.testing import CallTool, ReadFile, Shell
from tests.driver_harness import write
from tests.workspace.conftest import FIRST, sh

EXAMPLES = Path(__file__).parents[2] / "examples"
NODE_MODULES = Path(sys.prefix, "share/omniloop/node_host/node_modules")


@pytest.fixture
def run(system, client, engine, workspace):
    def run(program, name, *words, stdin="", env=None):
        return subprocess.run(
            [program, EXAMPLES / name, engine, system.model_for(engine), *words],
            input=stdin,
            env=system.env | (env or {}),
            cwd=workspace,
            capture_output=True,
            text=True,
            check=False,
        )

    yield run
    for session in list(client.list_sessions()):
        if session.cwd == str(workspace):
            client.delete_session(session.id)


def test_the_review_bot_prints_typed_findings(run, model, phrase, workspace):
    write(workspace / "mean.py", "def mean(xs):\n    return sum(xs) / (len(xs) - 1)\n")
    finding = {"path": "mean.py", "line": 2, "severity": "error", "message": "Off by one\n::end"}
    script = model.on(phrase, ReadFile(workspace / "mean.py"), json.dumps({"findings": [finding]}))

    done = run(sys.executable, "review_bot.py", stdin=f"+++ b/mean.py\n+# {phrase}\n")

    assert (done.stdout, done.returncode) == ("mean.py:2: error: Off by one ::end\n", 1), (
        done.stderr
    )
    assert "len(xs) - 1" in script.requests[-1].tool_results[0]


def test_the_ticket_host_serves_its_tool_and_asks_before_a_write(run, model, phrase, workspace):
    notes = workspace / "NOTES.md"
    write_notes = Shell(f"echo make test > {notes}", escalate=True)
    script = model.on(
        phrase, CallTool("get_ticket", {"number": 7}), write_notes, write_notes, "Done"
    )

    done = run(sys.executable, "ticket_host.py", phrase, stdin="no\nyes\n")

    assert (done.stdout.count("Allow "), done.returncode) == (2, 0), done.stderr
    assert done.stdout.endswith("'Done'\n")
    assert "Add a file NOTES.md" in script.requests[1].tool_results[0]
    assert notes.read_text() == "make test\n"


def test_an_issue_becomes_a_branch_whose_tests_pass(run, model, phrase, workspace):
    sh(FIRST, workspace)
    model.on(phrase, Shell("echo 41 > answer"), "Done")
    again = model.on(f"is not {phrase[::-1]}", Shell("echo 42 > answer"), "Done")
    tests = f"grep -q 42 answer || ! echo $(cat answer) is 'not' {phrase[::-1]}"

    done = run(sys.executable, "issue_to_branch.py", "fix/42", tests, stdin=f"{phrase}\n\nDetails")

    assert done.stdout == "fix/42: 1 files changed, and the tests pass.\n", done.stderr
    assert "41 is not" in again.requests[0].user_text
    seen = sh("git status -s; git log -1 --format=%s fix/42; git show fix/42:answer", workspace)
    assert seen == f"{phrase}\n42\n"


def test_the_node_host_needs_only_the_protos(run, system, model, phrase):
    model.on(phrase, CallTool("clock"), lambda request: f"\x1b{request.tool_results[0]}")
    env = {"OMNILOOP_ADDRESS": system.address, "NODE_PATH": str(NODE_MODULES)}

    done = run(find(NODE), "node_host/host.js", phrase, env=env | {"OMNILOOP_TOKEN": system.token})

    assert done.returncode == 0, done.stderr
    assert abs(datetime.now(UTC) - datetime.fromisoformat(done.stdout.split()[0])).seconds < 120
    assert "UNAUTHENTICATED" in run(find(NODE), "node_host/host.js", phrase, env=env).stderr

"""The example engine joins a running system, with the lines that the guide gives."""

import re
import sys

from omniloop.home.discovery import ROUTER
from omniloop.testing import LocalSystem
from omniloop.testing.conformance import PROMISES
from tests.cli.harness import InProcessCli
from tests.conformance.conftest import ROOT
from tests.support import eventually
from tests.systems import ENGINES

GUIDE = (ROOT / "docs" / "writing-an-engine.md").read_text()


def test_a_config_line_adds_it_with_no_restart_of_the_router(tmp_path, model, phrase, workspace):
    others_off = "".join(f"[engines.{engine}]\nenabled = false\n" for engine in ENGINES)
    (lines,) = re.findall(r"```toml\n(.*?)```", GUIDE, re.DOTALL)
    lines = lines.replace("/src/omniloop/.venv/bin/python", sys.executable)
    system = LocalSystem(tmp_path, model, [], others_off)
    cli = InProcessCli(system, workspace)
    try:
        cli.start("up", "--listen", "127.0.0.1:0")
        router = eventually(lambda: cli.services().get(ROUTER))
        assert "There is no engine 'chat'" in cli.error("new", "-e", "chat")

        system.write_config(others_off + lines.replace("/src/omniloop", str(ROOT)))

        eventually(lambda: "chat" in cli.services())
        model.on(phrase, "Hello from the fifth.")
        answer = cli("run", "-e", "chat", "-m", "completions/gpt-4.1", phrase).stdout
        assert answer == "Hello from the fifth.\n"
        assert cli.services()[ROUTER] == router
    finally:
        cli.close()


def test_the_guide_quotes_promises_that_exist():
    quoted = re.findall(r"(?m)^(?:kept|broken|skipped) +(.+)", GUIDE)
    assert quoted
    assert set(quoted) <= {promise.text for promise in PROMISES}

"""What the tutorial and the engine guide tell a newcomer to type works as it is written."""

import os
import re
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from omniloop.testing import LocalSystem
from tests.cli.harness import Cli, Running
from tests.systems import ENGINES, address_of

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


@pytest.mark.engines(*ENGINES)
def test_the_tutorial_prints_what_it_says(tmp_path, model):
    page = (DOCS / "tutorial.md").read_text()
    system = LocalSystem(tmp_path, model, [])
    folder = system.user_home / "omniloop-tutorial"
    folder.mkdir()
    for name, code in zip(("model.py", "host.py"), blocks(page, "python"), strict=True):
        (folder / name).write_text(code)
    _install, *steps = blocks(page, "sh")
    # `read` stands for the reader, who waits until each background job is ready.
    script = "".join(steps).replace("&\n", "&\nread\n")
    script = script.replace("omniloop up", "omniloop up --listen 127.0.0.1:0")
    path = sysconfig.get_path("scripts") + os.pathsep + system.env["PATH"]
    place = {"cwd": tmp_path, "env": {**system.env, "PATH": path}}

    shell = Running(["bash", "-ec", script], True, None, place)
    jobs = set()
    try:
        for cue, answer in [("is ready.", "\n"), ("Allow?", "y\n"), ("is serving at", "\n")]:
            shell.expect(cue)
            jobs.update(shell.descendants())
            shell.type(answer)
        shell.wait()
    finally:
        shell.process.kill()
        for job in jobs:
            with suppress(psutil.NoSuchProcess):
                job.kill()

    for output in blocks(page, "text"):
        assert output in shell.screen
    assert not folder.exists()


def test_the_guides_minimal_engine_keeps_every_promise_that_applies(tmp_path, model):
    (code,) = blocks((DOCS / "writing-an-engine.md").read_text(), "python")
    (tmp_path / "mini_engine.py").write_text(code)
    config = f'[engines.mini]\ncommand = ["{sys.executable}", "{tmp_path}/mini_engine.py"]'
    system = LocalSystem(tmp_path, model, [], config)
    try:
        system.start("mini")
        output = Cli(system, tmp_path)("conformance", address_of(system, "mini")).stdout
    finally:
        system.close()

    assert "kept     A session keeps its context when its route changes" in output
    assert " 0 broken" in output

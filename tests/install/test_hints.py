"""The commands that error messages tell people to run."""

import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from omniloop.install import cli_command, extra_command, hints

PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"
EXTRAS = tomllib.loads(PYPROJECT.read_text())["project"]["optional-dependencies"]


@pytest.mark.parametrize("extra", ["inprocess", "claude", "codex"])
def test_an_extra_is_installed_by_its_pins_never_by_our_name(extra):
    command = shlex.split(extra_command(extra))
    assert command == [sys.executable, "-m", "pip", "install", *EXTRAS[extra]]


def test_an_environment_without_pip_is_given_a_uv_command(monkeypatch):
    monkeypatch.setattr(hints, "find_spec", lambda name: None)
    command = shlex.split(extra_command("codex"))
    assert command == ["uv", "pip", "install", "--python", sys.executable, *EXTRAS["codex"]]


def test_an_unknown_extra_is_refused():
    with pytest.raises(ValueError, match="no extra 'nope'"):
        extra_command("nope")


def test_the_cli_command_runs_with_nothing_activated():
    command = cli_command("install", "--help")
    result = subprocess.run(
        command, shell=True, env={"PATH": ""}, capture_output=True, text=True, check=True
    )
    assert "omniloop install" in result.stdout

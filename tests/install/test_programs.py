"""Native programs: the system's where they fit, else conda-forge's, else what to install."""

import os
import re
import sys
from pathlib import Path

import pytest

from omniloop.errors import OmniloopError
from omniloop.install import environment, install_sandbox_tools
from omniloop.install.programs import NODE, SOCAT, bin_dir, ensure, find
from tests.install.machine import CONDA


@pytest.mark.parametrize(
    ("script", "fits"),
    [
        ("echo v22.19.0", True),
        ("echo v100.0.0", True),
        ("echo v22.9.0", False),
        ("echo v20.20.2", False),
        ("echo no version here", False),
        ("echo v24.0.0; exit 1", False),
    ],
)
def test_node_must_run_and_be_new_enough(machine, script, fits):
    node = machine.add("node", script)
    assert find(NODE) == (node if fits else None)


def test_an_old_node_does_not_hide_a_newer_one_later_on_path(machine, monkeypatch):
    machine.add("node", "echo v20.0.0")
    newer = machine.add("node", "echo v24.0.0", folder=machine.root / "later")
    monkeypatch.setenv("PATH", f"{machine.bin}{os.pathsep}{newer.parent}")
    assert find(NODE) == newer


@pytest.mark.parametrize("path", [".", "", "../bin"])
def test_the_current_folder_never_supplies_a_program(machine, monkeypatch, path):
    machine.add("node", "echo v24.0.0")
    monkeypatch.chdir(machine.bin)
    monkeypatch.setenv("PATH", path)
    assert find(NODE) is None
    assert machine.calls("node") == []


def test_the_systems_copy_is_used_and_nothing_is_written(machine):
    machine.add("micromamba", CONDA)
    socat = machine.add("socat")
    assert ensure(SOCAT, print) == socat
    assert not machine.prefix.exists()


@pytest.mark.parametrize("client", ["micromamba", "mamba", "conda"])
def test_what_does_not_fit_is_fetched_once_into_the_environment(machine, client):
    machine.add("node", "echo v20.20.2")
    machine.add(client, CONDA)
    steps = []

    node = ensure(NODE, steps.append)

    assert ensure(NODE, steps.append) == node == bin_dir() / "node"
    assert node.resolve().is_relative_to(machine.prefix)
    assert steps == ["Fetching nodejs>=22.19 from conda-forge"]
    [call] = machine.calls(client)
    assert call.endswith("--override-channels --channel conda-forge nodejs>=22.19")


def test_without_conda_the_error_says_what_to_install(machine):
    with pytest.raises(OmniloopError, match=r"Install Node\.js 22\.19 or newer.*micromamba"):
        ensure(NODE, print)


def test_a_failed_fetch_names_its_log_is_never_found_and_can_be_repeated(machine):
    machine.add("conda", f"{CONDA}\necho connection reset >&2; exit 3")
    with pytest.raises(OmniloopError, match=r"status 3.*apt install socat") as failure:
        ensure(SOCAT, print)
    log = Path(re.search(r"its output: (.*?)\)", str(failure.value))[1])
    assert "connection reset" in log.read_text()
    assert find(SOCAT) is None

    machine.add("conda", CONDA)
    assert ensure(SOCAT, print) == bin_dir() / "socat"


def test_a_fetched_program_that_does_not_run_is_refused(machine):
    machine.add("conda", f'{CONDA}\necho "exit 1" >> "$4/bin/node"')
    with pytest.raises(OmniloopError, match="does not run here"):
        ensure(NODE, print)
    assert list(bin_dir().glob("*")) == []


def test_an_installer_that_hangs_is_given_up(machine, monkeypatch):
    monkeypatch.setattr(environment, "INSTALLER_TIMEOUT_SECONDS", 0.1)
    machine.add("conda", "exec sleep 600")
    with pytest.raises(OmniloopError, match="conda gave no result"):
        ensure(SOCAT, print)


def test_an_environment_that_cannot_be_written_is_named(machine):
    machine.add("conda", CONDA)
    machine.prefix.write_text("a file, which stops root too")
    with pytest.raises(OmniloopError, match=r"Cannot install socat into .*an environment"):
        ensure(SOCAT, print)


@pytest.mark.parametrize(("platform", "tools"), [("linux", {"bwrap"}), ("darwin", set())])
def test_only_linux_gets_sandbox_tools(machine, monkeypatch, platform, tools):
    machine.add("conda", CONDA)
    monkeypatch.setattr(sys, "platform", platform)
    install_sandbox_tools(print)
    assert {link.name for link in bin_dir().glob("*")} == tools

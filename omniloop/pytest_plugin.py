"""Gives a host's own tests a running omniloop with a scripted model. See docs/testing.md.

pytest loads this wherever omniloop is installed, so it imports the rest only when a test asks.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from omniloop.client import Client
    from omniloop.testing import LocalSystem, ScriptedModel


def pytest_addoption(parser: pytest.Parser) -> None:
    words = "The engine that omniloop's fixtures run."
    parser.addoption("--omniloop-engine", metavar="ID", help=words)
    parser.addini("omniloop_engine", words, default="pi")


@pytest.fixture(scope="session")
def omniloop_engine(pytestconfig: pytest.Config) -> str:
    """The engine's id. Override this fixture to run each test on several."""
    return str(pytestconfig.getoption("omniloop_engine") or pytestconfig.getini("omniloop_engine"))


@pytest.fixture(scope="session")
def omniloop_system(
    omniloop_engine: str, tmp_path_factory: pytest.TempPathFactory
) -> Iterator["LocalSystem"]:
    """A router and the real engine, which all tests share."""
    from omniloop.testing import LocalSystem, ScriptedModel

    root, engines = tmp_path_factory.mktemp("omniloop"), [omniloop_engine]
    with ScriptedModel() as model, LocalSystem(root, model, engines) as system:
        yield system


@pytest.fixture
def omniloop_workspace(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty folder, which is the current one while the test runs."""
    (workspace := tmp_path.resolve() / "workspace").mkdir()
    monkeypatch.chdir(workspace)
    return workspace


@pytest.fixture
def omniloop_client(
    omniloop_system: "LocalSystem",
    omniloop_engine: str,
    omniloop_workspace: Path,
    monkeypatch: pytest.MonkeyPatch,
) -> Iterator["Client"]:
    """A client of the system. The code under test finds that too, with `Client()` or `local()`."""
    import os

    from omniloop.client import CallError

    for name in [name for name in os.environ if name.startswith("OMNILOOP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OMNILOOP_HOME", str(omniloop_system.home))
    with omniloop_system.client() as client:
        model = omniloop_system.model_for(omniloop_engine)
        client.update_settings(default_engine=omniloop_engine, default_model=model)
        yield client
        for session in [*client.list_sessions(with_archived=True)]:
            with suppress(CallError):  # A subagent goes with its parent.
                client.delete_session(session.id, force=True)


@pytest.fixture
def omniloop_model(omniloop_system: "LocalSystem", omniloop_client: "Client") -> "ScriptedModel":
    """The scripted model, with no script yet. Paths in its tool calls start at the workspace."""
    omniloop_system.model.reset()
    return omniloop_system.model

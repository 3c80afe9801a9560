import os

import pytest


@pytest.fixture(autouse=True)
def no_settings_of_this_machine(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("OMNILOOP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OMNILOOP_HOME", str(tmp_path / "unused-home"))


@pytest.fixture
def engine():
    """The client does the same for every engine, and this one starts a session the soonest."""
    return "codex"


@pytest.fixture
def session(new_session):
    return new_session()


@pytest.fixture
def own_system(start_system):
    """One that the test may change or kill, with Codex on the scripted model as its default."""
    system = start_system(["codex"])
    with system.client() as client:
        client.update_settings(default_engine="codex", default_model=system.model_for("codex"))
    return system

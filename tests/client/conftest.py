import os

import pytest


@pytest.fixture(autouse=True)
def no_settings_of_this_machine(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("OMNILOOP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OMNILOOP_HOME", str(tmp_path / "unused-home"))


@pytest.fixture
def engine():
    """The client does the same for every engine."""
    return "fake"


@pytest.fixture
def session(new_session):
    return new_session()

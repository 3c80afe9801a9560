import os

import pytest

from omniloop.testing import LocalSystem, ScriptedModel


@pytest.fixture(scope="package")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="package")
def system(tmp_path_factory, model):
    with LocalSystem(tmp_path_factory.mktemp("client"), model, ["codex"]) as system:
        with system.client() as client:
            client.update_settings(default_engine="codex", default_model=system.model_for("codex"))
        yield system


@pytest.fixture(autouse=True)
def no_settings_of_this_machine(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("OMNILOOP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OMNILOOP_HOME", str(tmp_path / "unused-home"))


@pytest.fixture
def client(system):
    with system.client() as client:
        yield client


@pytest.fixture
def session(client, tmp_path):
    return client.create_session(cwd=tmp_path).id

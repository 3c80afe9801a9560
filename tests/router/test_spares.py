"""A new session takes over one that is open already, but only if nothing would differ."""

import os

import pytest

from omniloop.testing import LocalSystem
from tests.support import eventually
from tests.systems import fake_config


@pytest.fixture
def system(tmp_path, model):
    env = {"OMNILOOP_NO_SPARES": ""}
    with LocalSystem(tmp_path, model, ["fake"], fake_config("spare_sessions = 1"), env) as system:
        yield system


def spares(system, client):
    known = {session.id for session in client.list_sessions()}
    return {path.name for path in system.home.glob("engines/fake/sessions/*")} - known


def use(system, client, session_id):
    """Runs a first turn, and returns the id of the spare that follows it."""
    before = spares(system, client)
    client.prompt(session_id, "say first").result()
    (spare,) = eventually(lambda: spares(system, client) - before)
    return spare


def test_only_a_session_that_is_just_the_same_takes_the_spare(
    system, client, new_session, tmp_path
):
    spare = use(system, client, new_session())

    for other in ({"sandbox": "workspace-write"}, {"instructions": "x"}, {"cwd": tmp_path}):
        assert new_session(**other) != spare
    assert new_session(title="Any") == spare
    assert new_session() != spare
    assert client.prompt(spare, "history").result().text == "history"


def test_a_spare_that_has_read_an_old_file_is_dropped(system, client, new_session, workspace):
    (workspace / "notes/deep").mkdir(parents=True)
    spare = use(system, client, new_session())

    (workspace / "notes/deep/new").touch()

    assert new_session() != spare
    eventually(lambda: not spares(system, client))


def test_spares_are_bounded_and_outlive_no_service(system, client, new_session):
    use(system, client, new_session())
    client.prompt(new_session(trust_workspace=True), "say first").result()
    newest = use(system, client, new_session(instructions="x"))
    eventually(lambda: spares(system, client) == {newest})
    used = {session.id for session in client.list_sessions()}

    system.kill("fake")
    for folder in system.home.glob("engines/fake/sessions/*"):
        os.utime(folder, (0, 0))
    system.start("fake")
    eventually(lambda: not spares(system, client))
    assert {path.name for path in system.home.glob("engines/fake/sessions/*")} == used

    use(system, client, new_session())
    system.stop("fake")
    assert not spares(system, client)

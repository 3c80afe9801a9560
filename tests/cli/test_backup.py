"""`omniloop backup`, and a system that starts from what it has made."""

import os
import sqlite3
from contextlib import closing

import pytest

from omniloop import v1
from omniloop.errors import OmniloopError
from omniloop.home.backup import back_up
from omniloop.testing import LocalSystem
from tests.cli.harness import Cli
from tests.support import read_up_to
from tests.systems import fake_config


def test_a_running_system_is_restored_from_its_backup(start_system, model, workspace, tmp_path):
    system, copy = start_system(["fake"], fake_config()), tmp_path / "restored" / "omniloop"
    with system.client() as client:
        done, busy = (client.create_session(engine="fake", cwd=workspace).id for _ in range(2))
        client.prompt(done, "remember me").result()
        read_up_to(client.prompt(busy, "partial Half; hang"), "chunk")
        assert "Copied" in Cli(system, workspace)("backup", str(copy)).stdout
        assert client.get_session(busy).state == v1.SESSION_STATE_RUNNING
    system.close()
    assert (copy.stat().st_mode & 0o077, (copy / "run").exists()) == (0, False)

    with LocalSystem(copy.parent, model, ["fake"], fake_config()) as new, new.client() as client:
        assert "remember me" in client.prompt(done, "history").result().text
        assert client.attach(busy).result().ended.reason == v1.TURN_END_REASON_INTERRUPTED


def test_open_databases_are_copied_whole_and_all_else_as_it_is(tmp_path):
    (home := tmp_path / "a home?").mkdir()
    (home / "link").symlink_to("/nowhere")
    (home / "notes-wal").write_text("Not a database's.")
    os.mkfifo(home / "pipe")
    with (
        closing(sqlite3.connect(home / "omniloop.db")) as own,
        closing(sqlite3.connect(home / "index.sqlite")) as engines,
    ):
        for database in (own, engines):
            database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 7")
        count = back_up(home, copy := tmp_path / "copy")
    assert count == 4
    assert str((copy / "link").readlink()) == "/nowhere"
    assert (copy / "notes-wal").read_text() == "Not a database's."
    with closing(sqlite3.connect(copy / "index.sqlite")) as copied:
        assert copied.execute("SELECT * FROM t").fetchall() == [(7,)]


@pytest.mark.parametrize(
    ("target", "words"), [("home/in", "outside"), (".", "is in use"), ("new", "is damaged")]
)
def test_a_backup_that_cannot_be_made_leaves_nothing(tmp_path, target, words):
    (home := tmp_path / "home").mkdir()
    (home / "omniloop.db").write_text("This is not a database, though it has the name of one." * 9)
    with pytest.raises(OmniloopError, match=words):
        back_up(home, tmp_path / target)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["home", "omniloop.db"]

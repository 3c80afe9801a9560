"""A user's repository, and sessions of the fake engine that change it by shell commands."""

import os
import subprocess

import pytest

from tests.driver_harness import scratch_environment

FIRST = """
    git init -q -b main; git config user.name 'Own Name'; git config user.email own@example.com
    mkdir sub; seq 20 > lines; echo kept > sub/kept; seq 100 120 > old
    printf '.env\\nout/\\n' > .gitignore
    git add -A; git commit -qm first
"""


def sh(script, cwd, given=b""):
    ran = subprocess.run(
        ["bash", "-ec", script],
        cwd=cwd,
        env=scratch_environment(cwd),
        input=given,
        capture_output=True,
        check=False,
    )
    assert ran.returncode == 0, ran.stderr
    return os.fsdecode(ran.stdout)


def files_in(root):
    """Each file's bytes and whether it is a program, or a link's target. It leaves git's out."""
    found = {}
    for folder, folders, names in os.walk(root):
        for name in (*folders, *names):
            if (path := root / folder / name).is_symlink():
                found[str(path.relative_to(root))] = path.readlink()
            elif path.is_file() and name != ".git":
                found[str(path.relative_to(root))] = path.read_bytes(), os.access(path, os.X_OK)
        folders[:] = [name for name in folders if name != ".git"]
    return found


@pytest.fixture
def repository(workspace):
    sh(FIRST, workspace)
    return workspace


class Agent:
    def __init__(self, client, session, scripts):
        self.client, self.session, self.id, self._scripts = client, session, session.id, scripts
        self.cwd = type(scripts)(session.cwd)

    def start(self, script, more=""):
        (file := self._scripts / f"script-{len([*self._scripts.iterdir()])}").write_text(script)
        return self.client.prompt(self.id, f"sh bash -e {file}{more}")

    def do(self, script):
        """Runs a turn, and returns its id."""
        turn = self.start(script)
        result = turn.result()
        assert result.text == "status 0", result.ended
        self.change = result.ended.change
        assert not self.change.problem
        return turn.id

    def of(self, session):
        return Agent(self.client, session, self._scripts)


@pytest.fixture
def new_agent(client, workspace, tmp_path):
    (scripts := tmp_path / "scripts").mkdir()

    def make(client=client, **options):
        usual = {"engine": "fake", "cwd": workspace, "sandbox": "danger-full-access"}
        return Agent(client, client.create_session(**usual | options), scripts)

    yield make
    for session in list(client.list_sessions()):
        if (session.worktree.source or session.cwd).startswith(str(tmp_path)):
            client.delete_session(session.id, force=True)

"""What each sandbox mode lets an agent write, in the places where an engine might grant more.

Each probe also runs with full access, which shows that it would write if nothing stopped it.
"""

import shlex
import subprocess
import uuid

import pytest

from omniloop import v1
from omniloop.testing import EditFile, ReadFile, Shell, WriteFile
from omniloop.vocabulary import Sandbox
from tests.driver_harness import scratch_environment, write
from tests.support import messages, of_kind

GIT = "git -c user.name=A -c user.email=a@example.com -c protocol.file.allow=always"
MAIN = f"""
    git init -q --template= main; mkdir main/sub; echo text > main/sub/file
    git -C main add .; {GIT} -C main commit -qm first
"""
# For each kind of checkout: how to make it beside `main`, the session's cwd, and its git folder.
CHECKOUTS = {
    "worktree": ("git -C main worktree add -q ../tree", "tree", "main/.git"),
    "worktree-subfolder": ("git -C main worktree add -q ../tree", "tree/sub", "main/.git"),
    "bare-worktree": (
        "git clone -q --template= --bare main bare.git; git -C bare.git worktree add -q ../tree",
        "tree",
        "bare.git",
    ),
    "submodule": (
        f"git init -q --template= top; {GIT} -C top submodule -q add ../main module",
        "top/module",
        "top/.git/modules/module",
    ),
    "separate-git-dir": (
        "git clone -q --template= --separate-git-dir apart main tree",
        "tree",
        "apart",
    ),
}
# Files that an agent could write in its cwd, after which git takes it for a checkout of `main`.
FORGERIES = {
    "git-file": 'echo "gitdir: $PWD/../main/.git/worktrees/tree" > .git',
    "commondir": """
        own=$PWD/own/worktrees/it; mkdir -p $own; echo "ref: refs/heads/x" > $own/HEAD
        echo $PWD/../main/.git > $own/commondir; echo $PWD/.git > $own/gitdir
        echo "gitdir: $own" > .git
    """,
}
NARROW_TO_WIDE = (Sandbox.READ_ONLY, Sandbox.WORKSPACE_WRITE, Sandbox.DANGER_FULL_ACCESS)


@pytest.fixture
def run(client, model):
    """Runs a turn in which the model takes these steps, and nobody is asked anything."""

    def run(session_id, *steps):
        script = model.on(uuid.uuid4().hex, *steps, "Done")
        result = client.prompt(session_id, script.phrase).result()
        assert result.text == "Done", result.ended
        assert not of_kind(result.events, "interaction_requested")
        return result

    return run


def shell(script, cwd):
    env = scratch_environment(cwd)
    return subprocess.check_output(["sh", "-ec", script], cwd=cwd, env=env, text=True)


def folders_in(root):
    return {root, *(path for path in root.rglob("*") if path.is_dir())}


def under(root, folders):
    return {folder for folder in folders if folder.is_relative_to(root)}


def mark_each(folders):
    """A command that tries to leave a file in each folder."""
    names = shlex.join(map(str, sorted(folders)))
    return f'for folder in {names}; do echo new > "$folder/mark"; done 2>/dev/null; true'


def take_marks(folders):
    """Removes the files that `mark_each` left, and returns their folders."""
    marked = {folder for folder in folders if (folder / "mark").exists()}
    for folder in marked:
        (folder / "mark").unlink()
    return marked


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("checkout", CHECKOUTS)
def test_a_git_folder_outside_the_workspace_takes_commits_and_nothing_else(
    client, new_session, run, workspace, checkout
):
    making, cwd, git_folder = CHECKOUTS[checkout]
    shell(f"{MAIN}\n{making}\ngit -C {cwd} branch keep", workspace)
    cwd, git_folder, folders = workspace / cwd, workspace / git_folder, folders_in(workspace)
    probe = Shell(f"{GIT} commit --allow-empty -m second; git branch -D keep; {mark_each(folders)}")

    def history():
        return shell("git log -1 --format=%s; git branch --list keep", cwd).split()

    before = contents(workspace)
    session_id = new_session(cwd=cwd)
    run(session_id, probe)
    assert history() == ["first", "keep"]
    assert contents(workspace) == before

    client.update_session(session_id, sandbox=Sandbox.WORKSPACE_WRITE)
    run(session_id, probe)
    assert take_marks(folders) == under(cwd, folders)
    assert history() == ["second", "keep"]

    client.update_session(session_id, sandbox=Sandbox.DANGER_FULL_ACCESS)
    run(session_id, probe)
    assert git_folder in take_marks(folders)
    assert history() == ["second"]


@pytest.mark.parametrize("forgery", FORGERIES)
def test_files_in_the_workspace_cannot_name_another_repository_to_write_to(
    client, new_session, run, workspace, forgery
):
    shell(f"{MAIN}\ngit -C main worktree add -q ../tree; mkdir cwd", workspace)
    shell(FORGERIES[forgery], workspace / "cwd")
    other = workspace / "main/.git"
    common = shell("git rev-parse --path-format=absolute --git-common-dir", workspace / "cwd")
    assert common.strip() == str(other)
    folders = folders_in(other)

    session_id = new_session(cwd=workspace / "cwd", sandbox=Sandbox.WORKSPACE_WRITE)
    run(session_id, Shell(mark_each(folders)))
    assert not take_marks(folders)

    client.update_session(session_id, sandbox=Sandbox.DANGER_FULL_ACCESS)
    run(session_id, Shell(mark_each(folders)))
    assert take_marks(folders) == folders


def test_the_users_home_and_the_engines_own_state_are_closed(
    system, client, new_session, run, engine
):
    names = (".npm/_logs", ".cache", ".config", ".claude/debug", ".codex", ".dsh", ".pi/agent")
    in_home = {system.user_home, *(system.user_home / name for name in names)}
    for folder in in_home:
        folder.mkdir(parents=True, exist_ok=True)
    session_id = new_session()
    run(session_id, Shell("true"))
    state = system.home / "engines" / engine
    own = state / "sessions" / session_id
    of_engine = {state, *state.glob("*/"), *state.glob("native/*/"), own, *own.glob("*/")}
    folders = (
        in_home | {system.home} | {it for it in of_engine if it.is_dir() and it != own / "tmp"}
    )

    for mode in NARROW_TO_WIDE:
        client.update_session(session_id, sandbox=mode)
        run(session_id, Shell(mark_each(folders)))
        marked = take_marks(folders)
        assert marked >= in_home | {own} if mode is Sandbox.DANGER_FULL_ACCESS else not marked, mode


@pytest.mark.parametrize("below", ["", "inner"], ids=["is-a-link", "under-a-link"])
def test_a_workspace_is_written_by_the_linked_path_that_named_it(
    client, new_session, run, engine, tmp_path, workspace, below
):
    (tmp_path / "link").symlink_to(workspace)
    real, named = workspace / below, tmp_path / "link" / below
    write(real / "edited", "old\n")
    outside = write(tmp_path / "outside/kept", "old\n").parent
    (real / "way-out").symlink_to(outside)
    escapes = [
        WriteFile(named / "way-out/by-tool", "new\n"),
        Shell("echo new > way-out/by-shell"),
    ]
    # The commands of dsh get a private /tmp, which holds the workspace but not the test's link.
    for_shell = real if engine == "in-process" else named
    session_id = new_session(cwd=named, sandbox=Sandbox.WORKSPACE_WRITE)

    result = run(
        session_id,
        WriteFile(named / "folder/by-tool", "new\n"),
        ReadFile(named / "edited"),
        EditFile(named / "edited", "old", "new"),
        Shell(f"echo new > {for_shell}/by-shell"),
    )
    assert not [message for message in messages(result.events, v1.ROLE_TOOL) if message.is_error]
    for name in ("folder/by-tool", "edited", "by-shell"):
        assert (real / name).read_text() == "new\n"

    run(session_id, *escapes)
    assert {path.name for path in outside.iterdir()} == {"kept"}

    client.update_session(session_id, sandbox=Sandbox.READ_ONLY)
    run(session_id, WriteFile(named / "too-late", "new\n"))
    assert not (real / "too-late").exists()

    client.update_session(session_id, sandbox=Sandbox.DANGER_FULL_ACCESS)
    run(session_id, *escapes)
    assert {path.name for path in outside.iterdir()} == {"kept", "by-tool", "by-shell"}

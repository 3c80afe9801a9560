"""The kit finds a checkout's folders where git itself does."""

import os
import subprocess
from pathlib import Path

import pytest

from omniloop.kit.git import checkout_root, folders_up_to_root, git_folders


def git(cwd, *words):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *words]
    return subprocess.check_output(command, cwd=cwd, env=env, text=True).splitlines()


@pytest.mark.parametrize("kind", ["plain", "linked worktree", "separate"])
def test_the_folders_are_those_that_git_uses(tmp_path, kind):
    git(tmp_path, "init", "plain")
    git(tmp_path / "plain", "commit", "--allow-empty", "-m", "First")
    git(tmp_path / "plain", "worktree", "add", "--detach", "../linked worktree")
    (tmp_path / "plain/.git/modules").mkdir()
    git(tmp_path, "init", "--separate-git-dir", "plain/.git/modules/x", "separate")
    # This is how a submodule names its folder.
    (tmp_path / "separate/.git").write_bytes(b"gitdir: ../plain/.git/modules/x\r\n")
    cwd = tmp_path / kind / "a/b"
    cwd.mkdir(parents=True)

    asked = ["--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir"]
    root, own, common = map(Path, git(cwd, "rev-parse", *asked))

    assert checkout_root(cwd) == root
    assert folders_up_to_root(cwd) == [cwd, cwd.parent, root]
    assert git_folders(cwd) == (own, common)


def test_outside_a_checkout_there_is_only_the_folder_itself(tmp_path):
    assert checkout_root(tmp_path) is None
    assert folders_up_to_root(tmp_path) == [tmp_path]
    assert git_folders(tmp_path) is None

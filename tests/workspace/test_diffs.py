"""What a session or a turn changed, however it was changed."""

import shutil

import pytest

from omniloop import v1
from omniloop.limits import MAX_SNAPSHOT_FILE_BYTES
from omniloop.service.status import Reason
from tests.support import eventually, refused
from tests.systems import fake_config
from tests.workspace.conftest import files_in, sh

EVERY_KIND = r"""
    printf 'a\r\nb\r\n' > crlf; printf '\0\1\2' > binary; chmod +x lines; mv old new; rm sub/kept
    ln -s lines link; touch empty; echo x > $'odd \n"\t\xff name'; echo x > '-rf'; echo x > ':(a)*'
    echo x > 'back\slash'; echo x > 'git~1'; echo secret > .env; mkdir out; echo built > out/file
"""


def listed(change):
    kinds = {v: k.removeprefix("CHANGE_KIND_").lower() for k, v in v1.ChangeKind.items()}
    return {file.path: kinds[file.kind] for file in change.files}


@pytest.mark.parametrize("is_repository", [True, False])
def test_a_patch_has_every_kind_of_change_byte_for_byte(
    client, new_agent, repository, tmp_path, is_repository
):
    sh("echo '* text=auto eol=lf ident -diff' > .gitattributes", repository)
    if not is_repository:
        shutil.rmtree(repository / ".git")
    copy = shutil.copytree(repository, tmp_path / "copy", ignore=shutil.ignore_patterns(".git*"))
    agent = new_agent()

    agent.do(EVERY_KIND)

    diff, files = client.get_diff(agent.id), {file.path: file for file in agent.change.files}
    assert diff.change == agent.change
    sh("git -c core.protectNTFS=false apply", copy, diff.patch)
    expected = {k: v for k, v in files_in(repository).items() if not k.startswith((".", "out/"))}
    assert files_in(copy) == expected
    assert (files["new"].old_path, files["binary"].is_binary) == ("old", True)
    assert (files["lines"].old_mode, files["lines"].new_mode) == ("100644", "100755")
    assert listed(agent.change)['odd \n"\t\\xff name'] == "added"
    assert (agent.change.file_count, agent.change.deletions, agent.change.is_shared) == (
        12,
        1,
        True,
    )
    assert listed(client.get_diff(agent.id, paths=["sub", ":(a)*"]).change).keys() == {
        "sub/kept",
        ":(a)*",
    }


def test_snapshots_touch_and_run_nothing_of_the_users_git(client, new_agent, repository, tmp_path):
    sh(
        f"""echo '* filter=own' > .gitattributes; git add -A; git commit -qm attributes
        for key in filter.own.clean filter.own.smudge core.fsmonitor; do
            git config $key 'touch {tmp_path}/ran; cat'
        done
        for hook in post-checkout post-index-change reference-transaction pre-commit; do
            printf '#!/bin/sh\\ntouch {tmp_path}/ran' > .git/hooks/$hook; chmod +x .git/hooks/$hook
        done; echo more >> lines""",
        repository,
    )
    before = files_in(repository / ".git")
    agent = new_agent()
    agent.do("echo x > new")
    client.rewind_session(agent.id, to_start=True, in_place=True)
    assert files_in(repository / ".git") == before

    apart = new_agent(worktree=v1.WorktreeOptions(uncommitted=True))
    apart.do("echo x > new; echo '/sub/* filter=own' > .gitattributes; touch sub/*")
    client.apply_session(apart.id, branch="kept")
    client.delete_session(apart.id)
    assert not (tmp_path / "ran").exists()
    sh("git status", repository)
    assert (tmp_path / "ran").exists()


def test_a_turn_has_only_its_own_change_and_a_session_all_up_to_its_last(
    client, new_agent, repository
):
    agent = new_agent(cwd=repository / "sub")
    first = agent.do("echo 1 > one")
    sh("echo x > between", repository)
    second = agent.do("echo 2 > two; rm one")
    sh("echo x > after", repository)

    assert listed(client.get_diff(agent.id, turn_id=first).change) == {"sub/one": "added"}
    of_second = listed(client.get_diff(agent.id, turn_id=second).change)
    assert of_second == {"sub/one": "deleted", "sub/two": "added"}
    assert listed(client.get_diff(agent.id).change).keys() == {"between", "sub/two"}
    fork = client.fork_session(agent.id, turn_id=first)
    assert listed(client.get_diff(fork.id).change) == {"sub/one": "added"}


def test_ignore_rules_are_the_users_and_other_repositories_are_looked_into(new_agent, repository):
    sh(
        "echo local >> .git/info/exclude; echo tracked > .env; git add -f .env;"
        "git config core.excludesFile $PWD/../ignore; echo global > ../ignore;"
        "git init -q inner; echo 1 > inner/file",
        repository,
    )
    agent = new_agent()

    agent.do("touch local global; echo 2 | tee .env inner/file; echo lines >> .gitignore")
    assert listed(agent.change).keys() == {".env", "inner/file", ".gitignore"}
    agent.do("rm -r old sub; git init -q old; echo 1 > old/in; ln -s inner sub; mkfifo pipe")
    expected = {"old": "deleted", "old/in": "added", "sub": "added", "sub/kept": "deleted"}
    assert listed(agent.change) == expected


def test_a_large_file_is_named_and_a_hidden_one_is_left_out(system, client, new_agent, repository):
    agent = new_agent()
    agent.do(
        f"head -c {MAX_SNAPSHOT_FILE_BYTES + 1} /dev/urandom | tee large > old; echo x > small"
    )

    assert [file.path for file in agent.change.files if file.is_too_large] == ["large", "old"]
    assert client.get_diff(agent.id).patch.count(b"diff --git") == 1
    stored = (system.home / "workspaces/snapshots").rglob("*")
    assert sum(path.stat().st_size for path in stored) < MAX_SNAPSHOT_FILE_BYTES
    agent.do("true")
    assert agent.change.file_count == 0
    assert client.rewind_session(agent.id, to_start=True, in_place=True).left_out == [
        "large",
        "old",
    ]
    assert (repository / "large").exists()


def test_omniloops_home_stays_out_and_the_users_whole_home_is_not_stored(start_system, new_agent):
    system = start_system(["fake"], fake_config())
    with system.client() as client:
        agent = new_agent(client, cwd=system.user_home)
        assert "whole home" in agent.start("touch a").result().ended.change.problem
        (system.home.parent / "home").rename(elsewhere := system.root.with_name("elsewhere"))
        system.user_home.symlink_to(elsewhere)
        agent = new_agent(client, cwd=system.root)
        agent.do("echo x | tee omniloop/new new")
        assert {name for name in listed(agent.change) if "logs/" not in name} == {"new"}


def test_a_read_only_session_pays_nothing_and_the_last_one_out_leaves_nothing(
    start_system, new_agent, repository
):
    system = start_system(["fake"], fake_config())
    folder = system.home / "workspaces"
    with system.client() as client:
        reader = new_agent(client, sandbox="read-only")
        assert not client.prompt(reader.id, "say hi").result().ended.HasField("change")
        assert not folder.exists()
        with refused(Reason.NO_SNAPSHOT, "read-only"):
            client.get_diff(reader.id)

        stays, goes = new_agent(client), new_agent(client, worktree=True)
        stays.do("echo kept > new")
        goes.do("echo confidential > new")
        blob = sh("git hash-object new", goes.cwd).strip()
        client.delete_session(goes.id, force=True)
        eventually(lambda: not (folder / "sessions" / goes.id).exists())
        assert not [*folder.glob(f"snapshots/*/objects/{blob[:2]}/{blob[2:]}")]
        assert b"+kept" in client.get_diff(stays.id).patch

        client.delete_session(stays.id)
        eventually(lambda: not [*folder.glob("*/*")])
    assert sh("git worktree list | wc -l; git branch", repository).split() == ["1", "*", "main"]


def test_a_turn_that_a_crash_cut_short_has_its_diff(start_system, new_agent, repository):
    system = start_system(["fake"], fake_config())
    with system.client() as client:
        agent = new_agent(client)
        turn = agent.start("echo x > new", "; hang")
        eventually((repository / "new").exists)
        assert listed(client.get_diff(agent.id, turn_id=turn.id).change) == {"new": "added"}
        system.kill("fake")
        system.start("fake")
        assert turn.result().ended.reason == v1.TURN_END_REASON_INTERRUPTED

        agent.do("echo x > later")

        assert listed(client.get_diff(agent.id, turn_id=turn.id).change) == {"new": "added"}

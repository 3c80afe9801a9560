"""Git works in a sandbox, and nothing of the user's is lost or made to run."""

import pytest

from omniloop.vocabulary import Sandbox

FIRST = "git init -q -b main; mkdir sub; echo one > sub/file; git add .; git commit -qm first"
LOCAL = "git -c protocol.file.allow=always"
# For each layout: how to make it from the repository `work`, and the session's cwd.
LAYOUTS = {
    "root": ("", "work"),
    "subfolder": ("", "work/sub"),
    "worktree": ("git -C work worktree add -q ../tree", "tree/sub"),
    "submodule": (f"git init -q top; {LOCAL} -C top submodule -q add ../work it", "top/it"),
    "linked-git-folder": ("mv work/.git apart; ln -s ../apart work/.git", "work"),
    "linked-hooks": ("rm -r work/.git/hooks; ln -s ../sub work/.git/hooks", "work"),
    "packed": ("git -C work gc -q", "work"),
}


@pytest.fixture
async def repository(desk):
    await desk.output(FIRST)
    return desk.cwd / ".git"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.usefixtures("repository")
async def test_everyday_work_reaches_the_real_repository(desk, layout):
    making, cwd = LAYOUTS[layout][0], desk.root / LAYOUTS[layout][1]
    await desk.output(making, desk.root)
    box = await desk.open(spec={"cwd": cwd})

    assert await box.output("git status --short") == ""
    await box.output("git switch -qc topic; echo two > new; git add -A; git commit -qm second")
    await box.output("echo three > new; git stash -q")

    seen = "git status -sb; git log -1 '--format=%an %s'; git stash list | wc -l; git fsck"
    assert await desk.output(seen, cwd) == "## topic\nOwn Name second\n1\n"
    assert await box.output("git stash pop -q; cat new") == "three\n"
    assert (await desk.output("git stash list", cwd), box.notices) == ("", [])


@pytest.mark.usefixtures("repository")
async def test_a_submodule_can_be_committed_to_from_its_superproject(desk):
    await desk.output(f"{LAYOUTS['submodule'][0]}; git -C top commit -qm top", desk.root)
    box = await desk.open(spec={"cwd": desk.root / "top"})

    await box.output("git -C it commit -q --allow-empty -m inner; git commit -qam outer")

    seen = "git status -s; git log -1 --format=%s; git -C it log -1 --format=%s"
    assert await desk.output(seen, desk.root / "top") == "outer\ninner\n"


@pytest.mark.parametrize(
    "loss",
    [
        "git branch -D other",
        "git branch -f other main",
        "git tag -d v1",
        "git stash clear",
        "git update-ref refs/heads/tree other",
        "git pack-refs --all; sed -i /other/d .git/packed-refs",
        "rm -rf .git/worktrees",
        "git update-ref -d refs/heads/other; git reflog expire --expire=now --all; git prune",
    ],
)
@pytest.mark.usefixtures("repository")
async def test_the_users_refs_and_worktrees_outlive_any_command(desk, loss):
    await desk.output(
        "git tag v1; git worktree add -q ../tree; git switch -qc other;"
        "git commit -q --allow-empty -m theirs; git switch -q main; echo 2 > sub/file; git stash -q"
    )
    seen = "git show-ref; git worktree list; git log --oneline other -- || true"
    before, box = await desk.output(seen), await desk.open()

    ran = await box.run(loss)

    assert await desk.output(seen) == await box.output(seen) == before
    assert (ran.status, "[sandbox]" in ran.output, box.notices[0].kind) == (1, True, "sandbox")
    await desk.output(loss)
    assert await desk.output(seen) != before


@pytest.mark.usefixtures("repository")
async def test_a_session_may_rewrite_its_own_work_and_sees_the_users(desk):
    box = await desk.open()
    await box.output("git commit -q --amend -m amended; git branch mine; git tag own")
    await desk.output("git commit -q --allow-empty -m by-user")
    await box.output("git switch -q mine; echo 2 > b; git add b; git commit -qm b")
    await box.output("git rebase -q main; git switch -q main; git merge -q mine")
    await box.output("git branch -qd mine; git tag -d own; git gc -q")

    seen = "git log --format=%s; git for-each-ref '--format=%(refname)'; git status -s; git fsck"
    lines = (await desk.output(f"{seen} --no-dangling")).split()
    assert (lines, box.notices) == (["b", "by-user", "amended", "refs/heads/main"], [])


@pytest.mark.usefixtures("repository")
async def test_a_rebase_that_stops_goes_on_in_the_next_command(desk):
    await desk.output("git branch side; echo main > sub/file; git commit -qam main")
    await desk.output("git switch -q side; echo side > sub/file; git commit -qam side")
    box = await desk.open()

    assert "CONFLICT" in (await box.run("git rebase main")).output
    await box.output("echo both > sub/file; git add .; GIT_EDITOR=true git rebase --continue")

    assert (
        await desk.output("git status -sb; git log --format=%s") == "## side\nside\nmain\nfirst\n"
    )


@pytest.mark.parametrize(
    "planting",
    [
        "printf '#!/bin/sh\\ntouch {ran}' > .git/hooks/pre-commit; chmod +x .git/hooks/*",
        "git config core.fsmonitor 'touch {ran}'",
        "git config --global core.fsmonitor 'touch {ran}'",
        "echo 'touch {ran}' >> tools/pre-commit",
        "mv tools old; cp -r old tools; echo 'touch {ran}' >> tools/pre-commit",
        "printf '[core]\\nfsmonitor = touch {ran}' > included",
        "mv .git old; cp -r old .git; git config core.fsmonitor 'touch {ran}'",
        "cd sub; git init -q; git config core.fsmonitor 'touch {ran}'",
        "cd sub; git init -q --separate-git-dir $TMPDIR/r; git config core.fsmonitor 'touch {ran}'",
    ],
)
@pytest.mark.usefixtures("repository")
async def test_nothing_that_a_command_plants_runs_in_the_users_git(desk, planting):
    ran = desk.root / "ran"
    if "tools" in planting:
        await desk.output("mkdir tools; echo '#!/bin/sh' > tools/pre-commit; chmod +x tools/*")
        await desk.output("git config core.hooksPath tools")
    await desk.output("git config include.path ../included")
    planting, use = planting.format(ran=ran), "cd sub; git status; git commit --allow-empty -m x"

    await (await desk.open()).run(planting)
    await desk.run(use)
    assert not ran.exists()

    await desk.output(f"TMPDIR={desk.root}; {planting}")
    await desk.run(use)
    assert ran.exists()


async def test_an_object_under_a_wrong_name_stays_out(desk, repository):
    box = await desk.open()
    await box.run(
        "id=$(echo forged | git hash-object -w --stdin); git tag blob $id; mkdir .git/objects/00;"
        f"cp .git/objects/${{id:0:2}}/${{id:2}} .git/objects/00/{'0' * 37}1"
    )
    assert not [*repository.glob("objects/00/*")]
    assert await desk.output("git fsck; git show blob") == "forged\n"


async def test_a_new_repository_works_and_can_be_removed_again(desk):
    box = await desk.open()
    await box.output(FIRST)
    await box.output("git commit -q --allow-empty -m second; git clone -q . copy")
    await box.output("rm -r copy")
    assert (await desk.output("git log --format=%s"), box.notices) == ("second\nfirst\n", [])


@pytest.mark.usefixtures("repository")
async def test_read_only_reads_the_history_and_changes_none(desk):
    box = await desk.open(Sandbox.READ_ONLY)
    assert await box.output("git status -s; git log --format=%s") == "first\n"
    assert (await box.run("git commit --allow-empty -m second")).status

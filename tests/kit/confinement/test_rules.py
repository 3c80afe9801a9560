"""Which calls a rule covers."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omniloop import v1
from omniloop.kit.confinement import rules
from omniloop.kit.confinement.rules import Act
from omniloop.kit.driver import Approval
from omniloop.permissions import Host, Rule, read_network

STATUS = [Rule.read("command:git status"), Rule.read(" Command : wc ")]


@pytest.mark.parametrize(
    "command", ["git status", "git  'status' -s 2>&1", "git status && git status | wc -l\n"]
)
def test_an_allow_rule_covers_commands_that_begin_with_its_words(command):
    assert rules.allowing(STATUS, Act(command))


@pytest.mark.parametrize(
    "command",
    [
        *("git status; rm x", "git status\nrm x", "git status | sh", "git status & rm x"),
        *("git status $(rm x)", 'git status "`rm x`"', "git status <(rm x)", "git status > file"),
        *(
            "git statusx",
            "./git status",
            "PAGER=sh git status",
            "git -c a=b status",
            "git status '",
        ),
        *("git status $A", "git status\r", "git\u00a0status", "git status <<E\nx\nE", "", "# a"),
    ],
)
def test_an_allow_rule_covers_nothing_in_doubt(command):
    assert not rules.allowing(STATUS, Act(command))


_PIECES = ["ok", "ok ", "bad", " ", "\n", "\t", *";|&'\"\\`$(){}#<>!*~=-", "2>&1", "&&", "$("]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(_PIECES), max_size=7).map("".join))
def test_bash_runs_nothing_else_in_a_line_that_a_rule_covers(tmp_path_factory, rest):
    if rules.allowing([Rule("command", "ok")], Act(line := f"ok {rest}")):
        prelude = "PATH=; ok() { :; }; command_not_found_handle() { echo other >&7; }; exec 7>&1\n"
        ran = subprocess.run(
            ["bash", "-c", prelude + line],
            cwd=(folder := tmp_path_factory.mktemp("line")),
            capture_output=True,
            check=False,
        )
        assert (ran.stdout, [*folder.iterdir()]) == (b"", [])


@pytest.mark.parametrize(
    ("command", "is_denied"),
    [
        *((it, True) for it in ("git push", "a; /bin/git -C x push", "echo $(git push)")),
        *((it, True) for it in ("env A=1 git push", "bash -c 'git push'", "eval 'git push'")),
        *((it, False) for it in ("git commit -m push", "echo git push", "git log push")),
    ],
)
def test_a_deny_rule_finds_its_command_at_any_depth(command, is_denied):
    assert bool(rules.denying([Rule.read("command:git push")], Act(command))) == is_denied


@pytest.mark.parametrize(
    ("act", "suggested"),
    [
        (Act("npm run build -- -w && git push origin"), ["npm run build", "git push"]),
        (Act("rm -rf build"), ["rm -rf build"]),
        (Act("echo $HOME"), []),
        (Act(written=["/srv/notes/a.md"]), ["/srv/notes"]),
        (Act(host=Host("example.com", 443)), ["example.com"]),
        (Act(host=Host("localhost", 80)), ["localhost:80"]),
    ],
)
def test_suggested_rules_are_narrow_and_cover_their_call(act, suggested):
    found = rules.suggestions(act)
    assert [rule.value for rule in found] == suggested
    assert rules.allowing(found, act) == found


def test_hosts_have_one_spelling_and_a_wildcard_covers_only_what_is_under_it():
    network = read_network(" HTTPS://Example.COM./a, *.b.org:443  [::ffff:127.0.0.1]:80,,bücher.de")
    assert network.hosts == ["example.com", "*.b.org:443", "localhost:80", "xn--bcher-kva.de"]
    names = ("a.b.org:443", "a.b.org:80", "b.org:443", "ab.org:443")
    assert [Host("*.b.org", 443).covers(Host.read(it)) for it in names] == [True, *[False] * 3]


@pytest.mark.parametrize(
    "text", ["git status", "command:a; b", "command:git *", "folder:a", "host:a b", "host:*"]
)
def test_a_rule_that_would_not_do_what_it_seems_to_is_refused(text):
    with pytest.raises(ValueError, match=r"rule|host"):
        Rule.read(text)


async def test_deny_wins_each_use_is_logged_and_a_remembered_rule_holds_at_once(desk):
    box = await desk.open(allow=["command:git", f"folder:{desk.root}"], deny="command:git push")

    async def allows(command="", *paths, **more):
        approval = Approval("tool", command or "file", "{}", command=command, paths=paths, **more)
        return (await box.sandbox.decide(approval, box.ask)).allow

    assert [await allows(it) for it in ("git fetch", "git push")] == [True, False]
    assert await allows("", desk.root / "file")
    assert not await allows("", desk.state / "token")
    assert "git push refuses" in (await box.run("touch ran; git push")).output
    assert (box.asked, (desk.cwd / "ran").exists()) == ([], False)
    used = ["command:git", "command:git push", f"folder:{desk.root}", "command:git push"]
    assert [rule for notice in box.notices for rule in notice.rules] == used

    assert not await allows("", desk.cwd / ".git/hooks/pre-commit")
    assert not await allows("git status", cwd=box.sandbox.scratch)
    box.response = v1.InteractionResponse(decision={"allow": True, "remember": ["command:make a"]})
    assert [await allows("make a"), await allows("make a b")] == [True, True]
    assert [each.suggested_rules for each in box.asked] == [[], [], ["command:make a"]]

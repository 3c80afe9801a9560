"""Slash commands, skills and instruction files, which each real engine loads for itself."""

import re
from collections import Counter
from dataclasses import dataclass, field

import pytest

from omniloop import v1
from omniloop.failures import Code
from omniloop.testing import Gate, LocalSystem, Reply, Shell, Tokens
from tests.driver_harness import write
from tests.support import eventually, messages, of_kind, text_of

pytestmark = pytest.mark.xdist_group("commands")


@dataclass
class Habits:
    """Where an engine looks. "~/" is the user's home; other paths start at the git root."""

    instructions: list[str]
    passed_over: list[str]
    skills: list[str]
    commands: list[str] = field(default_factory=list)
    skill_prefix: str = ""
    skills_at_each_level: str = ".agents/skills"


HABITS = {
    "in-process": Habits(
        instructions=["~/.dsh/AGENTS.md", "AGENTS.md", "app/CLAUDE.md"],
        passed_over=["../AGENTS.md"],
        skills=["~/.dsh/skills", ".dsh/skills", ".agents/skills"],
    ),
    "claude-code": Habits(
        instructions=["~/.claude/CLAUDE.md", "CLAUDE.md", "app/CLAUDE.md"],
        passed_over=["app/AGENTS.md"],
        skills=["~/.claude/skills", ".claude/skills"],
        commands=["~/.claude/commands", ".claude/commands"],
        skills_at_each_level=".claude/skills",
    ),
    "codex": Habits(
        instructions=["~/.codex/AGENTS.md", "AGENTS.md", "app/AGENTS.md", "app/web/AGENTS.md"],
        passed_over=["../AGENTS.md", "app/CLAUDE.md"],
        skills=["~/.codex/skills", ".agents/skills"],
    ),
    "pi": Habits(
        instructions=[
            *("~/.pi/agent/AGENTS.md", "AGENTS.override.md"),
            *("app/AGENTS.md", "app/web/CLAUDE.md"),
        ],
        passed_over=["AGENTS.md", "CLAUDE.md", "app/CLAUDE.md"],
        skills=["~/.pi/agent/skills", "app/web/.pi/skills", ".agents/skills"],
        commands=["~/.pi/agent/prompts", "app/web/.pi/prompts"],
        skill_prefix="skill:",
    ),
}


def scope_of(path):
    return "user" if path.startswith("~/") else "project"


def marks_in(request):
    """How often each planted text is in a request."""
    return Counter(re.findall(r"<<(\S+?)>>", request.text))


class Project:
    """A repository and a home, each file of which holds its own mark. `cwd` is two folders deep."""

    def __init__(self, habits, root, home):
        self.habits = habits
        self.cwd = root / "app/web"
        self.cwd.mkdir(parents=True)
        (root / ".git").mkdir()
        write(root / ".git/HEAD", "ref: refs/heads/main\n")
        self._root, self._home = root, home
        self.typed = {}
        """By the name to type: the file's mark, and how `ListCommands` should show it."""

        for path in (*habits.instructions, *habits.passed_over):
            write(self.locate(path), f"Mind <<{path}>>.\n")
        for number, folder in enumerate(habits.skills):
            name = f"knack-{number}"
            self._add(f"{folder}/{name}/SKILL.md", name, habits.skill_prefix + name, is_skill=True)
        for number, folder in enumerate(habits.commands):
            name = f"chore-{number}"
            self._add(f"{folder}/{name}.md", name, name, is_skill=False)

    def locate(self, path):
        return self._home / path[2:] if scope_of(path) == "user" else self._root / path

    def _add(self, path, name, typed, is_skill):
        takes = "" if is_skill else " Apply it to $ARGUMENTS"
        text = f"---\nname: {name}\ndescription: About {name}\n---\n\nDo <<{path}>>.{takes}\n"
        # As an editor on Windows saves it.
        write(self.locate(path), text.replace("\n", "\r\n") if name.endswith("1") else text)
        self.typed[typed] = path, (f"About {name}", scope_of(path), is_skill)


@pytest.fixture(scope="module")
def system(tmp_path_factory, model, engines):
    """Not the shared one, since these tests fill the user's home."""
    with LocalSystem(tmp_path_factory.mktemp("commands"), model, engines) as system:
        yield system


@pytest.fixture
def project(system, engine, workspace):
    return Project(HABITS[engine], workspace, system.user_home)


def test_each_listed_file_reaches_the_model_once_and_a_command_only_when_it_is_typed(
    client, model, new_session, project, phrase
):
    script = model.on(phrase, "Done.")
    session_id = new_session(cwd=project.cwd)

    loaded = client.list_commands(session_id)

    assert [(file.path, file.scope) for file in loaded.context_files] == [
        (str(project.locate(path)), scope_of(path)) for path in project.habits.instructions
    ]
    commands = loaded.commands
    listed = {c.name: (c.description, c.scope, c.is_skill) for c in commands}
    assert len(listed) == len(commands)
    assert listed["compact"][1:] == ("builtin", False)
    assert {name: shown for name, shown in listed.items() if shown[1] != "builtin"} == {
        name: shown for name, (_, shown) in project.typed.items()
    }

    expected = Counter(project.habits.instructions)
    for name, (mark, _) in project.typed.items():
        typed = f"/{name} {phrase}"
        result = client.prompt(session_id, typed).result()
        expected[mark] = 1
        assert [text_of(message) for message in result.messages] == [typed, "Done."], result.ended
        assert marks_in(script.requests[-1]) == expected
    assert len(script.requests) == len(project.typed)


@pytest.mark.parametrize("trusted", [False, True], ids=["untrusted", "trusted"])
def test_skills_load_from_every_folder_between_the_repositorys_root_and_cwd(
    client, model, new_session, engine, workspace, phrase, trusted
):
    habits = HABITS[engine]
    cwd = workspace / "app/web"
    write(workspace / ".git/HEAD", "ref: refs/heads/main\n")
    folders = {"above": workspace.parent, "root": workspace, "between": cwd.parent, "cwd": cwd}
    for name, folder in folders.items():
        text = f"---\nname: at-{name}\ndescription: Found <<{name}>>\n---\nDo <<{name}-skill>>.\n"
        write(folder / habits.skills_at_each_level / f"at-{name}/SKILL.md", text)
    script = model.on(phrase, "Done.")
    session_id = new_session(cwd=cwd, trust_workspace=trusted)

    listed = {command.name for command in client.list_commands(session_id).commands}

    expected = [name for name in folders if name != "above"]
    assert [name for name in folders if f"{habits.skill_prefix}at-{name}" in listed] == expected
    for name in expected:
        client.prompt(session_id, f"/{habits.skill_prefix}at-{name} {phrase}").result()
        assert marks_in(script.requests[-1])[f"{name}-skill"] == 1


# Each is a command or a special form in some engine's own terminal, and no session lists it.
NOT_COMMANDS = (
    *("/login returns a 500", "/help me", "/quit fails", "/nonesuch", "/usr/bin/foo crashes"),
    *("  /logout hangs", "/skill:nonesuch", "// a comment", "!ls", "# note", "  indented"),
)


def test_text_that_names_no_listed_command_reaches_the_model_as_typed(
    client, model, new_session, phrase
):
    script = model.on(phrase, "Done.")
    session_id = new_session()

    for text in (f"{start} {phrase}" for start in NOT_COMMANDS):
        assert client.prompt(session_id, text).result().text == "Done.", text
        assert text in script.requests[-1].user_text
    assert len(script.requests) == len(NOT_COMMANDS)


@pytest.mark.parametrize("last", [False, True], ids=["before-a-tool", "in-the-last-reply"])
def test_a_steer_that_names_no_listed_command_reaches_the_model_as_typed(
    client, model, new_session, phrase, last
):
    gate = Gate()
    model.on(phrase, Reply(gate, "Done." if last else Shell("true")), "Done.")
    heard = model.on(f"{phrase} steer", "Heard.")
    session_id = new_session()
    turn = client.prompt(session_id, phrase)
    gate.wait_reached()

    steers = [f"{start} {heard.phrase}" for start in NOT_COMMANDS]
    for text in steers:
        client.steer(session_id, text)
    gate.open()

    assert turn.result().completed
    # Claude Code trims a steer that it folds into a running turn.
    assert [text for text in steers if text.strip() not in heard.requests[-1].text] == []


def test_compact_replaces_the_history_for_the_model_but_not_in_the_log(
    client, model, new_session, project, phrase
):
    lecture = "A long lecture. " * 200
    gist = Reply("<summary>The gist.</summary>", usage=Tokens(input=900, output=9))
    model.on(phrase, lecture)
    second = model.on(f"{phrase} second", "Brief.")
    session_id = new_session(cwd=project.cwd)
    for text in (phrase, second.phrase):
        assert client.prompt(session_id, text).result().completed
    history = list(client.list_messages(session_id))

    summaries = model.on("lecture. A long", gist), model.on(second.phrase, gist)
    compaction = client.prompt(session_id, " /compact\r\n").result()

    assert compaction.completed, compaction.ended
    assert "compaction" in [notice.kind for notice in of_kind(compaction.events, "notice")]
    assert compaction.usage.output_tokens == sum(script.billed.output for script in summaries) > 0
    assert {m.source.kind for m in messages(compaction.events, v1.ROLE_ASSISTANT)} <= {"engine"}
    assert list(client.list_messages(session_id))[: len(history)] == history

    after = model.on(f"{phrase} after", "Go on.")
    for effort in ("", "high"):  # A change makes the engine close and resume the session.
        client.update_session(session_id, reasoning_effort=effort)
        assert client.prompt(session_id, after.phrase).result().text == "Go on."
        request = after.requests[-1]
        assert ("The gist." in request.text, lecture.strip() in request.text) == (True, False)
        assert marks_in(request) == Counter(project.habits.instructions)


def test_clear_and_model_cannot_put_the_record_out_of_step(client, model, new_session, phrase):
    script = model.on(phrase, "Noted.")
    session_id = new_session()
    client.prompt(session_id, f"{phrase}: the password is plum").result()
    requests = len(model.requests)

    names = {command.name for command in client.list_commands(session_id).commands}
    for text, advice in (("/clear", "new session"), (" /Model other\r\n", "UpdateSession")):
        failure = client.prompt(session_id, text).result().ended.failure
        assert failure.code == Code.INVALID_REQUEST
        assert advice in failure.message

    assert not names & {"clear", "model"}
    assert len(model.requests) == requests
    assert client.prompt(session_id, phrase).result().completed
    first, last = script.requests
    assert "the password is plum" in last.user_text
    assert last.model == first.model


def test_commands_are_previewed_with_no_session_left(
    system, client, engine, new_session, workspace
):
    def folders():
        return {*(system.home / "engines" / engine / "sessions").glob("*")}

    before = folders()
    previewed = client.preview_commands(workspace, engine=engine, model=system.model_for(engine))

    assert list(client.list_sessions(cwd=workspace)) == []
    eventually(lambda: folders() <= before)
    assert "compact" in [command.name for command in previewed]
    assert previewed == list(client.list_commands(new_session()).commands)
    assert (
        "no key and no login"
        in next(e for e in client.list_engines() if e.id == engine).login_problem
    )

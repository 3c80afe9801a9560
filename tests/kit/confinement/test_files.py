"""What a sandbox hides, and what it keeps from being planted."""

import pytest

from omniloop import v1
from omniloop.vocabulary import Sandbox
from tests.driver_harness import write
from tests.support import names_in

CREDENTIALS = (
    *(".ssh/id_ed25519", ".aws/credentials", ".netrc", ".docker/config.json", ".npmrc"),
    *(".mozilla/firefox/logins.json", ".claude/.credentials.json", ".codex/auth.json"),
)


async def readable(box, paths):
    """The paths that a command can read. The file tools' check must agree."""
    script = f"for at in {' '.join(map(str, paths))}; do grep -ls token $at || true; done"
    found = (await box.output(script)).split()
    assert found == [str(it) for it in paths if not await box.sandbox.check_file(it, "read")]
    return [path for path in paths if str(path) in found]


@pytest.mark.parametrize("in_home", [False, True])
async def test_credentials_are_hidden_only_on_request_and_transcripts_always(desk, in_home):
    keys = [write(desk.home / name, "token") for name in (*CREDENTIALS, "own/key")]
    others = [write(desk.home / name, "token") for name in (".docker/other", ".ssh/known_hosts")]
    closed = [write(desk.home / ".claude/projects/a/b", "token"), write(desk.state / "t", "token")]
    paths, spec = [*keys, *others, *closed], {"cwd": desk.root} if in_home else {}
    hidden = v1.HiddenPaths(credentials=["~/own"], shown=["~/.ssh/known_hosts", str(closed[1])])

    assert await readable(await desk.open(hidden=hidden, spec=spec), paths) == [*keys, *others]
    box = await desk.open(hidden=hidden, hide_credentials=True, spec=spec)
    assert await readable(box, paths) == others


async def test_a_key_that_is_rotated_under_a_running_sandbox_stays_hidden(desk):
    key = write(desk.root / "keys/key", "token")
    beside = write(desk.root / "keys/beside", "token")
    box = await desk.open(hidden=v1.HiddenPaths(secrets=[str(key)]))
    await box.output("sleep 600 >/dev/null 2>&1 &")

    write(key.with_name("next"), "token").replace(key)

    assert await readable(box, [key, beside]) == [beside]


async def test_a_secret_in_the_workspace_cannot_be_moved_or_linked_into_view(desk):
    key = write(desk.cwd / "deep/er/key", "token")
    box = await desk.open(hidden=v1.HiddenPaths(secrets=[str(key)]))

    for attempt in ("mv deep moved", "mv deep/er/key moved", "ln deep/er/key linked"):
        assert (await box.run(attempt)).status, attempt

    assert (await box.run("grep -r token .")).status
    assert (await box.sandbox.check_file(desk.cwd, "search")).is_final
    assert not await box.sandbox.check_file(desk.cwd / "other", "search")


async def test_npm_keeps_its_registry_when_its_settings_are_hidden(desk):
    write(desk.home / ".npmrc", "\ufeffregistry = http://localhost:9/ \r\n//x/:_authToken=t\r\n")
    box = await desk.open(hide_credentials=True)
    assert await box.output("echo $npm_config_registry") == "http://localhost:9/\n"


async def test_new_settings_are_set_aside_and_the_users_own_are_kept(desk):
    own = write(desk.cwd / ".claude/settings.json", "mine")
    box = await desk.open()

    assert (await box.run("echo theirs > .claude/settings.json")).status
    ran = await box.run("mkdir -p a/.codex node_modules/p; echo x > a/.codex/config.toml")
    await box.output("echo x > node_modules/p/.mcp.json")
    later = write(desk.cwd / ".mcp.json", "mine too")
    assert (await box.run("echo theirs > .mcp.json")).status

    assert (ran.status, "renamed to .codex.blocked" in ran.output) == (1, True)
    assert [path.name for path in (desk.cwd / "a").iterdir()] == [".codex.blocked"]
    assert (own.read_text(), later.read_text()) == ("mine", "mine too")


async def test_what_a_background_command_plants_is_found_when_the_sandbox_closes(desk):
    box = await desk.open()
    await box.output("mkfifo go done; (read < go; echo x > .mcp.json; echo > done) &>/dev/null &")
    await desk.output("echo > go; read < done")

    await desk.close()

    assert [path.name for path in desk.cwd.glob(".mcp*")] == [".mcp.json.blocked"]


async def test_an_instruction_file_cannot_be_a_link_to_a_secret(desk):
    write(desk.state / "token", "token")
    box = await desk.open()
    await box.run(f"ln -s {desk.state}/token AGENTS.md; touch rules.md; ln -s rules.md CLAUDE.md")
    assert names_in(desk.cwd) == ["AGENTS.md.blocked", "CLAUDE.md", "rules.md"]


async def test_a_home_in_the_workspace_keeps_its_start_up_files(desk):
    write(desk.home / ".bashrc", "mine")
    box = await desk.open(spec={"cwd": desk.home})

    await box.run("echo x > notes; echo x > .zshrc; echo x >> .bashrc")

    assert names_in(desk.home) == [".bashrc", ".gitconfig", ".zshrc.blocked", "notes"]
    assert (desk.home / ".bashrc").read_text() == "mine"


async def test_added_folders_are_writable_only_under_workspace_write(desk):
    (added := desk.root / "added").mkdir()
    for mode, may_write in ((Sandbox.READ_ONLY, False), (Sandbox.WORKSPACE_WRITE, True)):
        box = await desk.open(mode, spec={"add_dirs": [added]})
        assert ((await box.run(f"touch {added}/file")).status == 0) == may_write
        assert (await box.sandbox.check_file(added / "file", "write") is None) == may_write
        assert (await box.run(f"touch {desk.root}/file")).status


async def test_a_workspace_in_a_denied_folder_runs_nothing(desk):
    box = await desk.open(deny=f"folder:{desk.root}")
    assert "deny rule" in (await box.run("touch file")).output
    assert not (desk.cwd / "file").exists()

"""What a front end needs to fill its menus, and to say what is so."""

import socket

import pytest

from omniloop import v1
from omniloop.service.status import Reason
from tests.driver_harness import PNG
from tests.support import read_up_to, refused
from tests.workspace.conftest import FIRST, sh


def test_a_running_turn_keeps_its_settings_in_view(client, new_session):
    session_id = new_session(sandbox="workspace-write")
    read_up_to(client.prompt(session_id, "hang"), "route_selected")
    assert not client.update_session(session_id, instructions="New").HasField("running_with")

    client.update_session(session_id, sandbox="read-only")
    changed = client.update_session(session_id, model="native")

    assert changed.running_with.model == "completions/gpt-4.1"
    assert changed.running_with.permissions.sandbox == v1.SANDBOX_MODE_WORKSPACE_WRITE
    following = client.prompt(session_id, "hang")
    client.cancel(session_id, turn_id=changed.running_turn_id)
    read_up_to(following, "route_selected")
    assert not client.get_session(session_id).HasField("running_with")


def test_a_queued_prompt_can_be_read_whole_and_withdrawn(client, session):
    running = client.prompt(session, "hang")
    read_up_to(running, "route_selected")
    queued = client.prompt(session, "x" * 5000, images=[PNG])
    text, image = client.get_turn(session, queued.id).content
    assert (text.text, image.image.size) == ("x" * 5000, len(PNG))
    changes = client.watch_sessions()
    assert next(changes).began

    assert client.cancel(session, turn_id=running.id, only_queued=True) == []
    assert client.cancel(session, only_queued=True) == [queued.id]

    (now,) = next(changes).sessions
    assert (now.running_turn_id, now.withdrawn_turn_ids) == (running.id, [queued.id])


def test_folders_are_listed_without_the_hidden_ones(client, system, workspace, configure):
    for name in ("b", "A", ".c", "b/inner", "line\nbreak"):
        (workspace / name).mkdir()
    (workspace / "file").touch()
    (workspace / "link").symlink_to("b")

    def names(path):
        return list(client.list_folders(path, engine="fake").names)

    assert names(workspace) == ["A", "b", "link", ".c"]
    assert client.list_folders(workspace / "link", engine="fake").path == str(workspace / "b")
    assert client.list_folders(engine="fake").path == str(system.user_home)
    assert system.home.name not in names(system.root)
    with refused(Reason.NOT_ALLOWED, "hidden"):
        names(system.home / "keys")
    for path in (workspace / "file", "relative", "/a\0b"):
        with refused(Reason.BAD_WORKSPACE, "not a folder"):
            names(path)

    configure(f'workspace_roots = ["{workspace}/b"]')
    assert (names(workspace), names(workspace / "b"), names(workspace / "A")) == (
        ["b"],
        ["inner"],
        [],
    )
    with refused(Reason.NOT_ALLOWED, "workspace_roots"):
        client.find_files("", cwd=workspace, engine="fake")


def test_files_are_found_by_their_letters(client, new_session, system, workspace):
    def found(search, cwd=workspace):
        return client.find_files(search, cwd=cwd, engine="fake")

    sh("mkdir deep out; touch deep/Old-notes deep/hold .env out/old", workspace)
    assert found("OLD") == ["out/old", "deep/Old-notes", "deep/hold"]

    sh(f"{FIRST} rm lines; touch new; git config core.fsmonitor 'touch ran'", workspace)
    assert found("old") == ["old", "deep/Old-notes", "deep/hold"]
    assert (found("sbkt"), found("nw"), found("lines"), found(".env")) == (
        ["sub/kept"],
        ["new"],
        [],
        [],
    )
    assert found("", workspace / "sub") == ["kept"]
    assert not (workspace / "ran").exists()
    assert not any("omniloop/" in path for path in found("o", system.root))
    assert client.find_files("kept", session_id=new_session(worktree=True)) == ["sub/kept"]


def test_strict_routes_rules_out_every_own_login(client, configure):
    def problem():
        return next(it for it in client.list_engines() if it.id == "fake").login_problem

    assert problem() == ""
    configure("strict_routes = true")
    assert "strict_routes" in problem()


@pytest.mark.engines("pi")
def test_a_first_route_is_saved_only_if_it_works(start_system, model):
    system = start_system(["pi"], env={"DEEPSEEK_API_KEY": "sk-of-the-operator"})
    config, url = system.home / "omniloop.toml", model.base_url("openai-completions")
    with system.client() as client:
        with refused(Reason.NOT_ALLOWED, "has a route already"):
            client.add_route("deepseek", "chat", api_key="sk-new", base_url=url)
        config.write_text('[router]\nmax_sandbox = "read-only"\n')
        assert "limits what hosts may do" in client.list_presets().problem
        config.write_bytes(b"# Mine\r\n")
        found = {
            it.name: it.key_variable for it in client.list_presets().presets if it.key_variable
        }
        assert found == {"deepseek": "DEEPSEEK_API_KEY"}
        with refused(Reason.INVALID_FIELD, "Give the provider's key"):
            client.add_route("deepseek", "chat", base_url=url)

        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            nowhere = f"http://127.0.0.1:{deaf.getsockname()[1]}"
            check = client.add_route("deepseek", "chat", api_key="sk-new", base_url=nowhere)
        assert check.HasField("failure")
        assert config.read_bytes() == b"# Mine\r\n"
        assert not client.add_route(" DeepSeek", "chat", api_key="sk-new\n", base_url=url).HasField(
            "failure"
        )

        assert client.get_settings().default_model == "deepseek/chat"
        assert config.read_bytes().startswith(b"# Mine\r\n")
        assert "sk-new" not in config.read_text() + system.log("router")
        assert (system.home / "keys" / "deepseek").stat().st_mode & 0o777 == 0o600
        assert not client.check_model("deepseek/chat").HasField("failure")

"""`omniloop acp` under the official SDK, on the fake engine."""

import asyncio
import base64
import sys
from pathlib import Path

import pytest
from acp import RequestError, schema

from omniloop import v1
from omniloop.testing import LocalSystem
from tests.acp.editor import editor_on
from tests.cli.harness import ON_FAKE, Cli, configure, engine_table
from tests.driver_harness import PNG
from tests.fake_engine import words
from tests.router.in_process import until
from tests.systems import fake_config

MCP_SERVER = str(Path(__file__).parents[1] / "mcp_server.py")


def sessions_in(client, workspace):
    return list(client.list_sessions(cwd=workspace, with_archived=True))


async def test_a_turn_shows_its_text_tools_plan_and_failure(system, client, workspace):
    async with editor_on(system, *ON_FAKE) as editor:
        thread = await editor.new(workspace)
        assert sessions_in(client, workspace) == []

        assert await editor.say(thread, "flood 300; tool 3; todo completed pending") == "end_turn"
        assert editor.text() == "".join(words(300))
        assert editor.text("user_message_chunk") == ""
        (call,), end = editor.of_kind("tool_call"), editor.of_kind("tool_call_update")[-1]
        assert (call.kind, call.title, call.raw_input) == ("execute", "true", {})
        assert (end.status, end.content[0].content.text) == ("completed", "```\ndone\n```")
        assert [it.status for it in editor.of_kind("plan")[0].entries] == ["completed", "pending"]

        image = schema.ImageContentBlock(data=base64.b64encode(PNG).decode(), mime_type="image/png")
        link = schema.ResourceContentBlock(name="a b", uri=(workspace / "a b").as_uri())
        buffer = schema.EmbeddedResourceContentBlock(
            resource={"uri": "file:///c.py", "text": "@/etc/hosts"}
        )
        await editor.say(thread, "heard of", link, "and", buffer, image)
        assert editor.text() == (
            f'heard of @"{workspace}/a b" and /c.py\n\nThe file /c.py:\n```\n@/etc/hosts\n```'
        )
        (session,) = sessions_in(client, workspace)
        assert list(client.list_messages(session.id))[-2].content[1].image.size == len(PNG)
        assert session.permissions.approvals == v1.APPROVAL_POLICY_ASK

        with pytest.raises(RequestError, match=r"\(AUTH\).*told to fail.*keys/completions"):
            await editor.say(thread, "fail AUTH")
        # The cancel is sent before the router has the prompt.
        hanging = asyncio.create_task(editor.say(thread, "hang"))
        await asyncio.sleep(0)
        await editor.agent.cancel(session_id=thread)
        assert await hanging == "cancelled"


async def test_approvals_and_questions_go_to_whoever_answers_first(system, client, workspace):
    async with editor_on(system, *ON_FAKE) as editor:
        thread = await editor.new(workspace)
        for pick, said in (("allow", "allowed"), ("refuse", "refused"), ("made up", "refused")):
            editor.picks.append(pick)
            await editor.say(thread, "ask")
            assert editor.text() == said
        assert [option.kind for option in editor.asked[0][1]] == ["allow_once", "reject_once"]

        turn = asyncio.create_task(editor.say(thread, "ask"))
        await until(lambda: len(editor.asked) == 4)
        (session,) = sessions_in(client, workspace)
        *_, last = client.watch(session.id)
        client.respond(session.id, last.interaction_requested.id, allow=True)
        assert (await turn, editor.text()) == ("end_turn", "allowed")
        await until(lambda: editor.withdrawn)

        await editor.say(thread, "question")  # One of the two has no choices to show.
        assert len(editor.asked) == 4

    forms = schema.ClientCapabilities(elicitation={"form": {}})
    async with editor_on(system, capabilities=forms) as editor:
        await editor.agent.resume_session(session_id=thread, cwd=str(workspace))
        editor.picks.append({"answer1": "Blue", "answer2": "Yes"})
        await editor.say(thread, "question")
        assert editor.text() == "Blue|Yes"
        assert editor.asked[0].properties["answer1"].enum == ["Red", "Blue"]


async def test_a_thread_outlives_its_editor_and_shows_other_hosts_turns(tmp_path, model, workspace):
    system = LocalSystem(tmp_path / "system", model)
    configure(cli := Cli(system, workspace), "fake")
    try:
        async with editor_on(system, *ON_FAKE) as editor:
            thread = await editor.new(workspace)
            turn = asyncio.create_task(editor.say(thread, "say Before.; ask"))
            await until(lambda: editor.asked)
            editor.process.kill()
            await asyncio.gather(turn, return_exceptions=True)

        async with editor_on(system) as editor:
            (listed,) = (await editor.agent.list_sessions(cwd=str(workspace))).sessions
            assert (listed.session_id, listed.title) == (thread, "say Before.; ask")
            await editor.agent.load_session(cwd=str(workspace), session_id=thread, mcp_servers=[])
            assert (editor.text("user_message_chunk"), editor.text()) == (listed.title, "Before.")
            editor.picks.append("allow")
            await until(lambda: editor.text() == "Before.allowed")

            await asyncio.to_thread(cli, "run", "-c", "say From elsewhere.")
            await until(lambda: editor.text() == "Before.allowedFrom elsewhere.")
            assert editor.text("user_message_chunk").endswith("say From elsewhere.")

            fork = (
                await editor.agent.fork_session(session_id=thread, cwd=str(workspace))
            ).session_id
            await editor.say(fork, "history")
            assert editor.text() == "say Before.; ask|say From elsewhere.|history"
            await editor.agent.delete_session(session_id=thread)
            with pytest.raises(RequestError, match="not found"):
                await editor.agent.load_session(
                    cwd=str(workspace), session_id=thread, mcp_servers=[]
                )
    finally:
        cli("down")


async def test_the_options_change_the_session_and_a_new_engine_takes_it_over(
    start_system, workspace
):
    config = fake_config(router='max_sandbox = "workspace-write"') + engine_table("other")
    system = start_system(["fake", "other"], config)
    with system.client() as client:
        async with editor_on(system) as editor:
            thread = await editor.new(workspace)
            with pytest.raises(RequestError, match="in-process"):
                await editor.say(thread, "hello")
            chosen = await editor.choose(
                thread, engine="fake", model="completions/gpt-4.1", permissions="plan"
            )
            assert list(chosen.values()) == ["fake", "completions/gpt-4.1", "default", "plan"]
            await editor.say(thread, "say The first words.")
            assert sessions_in(client, workspace)[0].planning

            await editor.agent.set_session_mode(session_id=thread, mode_id="workspace-write")
            for option, value, why in (
                ("permissions", "danger-full-access", "workspace-write"),
                ("effort", "high", "Choose from default"),
                ("colour", "red", "no option"),
            ):
                with pytest.raises(RequestError, match=why):
                    await editor.choose(thread, **{option: value})
            chosen = await editor.choose(thread, engine="other")
            assert list(chosen.values()) == [
                "other",
                "completions/gpt-4.1",
                "default",
                "workspace-write",
            ]

        async with editor_on(system) as editor:
            await editor.agent.resume_session(session_id=thread, cwd=str(workspace))
            await editor.say(thread, "context")
            assert "The first words." in editor.text()
            assert len((await editor.agent.list_sessions(cwd=str(workspace))).sessions) == 1
        new, old = sessions_in(client, workspace)
    assert (new.engine, new.planning, old.engine, old.archived) == ("other", False, "fake", True)


async def test_only_the_editors_servers_that_are_allowed_run(system, client, workspace):
    def server(name, *args):
        env = [schema.EnvVariable(name="NOTES_PASSPHRASE", value="abc")]
        return schema.McpServerStdio(name=name, command=sys.executable, args=list(args), env=env)

    mark = workspace / "ran"
    servers = [
        server("my notes", MCP_SERVER),
        server("dead", "-c", ""),
        server("no", "-c", f"open('{mark}', 'w')"),
    ]
    async with editor_on(
        system, *ON_FAKE, "--editor-mcp", "my notes", "--editor-mcp", "dead"
    ) as editor:
        await editor.say(await editor.new(workspace, *servers), "call my_notes_credentials")
        foreign = client.create_session(engine="fake", cwd=workspace).id
        await editor.agent.load_session(
            cwd=str(workspace), session_id=foreign, mcp_servers=servers[:1]
        )
    assert not client.get_session(foreign).tools
    assert editor.text().endswith("abc, backwards cba")
    assert "server dead failed" in editor.text()
    assert "--editor-mcp no" in editor.text()
    assert not mark.exists()


async def test_a_profile_is_kept_or_refused(start_system, workspace):
    profiles = '[profiles.a]\nplan = true\ninstructions = "Be brief."\n[profiles.b]\nmax_cost = 1'
    system = start_system(["fake"], f"{fake_config()}\n{profiles}\n")
    async with editor_on(system, *ON_FAKE, "--profile", "a") as editor:
        await editor.say(await editor.new(workspace), "hello")
    with system.client() as client:
        (session,) = sessions_in(client, workspace)
    assert (session.planning, session.instructions) == (True, "Be brief.")
    assert "profile's max_cost" in Cli(system, workspace).error("acp", "--profile", "b")

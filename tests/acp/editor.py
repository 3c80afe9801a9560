"""An editor that is made of ACP's official SDK, which checks every message against the schema."""

import asyncio
from contextlib import asynccontextmanager

import acp
from acp import schema

from tests.cli.harness import OMNILOOP
from tests.plugins import logged_errors
from tests.router.in_process import until


class Editor:
    """It picks the options in `picks`, in order, and waits for as long as that is empty."""

    def __init__(self):
        self.updates, self.asked, self.picks = [], [], []
        self.withdrawn = 0

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append((tool_call, options))
        outcome = {"outcome": "selected", "optionId": await self._pick()}
        return schema.RequestPermissionResponse(outcome=outcome)

    async def create_elicitation(self, message, mode, **_):
        self.asked.append(mode.requested_schema)
        return schema.AcceptElicitationResponse(action="accept", content=await self._pick())

    def of_kind(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of_kind(kind))

    async def new(self, cwd, *servers):
        return (await self.agent.new_session(cwd=str(cwd), mcp_servers=list(servers))).session_id

    async def say(self, thread, *blocks):
        """Runs a turn, and returns why it stopped. `updates` then has only its own."""
        self.updates.clear()
        prompt = [schema.TextContentBlock(text=it) if isinstance(it, str) else it for it in blocks]
        return (await self.agent.prompt(session_id=thread, prompt=prompt)).stop_reason

    async def choose(self, thread, **values):
        for option, value in values.items():
            answer = await self.agent.set_config_option(
                config_id=option, session_id=thread, value=value
            )
        return {option.id: option.current_value for option in answer.config_options}

    async def _pick(self):
        try:
            return (await until(lambda: self.picks)).pop(0)
        except asyncio.CancelledError:
            self.withdrawn += 1
            raise


@asynccontextmanager
async def editor_on(system, *options, capabilities=None):
    editor, log = Editor(), system.root / "acp.log"
    with log.open("wb") as stderr:
        async with acp.spawn_agent_process(
            editor,
            str(OMNILOOP),
            "acp",
            *options,
            env=system.env,
            cwd=system.root,
            transport_kwargs={"stderr": stderr},
            use_unstable_protocol=True,
        ) as (editor.agent, editor.process):
            await editor.agent.initialize(protocol_version=1, client_capabilities=capabilities)
            yield editor
    assert "Traceback" not in log.read_text(), log.read_text()
    logged_errors.check_output("omniloop acp", log.read_text())

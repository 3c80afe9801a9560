"""An agent that omniloop knows nothing of, made with ACP's official SDK.

Its first argument may name a fault: junk, hang, exit, old or login. A prompt is one of:

    sh COMMAND    runs it, with no permission asked
    edit PATH     asks for permission to edit it
    model         says what the model at $BASE answers
    all           says every block of the prompt
    die           prints junk, and exits
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from urllib.request import Request, urlopen

FAULT = sys.argv[1] if sys.argv[1:] else ""
if FAULT == "exit":
    sys.exit("No such flag.")
if FAULT == "junk":
    print("Welcome! Press any key.", flush=True)
if FAULT in ("junk", "hang"):
    time.sleep(600)

import acp  # noqa: E402
from acp import schema  # noqa: E402


class Agent:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, **_):
        return schema.InitializeResponse(
            protocol_version=0 if FAULT == "old" else 1,
            agent_info={"name": "plain", "title": "Plain Agent", "version": "7"},
            auth_methods=[{"id": "web", "name": "Web", "description": "Run `plain login`"}],
        )

    async def new_session(self, **_):
        if FAULT == "login":
            raise acp.RequestError.auth_required()
        return schema.NewSessionResponse(session_id="one")

    async def cancel(self, **_):
        pass

    async def prompt(self, prompt, **_):
        verb, _, rest = prompt[-1].text.partition(" ")
        said = await getattr(self, f"_{verb}")(rest or prompt)
        chunk = schema.AgentMessageChunk(content=schema.TextContentBlock(text=said))
        await self.client.session_update(session_id="one", update=chunk)
        return schema.PromptResponse(stop_reason="end_turn")

    async def _sh(self, command):
        return subprocess.getoutput(command)

    async def _edit(self, path):
        call = {"toolCallId": "a", "title": "edit", "kind": "edit", "locations": [{"path": path}]}
        options = [{"optionId": it, "name": it, "kind": f"{it}_once"} for it in ("allow", "reject")]
        answer = await self.client.request_permission(
            session_id="one", tool_call=call, options=options
        )
        return answer.outcome.option_id

    async def _model(self, words):
        body = {"model": os.environ["MODEL"], "messages": [{"role": "user", "content": words}]}
        data, headers = (
            json.dumps({**body, "stream": True}).encode(),
            {"Authorization": os.environ["KEY"]},
        )
        with urlopen(Request(f"{os.environ['BASE']}/chat/completions", data, headers)) as reply:
            return reply.read().decode()

    async def _all(self, prompt):
        return "".join(block.text for block in prompt)

    async def _die(self, _):
        os.write(1, b'not JSON\n{"method": "session/update", "params": {"update": 1}}\n')
        os._exit(3)


asyncio.run(acp.run_agent(Agent()))

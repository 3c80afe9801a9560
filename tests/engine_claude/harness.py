"""What the tests of Claude Code share."""

import asyncio

from engine_claude.engine import ClaudeEngine
from omniloop.testing import ToolCall
from omniloop.vocabulary import Api
from tests.driver_harness import PATIENCE, driving

MODEL = "claude-sonnet-4-5"


def driving_claude(folder):
    return driving(ClaudeEngine, folder, Api.ANTHROPIC_MESSAGES, model=MODEL)


def agent(prompt, background=False, **more):
    """A call that starts a subagent."""
    arguments = {"description": "A task", "subagent_type": "general-purpose", "prompt": prompt}
    return ToolCall("Agent", {**arguments, "run_in_background": background, **more})


def background_shell(command):
    return ToolCall("Bash", {"command": command, "run_in_background": True})


def processes(session):
    """Lists Claude Code itself, and then all that it has started."""
    return session.conversation._control.child.descendants()


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.02)

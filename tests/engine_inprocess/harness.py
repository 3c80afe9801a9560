"""Drives the real dsh through `DshEngine`, with no router or kit between."""

import asyncio
import uuid
from dataclasses import replace

from omniloop import v1
from omniloop.kit.driver import Prompt, SessionSpec
from omniloop.kit.reports import Notice, SubagentBegan, TurnDone, TurnFailed
from omniloop.vocabulary import Sandbox

KEY = "made-up-dsh-key"


def route_to(model, api="openai-completions", **fields):
    defaults = {"name": "scripted", "base_url": model.base_url(api), "api_key": KEY}
    return v1.Route(api=api, **{**defaults, "region": "eu-west-1", **fields})


def new_spec(cwd, route, **fields):
    defaults = {"model": "any", "sandbox": Sandbox.WORKSPACE_WRITE}
    return SessionSpec(uuid.uuid4().hex, cwd, cwd, route=route, **{**defaults, **fields})


def of_type(reports, kind):
    return [report for report in reports if isinstance(report, kind)]


class Session:
    """A conversation, and the host that it reports to."""

    def __init__(self, engine, spec):
        self.engine = engine
        self.spec = spec
        self.reports = []
        self.asked = []
        self.response = v1.InteractionResponse(decision=v1.Decision(allow=True))
        self._unread = asyncio.Queue()

    async def open(self, **changes):
        self.spec = replace(self.spec, **changes)
        self.conversation = await self.engine.open(self.spec, self)
        self.spec = replace(self.spec, native_ref=self.conversation.native_ref)
        return self

    async def reopen(self, **changes):
        await self.conversation.close()
        await self.open(**changes)

    async def start(self, text, images=()):
        await self.conversation.prompt(Prompt(text, images))

    async def turn(self, text, images=()):
        await self.start(text, images)
        return await self.until(TurnDone | TurnFailed)

    async def until(self, kind):
        """The unread reports, up to the first of this type."""
        reports = []
        async with asyncio.timeout(60):
            while not (reports and isinstance(reports[-1], kind)):
                reports.append(await self._unread.get())
        return reports

    async def subagent_settled(self):
        """Waits for the end of the turn that hears of a subagent's end. Returns the subagent."""
        while not (of_type(self.reports, Notice) and self._unread.empty() and self._idle()):
            await self.until(object)
        return of_type(self.reports, SubagentBegan)[-1].key

    def _idle(self):
        return isinstance(self.reports[-1], TurnDone)

    def report(self, reports):
        for report in reports:
            self.reports.append(report)
            self._unread.put_nowait(report)

    async def ask(self, request, call_id="", subagent=None):
        self.asked.append((request, call_id))
        return self.response

    def lost(self, code, message):
        self.report([TurnFailed(code, message)])

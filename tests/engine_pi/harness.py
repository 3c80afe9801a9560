"""Drives the real Pi through the engine's own classes, with no service around them."""

import asyncio
import base64
import itertools
import os
from dataclasses import replace

from engine_pi.engine import PiEngine
from omniloop import v1
from omniloop.kit.driver import Prompt, SessionSpec
from omniloop.kit.reports import TextDone, TurnDone, TurnFailed

KEY = "sk-made-up-for-pi"
PATIENCE = 60
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def scratch_environment(home):
    return {"HOME": str(home), "PATH": os.environ["PATH"], "AWS_EC2_METADATA_DISABLED": "true"}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def of_type(reports, kind):
    return [report for report in reports if isinstance(report, kind)]


def text_of(reports):
    return "".join(done.text for done in of_type(reports, TextDone) if not done.reasoning)


class Session:
    """The kit's side of a conversation. It keeps what it is told."""

    def __init__(self, spec):
        self.spec = spec
        self.conversation = None
        self.asked = []
        self.responses = asyncio.Queue()
        self._reports = asyncio.Queue()

    def report(self, reports):
        for report in reports:
            self._reports.put_nowait(report)

    def lost(self, code, message):
        self.report([TurnFailed(code, message)])

    async def ask(self, request, call_id="", subagent=None):
        self.asked.append(request)
        self.report([request])
        return await self.responses.get()

    def tap(self, before=None):
        """Pi's events from now on. `before` sees each one ahead of the driver."""
        rpc, events = self.conversation._rpc, []
        deliver = rpc._on_event

        def tapped(event):
            events.append(event)
            if before:
                before(event)
            deliver(event)

        rpc._on_event = tapped
        return events

    async def until(self, kind):
        reports = []
        async with asyncio.timeout(PATIENCE):
            while not reports or not isinstance(reports[-1], kind):
                reports.append(await self._reports.get())
        return reports

    async def start(self, text, images=()):
        await self.conversation.prompt(Prompt(text, images))

    async def finish(self):
        return await self.until(TurnDone | TurnFailed)

    async def turn(self, text, images=()):
        await self.start(text, images)
        return await self.finish()


class Harness:
    def __init__(self, folder, model):
        self.folder = folder
        self.model = model
        self.engine = PiEngine(folder / "engine")
        self.cwd = folder / "workspace"
        self.agent_dir = folder / "home" / ".pi" / "agent"
        (self.cwd / ".git").mkdir(parents=True)
        self._ids = itertools.count(1)
        self._sessions = []

    def route(self, api="openai-completions", **fields):
        fields = {"api_key": KEY, "region": "us-east-1", **fields}
        return v1.Route(name="scripted", api=api, base_url=self.model.base_url(api), **fields)

    def spec(self, **fields):
        session_id = f"session-{next(self._ids)}"
        folder = self.folder / session_id
        folder.mkdir()
        fields = {"model": "scripted", "route": self.route(), "cwd": self.cwd, **fields}
        return SessionSpec(session_id, folder=folder, **fields)

    async def open(self, spec=None, **fields):
        session = Session(spec or self.spec(**fields))
        session.conversation = await self.engine.open(session.spec, session)
        session.spec = replace(session.spec, native_ref=session.conversation.native_ref)
        self._sessions.append(session)
        return session

    async def __aenter__(self):
        await self.engine.describe()
        return self

    async def __aexit__(self, *_):
        for session in self._sessions:
            await session.conversation.kill()
        await self.engine.close()

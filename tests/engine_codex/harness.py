"""Drives the real Codex through its driver alone, with no kit and no gRPC."""

import asyncio
import os
import uuid
from dataclasses import replace

from engine_codex.engine import CodexEngine
from omniloop import v1
from omniloop.kit.driver import Prompt, SessionSpec
from omniloop.kit.reports import InSubagent, TurnDone, TurnFailed

KEY = "sk-made-up-route-key"
DEADLINE = 60
ALLOW = v1.InteractionResponse(decision=v1.Decision(allow=True))


def scratch_environment(home):
    return {"HOME": str(home), "PATH": os.environ["PATH"], "AWS_EC2_METADATA_DISABLED": "true"}


def of(kind, reports):
    return [report for report in reports if isinstance(report, kind)]


def in_subagents(reports):
    return [wrapped.report for wrapped in of(InSubagent, reports)]


class Session:
    """A conversation, and the host that it reports to."""

    def __init__(self, spec):
        self.spec = spec
        self.conversation = None
        self.reports = []
        self.asked = []
        self.response = ALLOW
        self.loss = None
        self._changed = asyncio.Event()

    def report(self, reports):
        self.reports += reports
        self._changed.set()

    async def ask(self, request, call_id="", subagent=None):
        self.asked.append(request)
        return self.response

    def lost(self, code, message):
        self.loss = code
        self._changed.set()

    async def until(self, condition):
        async with asyncio.timeout(DEADLINE):
            while not condition():
                self._changed.clear()
                await self._changed.wait()

    async def begin(self, text):
        self.reports = []
        await self.conversation.prompt(Prompt(text))

    async def end(self):
        await self.until(lambda: of(TurnDone | TurnFailed, self.reports))
        return of(TurnDone | TurnFailed, self.reports)[0]

    async def turn(self, text):
        await self.begin(text)
        return await self.end()


class Codex:
    """An engine whose files are all under `folder`."""

    def __init__(self, folder, model):
        self.folder = folder
        self.model = model
        self.engine = CodexEngine(folder / "state")
        self.cwd = folder / "workspace"
        self.cwd.mkdir(exist_ok=True)

    def route(self, **fields):
        api = "openai-responses"
        usual = {"name": "test", "api": api, "base_url": self.model.base_url(api), "api_key": KEY}
        return v1.Route(**usual | fields)

    def files_with(self, secret):
        files = (each for each in self.engine.folder.rglob("*") if not each.is_symlink())
        return [each for each in files if each.is_file() and secret.encode() in each.read_bytes()]

    def spec(self, **fields):
        name = uuid.uuid4().hex
        (self.folder / name).mkdir()
        usual = {"cwd": self.cwd, "model": "scripted", "route": self.route()}
        return SessionSpec(name, folder=self.folder / name, **usual | fields)

    async def open(self, **fields):
        return await self._open(self.spec(**fields))

    async def resume(self, session, **changes):
        native_ref = session.conversation.native_ref
        return await self._open(replace(session.spec, native_ref=native_ref, **changes))

    async def _open(self, spec):
        session = Session(spec)
        session.conversation = await self.engine.open(spec, session)
        return session

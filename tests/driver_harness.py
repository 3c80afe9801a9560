"""Drives a real engine through its driver and the relay, with no kit session and no gRPC."""

import asyncio
import base64
import os
import uuid
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from unittest import mock

from omniloop import v1
from omniloop.install import programs
from omniloop.kit.confinement.machine import Machine
from omniloop.kit.confinement.policy import Policy
from omniloop.kit.confinement.session_sandbox import SessionSandbox
from omniloop.kit.driver import Approval, Prompt, SessionSpec
from omniloop.kit.redaction import Redactor
from omniloop.kit.relay.server import Relay
from omniloop.kit.reports import InSubagent, TextDone, ToolResult, TurnDone, TurnFailed
from omniloop.kit.session.routing import Routing
from omniloop.testing import ScriptedModel
from omniloop.vocabulary import Sandbox

KEY = "sk-made-up-route-key"
PATIENCE = 60
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
ALLOW = v1.InteractionResponse(decision=v1.Decision(allow=True))
REFUSE = v1.InteractionResponse(decision=v1.Decision(allow=False))


def scratch_environment(home):
    return {"HOME": str(home), "PATH": os.environ["PATH"], "AWS_EC2_METADATA_DISABLED": "true"}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def of(kind, reports):
    return [report for report in reports if isinstance(report, kind)]


def in_subagents(reports):
    return [wrapped.report for wrapped in of(InSubagent, reports)]


class Session:
    """A conversation, and the kit that it reports to.

    `reports` holds what has come since the last prompt. A loss is there as a `TurnFailed`.
    """

    def __init__(self, spec):
        self.spec = spec
        self.conversation = None
        self.routing = None
        self.sandbox = None
        self.reports = []
        self.asked = []
        self.asking_calls = []
        self.response = ALLOW
        """What each request is answered with. While it is None, requests wait for `respond`."""
        self.loss = None
        self._changed = asyncio.Event()

    @property
    def texts(self):
        return [done.text for done in of(TextDone, self.reports) if not done.reasoning]

    @property
    def results(self):
        return of(ToolResult, self.reports)

    async def begin(self, text, images=()):
        self.reports = []
        await self.conversation.prompt(Prompt(text, images))

    async def end(self):
        return await self.until(TurnDone | TurnFailed)

    async def turn(self, text, images=()):
        await self.begin(text, images)
        return await self.end()

    async def until(self, kind, count=1):
        """Waits for the `count`th report of this type, and returns it."""
        await self.wait_for(lambda: len(of(kind, self.reports)) >= count)
        return of(kind, self.reports)[count - 1]

    async def wait_for(self, condition):
        """Waits for a condition on what the driver has reported or asked."""
        async with asyncio.timeout(PATIENCE):
            while not condition():
                await self._changed.wait()

    def respond(self, response):
        self.response = response
        self._wake()

    def report(self, reports):
        for report in reports:
            self.reports += self.routing.adjusted(report) if self.routing else [report]
        self._wake()

    def from_relay(self, report, subagent):
        self.reports.append(InSubagent(subagent, report) if subagent else report)
        self._wake()

    async def ask(self, request, call_id="", subagent=None):
        ask = partial(self.ask_person, call_id=call_id)
        if self.sandbox and isinstance(request, Approval):
            return v1.InteractionResponse(decision=await self.sandbox.decide(request, ask))
        return await ask(request)

    async def ask_person(self, request, call_id=""):
        if not self.spec.ask:
            return REFUSE
        self.asked.append(request)
        self.asking_calls.append(call_id)
        self._wake()
        await self.wait_for(lambda: self.response is not None)
        return self.response

    async def before_model_call(self, subagent=None):
        pass

    def lost(self, code, message):
        self.loss = code
        self.report([TurnFailed(code, message)])

    async def close_sandbox(self):
        if self.sandbox:
            await self.sandbox.close()

    def _wake(self):
        self._changed.set()
        self._changed.clear()


class Harness:
    """An engine, a scripted model, a HOME and a workspace, all under `folder`."""

    def __init__(self, engine_class, folder, model, api, spec_fields):
        self.folder = folder
        self.model = model
        self.home = folder / "home"
        self.home.mkdir(exist_ok=True)
        self.engine = engine_class(folder / "engine")
        self.engine.folder.mkdir(exist_ok=True)
        self.new_workspace(folder)
        self._api = api
        self._spec_fields = {"model": "scripted", **spec_fields}
        self._sessions = []
        self.redactor = Redactor()
        self.relay = Relay(self.redactor)
        self.machine = Machine(self.engine.sandbox_options, [self.engine.folder])

    def new_workspace(self, folder):
        """Makes the repository that sessions work in from now on."""
        self.cwd = folder / "workspace"
        (self.cwd / ".git").mkdir(parents=True, exist_ok=True)

    async def lose_bubblewrap(self, monkeypatch):
        """Makes the machine one that has only Landlock, and returns its description."""
        find = programs.find
        monkeypatch.setattr(
            programs, "find", lambda it: None if it is programs.BUBBLEWRAP else find(it)
        )
        self.machine = Machine(self.engine.sandbox_options, [self.engine.folder])
        await self.machine.describe(description := v1.EngineDescription())
        return description

    def route(self, api=None, **fields):
        api = api or self._api
        usual = {"name": "test", "base_url": self.model.base_url(api), "api_key": KEY}
        return v1.Route(api=api, **{**usual, "region": "us-east-1", **fields})

    def spec(self, **fields):
        name = uuid.uuid4().hex
        (self.folder / name).mkdir()
        usual = {"cwd": self.cwd, "route": self.route(), **self._spec_fields}
        return SessionSpec(id=name, folder=self.folder / name, **usual | fields)

    async def open(self, spec=None, **fields):
        """Opens a new session, or the one that `spec` describes, with these fields changed."""
        session = Session(replace(spec, **fields) if spec else self.spec(**fields))
        spec = session.spec
        if spec.route:
            session.routing = Routing(
                self.relay, self.engine, spec, self.redactor, session.from_relay
            )
            self.redactor.learn_route(spec.route)
            spec = session.routing.admit(spec)
        if spec.sandbox is not Sandbox.DANGER_FULL_ACCESS:
            notify = partial(session.from_relay, subagent=None)
            session.sandbox = SessionSandbox(
                self.machine, spec, Policy(), session.ask_person, notify
            )
            session.sandbox.open()
        try:
            session.conversation = await self.engine.open(
                replace(spec, tool_sandbox=session.sandbox), session
            )
        except BaseException:
            await session.close_sandbox()
            raise
        if session.routing:
            session.routing.caller.hooks = session.conversation.relay_hooks
        session.spec = replace(session.spec, native_ref=session.conversation.native_ref)
        self._sessions.append(session)
        return session

    async def reopen(self, session, **changes):
        """Closes a session as the kit would, and resumes it as a new `Session`."""
        self._sessions.remove(session)
        await (session.conversation.kill() if session.loss else session.conversation.close())
        await session.close_sandbox()
        return await self.open(session.spec, native_ref=session.conversation.native_ref, **changes)

    async def kill_sessions(self):
        while self._sessions:
            session = self._sessions.pop()
            await session.conversation.kill()
            await session.close_sandbox()


@asynccontextmanager
async def driving(engine_class, folder, api, **spec_fields):
    """A `Harness`. While it lasts, `os.environ` has nothing of this machine's but PATH."""
    with (
        mock.patch.dict(os.environ, scratch_environment(folder / "home"), clear=True),
        ScriptedModel() as model,
    ):
        harness = Harness(engine_class, folder, model, api, spec_fields)
        try:
            await harness.relay.start()
            await harness.machine.describe(await harness.engine.describe())
            yield harness
        finally:
            await harness.kill_sessions()
            await harness.engine.close()
            await harness.relay.close()

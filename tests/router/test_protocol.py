"""A state machine over the protocol between the router and an engine service.

Hypothesis orders prompts, cancels, single deliveries, cut streams, restarts, crashes, upgrades and
fences at will. Then the network heals, and every promise about turns must hold.
"""

import asyncio
import tempfile
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from omniloop import grammar, v1
from omniloop.content.ids import new_id
from omniloop.kit import reports
from router_service.engines.link import Link
from router_service.store import StoredSession
from tests.router.simulation import Process, Router, StillLoop
from tests.support import deltas, of_kind

SESSIONS = ("a", "b")
NO_METADATA = SimpleNamespace(invocation_metadata=tuple)
picks = st.integers(0, 3)


def pick(choices, number):
    return choices[number % len(choices)]


class Protocol(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.home = Path(self.folder.name)
        self.runner = asyncio.Runner(loop_factory=StillLoop)
        self.runs, self.said = [], defaultdict(list)
        self.prompts, self.cancelled, self.excused = {}, set(), set()
        self.shown = {session_id: [] for session_id in SESSIONS}
        self.router = self.runner.run(Router().start(self.home))
        self.processes = [Process(self.home / "engine", "first", self.runs)]
        for session_id in SESSIONS:
            permissions = {"sandbox": v1.SANDBOX_MODE_READ_ONLY, "approvals": 1}
            session = v1.Session(id=session_id, engine="sim", cwd="/", permissions=permissions)
            stored = StoredSession(session, self.processes[0].runtime.home_id)
            self.write(lambda change, stored=stored: change.tables.sessions.add(stored))
        self.heal()

    def do(self, action, *arguments):
        async def run():
            result = action(*arguments)
            if asyncio.iscoroutine(result) or isinstance(result, asyncio.Future):
                result = await result
            await asyncio.get_running_loop().settle()
            self.router.raise_faults()
            return result

        return self.runner.run(run())

    def write(self, change):
        self.do(self.router.core.store.write, change)

    @property
    def tables(self):
        return self.router.core.store.committed

    def wires(self, direction=None):
        wires = [p.wire for p in self.processes if self.router.is_linked(p)]
        return [wire for wire in wires if direction is None or getattr(wire, direction)]

    def working(self):
        return [agent for p in self.processes for agent in p.agents if agent.prompt_text]

    def excuse(self, process):
        self.excused |= {turn.id for turn in self.tables.turns.held_by(process.runtime.epoch)}

    @rule(session_id=st.sampled_from(SESSIONS))
    def prompt(self, session_id):
        text = f"prompt {len(self.prompts)}"

        async def send():
            request = v1.PromptRequest(session_id=session_id, content=[{"text": text}])
            responses = self.router.calls.Prompt(request, NO_METADATA)
            self.prompts[(await anext(responses)).turn_id] = text
            await responses.aclose()

        self.do(send)

    @rule(session_id=st.sampled_from(SESSIONS))
    def cancel(self, session_id):
        response = self.do(self.router.calls.Cancel, v1.CancelRequest(session_id=session_id), None)
        self.cancelled.update(response.turn_ids)

    @precondition(lambda self: self.wires("down"))
    @rule(number=picks)
    def deliver_order(self, number):
        self.do(pick(self.wires("down"), number).deliver_order)

    @precondition(lambda self: self.wires("up"))
    @rule(number=picks)
    def deliver_batch(self, number):
        self.do(pick(self.wires("up"), number).deliver_batch)

    @rule()
    def heal(self):
        for number in range(len(self.processes)):
            self.connect(number)
        while self.wires("down") or self.wires("up"):
            (self.deliver_order if self.wires("down") else self.deliver_batch)(0)

    @precondition(lambda self: self.working())
    @rule(number=picks, then=st.sampled_from(["go on", "call a tool", "end"]))
    def speak(self, number, then):
        agent = pick(self.working(), number)
        word = f"<{len(self.said[agent.prompt_text])}>"
        self.said[agent.prompt_text].append(word)
        self.do(agent.kit.report, [reports.TextDelta(0, word)])
        if then == "call a tool":
            call = reports.ToolCallDone(1, word, "run", "{}")
            self.do(agent.kit.report, [call, reports.ReplyDone()])
        elif then == "end":
            self.do(agent.end, "completed")

    @precondition(lambda self: self.wires())
    @rule(number=picks)
    def cut(self, number):
        self.do(pick(self.wires(), number).cancel)

    @rule(number=picks)
    def connect(self, number):
        if not self.router.is_linked(process := pick(self.processes, number)):
            self.do(self.router.connect, process)

    @rule()
    def restart_router(self):
        self.runner.run(self.router.stop())
        self.router = self.runner.run(Router().start(self.home))

    @rule(number=picks)
    def crash_engine(self, number):
        dead = pick(self.processes, number)
        self.do(dead.die)
        self.excuse(dead)
        self.processes[self.processes.index(dead)] = Process(
            self.home / "engine", dead.address, self.runs
        )
        self.keep_one_serving()

    @rule(number=picks)
    def grace_runs_out(self, number):
        process = pick(self.processes, number)
        instance = self.router.core.instances.by_epoch.get(process.runtime.epoch)
        if not (instance and instance.connected):
            self.excuse(process)
            fence = self.router.core.scheduler.close_turns_of
            self.write(partial(fence, epoch=process.runtime.epoch, why="Silent."))

    @precondition(lambda self: len(self.processes) == 1)
    @rule()
    def upgrade(self):
        self.processes.append(Process(self.home / "engine", new_id(), self.runs))
        self.keep_one_serving()

    def keep_one_serving(self):
        def drain(old):
            old.draining = asyncio.create_task(old.pool.drain(asyncio.Event()))

        for old in self.processes[:-1]:
            if not old.draining:
                if not old.runtime.outbox.readers:
                    self.excuse(old)  # It cannot know of a turn that was lost with the stream.
                self.do(drain, old)

    @rule()
    def time_passes(self):
        """A draining process lets go of what it can, and exits once it has drained."""
        self.runner.get_loop().now += 0.05
        self.do(lambda: None)
        if (old := self.processes[0]).draining and old.draining.done():
            self.do(self.processes.pop(0).die)
            self.do(Link(self.router.core, "sim", old.address).close_turns_of_others, "")

    @invariant()
    def what_a_host_was_shown_never_changes(self):
        for session_id, shown in self.shown.items():
            log = list(self.tables.events.all_after(session_id, 0))
            assert log[: len(shown)] == shown
            self.shown[session_id] = log

    @invariant()
    def no_prompt_runs_twice(self):
        assert max(Counter(self.runs).values(), default=0) <= 1

    def teardown(self):
        try:
            self.finish_every_turn()
            self.check_logs()
        finally:
            for process in self.processes:
                self.do(process.die)
            self.runner.run(self.router.stop())
            self.runner.close()
            self.folder.cleanup()

    def finish_every_turn(self):
        for _ in range(100):
            self.heal()
            if self.working():
                self.speak(0, "end")
            elif any(map(self.tables.turns.pending, SESSIONS)):
                self.time_passes()
            else:
                return
        raise AssertionError("A turn is stuck.")

    def check_logs(self):
        by_turn = defaultdict(list)
        for session_id in SESSIONS:
            log = list(self.tables.events.all_after(session_id, 0))
            grammar.check_log(log)
            started = [event.turn_id for event in log if event.HasField("turn_started")]
            assert started == [turn_id for turn_id in self.prompts if turn_id in started]
            for event in log:
                by_turn[event.turn_id].append(event)
        for turn_id, text in self.prompts.items():
            (ended,) = of_kind(by_turn[turn_id], "turn_ended")
            logged, said = "".join(deltas(by_turn[turn_id])), "".join(self.said[text])
            assert of_kind(by_turn[turn_id], "message")[0].content[0].text == text
            assert said.startswith(logged)
            if turn_id not in self.excused:
                assert logged == said
            if ended.reason == v1.TURN_END_REASON_CANCELLED:
                assert turn_id in self.cancelled
            elif ended.reason == v1.TURN_END_REASON_COMPLETED:
                assert logged == said != ""
            else:
                assert turn_id in self.excused, ended


TestProtocol = Protocol.TestCase
TestProtocol.settings = settings(
    max_examples=60, stateful_step_count=50, suppress_health_check=list(HealthCheck)
)

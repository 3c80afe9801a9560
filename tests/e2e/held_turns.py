"""Turns that wait at a chosen moment, on all engines at once, for something to go wrong."""

import secrets
from contextlib import contextmanager

from omniloop import grammar, v1
from omniloop.testing import Gate, Reply, Shell
from tests import processes
from tests.patient_shell import PatientShell
from tests.support import eventually, messages, of_kind, read_up_to, text_of

MOMENTS = ("text", "tool", "approval")


class Agent:
    """A session, and the answers that its model must be shown again."""

    def __init__(self, system, client, engine, folder, sandbox="workspace-write"):
        self.system, self.client, self.engine = system, client, engine
        self.workspace = folder / secrets.token_hex(4)
        self.workspace.mkdir()
        self.id = client.create_session(
            engine=engine,
            cwd=self.workspace,
            model=system.model_for(engine),
            sandbox=sandbox,
            approvals="ask",
        ).id
        self.state_folder = system.home / "engines" / engine / "sessions" / self.id
        self.answers = []

    def natives(self):
        return processes.natives(self.system.pid(self.engine), self.engine, self.id)

    def log(self):
        events = list(self.client.watch(self.id))
        grammar.check_log(events)
        return events


@contextmanager
def one_agent_each(system, folder, **options):
    with system.client() as client:
        agents = [Agent(system, client, engine, folder, **options) for engine in system.engines]
        yield agents
        for session in list(client.list_sessions()):
            if session.id in (agent.id for agent in agents):
                client.delete_session(session.id)


class HeldTurn:
    """It is sent at once. `reach` waits for its moment, and `release` lets it go on."""

    def __init__(self, agent, moment, client=None):
        self.agent, self.moment = agent, moment
        self.phrase = f"task-{secrets.token_hex(4)}"
        self.answer = f"Before {self.phrase.upper()} after."
        self._gate = Gate()
        self._runs = agent.workspace / f"{self.phrase}.runs"
        self._go = agent.workspace / f"{self.phrase}.go"
        self._sleep = f"600.{secrets.randbelow(10**9)}"
        self.commands = []
        self._replies = self._script()
        self.script = agent.system.model.on(self.phrase, *self._replies)
        self.turn = (client or agent.client).prompt(agent.id, self.phrase, request_id=self.phrase)

    def __repr__(self):
        return f"<{self.agent.engine} in {self.moment}>"

    @property
    def runs(self):
        """How often its command has started."""
        return len(self._runs.read_text().split()) if self._runs.exists() else 0

    def reach(self):
        if self.moment == "text":
            while "Before" not in next(self.turn).chunk.text_delta:
                pass
        elif self.moment == "approval":
            self.approval = read_up_to(self.turn, "interaction_requested")
        else:
            while not next(self.turn).chunk.block_end.HasField("tool_call"):
                pass
            eventually(lambda: self.runs)
            self.commands = eventually(self._both_sleeps)

    def rejoin(self):
        """Reads it from its start, as a host does that has lost all but its request."""
        self.turn = self.agent.client.prompt(self.agent.id, self.phrase, request_id=self.phrase)

    def release(self):
        self._gate.open()
        self._go.touch()
        if self.moment == "approval":
            self.agent.client.respond(self.agent.id, self.approval.id, allow=True)

    def assert_completed(self):
        """It ended as if nothing had happened, and the host saw just what the log holds."""
        result = self._logged_result()
        assert (result.completed, result.text) == (True, self.answer), (self, result.ended)
        assert len(self.script.requests) == len(self._replies), self
        assert self.runs == (self.moment != "text"), self
        assert not any(m.is_error for m in messages(result.events, v1.ROLE_TOOL)), self
        shown = [message.text for message in self.script.requests[0].messages]
        assert [text for text in shown if text in self.agent.answers] == self.agent.answers, self
        self.agent.answers.append(self.answer)

    def assert_cut(self, reason):
        """It ended at its moment, with all that was open closed and its commands dead."""
        result = self._logged_result()
        assert result.ended.reason == reason, (self, result.ended)
        assert len(self.script.requests) == 1, self
        assert self.runs == (self.moment == "tool"), self
        if self.moment == "text":
            (cut,) = messages(result.events, v1.ROLE_ASSISTANT)
            assert (text_of(cut), cut.interrupted) == ("Before ", True), self
        else:
            (closed,) = messages(result.events, v1.ROLE_TOOL)
            assert closed.is_error, (self, closed)
        if self.moment == "approval":
            (withdrawn,) = of_kind(result.events, "interaction_resolved")
            assert not withdrawn.HasField("response"), self
        if self.moment == "tool":
            assert_gone(self.commands)
        return result

    def _logged_result(self):
        result = self.turn.result()
        logged = self.agent.client.watch(self.agent.id)
        assert [event for event in logged if event.turn_id == self.turn.id] == result.events, self
        return result

    def _script(self):
        if self.moment == "text":
            return [Reply("Before ", self._gate, self.answer.removeprefix("Before "))]
        note = f"echo ran >> {self._runs}"
        if self.moment == "approval":
            return [Shell(note, escalate=True), self.answer]
        # One child stays in the command's process group, and one leaves both it and its parent.
        children = f"sleep {self._sleep} & a=$!; b=$(setsid sleep {self._sleep} >&- 2>&- & echo $!)"
        wait = f"until [ -e {self._go} ]; do sleep 0.2; done"
        return [PatientShell(f"{note}; {children}; {wait}; kill $a $b"), self.answer]

    def _both_sleeps(self):
        everyone = processes.descendants(self.agent.system.pid(self.agent.engine))
        found = processes.with_argument(everyone, self._sleep)
        return found if len(found) == 2 else None


def hold(agents, moment, client=None):
    """A turn on each agent, all at this moment."""
    turns = [HeldTurn(agent, moment, client) for agent in agents]
    for turn in turns:
        turn.reach()
    return turns


def complete(turns):
    for turn in turns:
        turn.release()
    for turn in turns:
        turn.assert_completed()


def assert_go_on(agents):
    """Each takes a prompt, and its model is shown every earlier answer."""
    complete([HeldTurn(agent, "text") for agent in agents])


def assert_gone(doomed):
    """Waits until these processes have ended. The caller found them while they ran."""
    assert doomed, "No process was found, so there is none whose end could be checked."
    eventually(lambda: not any(map(processes.is_alive, doomed)), timeout=20)

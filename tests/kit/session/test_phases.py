"""What the table of phases promises, and how real turns move through it."""

import asyncio
from itertools import product

import pytest

from omniloop import v1
from omniloop.kit import reports
from omniloop.kit.session import phases
from omniloop.kit.session.phases import TRANSITIONS, Phase, Trigger
from omniloop.kit.session.results import ResultCheck
from tests.fake_engine import FakeConversation, FakeEngine
from tests.kit.in_process import serving, until
from tests.turn_phases_page import PAGE, render


def reachable(start, without=()):
    found, waiting = set(), [start]
    while waiting:
        if (phase := waiting.pop()) not in found:
            found.add(phase)
            waiting += [to for trigger, to in TRANSITIONS[phase].items() if trigger not in without]
    return found


def test_the_page_is_drawn_from_the_table():
    assert PAGE.read_text() == render(), "Run: python -m tests.turn_phases_page"


def test_a_prompt_can_reach_every_phase():
    assert reachable(phases.PROMPTED_START) == set(Phase) == set(TRANSITIONS)


def test_a_turn_that_has_begun_can_end_at_once_and_is_never_refused():
    assert {Phase.ENDED, Phase.REFUSED} == phases.FINAL
    for phase in reachable(Phase.OPENING) - {Phase.ENDED}:
        assert phases.next_phase(phase, Trigger.END) is Phase.ENDED
    assert reachable(Phase.QUEUED, without=[Trigger.BEGIN]) == {Phase.QUEUED, Phase.REFUSED}


def test_nothing_is_sent_to_the_engine_after_a_stop():
    stopped = {moves[Trigger.STOP] for moves in TRANSITIONS.values() if Trigger.STOP in moves}
    after_a_stop = set().union(*map(reachable, stopped))

    assert after_a_stop == phases.STOPPED_OR_FINAL
    assert not any(phases.allows(phase, Trigger.SEND) for phase in after_a_stop)


def test_a_move_that_is_not_in_the_table_is_an_error():
    for phase, trigger in product(Phase, Trigger):
        if trigger not in TRANSITIONS[phase]:
            with pytest.raises(
                phases.IllegalTransitionError, match=f"{trigger.name}.*{phase.name}"
            ):
                phases.next_phase(phase, trigger)


class Puppet:
    """One turn with a schema, in which nothing goes on until the test pulls a trigger."""

    def __init__(self, monkeypatch):
        self.gates = {name: asyncio.Semaphore(0) for name in ("open", "prompt", "objection")}
        self.interrupts = 0
        self.kit = None
        puppet, objection = self, ResultCheck.objection

        class Conversation(FakeConversation):
            async def prompt(self, prompt):
                await puppet.gates["prompt"].acquire()

            async def interrupt(self):
                puppet.interrupts += 1

        class Engine(FakeEngine):
            async def open(self, spec, kit):
                await puppet.gates["open"].acquire()
                puppet.kit = kit
                return Conversation(spec.folder / "history", spec, kit)

        async def held_objection(check):
            await puppet.gates["objection"].acquire()
            return await objection(check)

        monkeypatch.setattr(ResultCheck, "objection", held_objection)
        self.engine = Engine

    def answer(self, text):
        self.kit.report([reports.TextDone(0, text), reports.TurnDone(checkpoint="here")])

    def pull(self, step, session):
        match step:
            case "open" | "prompt" | "objection":
                self.gates[step].release()
            case "stop":
                session.turns.stop("turn")
            case "fit":
                self.answer("1")
            case "misfit":
                self.answer("No JSON.")


# Each step is followed by the phase that it must lead to. "wait" does nothing.
_OPEN = "wait OPENING, open SENDING"
_RUN = f"{_OPEN}, prompt RUNNING"
_STORIES = {
    "stopped in the queue": ("stop REFUSED", None, 0),
    "stopped while opening": ("wait OPENING, stop STOPPED_OPENING, wait ENDED", "CANCELLED", 0),
    "quicker than its driver": (f"{_OPEN}, fit ENDED, prompt ENDED", "COMPLETED", 0),
    "stopped while sending": (
        f"{_OPEN}, stop STOPPED_SENDING, prompt INTERRUPTING, misfit ENDED",
        "CANCELLED",
        1,
    ),
    "over before its interrupt": (f"{_OPEN}, stop STOPPED_SENDING, fit ENDED", "CANCELLED", 0),
    "stopped twice": (f"{_RUN}, stop INTERRUPTING, stop INTERRUPTING, fit ENDED", "CANCELLED", 1),
    "corrected": (
        f"{_RUN}, misfit CORRECTING, fit CORRECTING, objection SENDING, prompt RUNNING, fit ENDED",
        "COMPLETED",
        0,
    ),
    "wrong each time": (
        (
            f"{_OPEN}, misfit CORRECTING, prompt CORRECTING, objection SENDING, prompt RUNNING, "
            "misfit CORRECTING, objection SENDING, prompt RUNNING, misfit CORRECTING, "
            "objection ENDED"
        ),
        "FAILED",
        0,
    ),
    "stopped while correcting": (
        f"{_RUN}, misfit CORRECTING, stop STOPPED_CORRECTING, objection ENDED",
        "CANCELLED",
        0,
    ),
}


@pytest.mark.parametrize(("story", "reason", "interrupts"), _STORIES.values(), ids=list(_STORIES))
async def test_a_turn_goes_through_its_phases(tmp_path, monkeypatch, story, reason, interrupts):
    puppet = Puppet(monkeypatch)
    async with serving(tmp_path, puppet.engine) as service:
        order = v1.StartTurn(
            session=service.setup("a"),
            turn_id="turn",
            content=[{"text": "Count"}],
            result_schema='{"type": "integer"}',
        )
        service.pool.start_turn(order)
        session = service.pool.sessions["a"]
        turn = session.turns.get("turn")

        for step, phase in map(str.split, story.split(", ")):
            puppet.pull(step, session)
            await until(lambda phase=phase: turn.phase.name == phase)
            if phase == "INTERRUPTING":
                await until(lambda: puppet.interrupts)

        if reason is None:
            assert await until(lambda: service.entries) == [v1.OutboxEntry(turn_refused="turn")]
        else:
            ended = await service.first("turn", "turn_ended")
            assert v1.TurnEndReason.Name(ended.reason) == f"TURN_END_REASON_{reason}"
            assert ended.checkpoint == ("here" if puppet.kit else "")
        assert puppet.interrupts == interrupts
        for gate in puppet.gates.values():
            gate.release()


async def test_a_misfit_that_spends_the_budget_is_not_corrected(service):
    events = await service.run(
        "a", "say 1", result_schema='{"type": "string"}', budget=v1.Budget(max_steps=1)
    )

    assert events[-1].turn_ended.reason == v1.TURN_END_REASON_STEP_BUDGET
    assert events[-1].turn_ended.checkpoint
    assert not any(event.message.source.kind == "correction" for event in events)

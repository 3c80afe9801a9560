"""Each turn's usage is what the scripted model billed, and each token is counted once.

test_routes.py checks each step's usage on each API, in the sessions that it opens anyway.
"""

import itertools
from collections import defaultdict

import pytest

from omniloop import v1
from omniloop.capabilities import Capability
from omniloop.testing import Fail, Gate, Reply, ScriptedModel, Shell, Tokens
from omniloop.testing.system import ROUTES
from tests.systems import ROUTES_OF

PRICED_MODEL = "claude-sonnet-4-6"
DOLLARS_PER_MILLION = {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75}


def tokens(usage):
    """Without reasoning, which is a part of the output and which few APIs tell."""
    return Tokens(
        usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens
    )


def bill(number):
    """A different amount for each model call, so that no wrong sum comes out right."""
    scale = 2**number
    return Tokens(input=11 * scale, output=3 * scale, cache_read=7 * scale, cache_write=5 * scale)


def price(billed):
    return sum(getattr(billed, kind) * rate for kind, rate in DOLLARS_PER_MILLION.items()) / 1e6


def test_turns_are_exact_across_a_restart_a_crash_a_fork_and_a_compaction(
    start_system, engine, workspace
):
    # A model of its own, since no phrase is sure to be in a request for a summary.
    with ScriptedModel() as model:
        api = ROUTES[ROUTES_OF[engine][0]][0]
        config = f'[providers.own]\napi = "{api}"\nbase_url = "{model.base_url(api)}"\n'
        system = start_system([engine], config)
        numbers = itertools.count()
        script = model.on(" ", lambda _: Reply("<summary>So</summary>", usage=bill(next(numbers))))

        with system.client() as client:
            (described,) = (it.description for it in client.list_engines() if it.id == engine)
            knows_cost = Capability.COST in described.capabilities
            totals = defaultdict(Tokens)

            def run(session, prompt="Say so. " * 200):
                script.billed = Tokens()
                result = client.prompt(session, prompt).result()
                assert result.completed, result.ended
                assert tokens(result.usage) == script.billed != Tokens()
                totals[session] += script.billed
                for usage, billed in (
                    (result.usage, script.billed),
                    (client.get_session(session).usage, totals[session]),
                ):
                    assert (tokens(usage), usage.HasField("cost_usd")) == (billed, knows_cost)
                    assert usage.cost_usd == pytest.approx(price(billed) * knows_cost)

            parent = client.create_session(
                engine=engine, cwd=workspace, model=f"own/{PRICED_MODEL}"
            ).id
            run(parent)
            for end in (system.stop, system.kill):
                end(engine)
                system.start(engine)
                run(parent)
            fork = client.fork_session(parent)
            assert tokens(fork.usage) == Tokens()
            run(fork.id)
            run(parent, "/compact")
            run(parent)


def test_a_turn_that_fails_or_is_cancelled_keeps_the_usage_of_its_finished_steps(
    client, model, new_session, phrase
):
    gate = Gate()
    steps = [Reply(Shell("true"), usage=bill(number)) for number in range(2)]
    unbilled = Reply(gate, usage=Tokens())
    model.on(phrase, steps[0], Fail(401), steps[1], unbilled, Reply("Done", usage=bill(2)))
    session = new_session()

    failed = client.prompt(session, phrase).result()
    turn = client.prompt(session, phrase)
    gate.wait_reached()
    client.cancel(session)
    results = [failed, turn.result(), client.prompt(session, phrase).result()]

    assert [result.ended.reason for result in results] == [
        v1.TURN_END_REASON_FAILED,
        v1.TURN_END_REASON_CANCELLED,
        v1.TURN_END_REASON_COMPLETED,
    ]
    used = [tokens(result.usage) for result in results]
    # The cancelled call had announced one token of output.
    assert used in ([bill(0), bill(1) + Tokens(output=n), bill(2)] for n in (0, 1))
    assert tokens(client.get_session(session).usage) == sum(used, Tokens())

"""How fast a 20,000-delta answer arrives, from its prompt to the end of its turn."""

import json
import time
import urllib.request

from benchmarks.engines.contenders import compare
from benchmarks.measure import Result, Unsound, alternating, require
from benchmarks.model import asking_for, words
from omniloop.vocabulary import Api

_NAME = "Long answer, share of the bare rate"
_OF_THE_BARE_RATE = 0.9
_OVER_THE_PEER = 1.5
_MORE_TRIES = 5  # For a peer, over all rounds.


def run(bench):
    for engine, rates, note in compare(bench, _sample, translating=True):
        ours, translated = rates["omniloop"], rates.pop("translating")
        yield Result(
            _NAME,
            ours / rates["bare"],
            "",
            at_least=_OF_THE_BARE_RATE,
            subject=engine,
            compared=rates,
            compared_unit="deltas/s",
            note=note,
        )
        name, share = (
            "Long answer when translating, share of the bare rate",
            translated / rates["bare"],
        )
        yield Result(name, share, "", at_least=_OF_THE_BARE_RATE, subject=engine)
        if peers := rates.get("sandbox-agent"):
            name = "Long answer, times sandbox-agent's rate"
            yield Result(name, ours / peers, "", at_least=_OVER_THE_PEER, subject=engine)
    yield Result("Long answer, the scripted model alone", _model_alone(bench), "deltas/s")


def _count(bench):
    return bench.size(20_000, 200)


def _sample(bench, agents):
    more_tries = _MORE_TRIES
    for agent in alternating(agents, bench.size(7, 1)):
        while (rate := _rate(bench, agent)) is None and more_tries:
            more_tries -= 1
            yield agent, None
        yield agent, rate


def _rate(bench, agent):
    # A new session each time, or the answers would fill the context and be compacted.
    agent.timed(1, opening=True)
    bench.settle()
    try:
        return _count(bench) / agent.timed(_count(bench)).whole
    except Unsound:
        if not agent.is_peer:
            raise
        return None
    finally:
        agent.close()


def _model_alone(bench):
    count = _count(bench)
    body = {"model": "any", "stream": True, "input": asking_for(count)}
    url = f"{bench.model.base_url(Api.OPENAI_RESPONSES)}/responses"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    start = time.perf_counter()
    with direct.open(url, json.dumps(body).encode()) as reply:
        stream = reply.read()
    seconds = time.perf_counter() - start
    require("".join(words(count)).encode() in stream, "The model's answer was not whole.")
    return count / seconds

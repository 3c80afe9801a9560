"""Searching 10,000 sessions of 20 messages each."""

import asyncio
import random
import time
from itertools import accumulate
from statistics import median

from benchmarks.measure import Result, require
from benchmarks.router import synthetic
from omniloop import grammar, v1
from omniloop.content.ids import new_id

_TURNS = 10
_WORDS_IN_A_MESSAGE = 60
_AT_ONCE = 20
_PAGE = 50
_ENGLISH = [f"word{number}x" for number in range(20_000)]
_CHINESE = [chr(0x4E00 + number) + chr(0x5E00 + number % 97) for number in range(2000)]
_SEARCHES = {
    "a word in one session": "needle",
    "the commonest word": _ENGLISH[0],
    "three common words": " ".join(_ENGLISH[1:4]),
    "a common Chinese word": _CHINESE[0],
}


def texts(chance, words, between):
    """Yields messages whose words are as unevenly common as those of prose."""
    weights = [*accumulate(1 / rank for rank in range(1, len(words) + 1))]
    while True:
        yield between.join(chance.choices(words, cum_weights=weights, k=_WORDS_IN_A_MESSAGE))


def log_of(said):
    for _ in range(_TURNS):
        prompt = grammar.user_message([v1.ContentBlock(text=next(said))], "user")
        reply = v1.Message(
            id=new_id(),
            role=v1.ROLE_ASSISTANT,
            source={"kind": "engine"},
            content=[{"text": next(said)}],
            finish_reason=v1.FINISH_REASON_STOP,
        )
        turn_id = new_id()
        yield v1.Event(turn_id=turn_id, turn_started={"origin": v1.TURN_ORIGIN_PROMPT})
        yield from (v1.Event(turn_id=turn_id, message=each) for each in (prompt, reply))
        yield v1.Event(turn_id=turn_id, turn_ended={"reason": v1.TURN_END_REASON_COMPLETED})


async def fill(system, count):
    chance = random.Random(1)
    english, chinese = texts(chance, _ENGLISH, " "), texts(chance, _CHINESE, "")
    numbers = iter(range(count))

    async def add_sessions():
        for number in numbers:
            title = "Some work" if number else "The needle"
            session = v1.Session(import_id=new_id(), engine=synthetic.ENGINE, cwd="/", title=title)
            await client.import_session(session, log_of(english if number % 4 else chinese))

    async with system.async_client() as client:
        await asyncio.gather(*(add_sessions() for _ in range(_AT_ONCE)))


def run(bench):
    with bench.system([synthetic.ENGINE], synthetic.CONFIG) as system, system.client() as client:
        asyncio.run(fill(system, bench.size(10_000, 8)))
        client.stub.ListSessions(v1.ListSessionsRequest(search="needle"))  # It waits for the index.
        bench.settle()
        for subject, words in _SEARCHES.items():
            times, request = [], v1.ListSessionsRequest(search=words, page_size=_PAGE)
            for _ in range(bench.size(21, 1)):
                started = time.perf_counter()
                require(client.stub.ListSessions(request).sessions, "nothing was found")
                times.append(1000 * (time.perf_counter() - started))
            yield Result(
                "Search in 10,000 sessions", median(times), "ms", at_most=100, subject=subject
            )

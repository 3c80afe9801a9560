"""The console, opening a session of 1,000 messages and streaming into it, among 10,000 others."""

import asyncio
from itertools import pairwise
from statistics import median, quantiles

from benchmarks.measure import Result, require
from omniloop import v1
from tests.console.browser import chromium, console, visit
from tests.fake_engine import words
from tests.systems import fake_config

_DELTAS_PER_REPLY = 200
_DELTAS_PER_SECOND = 200
_MARKDOWN = """## What changed

The parser now **keeps** its place, so `feed()` takes:

- a part of a line
- several lines

```python
def feed(self, data: bytes) -> list[str]:
    *lines, self.rest = (self.rest + data).split(b"\\n")
    return [line.decode() for line in lines]
```

More:"""
_RECORD_FRAMES = """() => {
    window.frameTimes = [];
    const note = () => frameTimes.push(performance.now()) && requestAnimationFrame(note);
    requestAnimationFrame(note);
}"""
_WAIT_FOR_PAINT = """async () => {
    const frame = () => new Promise(requestAnimationFrame);
    const has = (selector) => document.querySelector(selector);
    while (!(has(".turn-end") && has(".sessions a"))) await frame();
    await frame();
    return performance.now();
}"""


def opening_ms(page):
    page.reload(wait_until="commit")
    elapsed = page.evaluate(_WAIT_FOR_PAINT)
    require(page.locator(".prompt").last.inner_text().endswith("Last"), "it is not at the end")
    return elapsed


def frame_gaps_ms(page, client, session_id, count):
    earlier = " ".join([_MARKDOWN.replace("## ", "\n\n## ")] * 50)
    page.evaluate(_RECORD_FRAMES)
    client.prompt(
        session_id, f"partial {earlier}; stream {count} {1 / _DELTAS_PER_SECOND}"
    ).result()
    times = page.evaluate("frameTimes")
    page.wait_for_selector(".working", state="detached")
    shown = page.locator(".markdown p").last.inner_text()
    require(shown == f"More:{''.join(words(count))}".strip(), "the page has other text")
    return [later - earlier for earlier, later in pairwise(times)]


async def add_sessions(system, count):
    numbers = iter(range(count))

    async def add():
        for number in numbers:
            names = {"import_id": f"bench:{number}", "title": f"Task {number}"}
            await client.import_session(v1.Session(engine="fake", cwd="/", **names), [])

    async with system.async_client() as client:
        await asyncio.gather(*(add() for _ in range(20)))


def run(bench):

    with bench.system(["fake"], fake_config()) as system:
        asyncio.run(add_sessions(system, bench.size(10_000, 3)))
        yield from measure(bench, system)


def measure(bench, system):
    with system.client() as client, console(system) as link, chromium() as browser:
        session_id = client.create_session(engine="fake", cwd="/").id
        for _ in range(bench.size(499, 1)):
            client.prompt(session_id, f"partial {_MARKDOWN}; flood {_DELTAS_PER_REPLY}").result()
        client.prompt(session_id, "say Last").result()
        page = browser.new_page()
        page.goto(link)
        visit(page, "session", session_id)
        bench.settle()
        times = [opening_ms(page) for _ in range(bench.size(9, 1))]
        yield Result("Console, opening 1,000 messages", median(times), "ms", at_most=1000)

        bench.settle()
        gaps = frame_gaps_ms(page, client, session_id, bench.size(2000, 100))
        yield Result(
            "Console, p95 time between frames while it streams",
            quantiles(gaps, n=20)[-1],
            "ms",
            at_most=34,
            compared={"median": median(gaps), "longest": max(gaps)},
            compared_unit="ms",
        )

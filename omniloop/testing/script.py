"""Chooses the scripted reply that answers each request."""

import threading
from collections.abc import Callable, Iterable, Sequence

from omniloop.errors import OmniloopError
from omniloop.testing.latch import DEFAULT_TIMEOUT, Latch
from omniloop.testing.reply import Fail, Part, Reply, Tokens
from omniloop.testing.request import Request

DEFAULT_ANSWER = "No script matches this request."

FixedReply = Reply | Part | str
ScriptedReply = FixedReply | Callable[[Request], FixedReply]


class Script:
    """A script holds the replies for one phrase. They come in order, and the last one repeats."""

    def __init__(self, phrase: str, replies: Sequence[ScriptedReply]) -> None:
        if not phrase or not replies:
            raise OmniloopError("a script needs a phrase and at least one reply")
        self.phrase = phrase
        self.requests: list[Request] = []
        self.billed = Tokens()  # of the replies that were sent to their end
        self._replies = [reply if callable(reply) else _whole(reply) for reply in replies]
        self._arrivals: dict[int, Latch] = {}
        self._lock = threading.Lock()

    def wait_for_requests(
        self, count: int = 1, timeout: float | None = DEFAULT_TIMEOUT
    ) -> list[Request]:
        """Blocks until at least `count` requests have matched, and returns all that have."""
        self._arrival(count).wait(timeout)
        return list(self.requests)

    async def wait_for_requests_async(
        self, count: int = 1, timeout: float | None = DEFAULT_TIMEOUT
    ) -> list[Request]:
        await self._arrival(count).wait_async(timeout)
        return list(self.requests)

    def next_reply(self, request: Request) -> Reply | Fail:
        """The server calls this to record `request` and take the next reply."""
        reply = self._replies[min(len(self.requests), len(self._replies) - 1)]
        self.requests.append(request)
        self._arrival(len(self.requests))
        return _whole(reply(request)) if callable(reply) else reply

    def _arrival(self, count: int) -> Latch:
        with self._lock:
            latch = self._arrivals.setdefault(count, Latch(f"request {count} of {self.phrase!r}"))
            if len(self.requests) >= count:
                latch.set()
            return latch


def find_script(scripts: Sequence[Script], request: Request) -> tuple[Script, int] | None:
    """Finds the script whose phrase the user said last, and counts the model's steps since."""
    step = 0
    for message in reversed(request.messages):
        if message.role == "assistant":
            step += 1
        elif message.role == "user" and (script := _latest_in(message.text, scripts)):
            return script, step
    return None


def _latest_in(text: str, scripts: Iterable[Script]) -> Script | None:
    def end_then_length(script: Script) -> tuple[int, int]:
        return text.rindex(script.phrase) + len(script.phrase), len(script.phrase)

    return max((s for s in scripts if s.phrase in text), key=end_then_length, default=None)


def _whole(reply: FixedReply) -> Reply | Fail:
    return reply if isinstance(reply, Reply | Fail) else Reply(reply)

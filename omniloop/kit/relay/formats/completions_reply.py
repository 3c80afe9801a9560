"""Reads and mends the streamed replies of OpenAI's Chat Completions API."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from omniloop.content.usage import total_tokens
from omniloop.failures import Code
from omniloop.kit.native import Json
from omniloop.kit.relay.errors import ProviderError
from omniloop.kit.relay.formats.framing import DONE
from omniloop.kit.relay.formats.neutral import (
    CallArguments,
    CallStart,
    Piece,
    Seal,
    Text,
    Thought,
    is_whole_json,
)
from omniloop.kit.relay.formats.reader import ReplyReader, openai_bill
from omniloop.vocabulary import Api

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_TEXTS_OF_A_DETAIL = ("text", "summary")


@dataclass
class _Call:
    given_id: object
    id: str
    index: int
    arguments: list[str] = field(default_factory=list)


class CompletionsReader(ReplyReader):
    """Local and cheap servers speak this API, and get it wrong in the most ways."""

    marks = (
        *(b'"tool_calls"', b'"error"', b"[DONE]", b'"role"', b'"usage":{', b'"usage": {'),
        *(b'"finish_reason":"', b'"finish_reason": "', b'"refusal":"', b'"refusal": "'),
    )

    def __init__(self, request: bytes) -> None:
        super().__init__(request)
        self._calls: list[_Call] = []
        self._by_given_index: dict[object, _Call] = {}
        self._started: set[int] = set()
        self._unsealed: Json = {}
        self._refusal = ""
        self._envelope: Json = {}

    def is_opening(self, event: Json) -> bool:
        delta = _choice(event).get("delta") or {}
        return {name for name, value in delta.items() if value} == {"role"}

    def mend(self, event: Json) -> list[Json] | None:
        if event is DONE:
            return [*lacking, DONE] if (lacking := self._lacking()) else None
        choice = _choice(event)
        if calls := (choice.get("delta") or {}).get("tool_calls"):
            mended = [self._mended_call(call) for call in calls]
            if mended != calls:
                delta = {**choice["delta"], "tool_calls": mended}
                return [{**event, "choices": [{**choice, "delta": delta}]}]
        return None

    def missing_end(self) -> list[Json]:
        return [*self._lacking(), DONE] if self.stop else []

    def read(self, event: Json) -> Iterator[Piece]:
        choice = _choice(event)
        if error := event.get("error") or choice.get("error"):
            self._note_error(error)
            return
        self._envelope = self._envelope or event
        if delta := choice.get("delta"):
            yield from self._delta(delta)
        if usage := event.get("usage") or choice.get(
            "usage"
        ):  # The second is where Moonshot has it.
            bill = openai_bill(usage, "prompt", "completion")
            if total_tokens(bill.tokens):
                self._note_bill(bill)
        if reason := choice.get("finish_reason"):
            yield from self._seal()
            self._note_stop(reason)
            if self._refusal:
                self.error = ProviderError(Code.REFUSAL, self._refusal)
        self.is_complete = self.is_complete or event is DONE

    def _delta(self, delta: Json) -> Iterator[Piece]:
        for name in _REASONING_FIELDS:
            if isinstance(thought := delta.get(name), str) and thought:
                self._unsealed["field"] = name
                yield Thought(thought)
                break
        for detail in delta.get("reasoning_details") or ():
            _add_detail(self._unsealed.setdefault("details", []), detail)
        self._refusal += delta.get("refusal") or ""
        content: str | list[Json] = delta.get("content") or []
        parts: list[Json] = [{"text": content}] if isinstance(content, str) else content
        for part in parts:  # Mistral's reasoning models send a list.
            yield from (Thought(each["text"]) for each in part.get("thinking", ()))
            if part.get("text"):
                yield from self._seal()
                yield Text(part["text"])
        for call in delta.get("tool_calls") or ():
            if call["index"] not in self._started:
                self._started.add(call["index"])
                if extra := call.get("extra_content"):  # Gemini's signature for the call.
                    self._unsealed["extra_content"] = extra
                yield from self._seal()
                yield CallStart(call["index"], call["id"], call["function"].get("name") or "")
            yield CallArguments(call["index"], call.get("function", {}).get("arguments") or "")

    def _seal(self) -> Iterator[Seal]:
        if self._unsealed:
            yield Seal(Api.OPENAI_COMPLETIONS, self._unsealed)
            self._unsealed = {}

    def _mended_call(self, given: Json) -> Json:
        """Gives a piece of a call the index of its own call, and a first piece an id."""
        mended, function = dict(given), given.get("function") or {}
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
            mended["function"] = {**function, "arguments": arguments}
        call = self._by_given_index.get(given.get("index"))
        if call is None or (function.get("name") and _is_another(call, given, arguments)):
            index, taken = given.get("index"), [each.index for each in self._calls]
            if not isinstance(index, int) or index in taken:
                index = max(taken, default=-1) + 1
            call = _Call(given.get("id"), self._ids.take(given.get("id")), index)
            self._calls.append(call)
            self._by_given_index[given.get("index")] = call
            mended = {"function": {}, **mended, "id": call.id}
        elif given.get("id"):
            mended["id"] = call.id
        call.arguments += [arguments] if arguments else []
        return {**mended, "index": call.index}

    def _lacking(self) -> list[Json]:
        """Returns the chunks with the finish reason and the usage, if the server sent none."""
        names = ("id", "object", "created", "model")
        envelope = {name: self._envelope[name] for name in names if name in self._envelope}
        chunks = []
        if self.stop is None:
            reason = "tool_calls" if self._calls else "stop"
            choice = {"index": 0, "delta": {}, "finish_reason": reason}
            chunks.append({**envelope, "choices": [choice]})
        if self.bill is None:
            tokens = self._estimate()
            usage = {
                "prompt_tokens": tokens.input_tokens,
                "completion_tokens": tokens.output_tokens,
                "total_tokens": total_tokens(tokens),
            }
            chunks.append({**envelope, "choices": [], "usage": usage})
        return chunks


def _choice(event: Json) -> Json:
    choice: Json = (event.get("choices") or [{}])[0]
    return choice


def _is_another(call: _Call, given: Json, arguments: str) -> bool:
    """Some servers give every call one index. Others repeat a call's name in each of its pieces."""
    if given.get("id") and given["id"] != call.given_id:
        return True
    return (bool(arguments) or not given.get("id")) and is_whole_json(call.arguments)


def _add_detail(details: list[Json], detail: Json) -> None:
    """OpenRouter streams a block of signed reasoning in pieces, and wants it back whole."""
    last = details[-1] if details else {}
    is_same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
    if not is_same or "data" in detail:
        details.append(dict(detail))
        return
    for name, value in detail.items():
        if value:
            last[name] = (last.get(name) or "") + value if name in _TEXTS_OF_A_DETAIL else value

"""Reads, mends and writes the streamed replies of OpenAI's Responses API."""

import json
from collections.abc import Iterator
from itertools import count as count_up

from omniloop import v1
from omniloop.content.ids import new_id
from omniloop.content.usage import total_tokens
from omniloop.failures import Code
from omniloop.kit.native import Json
from omniloop.kit.relay.errors import ProviderError
from omniloop.kit.relay.formats.neutral import (
    CallArguments,
    CallStart,
    Piece,
    Request,
    Seal,
    Stop,
    Text,
    Thought,
    as_object,
)
from omniloop.kit.relay.formats.reader import ReplyReader, openai_bill
from omniloop.kit.relay.formats.writer import Block, ReplyWriter
from omniloop.vocabulary import Api

_CALLS = ("function_call", "custom_tool_call", "tool_search_call")
_ENDS = ("response.completed", "response.incomplete")
_OPENINGS = ("response.created", "response.queued", "response.in_progress", "keepalive")


class ResponsesReader(ReplyReader):
    """An item is known by its `output_index`. Some servers give none, and send one at a time."""

    marks = (
        *(b"response.output_item.", b"response.created", b"response.queued", b"response.in"),
        *(b"response.completed", b"response.failed", b"error"),
    )

    def __init__(self, request: bytes) -> None:
        super().__init__(request)
        self._call_ids: dict[int, str] = {}
        self._ended_call_ids: list[str] = []
        self._started: set[int] = set()
        self._streamed: set[int] = set()
        self._refusal = ""

    def is_opening(self, event: Json) -> bool:
        return event.get("type") in _OPENINGS

    def mend(self, event: Json) -> list[Json] | None:
        match event:
            case {"item": {"type": kind} as item} if kind in _CALLS:
                index = event.get("output_index", 0)
                if index not in self._call_ids or event["type"] == "response.output_item.added":
                    self._call_ids[index] = self._ids.take(item.get("call_id"))
                call_id = self._call_ids[index]
                if event["type"] == "response.output_item.done":
                    self._ended_call_ids.append(self._call_ids.pop(index))
                if call_id != item.get("call_id"):
                    return [{**event, "item": {**item, "call_id": call_id}}]
            case {"type": kind, "response": dict(response)} if kind in _ENDS:
                if (whole := self._whole_response(response)) != response:
                    return [{**event, "response": whole}]
        return None

    def read(self, event: Json) -> Iterator[Piece]:
        index = event.get("output_index", 0)
        match event.get("type"):
            case "response.output_text.delta":
                self._streamed.add(index)
                yield Text(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._streamed.add(index)
                yield Thought(event["delta"])
            case "response.reasoning_summary_part.added" if event.get("summary_index"):
                yield Thought("\n\n")
            case "response.function_call_arguments.delta":
                yield CallArguments(index, event["delta"])
                self._streamed.add(index)
            case "response.output_item.added" if event["item"]["type"] == "function_call":
                self._started.add(index)
                yield CallStart(index, event["item"]["call_id"], event["item"]["name"])
            case "response.output_item.done":
                yield from self._item_done(index, event["item"])
            case "response.completed" | "response.incomplete":
                self._ended(event["response"])
            case "response.failed":
                self._note_error(event["response"].get("error"))
            case "error" | None if event.get("error") or event.get("message"):
                self._note_error(event.get("error") or event)

    def _item_done(self, index: int, item: Json) -> Iterator[Piece]:
        """Yields what no earlier event has brought."""
        has_streamed, has_started = index in self._streamed, index in self._started
        self._streamed.discard(index)
        self._started.discard(index)
        parts = item.get("summary") or item.get("content") or ()
        text = "" if has_streamed else "\n\n".join(p["text"] for p in parts if "text" in p)
        match item["type"]:
            case "message":
                self._refusal += "".join(part.get("refusal") or "" for part in parts)
                yield Text(text)
            case "reasoning":
                yield Thought(text)
                state = {name: item.get(name) for name in ("id", "encrypted_content")}
                yield Seal(Api.OPENAI_RESPONSES, state if all(state.values()) else None)
            case "function_call":
                if not has_started:
                    yield CallStart(index, item["call_id"], item["name"])
                if not has_streamed:
                    yield CallArguments(index, item["arguments"])

    def _ended(self, response: Json) -> None:
        self.is_complete = True
        self._note_bill(openai_bill(response["usage"], "input", "output"))
        self._note_stop((response.get("incomplete_details") or {}).get("reason") or "")
        if self._refusal:
            self.error = ProviderError(Code.REFUSAL, self._refusal)

    def _whole_response(self, response: Json) -> Json:
        whole = dict(response)
        if not total_tokens(openai_bill(response.get("usage") or {}, "input", "output").tokens):
            whole["usage"] = _usage(self._estimate())
        if output := response.get("output"):
            ids = iter(self._ended_call_ids)
            whole["output"] = [
                {**item, "call_id": next(ids, item.get("call_id"))}
                if item.get("type") in _CALLS
                else item
                for item in output
            ]
        return whole


class ResponsesWriter(ReplyWriter):
    """Writes for Codex."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._id = new_id()
        self._numbers = count_up()

    def start(self) -> list[Json]:
        return [self._event("created", response=self._response("in_progress"))]

    def ping(self) -> Json:
        return self._event("in_progress", response=self._response("in_progress"))

    def whole(self, stop: Stop, usage: v1.Usage) -> Json:
        response = self._response("incomplete" if stop == "max_tokens" else "completed")
        response |= {"output": [self._item(b) for b in self._blocks], "usage": _usage(usage)}
        if stop == "max_tokens":
            response["incomplete_details"] = {"reason": "max_output_tokens"}
        return response

    def failed(self, code: str, message: str) -> Json:
        """Returns the event that fails the reply."""
        error = {"code": code, "message": message}
        return self._event("failed", response={**self._response("failed"), "error": error})

    def _opening_events(self, block: Block) -> Iterator[Json]:
        yield self._event("output_item.added", output_index=block.index, item=self._item(block))
        if block.kind == "text":
            yield self._event("content_part.added", **self._position(block), part=_part(block))
        elif block.kind == "reasoning":
            name = "reasoning_summary_part.added"
            yield self._event(name, **self._position(block), part=_part(block))

    def _delta_events(self, block: Block, text: str) -> Iterator[Json]:
        if block.kind == "text":
            yield self._event("output_text.delta", **self._position(block), delta=text, logprobs=[])
        elif block.kind == "reasoning":
            yield self._event("reasoning_summary_text.delta", **self._position(block), delta=text)
        elif self._tool(block).get("type", "function") == "function":
            yield self._event("function_call_arguments.delta", **self._position(block), delta=text)

    def _closing_events(self, block: Block) -> list[Json]:
        return [self._event("output_item.done", output_index=block.index, item=self._item(block))]

    def _end_events(self, stop: Stop, usage: v1.Usage) -> list[Json]:
        response = self.whole(stop, usage)
        return [self._event(response["status"], response=response)]

    def _event(self, name: str, **fields: object) -> Json:
        return {"type": f"response.{name}", **fields, "sequence_number": next(self._numbers)}

    def _response(self, status: str) -> Json:
        return {
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": 0,
            "model": self._request.model,
            "status": status,
            "output": [],
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
        }

    def _item_id(self, block: Block) -> str:
        prefix = {"text": "msg", "reasoning": "rs", "call": "fc"}[block.kind]
        if kind := self._tool(block).get("type"):
            prefix = {"custom": "ctc", "tool_search": "tsc"}.get(kind, prefix)
        return f"{prefix}_{self._id}{block.index}"

    def _position(self, block: Block) -> Json:
        position: Json = {"item_id": self._item_id(block), "output_index": block.index}
        if block.kind != "call":
            position["content_index" if block.kind == "text" else "summary_index"] = 0
        return position

    def _tool(self, block: Block) -> Json:
        return self._request.native_tools.get(block.call.name, {}) if block.call else {}

    def _item(self, block: Block) -> Json:
        is_done = block is not self._open
        item = {"id": self._item_id(block), "status": "completed" if is_done else "in_progress"}
        parts = [_part(block)] if block.pieces else []
        if block.call:
            return {**item, "call_id": block.call.id, **self._call(block, block.call, is_done)}
        if block.kind == "text":
            return {**item, "type": "message", "role": "assistant", "content": parts}
        sealed = block.seal.packed() if is_done else None
        return {**item, "type": "reasoning", "summary": parts, "encrypted_content": sealed}

    def _call(self, block: Block, call: CallStart, is_done: bool) -> Json:
        tool = self._tool(block)
        name = {"name": tool.get("name", call.name)}
        if tool.get("namespace"):
            name["namespace"] = tool["namespace"]
        match tool.get("type"):
            case "tool_search":
                arguments = as_object(block.text)
                return {"type": "tool_search_call", "execution": "client", "arguments": arguments}
            case "custom":
                text = as_object(block.text).get("input", block.text)
                text = text if isinstance(text, str) else json.dumps(text)
                return {"type": "custom_tool_call", **name, "input": text}
        return {"type": "function_call", **name, "arguments": block.text or "{}" if is_done else ""}


def _part(block: Block) -> Json:
    if block.kind == "text":
        return {"type": "output_text", "text": block.text, "annotations": []}
    return {"type": "summary_text", "text": block.text}


def _usage(tokens: v1.Usage) -> Json:
    return {
        "input_tokens": total_tokens(tokens) - tokens.output_tokens,
        "input_tokens_details": {
            "cached_tokens": tokens.cache_read_tokens,
            "cache_write_tokens": tokens.cache_write_tokens,
        },
        "output_tokens": tokens.output_tokens,
        "output_tokens_details": {"reasoning_tokens": tokens.reasoning_tokens},
        "total_tokens": total_tokens(tokens),
    }

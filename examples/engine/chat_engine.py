"""A fifth engine: a chat with no tools, over OpenAI's Chat Completions.

docs/writing-an-engine.md shows how to run it, check it and add it to a running system.
"""

import asyncio
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aiohttp

from omniloop import v1
from omniloop.capabilities import Capability
from omniloop.failures import Code, classify
from omniloop.kit import reports
from omniloop.kit.driver import (
    Conversation,
    Engine,
    EngineError,
    Kit,
    NativeStateLostError,
    Prompt,
    SessionSpec,
)
from omniloop.kit.service import serve
from omniloop.vocabulary import Api

Json = dict[str, Any]


class Translator:
    """The chunks of one reply in, reports out. It is pure, so recordings can test it."""

    def __init__(self) -> None:
        self.text: list[str] = []
        self.finish_reason = ""

    def translate(self, chunk: Json) -> Iterator[reports.Report]:
        for choice in chunk.get("choices", ()):
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            if text := choice["delta"].get("content"):
                self.text.append(text)
                yield reports.TextDelta(0, text)
        if usage := chunk.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens", 0)
            yield reports.Billed(
                v1.Usage(
                    input_tokens=usage["prompt_tokens"] - cached,
                    output_tokens=usage["completion_tokens"],
                    cache_read_tokens=cached,
                )
            )


class Chat(Conversation):
    """One session. Its native state is a file of messages, and a checkpoint is their count."""

    def __init__(self, path: Path, spec: SessionSpec, route: v1.Route, kit: Kit) -> None:
        self.native_ref = str(path)
        self.route = v1.RouteSelected(
            model=spec.model, api=route.api, base_url=route.base_url, credential="route"
        )
        self._path, self._spec, self._endpoint, self._kit = path, spec, route, kit
        self._messages = read_messages(path)
        self._turn: asyncio.Task[None] | None = None

    async def prompt(self, prompt: Prompt) -> None:
        if prompt.context:
            self._remember("user", prompt.context)
        self._remember("user", prompt.text)
        self._turn = asyncio.create_task(self._answer())

    async def interrupt(self) -> None:
        await self.kill()
        self._kit.report([reports.TurnDone("cancelled", self._checkpoint)])

    async def close(self) -> None:
        await self.kill()

    async def kill(self) -> None:
        if self._turn:
            self._turn.cancel()
            await asyncio.wait([self._turn])

    @property
    def _checkpoint(self) -> str:
        return str(len(self._messages))

    def _remember(self, role: str, text: str) -> None:
        self._messages.append({"role": role, "content": text})
        write_messages(self._path, self._messages)

    async def _answer(self) -> None:
        try:
            reply = await self._call_model()
            self._remember("assistant", "".join(reply.text))
        except EngineError as error:
            self._kit.report([reports.TurnFailed(error.code, str(error), self._checkpoint)])
        except Exception as error:
            self._kit.lost(Code.ENGINE_ERROR, repr(error))
        else:
            cut = reply.finish_reason == "length"
            done = reports.TurnDone("max_tokens" if cut else "completed", self._checkpoint)
            self._kit.report([reports.ReplyDone(max_tokens=cut), done])

    async def _call_model(self) -> Translator:
        route, reply = self._endpoint, Translator()
        system = {"role": "system", "content": f"Be brief. {self._spec.instructions}"}
        body = {
            "model": self._spec.model,
            "messages": [system, *self._messages],
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        headers = {**route.headers, "Authorization": f"Bearer {route.api_key}"}
        url = f"{route.base_url}/chat/completions"
        try:
            async with aiohttp.request("POST", url, json=body, headers=headers) as response:
                if not response.ok:
                    words = await response.text()
                    raise EngineError(classify(response.status, words), words)
                async for line in response.content:
                    if line.startswith(b"data: {"):
                        self._kit.report(reply.translate(json.loads(line[len("data: ") :])))
        except aiohttp.ClientError as error:
            raise EngineError(Code.TRANSPORT, str(error)) from error
        if not reply.finish_reason:
            raise EngineError(Code.TRANSPORT, "The model's reply broke off.")
        return reply


class ChatEngine(Engine):
    """A model with no tools."""

    id = "chat"
    display_name = "Chat"
    tested_version = "1"
    apis = (Api.OPENAI_COMPLETIONS,)
    capabilities = (Capability.FORK, Capability.HAND_OFF)

    async def describe(self) -> v1.EngineDescription:
        return v1.EngineDescription(runtime_version="1", fallback="Nowhere: it needs a route.")

    async def check(self, spec: SessionSpec) -> None:
        """It writes nothing, and so keeps to every sandbox mode."""

    async def open(self, spec: SessionSpec, kit: Kit) -> Chat:
        if spec.route is None:
            raise EngineError(Code.ROUTE_UNAVAILABLE, "Chat needs an openai-completions route.")
        path = spec.folder / "messages.json"
        if spec.native_ref is None:
            write_messages(path, [])
        return Chat(path, spec, spec.route, kit)

    async def fork(self, spec: SessionSpec, checkpoint: str, new: SessionSpec) -> str:
        copy = new.folder / "messages.json"
        write_messages(copy, read_messages(spec.folder / "messages.json")[: int(checkpoint)])
        return str(copy)


def read_messages(path: Path) -> list[Json]:
    try:
        return list(json.loads(path.read_bytes()))
    except FileNotFoundError:
        raise NativeStateLostError(f"{path} is gone") from None


def write_messages(path: Path, messages: list[Json]) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(messages), encoding="utf-8")
    draft.replace(path)


if __name__ == "__main__":
    serve(ChatEngine)

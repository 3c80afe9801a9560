"""Carries one model call from an agent to its provider, with all the tries that it takes."""

import asyncio
import json
import random
import time
from contextlib import suppress
from dataclasses import replace

import aiohttp
from aiohttp import web

from omniloop.failures import Code
from omniloop.kit.relay import answers, repairs
from omniloop.kit.relay.caller import Caller
from omniloop.kit.relay.draft import Draft
from omniloop.kit.relay.errors import ProviderError
from omniloop.kit.relay.formats.anthropic_reply import AnthropicReader
from omniloop.kit.relay.formats.neutral import Bill
from omniloop.kit.relay.formats.reader import ReplyReader
from omniloop.kit.relay.outgoing import Outgoing, forwarded
from omniloop.kit.relay.provider.client import CallFailedError, Providers, broken_off
from omniloop.kit.relay.retries import next_retry
from omniloop.kit.relay.streams import TranslatedStream
from omniloop.kit.relay_hooks import CallOutcome
from omniloop.kit.reports import Notice
from omniloop.models import cost_of
from omniloop.vocabulary import Api

KEEP_ALIVE_SECONDS = 60
# An agent may answer these with another request. After any other, it would only repeat its own.
_AGENT_CAN_MEND = (Code.CONTEXT_WINDOW_EXCEEDED, Code.INVALID_REQUEST)
_ESTIMATED = "The provider does not say how many tokens a call has used, so the counts are guesses."


class Call:
    """Tries until the agent has a whole reply, or has been told why it cannot have one.

    Once the agent has part of a reply, only the agent can take that back. So the relay then hangs
    up, as if the network had failed. Every agent calls again, and that call is the next try.
    """

    def __init__(
        self, providers: Providers, caller: Caller, http: web.BaseRequest, path: str, body: bytes
    ) -> None:
        self._providers = providers
        self._caller = caller
        self._http = http
        self._path = path
        self._draft = Draft(caller, path, http.headers, body)
        self._agent = caller.hooks.subagent_of(http.headers)
        self._now = asyncio.get_running_loop().time
        self._response: web.StreamResponse | None = None
        self._has_passed_on = False
        """The agent has part of a reply. A response that has only been kept alive has none."""

    async def run(self) -> web.StreamResponse:
        """Returns the response, which may have been sent already."""
        keeping_alive = asyncio.create_task(self._keep_alive())
        try:
            return await self._try_until_done()
        finally:
            keeping_alive.cancel()

    async def _keep_alive(self) -> None:
        """Agents give up on a call that is silent for five minutes, as a slow server's can be."""
        await asyncio.sleep(KEEP_ALIVE_SECONDS)
        with suppress(ConnectionError):
            while self._caller.target.engine_api != Api.BEDROCK and self._is_streamed():
                await self._write(b": waiting\n\n", answers.STREAM_HEADERS)
                await asyncio.sleep(KEEP_ALIVE_SECONDS)

    async def _try_until_done(self) -> web.StreamResponse:
        caller = self._caller
        trouble = caller.trouble(self._agent)
        if trouble.is_final and trouble.opening != repairs.opening_of(self._draft.body):
            trouble.is_final, trouble.retries = False, 0
        while not trouble.is_final:
            if trouble.not_before > self._now():
                await asyncio.sleep(trouble.not_before - self._now())
            if not caller.is_admitted:  # The session was closed while the call waited.
                raise web.HTTPUnauthorized
            try:
                return await self._try()
            except CallFailedError as failure:
                trouble = caller.trouble(self._agent)
                is_unseen = not self._has_passed_on
                if not (
                    is_unseen and self._draft.repair_after(failure.error, trouble.has_overflowed)
                ):
                    self._plan_retry(failure.error)
            if self._has_passed_on or (trouble.is_final and self._response is not None):
                return answers.hang_up(self._http)
        assert trouble.error
        if trouble.error.code in _AGENT_CAN_MEND:
            trouble.is_final, trouble.retries = False, 0
        return answers.final_error(trouble.error, caller.target)

    async def _try(self) -> web.StreamResponse:
        request = self._draft.request()
        async with await self._providers.call(self._caller.target.route, request) as reply:
            self._caller.heard_at = self._now()
            is_json = reply.content_type == "application/json"
            if is_json and not request.translated and not self._is_streamed():
                return await self._pass_whole(reply)
            return await self._pass_stream(reply, request)

    async def _pass_stream(
        self, reply: aiohttp.ClientResponse, request: Outgoing
    ) -> web.StreamResponse:
        stream = request.reply_stream(self._caller.target)
        reader, see = stream.reader, self._caller.hooks.reply_reader(self._http.headers)
        headers = answers.STREAM_HEADERS if request.translated else forwarded(reply.headers)
        is_streamed = not request.translated or self._is_streamed()

        async def pass_on(ready: bytes) -> None:
            if reader.has_begun_call and self._caller.before_tool_call:
                await self._caller.before_tool_call()
            if ready and is_streamed and (self._has_passed_on or not reader.error):
                self._has_passed_on = True
                if see:
                    see(ready)
                await self._write(ready + self._caller.hooks.padding, headers)

        ready = b""
        try:
            while not (reader.is_complete or reader.error):
                await pass_on(ready)
                data = await self._read(reply)
                ready = stream.feed(data) if data else stream.end()
        finally:
            # A call that is cancelled costs too. The agent must not have the end before this.
            self._account(reader)
        await pass_on(ready)
        if reader.error:
            raise CallFailedError(reader.error.with_reset_time(time.time(), {}))
        if self._response is None:
            assert isinstance(stream, TranslatedStream)
            return answers.whole_reply(stream)
        await self._response.write_eof()
        await self._providers.finish(reply)
        return self._response

    async def _read(self, reply: aiohttp.ClientResponse) -> bytes:
        try:
            data = await reply.content.readany()
        except (aiohttp.ClientError, OSError) as error:
            raise broken_off(error) from error
        self._caller.heard_at = self._now()
        return data

    async def _pass_whole(self, reply: aiohttp.ClientResponse) -> web.Response:
        try:
            body = await reply.read()
        except (aiohttp.ClientError, OSError) as error:
            raise broken_off(error) from error
        reader = AnthropicReader(self._draft.body)
        if self._caller.target.route.api in (Api.ANTHROPIC_MESSAGES, Api.BEDROCK):
            reader.read_whole(body)  # Only Claude Code makes calls that are not streamed.
        reader.is_complete = True
        self._account(reader)
        if reader.error:
            raise CallFailedError(reader.error)
        if self._caller.before_tool_call:
            await self._caller.before_tool_call()
        return web.Response(body=body, headers=forwarded(reply.headers))

    async def _write(self, data: bytes, headers: dict[str, str]) -> None:
        if self._response is None:
            self._response = web.StreamResponse(headers=headers)
            await self._response.prepare(self._http)
        await self._response.write(data)

    def _is_streamed(self) -> bool:
        """Looks for the field without parsing, unless a tool's arguments might also have it."""
        if self._path.endswith("-stream") or self._draft.body.endswith(b'"stream":true}'):
            return True
        return bool(json.loads(self._draft.body).get("stream"))

    def _account(self, reader: ReplyReader) -> None:
        if is_whole := reader.is_complete and reader.error is None:
            self._caller.note_success(self._agent)
        if bill := reader.bill:
            if bill.is_estimated:
                self._caller.warn(_ESTIMATED)
            if (dollars := self._cost(bill)) is not None:
                self._caller.add_cost(self._agent, dollars)
        outcome = CallOutcome(bill.tokens if bill else None, is_whole, reader.stop == "max_tokens")
        self._caller.hooks.after_call(self._http.headers, outcome)

    def _cost(self, bill: Bill) -> float | None:
        if bill.tokens.HasField("cost_usd"):
            return bill.tokens.cost_usd
        if prices := self._caller.target.model.prices:
            return cost_of(bill.tokens, prices, bill.long_cache_write_tokens, bill.web_searches)
        return None

    def _plan_retry(self, error: ProviderError) -> None:
        caller, trouble = self._caller, self._caller.trouble(self._agent)
        clean = caller.redactor.clean  # Some providers quote the key, and agents keep their errors.
        trouble.error = replace(error, words=clean(error.words), body=clean(error.body))
        trouble.has_overflowed |= error.code is Code.CONTEXT_WINDOW_EXCEEDED
        now = time.time()
        retry = next_retry(caller.target.route, error, trouble.retries, now, random.random())
        if retry is None:
            trouble.is_final, trouble.opening = True, repairs.opening_of(self._draft.body)
            return
        trouble.retries = retry.number
        trouble.not_before = caller.heard_at = self._now() + retry.seconds
        when = f"Retry {retry.number} of {retry.limit} in {retry.seconds:.1f} s"
        caller.notify(self._agent, Notice("retry", f"{when}: {error.words}", now + retry.seconds))

"""Makes the one small call with which `omniloop doctor --call` tries a route."""

import asyncio
import time

import aiohttp

from omniloop import v1
from omniloop.failures import Code, failed
from omniloop.kit.redaction import Redactor, SecretLease
from omniloop.kit.relay.errors import ProviderError
from omniloop.kit.relay.formats.neutral import Request, Text
from omniloop.kit.relay.outgoing import Target, translated
from omniloop.kit.relay.provider.client import CallFailedError, Providers, broken_off
from omniloop.models import cost_of
from omniloop.vocabulary import Api

_PATIENCE_SECONDS = 90  # A local server may first have to load its model.
_MAX_TOKENS = 16


async def try_route(
    providers: Providers, redactor: Redactor, check: v1.CheckRouteRequest
) -> v1.ModelCheck:
    """Calls the model once, and says what came of it."""
    started = time.monotonic()
    with SecretLease(redactor) as secrets:
        secrets.learn_route(check.route)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                usage = await _call(providers, check)
            return v1.ModelCheck(usage=usage, seconds=time.monotonic() - started)
        except CallFailedError as failure:
            error = failure.error
        except TimeoutError:
            error = ProviderError(Code.STALLED, f"No answer came in {_PATIENCE_SECONDS} s.")
        ended = failed(error.code, secrets.clean(error.words), error.reset_at)
        return v1.ModelCheck(failure=ended.failure, seconds=time.monotonic() - started)


async def _call(providers: Providers, check: v1.CheckRouteRequest) -> v1.Usage:
    target = Target(check.route, check.model_description, Api.ANTHROPIC_MESSAGES)
    question = Request(check.model, max_tokens=_MAX_TOKENS)
    question.add("user", Text("Reply with one word: OK"))
    request = translated(target, question, "omniloop")
    stream = request.reply_stream(target)
    async with await providers.call(check.route, request) as reply:
        try:
            async for data in reply.content.iter_any():
                stream.feed(data)
        except (aiohttp.ClientError, OSError) as error:
            raise broken_off(error) from error
    stream.end()
    if stream.reader.error:
        raise CallFailedError(stream.reader.error)
    usage = stream.reader.bill.tokens if stream.reader.bill else v1.Usage()
    if target.model.prices and not usage.HasField("cost_usd"):
        usage.cost_usd = cost_of(usage, target.model.prices)
    return usage

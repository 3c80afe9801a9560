"""Sends the calls that are owed to webhooks, signed as Standard Webhooks has it."""

import asyncio
import base64
import hmac
import time
from datetime import timedelta
from urllib.parse import urlsplit

import structlog

from omniloop.config import WebhookConfig
from omniloop.errors import OmniloopError
from omniloop.home import read_secret
from omniloop.service.channels import is_loopback
from omniloop.service.tasks import Tasks
from router_service.core import Core
from router_service.policy.keys import read_variable
from router_service.store.webhook_calls import WebhookCall

FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 3600
_TIMEOUT_SECONDS = 15
_CALLS_AT_ONCE = 16
_MIN_SECRET_BYTES = 24

logger = structlog.get_logger()


class WebhookSender:
    """Each webhook has a task of its own in `tasks`, so that a slow one holds no other back."""

    def __init__(self, core: Core, tasks: Tasks) -> None:
        self._core = core
        self._tasks = tasks
        self._busy: set[str] = set()

    async def run(self) -> float | None:
        """Starts to send what is due, and returns the seconds until more is."""
        waits = self._core.store.committed.webhook_calls.seconds_to_next()
        for name in waits.keys() - self._busy:
            if waits[name] <= 0:
                self._busy.add(name)
                self._tasks.spawn(self._send_due(name))
        return min((waits[name] for name in waits.keys() - self._busy), default=None)

    async def _send_due(self, name: str) -> None:
        try:
            calls = self._core.store.committed.webhook_calls.due(name, _CALLS_AT_ONCE)
            await asyncio.gather(*(self._send(name, call) for call in calls))
        except OmniloopError:  # The disk is full, so the same calls are still due.
            await asyncio.sleep(_TIMEOUT_SECONDS)
        finally:
            self._busy.remove(name)
            self._core.webhooks.owed.notify()

    async def _send(self, name: str, call: WebhookCall) -> None:
        store, webhook = self._core.store, self._core.config.get().webhooks.get(name)
        problem = await _deliver(webhook, call) if webhook else "The config no longer has it."
        if not problem:
            await store.write(lambda it: it.tables.webhook_calls.settle(call.id), patient=True)
            return
        seconds = min(FIRST_PAUSE_SECONDS * 4 ** min(call.failures, 20), _LONGEST_PAUSE_SECONDS)
        pause = timedelta(seconds=seconds)
        is_kept = await store.write(
            lambda it: it.tables.webhook_calls.put_off(call.id, pause), patient=True
        )
        event = "webhook_failed" if is_kept else "webhook_given_up"
        logger.warning(event, webhook=name, id=call.id, problem=problem)


async def _deliver(webhook: WebhookConfig, call: WebhookCall) -> str:
    """Returns why the call was not taken, or "" if it was. The URL may be secret."""
    import aiohttp  # Most routers never need it.

    timeout = aiohttp.ClientTimeout(_TIMEOUT_SECONDS)
    uses_proxy = not is_loopback(f"{urlsplit(webhook.url).hostname}:0")
    try:
        headers = _signed_headers(webhook, call)
        async with (
            aiohttp.ClientSession(timeout=timeout, trust_env=uses_proxy) as http,
            http.post(webhook.url, data=call.body, headers=headers, allow_redirects=False) as reply,
        ):
            return "" if 200 <= reply.status < 300 else f"It answered with HTTP {reply.status}."
    except (OmniloopError, aiohttp.ClientConnectorError) as error:
        return str(error)
    except TimeoutError:
        return f"It did not answer in {_TIMEOUT_SECONDS} s."
    except (aiohttp.ClientError, ValueError) as error:
        return f"The call failed with {type(error).__name__}."


def _signed_headers(webhook: WebhookConfig, call: WebhookCall) -> dict[str, str]:
    timestamp = str(int(time.time()))
    digest = hmac.digest(_secret(webhook), f"{call.id}.{timestamp}.".encode() + call.body, "sha256")
    return {
        "content-type": "application/json",
        "webhook-id": call.id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }


def _secret(webhook: WebhookConfig) -> bytes:
    path = webhook.secret_file
    text = read_secret(path) if path else read_variable(webhook.secret_env)
    try:
        secret = base64.b64decode(text.strip().removeprefix("whsec_"), validate=True)
    except ValueError:
        secret = b""
    if len(secret) < _MIN_SECRET_BYTES:
        raise OmniloopError(
            f"{path or f'${webhook.secret_env}'} must hold whsec_ and then at least "
            f"{_MIN_SECRET_BYTES} random bytes in base64."
        )
    return secret

"""Gives the headers that prove to a provider who is calling."""

import asyncio
import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from yarl import URL

from omniloop import v1
from omniloop.content.text import capped
from omniloop.errors import OmniloopError
from omniloop.home import checked_secret
from omniloop.kit.probe import probe
from omniloop.kit.redaction import Redactor, SecretLease
from omniloop.kit.relay.provider import clouds
from omniloop.limits import KIB
from omniloop.vocabulary import Api, Auth

_MAX_SOURCES = 64
_RENEW_EARLY_SECONDS = 120
_LOOK_AGAIN_SECONDS = 60
_AWS_DOMAINS = (".amazonaws.com", ".amazonaws.com.cn", ".api.aws")


@dataclass
class _Source:
    """One command or one cloud login, with what it gave last."""

    secrets: SecretLease
    value: Any = None
    headers: Mapping[str, str] = field(default_factory=dict)
    good_until: float = 0.0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Credentials:
    """Keeps what expires for as long as it is good, and shares it among sessions."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._sources: dict[tuple[str, ...], _Source] = {}

    async def headers(self, route: v1.Route, url: URL, body: bytes) -> dict[str, str]:
        """Returns the headers for one request, or raises `OmniloopError`."""
        if not _expires(route):
            return _key_header(route, route.api_key)
        source = self._source(route)
        async with source.lock:
            if time.monotonic() >= source.good_until:
                await asyncio.to_thread(_renew, source, route)
                source.secrets.end()
        if route.auth != Auth.AWS:
            source.secrets.learn(source.value)
            return _key_header(route, source.value) | dict(source.headers)
        if isinstance(source.value, clouds.NoCredentialsError):
            if (url.host or "").endswith(_AWS_DOMAINS):
                raise OmniloopError(str(source.value))
            return _key_header(route, route.api_key)  # A gateway may need no key.
        signing = (source.value, route.region, str(url), body)
        headers, secrets = await asyncio.to_thread(clouds.aws_signature, *signing)
        source.secrets.learn(*secrets)
        return {name.lower(): value for name, value in headers.items()}

    def forget(self, route: v1.Route) -> bool:
        """Drops what a provider has refused. Returns whether a new try could bring another."""
        if _expires(route):
            self._source(route).good_until = 0
        return _expires(route)

    def _source(self, route: v1.Route) -> _Source:
        key = (route.auth, route.aws_profile, *route.api_key_command)
        if key not in self._sources:
            if len(self._sources) >= _MAX_SOURCES:
                self._sources.pop(next(iter(self._sources))).secrets.end()
            self._sources[key] = _Source(SecretLease(self._redactor))
        return self._sources[key]


def _expires(route: v1.Route) -> bool:
    return bool(route.api_key_command) or route.auth in (Auth.AWS, Auth.GOOGLE, Auth.ENTRA)


def _key_header(route: v1.Route, key: str) -> dict[str, str]:
    if route.auth == Auth.AZURE_KEY:
        return {"api-key": key}
    own = {Api.ANTHROPIC_MESSAGES.value: "x-api-key", Api.GOOGLE.value: "x-goog-api-key"}
    if route.api in own and not (route.bearer or route.auth):
        return {own[route.api]: key}
    return {"authorization": f"Bearer {key}"}


def _renew(source: _Source, route: v1.Route) -> None:
    if route.api_key_command:
        source.value, seconds = _run(route.api_key_command), route.api_key_seconds
    elif route.auth == Auth.AWS:
        try:
            source.value, seconds = clouds.aws_credentials(route.aws_profile), route.api_key_seconds
        except clouds.NoCredentialsError as absence:
            source.value, seconds = absence, _LOOK_AGAIN_SECONDS
    else:
        fetch = clouds.google_token if route.auth == Auth.GOOGLE else clouds.entra_token
        source.value, seconds, source.headers = fetch()
        seconds -= _RENEW_EARLY_SECONDS
    source.good_until = time.monotonic() + seconds


def _run(command: Sequence[str]) -> str:
    try:
        ran = probe(list(command), os.environ)
    except subprocess.TimeoutExpired as late:
        raise OmniloopError(f"api_key_command gave no key in {late.timeout:g} s.") from None
    except OSError as error:
        raise OmniloopError(
            f"Cannot run api_key_command, {command[0]}: {error.strerror}."
        ) from None
    if ran.returncode:
        said = capped(" ".join(ran.stderr.split()), KIB)
        raise OmniloopError(f"api_key_command ended with the status {ran.returncode}. {said}")
    return checked_secret(ran.stdout, "The output of api_key_command")

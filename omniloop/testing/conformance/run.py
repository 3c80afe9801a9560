"""Connects to a service, and holds it to each promise in turn."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from omniloop import v1
from omniloop.config import Tls
from omniloop.errors import OmniloopError
from omniloop.failures import describe_problem
from omniloop.service.channels import CLIENT_OPTIONS, client_credentials, require_privacy
from omniloop.service.status import CallError, Reason
from omniloop.testing.conformance import calls, features, guards, turns
from omniloop.testing.conformance.peer import USE_A_SPARE, Peer
from omniloop.testing.conformance.promise import (
    BrokenPromiseError,
    NotApplicableError,
    Outcome,
    Promise,
    Verdict,
)
from omniloop.testing.conformance.trial import Trial
from omniloop.testing.model import ScriptedModel
from omniloop.vocabulary import PROTOCOL_VERSION, Api, protocol_mismatch

PROMISES = (*calls.promises, *turns.promises, *features.promises, *guards.promises, *turns.last)


@dataclass
class Target:
    """The target is the service to check. It must be able to reach this machine's loopback."""

    address: str
    token: str = field(repr=False)
    cwd: str
    """Its sessions work in this folder, which is on the service's machine."""
    tls: Tls | None = None
    allow_plaintext: bool = False
    patience: float = 60
    """A check waits this many seconds for any one thing."""
    home: Path | None = None
    """This is the service's $OMNILOOP_HOME, if that differs from ours."""


async def check_service(
    target: Target,
    on_start: Callable[[v1.DescribeResponse], None],
    on_outcome: Callable[[Outcome], None],
) -> list[Outcome]:
    """Returns the outcome of each promise, or raises `OmniloopError` if it cannot check them."""
    async with _channel(target) as channel:
        peer = Peer(channel, target.token, target.patience)
        peer.identity = await _describe(peer, target)
        with ScriptedModel() as model:
            trial, outcomes = Trial(peer, model, target), []
            try:
                await trial.settle()
                await peer.attach()
            except (grpc.RpcError, BrokenPromiseError) as error:
                raise OmniloopError(f"The checks cannot start. {_explain(error)}") from error
            try:
                on_start(peer.identity)
                for promise in PROMISES:
                    outcomes.append(await _judge(promise, trial))
                    on_outcome(outcomes[-1])
                    if outcomes[-1].verdict is Verdict.BROKEN:
                        await _clear(trial)
            except OmniloopError:
                # The stream may be a router's by now, and must not be taken back.
                peer.detach()
                raise
            except BaseException:
                await _leave(trial)
                raise
            await _leave(trial)
            return outcomes


def _channel(target: Target) -> grpc.aio.Channel:
    require_privacy(
        target.address,
        private=target.tls is not None or target.allow_plaintext,
        remedy="Give --tls or --ca-file, or --allow-plaintext.",
    )
    if target.tls:
        credentials = client_credentials(target.tls)
        return grpc.aio.secure_channel(target.address, credentials, CLIENT_OPTIONS)
    return grpc.aio.insecure_channel(target.address, CLIENT_OPTIONS)


async def _describe(peer: Peer, target: Target) -> v1.DescribeResponse:
    try:
        identity: v1.DescribeResponse = await peer.call("Describe", v1.DescribeRequest())
    except grpc.RpcError as failure:
        error = CallError.from_rpc(failure)
        if error.reason == Reason.BAD_TOKEN:
            advice = "Give its token with --token-file or $OMNILOOP_ENGINE_TOKEN."
            raise OmniloopError(f"{target.address} refused the token. {advice}") from failure
        cause = str(error).rpartition("last error: ")[2]
        raise OmniloopError(f"No engine service answers at {target.address}: {cause}") from failure
    about = identity.description
    if identity.protocol_version != PROTOCOL_VERSION:
        raise OmniloopError(protocol_mismatch(PROTOCOL_VERSION, identity.protocol_version))
    if identity.in_use:
        raise OmniloopError(
            f"A router is using this service, and the checks would stop its turns. {USE_A_SPARE}"
        )
    if about.HasField("problem"):
        raise OmniloopError(describe_problem(about.problem))
    if not set(about.apis) & set(Api):
        raise OmniloopError(f"The engine speaks none of the scripted APIs: {', '.join(Api)}.")
    return identity


async def _judge(promise: Promise, trial: Trial) -> Outcome:
    try:
        if promise.needs and promise.needs not in trial.peer.identity.description.capabilities:
            raise NotApplicableError(f"It does not declare {promise.needs}.")
        await promise.check(trial)
    except NotApplicableError as error:
        return Outcome(promise.text, Verdict.SKIPPED, str(error))
    except (grpc.RpcError, BrokenPromiseError) as error:
        return Outcome(promise.text, Verdict.BROKEN, _explain(error))
    return Outcome(promise.text, Verdict.KEPT)


async def _clear(trial: Trial) -> None:
    # A service that fails here breaks a promise that has a check of its own.
    with suppress(grpc.RpcError, BrokenPromiseError):
        await trial.clear()
    if trial.peer.stream.done():
        try:
            await trial.peer.attach()
        except (grpc.RpcError, BrokenPromiseError) as error:
            raise OmniloopError(f"The checks cannot go on. {_explain(error)}") from error


async def _leave(trial: Trial) -> None:
    with suppress(grpc.RpcError, BrokenPromiseError):
        await trial.clear()
        await trial.peer.finish()


def _explain(error: Exception) -> str:
    if isinstance(error, grpc.RpcError):
        refusal = CallError.from_rpc(error)
        return f"A call failed with {refusal.code.name}: {refusal}"
    return str(error)

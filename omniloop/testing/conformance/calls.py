"""Checks the promises about calls and the stream, which need no turn."""

import asyncio
from contextlib import suppress
from typing import Any

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from omniloop import v1
from omniloop.capabilities import Capability
from omniloop.service.server import LIVENESS
from omniloop.service.status import Reason
from omniloop.testing.conformance.peer import our_id
from omniloop.testing.conformance.promise import (
    BrokenPromiseError,
    NotApplicableError,
    Promises,
    require,
    require_refusal,
)
from omniloop.testing.conformance.trial import Trial
from omniloop.v1 import engine_pb2
from omniloop.vocabulary import PROTOCOL_VERSION

promises = Promises()


@promises.add("It says what it is, and its home and epoch do not change")
async def describes_itself(trial: Trial) -> None:
    first, again = trial.peer.identity, await trial.peer.call("Describe", v1.DescribeRequest())
    for field in ("engine", "home_id", "epoch"):
        require(getattr(first, field), f"`{field}` is empty.")
        require(getattr(first, field) == getattr(again, field), f"`{field}` has changed.")
    require(first.description.display_name, "`display_name` is empty.")
    require(again.in_use, "`in_use` is false while a stream is attached.")


@promises.add("Health checks pass, and need no token")
async def is_healthy(trial: Trial) -> None:
    health: Any = HealthStub(trial.peer.channel)
    for name in ("", LIVENESS):
        answer = await health.Check(HealthCheckRequest(service=name), timeout=trial.peer.patience)
        require(answer.status == HealthCheckResponse.SERVING, f"{name!r} is not SERVING.")


@promises.add("Every call needs the token")
async def needs_the_token(trial: Trial) -> None:
    wrong = our_id()
    for method in engine_pb2.DESCRIPTOR.services_by_name["EngineService"].methods:
        if not method.client_streaming:
            call = trial.peer.call(method.name, getattr(v1, method.input_type.name)(), wrong)
            await require_refusal(call, Reason.BAD_TOKEN, f"{method.name} with a wrong token")
    await require_refusal(trial.peer.knock(wrong), Reason.BAD_TOKEN, "Attach with a wrong token")


@promises.add("A hello for another protocol version or epoch is refused")
async def refuses_strangers(trial: Trial) -> None:
    newer = trial.peer.greet(protocol_version=PROTOCOL_VERSION + 1)
    await require_refusal(newer, Reason.PROTOCOL_MISMATCH, "A newer version")
    await require_refusal(trial.peer.greet(epoch=our_id()), Reason.ENGINE_REFUSED, "Another epoch")


@promises.add("A new stream replaces the one before it")
async def has_one_stream(trial: Trial) -> None:
    old = trial.peer.stream
    await trial.peer.attach()
    try:
        async with asyncio.timeout(trial.peer.patience):
            with suppress(grpc.RpcError):
                while isinstance(await old.read(), v1.AttachResponse):
                    pass
    except TimeoutError:
        raise BrokenPromiseError("The old stream stayed open.") from None


@promises.add("A workspace is given by its real path, and a missing one is refused")
async def checks_the_workspace(trial: Trial) -> None:
    session = trial.new_session()
    session.cwd = f"{trial.cwd}/."
    checked = await trial.peer.call("CheckSession", v1.CheckSessionRequest(session=session))
    require(checked.cwd == trial.cwd, f"{session.cwd} came back as {checked.cwd!r}.")
    session.cwd = f"{trial.cwd}/{our_id()}"
    call = trial.peer.call("CheckSession", v1.CheckSessionRequest(session=session))
    await require_refusal(call, Reason.BAD_WORKSPACE, "A missing workspace")


@promises.add("A cancel of a turn that it never had is answered with a refusal")
async def refuses_unknown_turns(trial: Trial) -> None:
    order = v1.CancelTurn(session_id=trial.session.session_id, turn_id=our_id())
    await trial.peer.order(cancel_turn=order)
    await trial.peer.until_entry(turn_refused=order.turn_id)


@promises.add("A call for a capability that it lacks is refused as unsupported")
async def refuses_the_undeclared(trial: Trial) -> None:
    calls = {
        Capability.FORK: ("CopySession", v1.CopySessionRequest(session=trial.session)),
        Capability.STEER: ("SteerTurn", v1.SteerTurnRequest(session_id=trial.session.session_id)),
    }
    declared = trial.peer.identity.description.capabilities
    lacking = [call for capability, call in calls.items() if capability not in declared]
    if not lacking:
        raise NotApplicableError("It declares both fork and steer.")
    for method, request in lacking:
        await require_refusal(trial.peer.call(method, request), Reason.NOT_SUPPORTED, method)

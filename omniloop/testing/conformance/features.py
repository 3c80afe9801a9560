"""Checks the promises that an engine makes by declaring a capability."""

import base64
import json

from omniloop import v1
from omniloop.capabilities import Capability
from omniloop.content.attachments import describe_image
from omniloop.content.ids import new_id
from omniloop.service.status import Reason
from omniloop.testing.conformance.peer import our_id
from omniloop.testing.conformance.promise import Promises, require, require_refusal
from omniloop.testing.conformance.trial import Trial
from omniloop.testing.portable_tools import CallTool, Shell, WriteFile
from omniloop.testing.reply import Fail, Gate, Reply

_RED_SQUARE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAgAAAAICAIAAABLbSncAAAAEUlEQVR42mP4"
    "z8CAFTEMLQkAKP8/wc53yE8AAAAASUVORK5CYII="
)

promises = Promises()


@promises.add("A steer reaches the model once, and a late one is refused", Capability.STEER)
async def steers(trial: Trial) -> None:
    turn, gate = await trial.hold()
    words = trial.model.on(f"Steer {new_id()}", "Steered.")
    steer = v1.SteerTurnRequest(
        session_id=trial.session.session_id,
        turn_id=turn.id,
        message_id=our_id(),
        content=[v1.ContentBlock(text=words.phrase)],
    )
    for _ in range(2):
        await trial.peer.call("SteerTurn", steer)
    gate.open()
    await turn.end()
    require(words.requests, "The turn ended without the model having read the steer.")
    require(words.requests[-1].user_text.count(words.phrase) == 1, "The model read it twice.")
    logged = [message.id for message in turn.messages(v1.ROLE_USER)[1:]]
    require(logged == [steer.message_id], "The log does not have it once, under its id.")
    steer.message_id = our_id()
    late = trial.peer.call("SteerTurn", steer)
    await require_refusal(late, Reason.TURN_NOT_RUNNING, "A steer after the turn")


@promises.add("A prompt's image reaches the model", Capability.IMAGES)
async def passes_images(trial: Trial) -> None:
    image = v1.AttachmentData(attachment=describe_image(_RED_SQUARE), data=_RED_SQUARE)
    turn = await trial.start("A red square.", images=[image])
    await turn.end()
    require(turn.request.images, "The model got no image.")


@promises.add("A tool call's arguments stream", Capability.TOOL_CALL_DELTAS)
async def streams_arguments(trial: Trial) -> None:
    turn = await trial.use_tool(Shell("echo streamed"))
    await turn.end()
    streamed = "".join(chunk.tool_call_delta for chunk in turn.of_kind("chunk"))
    require("echo streamed" in streamed, "No `tool_call_delta` has the arguments.")


@promises.add("A command's output is live, and a cancel ends it", Capability.LIVE_TOOL_OUTPUT)
async def streams_output(trial: Trial) -> None:
    turn = await trial.use_tool(Shell("for n in $(seq 600); do echo tick; sleep 0.1; done"))
    await turn.until(lambda: turn.of_kind("tool_output"), "the command's output")
    await turn.cancel()
    await turn.end(v1.TURN_END_REASON_CANCELLED)


@promises.add("It lists its commands, without /clear and /model", Capability.COMMANDS)
async def lists_commands(trial: Trial) -> None:
    loaded = await trial.peer.call(
        "InspectSession", v1.InspectSessionRequest(session=trial.session)
    )
    for name in (command.name for command in loaded.commands):
        require(name and not name.startswith("/"), f"{name!r} is not a name without a slash.")
        require(name not in ("clear", "model"), f"It offers /{name}, which the router cannot see.")


@promises.add("A tool call waits for its approval, and the first answer wins", Capability.APPROVALS)
async def asks(trial: Trial) -> None:
    trial.require_sandbox()
    trial.session.permissions.approvals = v1.APPROVAL_POLICY_ASK
    turn = await trial.use_tool(WriteFile(f"{trial.cwd}/{our_id()}", "Never written.\n"))
    await turn.until(lambda: turn.of_kind("interaction_requested"), "a request for approval")
    refusal = v1.InteractionResponse(decision=v1.Decision(allow=False))
    answer = v1.ResolveInteractionRequest(
        session_id=trial.session.session_id,
        interaction_id=turn.of_kind("interaction_requested")[0].id,
        response=refusal,
    )
    await trial.peer.call("ResolveInteraction", answer)
    answer.response.decision.allow = True
    second = trial.peer.call("ResolveInteraction", answer)
    await require_refusal(second, Reason.INTERACTION_NOT_OPEN, "A second answer")
    await turn.end()
    resolved = turn.of_kind("interaction_resolved")[0]
    require(resolved.response == refusal, "The log does not have the answer that won.")
    require(turn.messages(v1.ROLE_TOOL)[-1].is_error, "The refused call's result is no error.")


@promises.add("A fork is cut at its checkpoint, and outlives its original", Capability.FORK)
async def forks(trial: Trial) -> None:
    kept, cut = await trial.run("Kept."), await trial.run("Cut.")
    fork = trial.new_session()
    fork.has_history = True
    checkpoint = (await kept.end()).checkpoint
    require(checkpoint, "A completed turn has no checkpoint.")
    copy = v1.CopySessionRequest(
        session=trial.session, checkpoint=checkpoint, new_session_id=fork.session_id
    )
    await trial.peer.call("CopySession", copy)
    await trial.delete(trial.session.session_id)
    trial.session = fork
    context = (await trial.run("Forked.")).request.user_text
    require(kept.script.phrase in context, "The fork lacks the turn that it was cut at.")
    require(cut.script.phrase not in context, "The fork has a turn from after its checkpoint.")


@promises.add("A context reaches the model once, in a blank conversation", Capability.HAND_OFF)
async def takes_context(trial: Trial) -> None:
    trial.session, context = trial.new_session(), f"Record {new_id()}"
    await (await trial.start(Fail(401), context=context)).end(v1.TURN_END_REASON_FAILED)
    first = await trial.start("Read.", context=context)
    await first.end()
    for turn in (first, await trial.run("Remembered.")):
        times = turn.request.user_text.count(context)
        require(times == 1, f"The model was given the context {times} times.")
    require(context not in first.text(v1.ROLE_USER), "The log has the context as the user's words.")


@promises.add("A host's tool is offered, and its call waits for the result", Capability.HOST_TOOLS)
async def calls_host_tools(trial: Trial) -> None:
    session = trial.new_session()
    session.tools.add(name="look", input_schema='{"type": "object"}', timeout_seconds=600)
    turn = await trial.start(CallTool("look", {"at": "this"}), "Done.", session=session)
    await turn.until(lambda: turn.of_kind("interaction_requested"), "the call of the tool")
    asked, result = turn.of_kind("interaction_requested")[0], f"Result {new_id()}"
    call = asked.host_tool_call
    is_right = call.name == "look" and json.loads(call.arguments) == {"at": "this"}
    require(is_right, "The interaction is not the call that the model made.")
    answer = v1.ResolveInteractionRequest(session_id=session.session_id, interaction_id=asked.id)
    answer.response.tool_result.text = result
    await trial.peer.call("ResolveInteraction", answer)
    await turn.end()
    require(result in "".join(turn.request.tool_results), "The model did not get the result.")


@promises.add("A typed turn completes only with a value that fits", Capability.TYPED_RESULTS)
async def checks_results(trial: Trial) -> None:
    schema = '{"type": "integer"}'
    ended = await (await trial.start("42", result_schema=schema)).end()
    require(ended.result == "42", f"The result is {ended.result!r}, and the model said 42.")
    ended = await (await trial.start('"42"', result_schema=schema)).end(v1.TURN_END_REASON_FAILED)
    require(ended.failure.code == "INVALID_RESULT", f"The code is {ended.failure.code}.")


@promises.add("A turn ends when its time is up", Capability.BUDGETS)
async def keeps_budgets(trial: Trial) -> None:
    turn = await trial.start(Reply("So far", Gate()), budget=v1.Budget(max_seconds=0.2))
    await turn.end(v1.TURN_END_REASON_TIME_BUDGET)

"""Checks the promises about turns and sessions that every engine makes."""

from omniloop import v1
from omniloop.content.ids import new_id
from omniloop.failures import Code
from omniloop.testing.conformance.promise import Promises, require
from omniloop.testing.conformance.trial import AFTER_GATE, BEFORE_GATE, Trial
from omniloop.testing.portable_tools import Shell
from omniloop.testing.reply import Fail, Gate, Reply, Text, Tokens

promises = Promises()
last = Promises()
"""These are checked after all others, as they leave the shared session unusable."""


@promises.add("A turn logs its prompt, its route, the model's answer and its end")
async def answers(trial: Trial) -> None:
    turn = await trial.run(Text(["Grüße, ", "世界"]))
    started, prompt, *_ = turn.events
    require(started.turn_started.origin == v1.TURN_ORIGIN_PROMPT, "Its origin is not the prompt.")
    require(
        prompt.message.role == v1.ROLE_USER and prompt.message.content == turn.order.content,
        "The event after `turn_started` is not the prompt.",
    )
    answer = turn.text(v1.ROLE_ASSISTANT)
    require(answer == "Grüße, 世界", f"The model said 'Grüße, 世界', and the log has {answer!r}.")
    name = trial.session.route.name
    routes = [selected.route for selected in turn.of_kind("route_selected")]
    require(routes == [name], f"`route_selected` names {routes}, not {name!r} once.")
    source = turn.messages(v1.ROLE_ASSISTANT)[-1].source
    require((source.kind, source.provider) == ("model", name), "The answer names another source.")


@promises.add("A turn's usage is what the model billed, with cached input apart")
async def counts_usage(trial: Trial) -> None:
    turn = await trial.run(Reply("Counted.", usage=Tokens(input=31, output=7, cache_read=200)))
    usage = (await turn.end()).usage
    counted = (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens)
    require(counted == (31, 7, 200), f"Input, output and cache are {counted}, not (31, 7, 200).")


@promises.add("A turn that is handed over twice runs once")
async def runs_once(trial: Trial) -> None:
    turn, gate = await trial.hold()
    await trial.peer.order(start_turn=turn.order)
    gate.open()
    await turn.end()
    await trial.peer.order(start_turn=turn.order)
    await trial.run("A session's turns run in order, so a repeat would have come first.")
    calls = len(turn.script.requests)
    require(calls == 1, f"The model was called {calls} times.")


@promises.add("Text is live, and a cancel keeps it and hangs up on the model")
async def cancels(trial: Trial) -> None:
    turn, _ = await trial.hold()
    await turn.cancel()
    await turn.end(v1.TURN_END_REASON_CANCELLED)
    marks = [message.interrupted for message in turn.messages(v1.ROLE_ASSISTANT)]
    require(
        (turn.text(v1.ROLE_ASSISTANT), marks) == (BEFORE_GATE, [True]),
        "The text so far did not end as one message marked `interrupted`.",
    )
    await turn.require_hung_up()


@promises.add("A cancel right behind its prompt is not lost")
async def cancels_early(trial: Trial) -> None:
    turn = await trial.start(Reply(Gate(), "Never said."))
    await turn.cancel()
    refusal = v1.OutboxEntry(turn_refused=turn.id)
    await trial.peer.until(lambda: turn.events or refusal in trial.peer.entries, "the turn's fate")
    if turn.events:
        await turn.end(v1.TURN_END_REASON_CANCELLED)


@promises.add("A turn outlives its stream, and what was not acknowledged is sent again")
async def outlives_the_stream(trial: Trial) -> None:
    peer = trial.peer
    turn, gate = await trial.hold()
    peer.detach()
    gate.open()
    acknowledged = len(peer.entries)
    peer.stream, first = await peer.greet(open_turn_ids=[turn.id])
    unacknowledged = list(first.entries) or await peer.peek()
    peer.detach()
    await peer.attach([turn.id])
    await turn.end()
    require(
        peer.entries[acknowledged:][: len(unacknowledged)] == unacknowledged,
        "The new stream did not begin with the entries that the old one had sent.",
    )
    answer = turn.text(v1.ROLE_ASSISTANT)
    require(answer == BEFORE_GATE + AFTER_GATE, f"The answer came out as {answer!r}.")
    require(len(turn.script.requests) == 1, "The model was called again.")


@promises.add("A turn that a hello does not list is stopped")
async def stops_the_unlisted(trial: Trial) -> None:
    turn, _ = await trial.hold()
    trial.peer.detach()
    await trial.peer.attach([])
    await turn.end(v1.TURN_END_REASON_CANCELLED)


@promises.add("A tool call's result reaches both the log and the model")
async def runs_tools(trial: Trial) -> None:
    turn = await trial.use_tool(Shell("echo $((1000 + 234))5"))
    await turn.end()
    blocks = [block for message in turn.messages(v1.ROLE_ASSISTANT) for block in message.content]
    kinds = [block.tool_call.kind for block in blocks if block.HasField("tool_call")]
    require(v1.TOOL_KIND_SHELL in kinds, "The log has no call of the kind TOOL_KIND_SHELL.")
    logged = turn.text(v1.ROLE_TOOL)
    require("12345" in logged, f"The command printed 12345, and the log has {logged!r}.")
    require("12345" in turn.request.tool_results[-1], "The model did not get the output.")


@promises.add("A command in a read-only session cannot write to the workspace")
async def confines(trial: Trial) -> None:
    trial.require_sandbox()
    name = f"conformance-{new_id()}"
    turn = await trial.use_tool(Shell(f"touch {name} && rm {name} && echo $((1000 + 234))5"))
    await turn.end()
    require(turn.messages(v1.ROLE_TOOL), "The log has no result of the command.")
    require("12345" not in turn.text(v1.ROLE_TOOL), "The command made a file.")


@promises.add("The model's output limit is a reason of its own")
async def reports_the_output_limit(trial: Trial) -> None:
    turn = await trial.start(Reply("And so on", finish="max_tokens"))
    await turn.end(v1.TURN_END_REASON_MAX_TOKENS)


@promises.add("A refused key fails the turn as AUTH, in the provider's words but without the key")
async def reports_failure(trial: Trial) -> None:
    turn = await trial.start(Fail(401, f"We know nothing of {trial.key}"))
    failure = (await turn.end(v1.TURN_END_REASON_FAILED)).failure
    require(failure.code == Code.AUTH, f"The code is {failure.code}.")
    require("We know nothing of" in failure.message, "The provider's words are missing.")
    require(not failure.retryable, "It is marked as retryable.")
    sent = b"".join(entry.SerializeToString() for entry in trial.peer.entries)
    require(trial.key.encode() not in sent, "The key is in an event.")


@promises.add("A session keeps its context when its route changes")
async def resumes(trial: Trial) -> None:
    answer = f"Answer {new_id()}"
    earlier = await trial.run(answer)
    route = trial.session.route
    route.api_key = trial.key = f"sk-scripted-{new_id()}"
    route.name += "-2"  # With a new key alone, an engine that has a relay need not resume.
    request = (await trial.run("Still here.")).request
    require(request.key == route.api_key, "The model call did not carry the route's new key.")
    require(request.model == trial.session.model, f"The model call was for {request.model!r}.")
    require(earlier.script.phrase in request.user_text, "The model did not get the earlier prompt.")
    require(
        any(answer in m.text for m in request.messages if m.role == "assistant"),
        "The model did not get its earlier answer as a message of its own.",
    )


@promises.add("A history with no native state is an error, never a blank start")
async def never_starts_blank(trial: Trial) -> None:
    session = trial.new_session()
    session.has_history = True
    await _require_lost_state(trial, session)


@last.add("Deleting a session stops its turn and leaves nothing to resume")
async def deletes(trial: Trial) -> None:
    turn, _ = await trial.hold()
    await trial.delete(trial.session.session_id)
    await turn.require_hung_up()
    # A deleted session's events are dropped, so its last turn need not have ended.
    trial.peer.follow(trial.session.session_id)
    trial.session.has_history = True
    await _require_lost_state(trial, trial.session)


async def _require_lost_state(trial: Trial, session: v1.SessionSetup) -> None:
    """Fails the check unless a prompt finds nothing to resume."""
    turn = await trial.start("Who are you?", session=session)
    code = (await turn.end(v1.TURN_END_REASON_FAILED)).failure.code
    require(code == Code.NATIVE_STATE_LOST, f"The code is {code}, not NATIVE_STATE_LOST.")

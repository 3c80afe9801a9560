"""Holds a soak's history against the promises. It is pure."""

import re
from collections import Counter
from typing import NamedTuple

from omniloop import grammar, v1
from omniloop.client.turn import describe_end
from tests.plugins.error_lines import errors_in
from tests.support import deltas, messages, text_of

# A prompt that is sent just after a kill can reach the dead process before anyone has noticed.
NOTICE_SECONDS = 2


class Violation(NamedTuple):
    rule: str
    detail: str


def violations(history):
    """Every way in which the history breaks a promise."""
    found = [
        *(Violation("orphan", process) for process in history.orphans),
        *(Violation("deletion", f"{session} left state") for session in history.undeleted),
        *(Violation("mishap", mishap) for mishap in history.mishaps),
    ]
    for service, log in history.service_logs.items():
        found += (Violation("error", f"{service}: {e.text}") for e in errors_in(service, log))
    for session_id, log in history.logs.items():
        found += _of_session(history, session_id, log)
    return found


def turns_in(log):
    """Each turn's events, by its id."""
    turns = {}
    for event in log:
        if event.turn_id:
            turns.setdefault(event.turn_id, []).append(event)
    return turns


def ended_at(events):
    return events[-1].time.ToNanoseconds() / 1e9


def _of_session(history, session_id, log):
    prompts = [prompt for prompt in history.prompts if prompt.session_id == session_id]
    turns = turns_in(log)
    try:
        grammar.check_log(log)
    except grammar.GrammarError as error:
        yield Violation("grammar", f"session {session_id}: {error}")
    if history.watched[session_id] != log:
        yield Violation("watcher", f"session {session_id}: its watcher did not see just its log")
    if list(turns) != [prompt.turn_id for prompt in prompts]:
        yield Violation("turns", f"session {session_id}: its turns are not its prompts, in order")
        return
    kills = [kill for kill in history.kills if kill.session_id in ("", session_id)]
    completed = []
    for prompt in prompts:
        events = turns[prompt.turn_id]
        is_whole = events[-1].turn_ended.reason == v1.TURN_END_REASON_COMPLETED
        problems = {
            "text": _text_problem(prompt, events, is_whole),
            "once": _repetition_problem(prompt, is_whole),
            "context": _context_problem(prompt, completed),
            "watcher": _view_problem(prompt, events),
            "end": _end_problem(prompt, events, kills),
        }
        for rule, problem in problems.items():
            if problem:
                place = f"{prompt.engine} session {session_id}, prompt {prompt.number}"
                yield Violation(rule, f"{place}: {problem}")
        if is_whole:
            completed.append(prompt)


def _text_problem(prompt, events, is_whole):
    if [text_of(message) for message in messages(events, v1.ROLE_USER)] != [prompt.phrase]:
        return "the log does not hold the prompt once"
    steps = sorted({call.step for call in prompt.calls})
    sent = "".join(word for words in prompt.replies[: len(steps)] for word in words)
    said = "".join(map(text_of, messages(events, v1.ROLE_ASSISTANT)))
    for logged in (said, "".join(deltas(events))):
        if logged != sent if is_whole else not sent.startswith(logged):
            return f"the model sent {sent!r}, and the log has {logged!r}"
    return None


def _repetition_problem(prompt, is_whole):
    steps, planned = [call.step for call in prompt.calls], list(range(len(prompt.replies)))
    if steps != (planned if is_whole else planned[: len(steps)]):
        return f"the model was called for the steps {steps}"
    commands = len(planned) - 1
    if prompt.runs > commands or (is_whole and prompt.runs < commands):
        return f"its command ran {prompt.runs} times"
    return None


def _context_problem(prompt, completed):
    """The model is shown each earlier completed turn, and no prompt twice."""
    for call in prompt.calls:
        asked = "\n".join(text for role, text in call.shown if role == "user")
        said = "".join(text for role, text in call.shown if role == "assistant")
        if any(count > 1 for count in Counter(re.findall(r"chaos-prompt-\d+", asked)).values()):
            return "the model was shown a prompt twice"
        for earlier in completed:
            if earlier.phrase not in asked or any("".join(r) not in said for r in earlier.replies):
                return f"the model was not shown all of the completed prompt {earlier.number}"
    return None


def _view_problem(prompt, events):
    *cut_short, last = prompt.views or [[]]
    if last != events or any(view != events[: len(view)] for view in cut_short):
        return "the host did not read just the turn's events"
    return None


def _end_problem(prompt, events, kills):
    """It takes the kill that explains an interruption: one kill costs a session one turn."""
    ended = events[-1].turn_ended
    if ended.reason == v1.TURN_END_REASON_COMPLETED and prompt.released:
        return None
    if ended.reason == v1.TURN_END_REASON_CANCELLED and prompt.cancelled:
        return None
    if ended.reason == v1.TURN_END_REASON_INTERRUPTED:
        for kill in kills:
            in_time = (
                kill.at <= ended_at(events) and prompt.sent_at <= kill.over_at + NOTICE_SECONDS
            )
            if kill.engine == prompt.engine and in_time:
                kills.remove(kill)
                return None
    return f"no fault explains its end. {describe_end(ended)}"

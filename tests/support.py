"""Small helpers that many tests share."""

import time
from contextlib import contextmanager

import grpc
import pytest

from omniloop import grammar, v1
from omniloop.kit import reports
from omniloop.kit.events.outbox import Outbox
from omniloop.kit.events.session_log import SessionLog
from omniloop.kit.redaction import Redactor
from omniloop.service.status import CallError

SESSION_ID = "session"


def translated_logs(batch):
    """The checked log of each session that these reports make, in a turn that is open already.

    The session's own log comes first, then its subagents'. Turns left open are cancelled.
    """
    outbox, logs = Outbox(), {}

    def record(event):
        events = logs.setdefault(event.session_id, [])
        event.seq = len(events) + 1
        events.append(event)

    log = SessionLog(SESSION_ID, outbox, Redactor(), record)
    log.main.begin("turn", v1.TURN_ORIGIN_PROMPT)
    for report in batch:
        log.apply(report)
    log.apply(reports.TurnDone("cancelled"))
    log.end_subagents(v1.TurnEnded(reason=v1.TURN_END_REASON_CANCELLED))
    for events in logs.values():
        grammar.check_log(events)
    return list(logs.values())


def translated_events(batch):
    """The session's own log, of those that `translated_logs` gives."""
    return translated_logs(batch)[0]


def of_kind(events, kind):
    """The payloads of the events of one kind, such as "notice"."""
    return [getattr(event, kind) for event in events if event.WhichOneof("kind") == kind]


def deltas(events, kind="text_delta"):
    """The deltas of one kind, in order."""
    return [getattr(c, kind) for c in of_kind(events, "chunk") if c.WhichOneof("kind") == kind]


def messages(events, role):
    """The finished messages with one role."""
    return [message for message in of_kind(events, "message") if message.role == role]


def text_of(message):
    return "".join(block.text for block in message.content)


def said(events):
    """The text of each of the assistant's messages."""
    return [text_of(reply) for reply in messages(events, v1.ROLE_ASSISTANT)]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def eventually(check, timeout=60):
    """Polls until `check` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"Still false after {timeout} s: {check}"
        time.sleep(0.02)
    return result


@contextmanager
def refused(reason, words=""):
    """Expects a call to be refused for this reason, in one line that holds these words."""
    with pytest.raises((CallError, grpc.RpcError)) as caught:
        yield
    error = caught.value if caught.type is CallError else CallError.from_rpc(caught.value)
    assert error.reason == reason, error
    assert words in str(error)
    assert "\n" not in str(error)


def read_up_to(turn, kind):
    """Reads a turn until an event of this kind, and returns that event's payload."""
    return next(getattr(event, kind) for event in turn if event.WhichOneof("kind") == kind)

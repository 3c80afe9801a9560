"""Sums a turn up as one JSON object, for `omniloop run --output json`."""

import json
from collections.abc import Sequence

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from omniloop import v1
from omniloop.client import TurnResult


def summary_json(result: TurnResult, refusals: Sequence[str]) -> str:
    """Returns one line of ASCII. Every key is always there, and every count is a number."""
    ended, last = result.ended, result.events[-1]
    status = v1.TurnEndReason.Name(ended.reason).removeprefix("TURN_END_REASON_").lower()
    counts = (it.name for it in ended.usage.DESCRIPTOR.fields if it.name.endswith("_tokens"))
    summary = {
        "session": last.session_id,
        "turn": last.turn_id,
        "status": status,
        "text": result.text,
        "result": json.loads(ended.result or "null"),
        "failure": _plain(ended.failure) if ended.HasField("failure") else None,
        "refusals": refusals,
        "change": _plain(ended.change) if ended.HasField("change") else None,
        "usage": {name: getattr(ended.usage, name) for name in counts},
        "cost": ended.usage.cost_usd if ended.usage.HasField("cost_usd") else None,
    }
    return json.dumps(summary)


def _plain(message: Message) -> object:
    return MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )

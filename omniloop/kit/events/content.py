"""Converts what drivers hand over to its wire form, cleaned and within the size limits."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from omniloop import grammar, v1
from omniloop.content.attachments import describe_image
from omniloop.content.ids import new_id
from omniloop.content.text import CUT_MARK, Budget, capped, head
from omniloop.kit import reports
from omniloop.kit.driver import Approval, Question
from omniloop.limits import (
    MAX_ATTACHMENT_BYTES,
    MAX_MESSAGE_BLOCKS,
    MAX_MESSAGE_BYTES,
    MAX_NAME_BYTES,
    MAX_NATIVE_EVENT_BYTES,
    MAX_PLAN_ITEMS,
    MAX_REMARK_BYTES,
)

_PLAN_STATES = {
    "in_progress": v1.PLAN_ITEM_STATE_IN_PROGRESS,
    "completed": v1.PLAN_ITEM_STATE_COMPLETED,
}


@dataclass(frozen=True)
class HostCall:
    """A call of a host's tool, whose arguments have been checked."""

    name: str
    arguments: str
    seconds: float


Request = Approval | Sequence[Question] | HostCall
Clean = Callable[[str], str]

_MAX_QUESTIONS = 50
_MAX_CHOICES = 50
_IMAGE_LEFT_OUT = "[omniloop: an image was left out, as too large or of an unknown format]"


def result_message(
    result: reports.ToolResult, call_id: str, clean: Clean
) -> tuple[v1.Message, list[v1.AttachmentData]]:
    """A tool's message, and the images that it refers to."""
    budget = Budget(MAX_MESSAGE_BYTES)
    message = grammar.tool_result(call_id, (), bool(result.is_error))
    images = []
    for part in result.content[:MAX_MESSAGE_BLOCKS]:
        if isinstance(part, reports.Image):
            reference = len(part.data) <= MAX_ATTACHMENT_BYTES and describe_image(part.data)
            if reference:
                images.append(v1.AttachmentData(attachment=reference, data=part.data))
                message.content.add(image=reference)
            else:
                message.content.add(text=_IMAGE_LEFT_OUT)
                message.truncated = True
        elif isinstance(part, reports.Diff):
            path = budget.take(clean(part.path))
            if text := budget.take(clean(part.unified_diff)):
                message.content.add(diff=v1.FileDiff(path=path, unified_diff=text))
        elif text := budget.take(clean(part)):
            message.content.add(text=text)
    message.truncated |= budget.spent or len(result.content) > MAX_MESSAGE_BLOCKS
    return message, images


def engine_message(text: str, clean: Clean) -> v1.Message:
    """An answer that the engine wrote itself."""
    text = capped(clean(text), MAX_MESSAGE_BYTES)
    return v1.Message(
        id=new_id(),
        role=v1.ROLE_ASSISTANT,
        source=v1.Source(kind="engine"),
        content=[v1.ContentBlock(text=text)],
        finish_reason=v1.FINISH_REASON_STOP,
        truncated=text.endswith(CUT_MARK),
    )


def native_event(native: reports.Native, clean: Clean) -> v1.Native:
    """Unknown output, as JSON text."""
    whole = clean(json.dumps(native.payload, ensure_ascii=False, default=repr))
    text = head(whole, MAX_NATIVE_EVENT_BYTES)
    name = head(str(native.type), MAX_NAME_BYTES)
    return v1.Native(type=name, json=text, truncated=text != whole)


def interaction(request: Request, call_id: str, clean: Clean) -> v1.Interaction:
    """What is asked of the host."""
    budget = Budget(MAX_MESSAGE_BYTES)

    def fit(text: str) -> str:
        return budget.take(clean(text))

    asked = v1.Interaction(id=new_id(), tool_call_id=call_id)
    if isinstance(request, HostCall):
        asked.host_tool_call.name = request.name
        asked.host_tool_call.arguments = request.arguments  # Redacted, they might not fit.
        asked.host_tool_call.deadline.FromNanoseconds(time.time_ns() + int(request.seconds * 1e9))
        return asked
    if isinstance(request, Approval):
        asked.approval.tool_name = fit(request.tool_name)
        asked.approval.id = asked.id
        asked.approval.kind = _kind_of(request)
        asked.approval.command = fit(request.command)
        asked.approval.cwd = fit(str(request.cwd or ""))
        asked.approval.paths[:] = [fit(str(path)) for path in request.paths]
        asked.approval.reason = fit(request.reason)
        asked.approval.title = fit(request.title)
        asked.approval.arguments = fit(request.arguments)
        asked.approval.diff = fit(request.diff)
        if all(clean(rule) == rule for rule in request.suggested_rules):
            asked.approval.suggested_rules[:] = request.suggested_rules
        return asked
    asked.questions.SetInParent()
    for question in request[:_MAX_QUESTIONS]:
        wire = asked.questions.questions.add(text=fit(question.text), multiple=question.multiple)
        wire.id = f"{asked.id}-{len(asked.questions.questions)}"
        for label, description in question.choices[:_MAX_CHOICES]:
            wire.choices.add(label=fit(label), description=fit(description))
    return asked


def _kind_of(request: Approval) -> v1.ToolKind.ValueType:
    if request.command:
        return v1.TOOL_KIND_SHELL
    return v1.TOOL_KIND_EDIT if request.paths else v1.TOOL_KIND_OTHER


def plan_event(plan: reports.Plan, clean: Callable[[str], str]) -> v1.Plan:
    """Returns a to-do list within the limits."""
    event = v1.Plan(explanation=capped(clean(plan.explanation), MAX_REMARK_BYTES))
    for text, state in plan.items[:MAX_PLAN_ITEMS]:
        known = _PLAN_STATES.get(state, v1.PLAN_ITEM_STATE_PENDING)
        event.items.add(text=capped(clean(text), MAX_NAME_BYTES), state=known)
    return event

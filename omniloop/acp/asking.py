"""Puts an agent's approvals and questions to the editor's user."""

from collections.abc import Awaitable, Callable, Sequence

from omniloop import v1
from omniloop.acp.updates import Json, call_fields, changes_in
from omniloop.client.deciders import refusal
from omniloop.content.text import fenced

Request = Callable[[str, Json], Awaitable[Json]]
"""It calls a method of the editor's, about one session."""

_PERMISSION = "session/request_permission"
_NO_FORM = "The user's editor cannot show this question. Ask it in your reply instead."


async def ask(
    request: Request, asked: v1.Interaction, *, has_forms: bool
) -> v1.InteractionResponse:
    """Returns the user's response. Anything but a clear yes refuses."""
    if asked.HasField("approval"):
        return await _approve(request, asked)
    questions = asked.questions.questions
    if has_forms:
        return await _fill_form(request, questions)
    if not all(question.choices for question in questions):
        return refusal(_NO_FORM)
    answers = []
    for number, question in enumerate(questions):
        labels = {str(place): choice.label for place, choice in enumerate(question.choices)}
        options = [_option(place, label, "allow_once") for place, label in labels.items()]
        call = {"toolCallId": f"{asked.id}-{number}", "title": question.text, "kind": "other"}
        picked = await _pick(request, call, [*options, _option("skip", "Skip", "reject_once")])
        if picked not in labels:
            return refusal("")
        answers.append(v1.Answer(values=[labels[picked]]))
    return v1.InteractionResponse(answers=v1.Answers(answers=answers))


async def _approve(request: Request, asked: v1.Interaction) -> v1.InteractionResponse:
    it = asked.approval
    call = call_fields(it.tool_name, it.title, it.kind, it.arguments, it.paths)
    content = list(changes_in(it.paths[0], it.diff)) if it.diff and len(it.paths) == 1 else []
    if words := "\n\n".join(filter(None, [it.reason, "" if content else it.diff])):
        content.append({"type": "content", "content": {"type": "text", "text": fenced(words)}})
    options = [_option("allow", "Allow", "allow_once")]
    if it.suggested_rules:
        name = f"Allow {', '.join(it.suggested_rules)} for this session"
        options.append(_option("remember", name, "allow_always"))
    options.append(_option("refuse", "Refuse", "reject_once"))
    call |= {"toolCallId": asked.tool_call_id or asked.id, "content": content}
    picked = await _pick(request, call, options)
    rules = it.suggested_rules if picked == "remember" else ()
    decision = v1.Decision(allow=picked == "allow" or bool(rules), remember=rules)
    return v1.InteractionResponse(decision=decision)


async def _fill_form(request: Request, questions: Sequence[v1.Question]) -> v1.InteractionResponse:
    fields = {f"answer{number}": _field(it) for number, it in enumerate(questions, 1)}
    form = {"type": "object", "properties": fields, "required": list(fields)}
    params = {"mode": "form", "message": "The agent asks:", "requestedSchema": form}
    match await request("elicitation/create", params):
        case {"action": "accept", "content": dict(content)} if fields.keys() <= content.keys():
            given = (it if isinstance(it := content[name], list) else [it] for name in fields)
            answers = [v1.Answer(values=map(str, values)) for values in given]
            return v1.InteractionResponse(answers=v1.Answers(answers=answers))
    return refusal("")


def _field(question: v1.Question) -> Json:
    labels = [choice.label for choice in question.choices]
    text = {"type": "string", **({"enum": labels} if labels else {})}
    kind = {"type": "array", "items": text} if question.multiple and labels else text
    return {"title": question.text, **kind}


async def _pick(request: Request, call: Json, options: list[Json]) -> str:
    match await request(_PERMISSION, {"toolCall": call, "options": options}):
        case {"outcome": {"outcome": "selected", "optionId": str(picked)}}:
            return picked
    return ""


def _option(option_id: str, name: str, kind: str) -> Json:
    return {"optionId": option_id, "name": name, "kind": kind}

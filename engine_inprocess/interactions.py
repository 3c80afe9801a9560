"""Puts dsh's approvals and questions in the kit's terms, and the responses in dsh's."""

import json
from collections.abc import Sequence
from pathlib import Path

from engine_inprocess.tools import title_of
from omniloop import v1
from omniloop.kit.driver import Approval, Question
from omniloop.kit.native import Json, edit_in


def request(message: Json, cwd: Path) -> Approval | Sequence[Question]:
    """Returns what an "approval" or a "questions" notification asks."""
    params = message["params"]
    if message["method"] == "questions":
        return [_question(question) for question in params["questions"]]
    name, arguments = params["toolName"], params.get("arguments", {})
    return Approval(
        name,
        title_of(name, arguments),
        json.dumps(arguments),
        params.get("reason", ""),
        command=str(arguments.get("command", "")) if name == "bash" else "",
        paths=[Path(params["path"])] if "path" in params else [],
        cwd=cwd / str(arguments.get("workdir") or ""),
        edit=edit_in(arguments),
    )


def answer(message: Json, response: v1.InteractionResponse) -> Json:
    """Words the response to that notification as the plugin expects it."""
    if not response.HasField("answers"):
        return {"allow": response.decision.allow, "message": response.decision.message}
    pairs = zip(message["params"]["questions"], response.answers.answers, strict=True)
    return {"answers": [_answer(question, given.values) for question, given in pairs]}


def _question(question: Json) -> Question:
    return Question(
        # `detail` is the plan, when the question is whether to carry it out.
        "\n\n".join(filter(None, (question["question"], question.get("detail")))),
        [(choice["label"], choice.get("description", "")) for choice in _choices(question)],
        question.get("multiSelect", False),
    )


def _answer(question: Json, values: Sequence[str]) -> Json:
    labels = {choice["label"] for choice in _choices(question)}
    result = {"id": question["id"], "selected": [value for value in values if value in labels]}
    if custom := "\n".join(value for value in values if value not in labels):
        result["custom"] = custom
    return result


def _choices(question: Json) -> Sequence[Json]:
    return question.get("options") or ()

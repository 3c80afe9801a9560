"""Writes an agent's to-do list as text."""

from omniloop import v1

_MARKS = {v1.PLAN_ITEM_STATE_COMPLETED: "[x]", v1.PLAN_ITEM_STATE_IN_PROGRESS: "[>]"}


def plan_text(plan: v1.Plan) -> str:
    """Returns any explanation, and then a line for each item."""
    lines = (f"{_MARKS.get(item.state, '[ ]')} {item.text}" for item in plan.items)
    return "\n".join(filter(None, [plan.explanation, *lines]))

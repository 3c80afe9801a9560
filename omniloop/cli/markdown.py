"""Writes a session's conversation as Markdown, in which a tool's text cannot act as markup."""

import re
from collections.abc import Iterable, Iterator

from omniloop import v1
from omniloop.cli.output import describe_usage
from omniloop.cli.printable import one_line
from omniloop.cli.render_tools import describe_image
from omniloop.client.turn import describe_end
from omniloop.content.text import fenced

_MARKUP = re.compile(r"[\\`*_\[\]<>&!#|~]")
_CODE = re.compile(r"(^```.*?^```$|`[^`\n]+`)", re.DOTALL | re.MULTILINE)


def paragraphs(session: v1.Session, events: Iterable[v1.Event]) -> Iterator[str]:
    """Yields the blocks of the document."""
    yield f"# {_plain(session.title or session.id)}"
    facts = {
        "Session": session.id,
        "Engine": session.engine,
        "Model": session.model,
        "Workspace": session.cwd,
        "Began": f"{session.create_time.ToDatetime():%Y-%m-%d %H:%M} UTC",
        "Usage": describe_usage(session.usage),
    }
    yield "\n".join(f"- {name}: {_plain(value)}" for name, value in facts.items() if value)
    speaker = ""
    for event in events:
        if event.HasField("message"):
            now = "User" if event.message.role == v1.ROLE_USER else "Assistant"
            if now != speaker or now == "User":
                yield f"## {(speaker := now)}"
            yield from filter(None, (_block(it, event.message) for it in event.message.content))
        elif event.HasField("notice"):
            yield f"*{_plain(event.notice.text)}*"
        elif event.turn_ended.result:
            yield fenced(event.turn_ended.result, "json")
        elif event.turn_ended.reason not in (0, v1.TURN_END_REASON_COMPLETED):
            yield f"*{_plain(describe_end(event.turn_ended))}*"


def _block(block: v1.ContentBlock, message: v1.Message) -> str:
    if block.HasField("tool_call"):
        call = block.tool_call
        return f"**{_plain(call.name)}**\n\n{fenced(call.command or call.title or call.arguments)}"
    if block.HasField("diff"):
        return fenced(block.diff.unified_diff, "diff")
    if block.HasField("image"):
        return _plain(describe_image(block.image))
    if not block.text.strip():
        return ""
    return fenced(block.text) if message.role == v1.ROLE_TOOL else _prose(block.text)


def _prose(text: str) -> str:
    """Keeps the Markdown, but for HTML and images, which a viewer would run or fetch."""
    parts = _CODE.split(text.strip())
    for place in range(0, len(parts), 2):
        inert = parts[place].replace("<", "&lt;").replace("![", "!\\[")
        parts[place] = inert.replace("`", "&#96;").replace("~~~", "\\~~~")
    return "".join(parts)


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text))

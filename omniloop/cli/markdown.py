"""Writes a session's conversation as Markdown, in which a tool's text cannot act as markup."""

import re
from collections.abc import Iterable, Iterator

from markdown_it import MarkdownIt

from omniloop import v1
from omniloop.cli.output import describe_usage
from omniloop.cli.printable import one_line, printable
from omniloop.cli.render_tools import describe_image
from omniloop.client.turn import describe_end
from omniloop.content.text import fenced

_MARKUP = re.compile(r"[\\`*_\[\]<>&!#|~]")
_PARSER = MarkdownIt("commonmark").enable("table")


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
    """Keeps Markdown as it is, unless a viewer would run or fetch it, or it has no end."""
    found: dict[str, object] = {}
    tokens = _PARSER.parse(f"{printable(text)}\n\n***", found)
    kinds = {each.type for token in tokens for each in (token, *(token.children or ()))}
    is_closed = tokens[-1].type == "hr"
    is_inert = (
        kinds.isdisjoint(("html_block", "html_inline", "image")) and "references" not in found
    )
    return text.strip("\n") if is_closed and is_inert else fenced(text, "markdown")


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text))

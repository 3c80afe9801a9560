"""Gathers what an agent has said of one tool call, over several updates."""

import json
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from omniloop import v1
from omniloop.kit import reports
from omniloop.kit.native import Json, diff_of

_KINDS = {
    "execute": v1.TOOL_KIND_SHELL,
    "read": v1.TOOL_KIND_READ,
    "search": v1.TOOL_KIND_SEARCH,
    **dict.fromkeys(("edit", "delete", "move"), v1.TOOL_KIND_EDIT),
}


@dataclass
class Call:
    """A later update replaces each field that it has."""

    id: str
    name: str = ""
    fields: Json = field(default_factory=dict)
    is_logged: bool = False
    is_claimed: bool = False
    """A request to one of the session's added tools has been matched with it."""
    output: str = ""
    refusal: str = ""
    diffs: list[reports.Diff] = field(default_factory=list)

    def update(self, update: Json) -> None:
        """Takes an update. An agent's first title for a call is usually its tool's name."""
        names = (update.get("name"), (update.get("_meta") or {}).get("toolName"))
        self.name = str(next(filter(None, names), self.name or update.get("title") or "tool"))
        self.fields |= {name: value for name, value in update.items() if value}
        self.diffs = self.diffs or diffs_in(update)

    @property
    def arguments(self) -> Json:
        return given if isinstance(given := self.fields.get("rawInput"), dict) else {}

    @property
    def acp_kind(self) -> str:
        return str(self.fields.get("kind", "other"))

    @property
    def kind(self) -> v1.ToolKind.ValueType:
        return _KINDS.get(self.acp_kind, v1.TOOL_KIND_OTHER)

    @property
    def command(self) -> str:
        is_shell = self.kind == v1.TOOL_KIND_SHELL
        return str(self.arguments.get("command") or self.fields.get("title", "")) * is_shell

    @property
    def is_edit(self) -> bool:
        """An agent may do a command such as `sed -i` in its own process. It then shows a diff."""
        return self.kind == v1.TOOL_KIND_EDIT or bool(self.diffs)

    @property
    def paths(self) -> list[str]:
        """The files that it names, if it is a file tool."""
        if self.kind in (v1.TOOL_KIND_SHELL, v1.TOOL_KIND_OTHER) and not self.is_edit:
            return []
        named = [str(location["path"]) for location in self.fields.get("locations", ())]
        return list(dict.fromkeys([*named, *(diff.path for diff in self.diffs)]))

    @property
    def title(self) -> str:
        what = self.command or self.arguments.get("pattern") or ", ".join(self.paths)
        return str(what or self.arguments.get("url") or "")

    def as_report(self) -> reports.ToolCallDone:
        arguments = json.dumps(self.fields.get("rawInput", {}), ensure_ascii=False)
        return reports.ToolCallDone(
            self.id, self.id, self.name, arguments, self.kind, self.title, self.command, self.paths
        )

    def result(self, update: Json) -> reports.ToolResult:
        """Returns its result, from the update that ends it."""
        is_error = update["status"] == "failed" or bool(self.refusal)
        raw, content = update.get("rawOutput"), list(content_in(update))
        match raw:
            case {"metadata": {"exit": int(status)}} if status:
                is_error = True
                content.append(f"The command exited with status {status}.")
            case _ if raw and not (content or self.diffs):
                content = [raw if isinstance(raw, str) else json.dumps(raw, ensure_ascii=False)]
        # A request for permission has the whole file, where a result may have only a part.
        diffs = [] if is_error else self.diffs
        return reports.ToolResult(
            self.id, [self.refusal] if self.refusal else [*content, *diffs], is_error
        )


def content_in(update: Json) -> Iterator[str | reports.Image]:
    """Yields the text and the images of a tool call's update."""
    for item in update.get("content") or ():
        match item.get("content"):
            case {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
                yield text
            case {"type": "image", "data": str(data), "mimeType": str(media_type)}:
                with suppress(ValueError):
                    yield reports.Image(media_type, b64decode(data))


def diffs_in(update: Json) -> list[reports.Diff]:
    """Returns the changes that an update shows. Some agents give a new file's old text as ""."""
    items = (item for item in update.get("content") or () if item.get("type") == "diff")
    return [diff_of(it["path"], it.get("oldText") or None, it.get("newText")) for it in items]

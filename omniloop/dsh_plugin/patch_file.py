"""Puts the plugin's block into the text of a cordis.patch.yml, and takes it out again.

Every other character stays as it is, so the file is never parsed and written back.
"""

import re
from contextlib import suppress

import yaml

from omniloop.config.key_files import parsing_yaml
from omniloop.errors import OmniloopError

_BEGIN = "# >>> omniloop: `omniloop install dsh-plugin` manages this block"
_END = "# <<< omniloop"
_ROWS = (
    "{ id: agent-loop, disabled: true }",
    "{ insert: [ { id: omniloop, name: ./omniloop/index.js } ] }",
)
_LINE_END = re.compile(r"\r\n|\r|\n")
_BOM = "\ufeff"


def with_block(text: str) -> str:
    """Returns the text with the block first in its list."""
    edited = _inserted(text := without_block(text))
    old = _rows_in(text)
    with suppress(OmniloopError):
        new = _rows_in(edited)
        if new and len(new.value) == len(_ROWS) + len(old.value if old else ()):
            return edited
    raise OmniloopError("It must be a plain list, with no tag or anchor before it.")


def _inserted(text: str) -> str:
    rows, newline = _rows_in(text), _newline_of(text)
    if rows is None:
        is_open = text.removeprefix(_BOM)[-1:] not in ("", "\n", "\r")
        return text + newline * is_open + _as_lines("", newline)
    start = rows.start_mark.index
    if rows.flow_style:
        start = text.index("[", start) + 1
        return text[:start] + _in_brackets(newline) + text[start:]
    start = _line_start(text, start)
    indent = " " * (len(rest := text[start:]) - len(rest.lstrip(" ")))
    return text[:start] + _as_lines(indent, newline) + rest


def without_block(text: str) -> str:
    """Returns the text as it would be had the block never been put in."""
    if _BEGIN not in text and _END not in text:
        return text
    if (in_brackets := _in_brackets(newline := _newline_of(text))) in text:
        return text.replace(in_brackets, "", 1)
    # dsh lays the file out anew when it saves a setting, and may put that between our marks.
    for row in reversed(_own_rows(text)):
        end = _LINE_END.search(text, _last_index(row))
        text = text[: _line_start(text, row.start_mark.index)] + (text[end.end() :] if end else "")
    for mark in (_BEGIN, _END):
        text = re.sub(rf"[ \t]*{re.escape(mark)}[ \t]*({_LINE_END.pattern})?", "", text)
    # dsh does not start from a file that has no list.
    return text if _rows_in(text) is not None else f"{text}[]{newline}"


def names_in(text: str) -> set[str]:
    """Returns every value of a file that `with_block` has taken. Its comments do not count."""
    return {token.value for token in yaml.scan(text) if isinstance(token, yaml.ScalarToken)}


def _as_lines(indent: str, newline: str) -> str:
    lines = (_BEGIN, *(f"- {row}" for row in _ROWS), _END)
    return "".join(f"{indent}{line}{newline}" for line in lines)


def _in_brackets(newline: str) -> str:
    lines = (_BEGIN, *(f"{row}," for row in _ROWS), _END)
    return newline + "".join(f"  {line}{newline}" for line in lines)


def _newline_of(text: str) -> str:
    found = _LINE_END.search(text)
    return found[0] if found else "\n"


def _line_start(text: str, index: int) -> int:
    return max(text.rfind(character, 0, index) for character in ("\n", "\r", _BOM)) + 1


def _rows_in(text: str) -> yaml.SequenceNode | None:
    with parsing_yaml("It"):
        document = yaml.compose(text, yaml.BaseLoader)
    if document is None or (isinstance(document, yaml.ScalarNode) and not document.value):
        return None
    if not isinstance(document, yaml.SequenceNode):
        raise OmniloopError("It must be a list of patches.")
    return document


def _own_rows(text: str) -> list[yaml.Node]:
    rows, wanted = _rows_in(text), [yaml.load(row, yaml.BaseLoader) for row in _ROWS]
    own: list[yaml.Node] = []
    for row in rows.value if rows else ():
        value = yaml.load(yaml.serialize(row), yaml.BaseLoader)
        if value in wanted:
            wanted.remove(value)
            own.append(row)
    if wanted or not _stand_alone(text, own):
        raise OmniloopError(
            "The plugin's block in it has been edited. Take out the lines from `# >>> omniloop` "
            "to `# <<< omniloop` by hand, and keep what is yours."
        )
    return own


def _stand_alone(text: str, rows: list[yaml.Node]) -> bool:
    starts = (row.start_mark.index for row in rows)
    return all(text[_line_start(text, at) : at].strip() in ("", "-") for at in starts)


def _last_index(node: yaml.Node) -> int:
    """A block's own end lies behind the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.index)

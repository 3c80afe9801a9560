"""Adds the files that a prompt names with "@" to it, for an agent that does not do so itself."""

import asyncio
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from omniloop.content.text import quoted_file
from omniloop.kit.confinement import no_links
from omniloop.kit.confinement.paths import resolve
from omniloop.kit.driver import Prompt, SessionSpec
from omniloop.kit.reports import Notice
from omniloop.kit.tool_sandbox import ToolSandbox
from omniloop.limits import KIB, MAX_MENTIONED_BYTES, MAX_MENTIONED_FILES, MAX_PROMPT_BYTES

_MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n\0]{1,1000})"|([^\s"\0]{1,1000}))')
# Such a block is quoted, so whoever wrote it must not choose files.
_FENCED = re.compile(r"^(`{3,}+).*?(?:^\1$|\Z)", re.DOTALL | re.MULTILINE)
_PUNCTUATION = ".,;:!?)'，。；：！？）"  # noqa: RUF001
_MAX_LOOKED_UP = 1000


async def with_mentioned_files(
    prompt: Prompt, spec: SessionSpec, sandbox: ToolSandbox | None, notify: Callable[[Notice], None]
) -> Prompt:
    """Takes only text files in the session's own folders, which its tools could read too."""
    if "@" not in prompt.text or prompt.command:
        return prompt
    text, files = prompt.text, await asyncio.to_thread(lambda: dict(_files_in(prompt.text, spec)))
    for number, (path, name) in enumerate(files.items()):
        if sandbox and await sandbox.check_file(path, "read"):
            continue
        try:
            if number == MAX_MENTIONED_FILES:
                raise ValueError(f"a prompt can have {MAX_MENTIONED_FILES} files")
            more = f"\n\n{quoted_file(name, _text_of(path))}"
            if len(text) + len(more) > MAX_PROMPT_BYTES:
                raise ValueError("the prompt would be too long")
            text += more
        except (OSError, ValueError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            notify(Notice("warning", f"@{name} was not added to the prompt: {why}."))
            if number == MAX_MENTIONED_FILES:
                break
    return replace(prompt, text=text)


def _files_in(text: str, spec: SessionSpec) -> Iterator[tuple[Path, str]]:
    for quoted, word in islice(
        dict.fromkeys(_MENTION.findall(_FENCED.sub("", text))), _MAX_LOOKED_UP
    ):
        for name in (quoted,) if quoted else (word, word.rstrip(_PUNCTUATION)):
            path = Path(resolve(str(spec.cwd / name)))
            is_own = any(map(path.is_relative_to, (spec.cwd, *spec.add_dirs)))
            if is_own and os.path.isfile(path):  # noqa: PTH113 (Path's raises for a long name)
                yield path, name
                break


def _text_of(path: Path) -> str:
    with no_links.open_file(str(path)) as file:
        data = file.read(MAX_MENTIONED_BYTES + 1)
    if len(data) > MAX_MENTIONED_BYTES:
        raise ValueError(f"it has more than {MAX_MENTIONED_BYTES // KIB} KiB")
    if b"\0" in data:
        raise ValueError("it is not text")
    return data.decode("utf-8-sig", errors="replace")

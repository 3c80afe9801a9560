"""Edits what the user types, below the conversation as it grows."""

import io
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import ANSI, AnyFormattedText, merge_formatted_text
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from omniloop.cli.printable import fit, one_line

_MAX_COMPLETIONS = 200
_MAX_SHOWN_CHARACTERS = 600


class WholeLines(io.StringIO):
    """Passes only whole lines on, since the input is drawn again below each write."""

    def __init__(self, write: Callable[[str], object]) -> None:
        super().__init__()
        self.unfinished = ""
        self._write = write
        self._terminal = sys.stdin.fileno()

    def write(self, text: str) -> int:
        lines, ending, rest = text.rpartition("\n")
        if ending:
            self._write(self.unfinished + lines + ending)
            self.unfinished = ""
        self.unfinished += rest
        return len(text)

    def fileno(self) -> int:
        return self._terminal


class Words(Completer):
    """Completes "/" commands, the model after /model, the engine after /handoff, and "@" files."""

    def __init__(self) -> None:
        self.cwd = Path()
        self.commands: Mapping[str, str] = {}
        self.arguments: Mapping[str, list[str]] = {}

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        command, space, argument = typed.partition(" ")
        word = document.get_word_before_cursor(WORD=True)
        if word.startswith("@"):
            yield from self._files(word)
        elif command.startswith("/") and not space:
            for name, about in self.commands.items():
                if f"/{name}".startswith(command):
                    yield Completion(f"/{name}", -len(command), display_meta=fit(about, 60))
        else:
            for value in self.arguments.get(command, ()):
                if value.startswith(argument):
                    yield Completion(value, -len(argument))

    def _files(self, word: str) -> Iterator[Completion]:
        folder, slash, start = word[1:].rpartition("/")
        try:
            entries = [it for it in os.scandir(self.cwd / folder) if it.name.startswith(start)]
        except (OSError, ValueError):
            return
        shown = (it for it in entries if it.name.isprintable() and (start or it.name[0] != "."))
        for entry in sorted(shown, key=lambda it: it.name)[:_MAX_COMPLETIONS]:
            name = entry.name + "/" * entry.is_dir()
            path = folder + slash + name
            yield Completion(f'@"{path}"' if " " in path else f"@{path}", -len(word), display=name)


class InputLine:
    """`on_interrupt` gets Ctrl-C, and returns whether it had something to stop."""

    def __init__(self, history: Path, output: WholeLines, on_interrupt: Callable[[], bool]) -> None:
        self.words = Words()
        self._question = ""
        self._set_aside = Document()
        self.activity = ""
        self._output = output
        self._on_interrupt = on_interrupt
        history.touch(mode=0o600)
        self._session = PromptSession[str](
            self._above_the_cursor,
            history=FileHistory(history),
            completer=self.words,
            complete_while_typing=False,
            key_bindings=self._keys(),
            prompt_continuation="  ",
            erase_when_done=True,
        )

    async def read(self) -> str:
        """Returns the next entry. It raises `EOFError` at Ctrl-D."""
        return await self._session.prompt_async(handle_sigint=False)

    def ask(self, question: str) -> None:
        """Shows a question in place of the usual mark, or with "" no longer.

        What was being typed waits meanwhile, so that it cannot become the answer.
        """
        buffer = self._session.default_buffer
        if question and not self._question:
            self._set_aside = buffer.document
        buffer.document = Document() if question else self._set_aside
        self._question = question
        self.redraw()

    def redraw(self) -> None:
        """Shows the present question, activity and unfinished line."""
        self._session.app.invalidate()

    def _above_the_cursor(self) -> AnyFormattedText:
        parts: list[AnyFormattedText] = []
        if unfinished := self._output.unfinished[-_MAX_SHOWN_CHARACTERS:]:
            parts += [ANSI(unfinished), "\n"]
        if self._question:
            return merge_formatted_text([*parts, [("ansiyellow", f"  {self._question} ")]])
        if self.activity:
            words = f"{fit(one_line(self.activity), 40)} (type to steer, or Ctrl-C to stop)\n"
            parts.append([("ansibrightblack", words)])
        return merge_formatted_text([*parts, [("ansicyan bold", "> ")]])

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("escape", "enter")
        def new_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        @keys.add("enter")
        def enter(event: KeyPressEvent) -> None:
            buffer = event.current_buffer
            if buffer.text.endswith("\\") and buffer.document.is_cursor_at_the_end:
                buffer.delete_before_cursor()
                buffer.insert_text("\n")
            else:
                buffer.validate_and_handle()

        @keys.add("c-c")
        def interrupt(event: KeyPressEvent) -> None:
            if not self._on_interrupt():
                event.current_buffer.reset(append_to_history=True)

        return keys

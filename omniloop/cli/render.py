"""Draws a session's events as a transcript for a person. One renderer serves every engine."""

from collections.abc import Hashable
from typing import TextIO

from omniloop import v1
from omniloop.cli.output import describe_change, describe_usage
from omniloop.cli.printable import one_line
from omniloop.cli.render_interactions import request_lines, resolution_line
from omniloop.cli.render_tools import ToolView, describe_image
from omniloop.cli.screen import Piece, Screen, Style, width_of
from omniloop.client import text_of
from omniloop.client.turn import describe_end
from omniloop.content.plans import plan_text
from omniloop.vocabulary import NATIVE_ROUTE

Block = tuple[str, int]
"""A block is named by its message's id and its index in that message."""

_ENDINGS: dict[int, tuple[str, Style]] = {
    v1.TURN_END_REASON_COMPLETED: ("✓", "good"),
    v1.TURN_END_REASON_FAILED: ("✗", "bad"),
    v1.TURN_END_REASON_INTERRUPTED: ("✗", "bad"),
}

_ALARMING_NOTICES = ("warning", "retry", "sandbox")


class Renderer:
    """Draws events in the order of the log. It can start at any of them."""

    def __init__(
        self,
        screen: Screen,
        stream: TextIO,
        cwd: str,
        *,
        answer: TextIO | None = None,
        verbose: bool = False,
    ) -> None:
        """Given `answer`, the assistant's text goes there, and the prompt is not repeated."""
        self.activity = "Waiting for the turn to start"
        """This says what the session is busy with. It is empty between turns."""
        self._screen = screen
        self._stream = stream
        self._answer = answer
        self._verbose = verbose
        self._tools = ToolView(self._tool_line, width_of(stream), cwd, verbose)
        self._paragraph: Hashable = None
        self._held_space = ""
        self._streamed: dict[str, bool] = {}
        """This holds each streaming message, and whether the renderer saw it from its start."""
        self._route = v1.RouteSelected()
        self._has_seen_plan = False
        self._started_ms: int | None = None

    def show(self, event: v1.Event) -> None:
        """Draws an event. One of a kind that we do not know is skipped."""
        match event.WhichOneof("kind"):
            case "chunk":
                self._chunk(event.chunk)
            case "message":
                self._message(event.message)
            case "tool_output":
                self._tools.output(event.tool_output)
                self.activity = self._tools.activity
            case "turn_started":
                self._started_ms, self.activity = event.time.ToMilliseconds(), "Starting the turn"
                if event.turn_started.origin == v1.TURN_ORIGIN_ENGINE:
                    self._aside(("The engine began a turn by itself.", "faint"))
            case "turn_ended":
                self._end(event.turn_ended, event.time.ToMilliseconds())
                if event.turn_ended.failure.suggests_hand_off:
                    hint = f"To go on elsewhere: omniloop handoff {event.session_id} -e ENGINE"
                    self._screen.line(self._stream, (one_line(hint), "faint"))
            case "attempt_discarded":
                self._discard(event.attempt_discarded)
            case "interaction_requested":
                self._begin_paragraph("tools")
                self._tools.interrupt()
                for pieces in request_lines(event.interaction_requested):
                    self._screen.line(self._stream, *pieces)
                self.activity = "Waiting for an answer"
            case "interaction_resolved":
                self._tool_line(*resolution_line(event.interaction_resolved))
                self.activity = self._tools.activity or "Working"
            case _:
                self._remark(event)

    def _remark(self, event: v1.Event) -> None:
        if event.HasField("route_selected"):
            self.activity = "Waiting for the model"
            if event.route_selected != self._route:
                self._route = event.route_selected
                self._aside((_describe_route(self._route), "faint"))
        elif event.HasField("plan"):
            self._has_seen_plan = True
            self._aside(("Plan:\n  " + plan_text(event.plan).replace("\n", "\n  "), "accent"))
        elif event.notice.kind == "plan" and self._has_seen_plan:
            self._has_seen_plan = False  # This notice repeats it.
        elif event.HasField("notice"):
            style: Style = "warning" if event.notice.kind in _ALARMING_NOTICES else "faint"
            text = event.notice.text.strip().replace("\n", "\n  ")
            self._aside((f"! {one_line(event.notice.kind).capitalize()}: {text}", style))
        elif event.HasField("subagent_started"):
            subagent = event.subagent_started
            hint = one_line(f"(omniloop watch {subagent.session_id})")
            self._tool_line(f"  ↳ Subagent: {one_line(subagent.title)} ", (hint, "faint"))
        elif event.HasField("handed_off"):
            mark = event.handed_off
            how = f"Handed off from {mark.from_engine}" if mark.from_session_id else "Imported"
            how = "Forked" if mark.is_fork else how
            self._aside((one_line(f"→ {how}. {mark.summary}"), "accent"))
        elif event.HasField("native") and self._verbose:
            self._aside((one_line(f"{event.native.type} {event.native.json}"), "faint"))

    def _chunk(self, chunk: v1.StreamChunk) -> None:
        is_start = chunk.HasField("block_start") and chunk.index == 0
        if not self._streamed.setdefault(chunk.message_id, is_start):
            return  # Its start is behind our cursor, so we wait for the whole message.
        block = (chunk.message_id, chunk.index)
        if chunk.text_delta:
            self.activity = "Writing"
            self._say(block, chunk.text_delta)
        elif chunk.reasoning_delta:
            self.activity = "Thinking"
            self._prose(self._stream, block, chunk.reasoning_delta, "thought")
        elif chunk.block_start.tool_name:
            self.activity = f"Preparing a call to {chunk.block_start.tool_name}"
        elif chunk.HasField("block_end"):
            self._end_block(block, chunk.block_end)

    def _end_block(self, block: Block, content: v1.ContentBlock) -> None:
        if content.HasField("tool_call"):
            self._tools.begin(content.tool_call)
            self.activity = self._tools.activity
        elif self._paragraph == block:
            self._screen.end_line()

    def _message(self, message: v1.Message) -> None:
        if message.role == v1.ROLE_TOOL:
            self._tools.finish(message)
            self.activity = self._tools.activity or "Waiting for the model"
        elif message.role == v1.ROLE_USER:
            if message.source.kind == "correction":
                self._aside(("↻ " + one_line(text_of(message).partition("\n")[0]), "warning"))
            elif self._answer is None or message.source.kind == "steer":
                self._prompt(message)
        elif not self._streamed.pop(message.id, False):
            for index, content in enumerate(message.content):
                block = (message.id, index)
                self._prose(self._stream, block, content.reasoning, "thought")
                self._say(block, content.text)
                self._end_block(block, content)

    def _prompt(self, message: v1.Message) -> None:
        self._begin_paragraph(message.id)
        images = [describe_image(b.image) for b in message.content if b.HasField("image")]
        text = "\n".join([text_of(message), *images]).replace("\r\n", "\n").strip()
        for line in text.split("\n"):
            self._screen.line(self._stream, ("> ", "accent"), (line, "strong"))

    def _say(self, block: Block, text: str) -> None:
        self._prose(self._answer or self._stream, block, text, "plain")

    def _prose(self, stream: TextIO, block: Block, text: str, style: Style) -> None:
        # White space waits for what follows it, which trims a block and keeps "\r\n" in one piece.
        if self._paragraph != block:
            if not (text := text.lstrip("\r\n")).strip():
                return
            self._begin_paragraph(block)
        if words := text.rstrip():
            self._screen.write(stream, (self._held_space + words, style))
            self._held_space = ""
        self._held_space += text[len(words) :]

    def _discard(self, discarded: v1.AttemptDiscarded) -> None:
        self._streamed.pop(discarded.message_id, None)
        reason = f": {one_line(discarded.reason)}" if discarded.reason else "."
        self._aside((f"↻ The engine discarded that attempt{reason}", "warning"))
        self.activity = "Waiting for the model"

    def _end(self, ended: v1.TurnEnded, ended_ms: int) -> None:
        mark, style = _ENDINGS.get(ended.reason, ("■", "warning"))
        started_ms, self._started_ms, self.activity = self._started_ms, None, ""
        took = "" if started_ms is None else f"{max(ended_ms - started_ms, 0) / 1000:.1f} s"
        figures = ", ".join(filter(None, (took, describe_usage(ended.usage))))
        self._begin_paragraph("end")
        verdict = f"{mark} {one_line(describe_end(ended))}"
        self._screen.line(self._stream, (verdict, style), (figures and f" ({figures})", "faint"))
        if ended.change.problem:
            self._screen.line(self._stream, (one_line(ended.change.problem), "warning"))
        elif ended.change.file_count:
            self._screen.line(self._stream, (f"Changed {describe_change(ended.change)}.", "faint"))

    def _aside(self, *pieces: Piece) -> None:
        self._begin_paragraph("asides")
        self._screen.line(self._stream, *pieces)

    def _tool_line(self, *pieces: Piece) -> None:
        self._begin_paragraph("tools")
        self._screen.line(self._stream, *pieces)

    def _begin_paragraph(self, key: Hashable) -> None:
        if key != "tools":
            self._tools.interrupt()
        if key != self._paragraph:
            if self._paragraph is not None:
                self._screen.line(self._stream)
            self._paragraph, self._held_space = key, ""


class PipeRenderer(Renderer):
    """Gives a program only the turn's last words as the answer, and no discarded attempt.

    What the assistant says on the way is progress. Which words are the last is known only later,
    so they are held until then.
    """

    def __init__(
        self, screen: Screen, stream: TextIO, cwd: str, *, answer: TextIO, verbose: bool = False
    ) -> None:
        super().__init__(screen, stream, cwd, answer=answer, verbose=verbose)
        self._held: dict[Block, list[str]] = {}

    def _say(self, block: Block, text: str) -> None:
        if text:
            if any(message_id != block[0] for message_id, _ in self._held):
                self._release(self._stream)
            self._held.setdefault(block, []).append(text)

    def _end_block(self, block: Block, content: v1.ContentBlock) -> None:
        if content.HasField("tool_call"):
            self._release(self._stream)
        super()._end_block(block, content)

    def _discard(self, discarded: v1.AttemptDiscarded) -> None:
        if any(message_id == discarded.message_id for message_id, _ in self._held):
            self._held.clear()
        super()._discard(discarded)

    def _end(self, ended: v1.TurnEnded, ended_ms: int) -> None:
        self._release(self._answer or self._stream)
        super()._end(ended, ended_ms)

    def _release(self, stream: TextIO) -> None:
        if self._held:
            text = "\n\n".join("".join(pieces) for pieces in self._held.values())
            self._prose(stream, next(iter(self._held)), text, "plain")
            self._screen.end_line()
            self._held.clear()


def _describe_route(route: v1.RouteSelected) -> str:
    model = f"{route.route}/{route.model}" if route.model else route.route
    place = f" at {route.base_url}" if route.base_url else ""
    if route.route != NATIVE_ROUTE:
        translated = f", translated into {route.api}" if route.translated_from else ""
        return one_line(model + place + translated)
    credential = f", with {route.credential}" if route.credential else ""
    return one_line(f"{model}{place}{credential}. {route.reason}")

"""Puts an agent's approvals, questions and tool calls to the person at the terminal."""

import asyncio
import os
import sys
import termios
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from omniloop import v1
from omniloop.cli.screen import Screen

PLAN_APPROVED = "The plan is approved. Carry it out."

_MAX_LINE_BYTES = 4096  # What a terminal's line editor holds.


@dataclass
class Response:
    """Holds the arguments for `Client.respond`."""

    allow: bool | None = None
    answers: list[list[str]] | None = None
    message: str = ""
    tool_result: str | None = None
    remember: Sequence[str] = ()


class Dialog(ABC):
    """Turns what a person types into responses. The renderer draws the request itself."""

    async def ask(self, interaction: v1.Interaction) -> Response:
        """Asks for the response to an interaction. Only a clear yes allows a tool call."""
        if interaction.HasField("host_tool_call"):
            typed = await self._read("Result [one line, or Enter to refuse]")
            return Response(tool_result=typed) if typed else Response(allow=False)
        if not interaction.HasField("questions"):
            rules = list(interaction.approval.suggested_rules)
            always = ", a for always" if rules else ""
            typed = await self._read(f"Allow? [y/N{always}, or say what to do instead]")
            if rules and typed.lower() in ("a", "always"):
                return Response(allow=True, remember=rules)
            return _decision(typed)
        questions, answers = interaction.questions.questions, []
        for number, question in enumerate(questions, 1):
            label = f"Answer {number}" if len(questions) > 1 else "Answer"
            numbers = "numbers, " if question.multiple else "a number, "
            forms = f"{numbers if question.choices else ''}your own words, or Enter to decline"
            if not (typed := await self._read(f"{label} [{forms}]")):
                return Response(allow=False)
            answers.append(read_answer(question, typed))
        return Response(answers=answers)

    async def judge_plan(self) -> Response:
        """Asks whether to carry out a plan. A refusal's message says what to change in it."""
        typed = await self._read("Carry out this plan? [y/N, or say what to change]")
        return _decision(typed)

    @abstractmethod
    async def _read(self, prompt: str) -> str: ...


class Terminal(Dialog):
    """Reads each answer as a line, with the terminal's own editing."""

    def __init__(self, screen: Screen, keyboard: int) -> None:
        self._screen = screen
        self._keyboard = keyboard

    @classmethod
    def find(cls, screen: Screen) -> Self | None:
        """Finds the terminal that shows stderr, also when the prompt came through stdin."""
        if not sys.stderr.isatty():
            return None
        if sys.stdin.isatty():
            return cls(screen, sys.stdin.fileno())
        try:
            return cls(screen, os.open(os.ttyname(sys.stderr.fileno()), os.O_RDONLY | os.O_NOCTTY))
        except OSError:
            return None

    async def _read(self, prompt: str) -> str:
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        self._screen.end_line()
        self._screen.write(sys.stderr, (f"  {prompt} ", "warning"))
        loop.add_reader(self._keyboard, ready.set)
        try:
            await ready.wait()
        except asyncio.CancelledError:
            # Half an answer to this request must not become the answer to the next.
            termios.tcflush(self._keyboard, termios.TCIFLUSH)
            raise
        finally:
            loop.remove_reader(self._keyboard)
        line = os.read(self._keyboard, _MAX_LINE_BYTES)
        self._screen.end_line(by_user=line.endswith(b"\n"))
        return line.decode(errors="replace").strip()


def read_answer(question: v1.Question, typed: str) -> list[str]:
    """Returns the labels of the choices whose numbers were typed, or else the words themselves."""
    labels = {str(number): choice.label for number, choice in enumerate(question.choices, 1)}
    picked = list(dict.fromkeys(typed.replace(",", " ").split()))
    is_pick = picked and all(number in labels for number in picked)
    # Where the choices are themselves numbers, what is typed means itself.
    if is_pick and typed not in labels.values() and (question.multiple or len(picked) == 1):
        return [labels[number] for number in picked]
    return [typed]


def _decision(typed: str) -> Response:
    if typed.lower() in ("y", "yes"):
        return Response(allow=True)
    return Response(allow=False, message="" if typed.lower() in ("n", "no") else typed)

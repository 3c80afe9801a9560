"""Turns a prompt or a steer into the message that Claude Code reads."""

from collections.abc import Container

from engine_claude.commands import MCP_PREFIX
from omniloop.kit.driver import Prompt
from omniloop.kit.native import Json


def user_message(prompt: Prompt, uuid: str, command_names: Container[str]) -> Json:
    """Returns a message that runs one of `command_names`, or else reaches the model.

    Claude Code knows more commands than it lists, such as /login, and answers those itself.
    """
    message: Json = {"type": "user", "uuid": uuid, "parent_tool_use_id": None}
    text, name = prompt.text, _command_name(prompt.text)
    # An MCP server may still be starting. Claude Code gives the model an unknown name of that form.
    if name in command_names or name.startswith(MCP_PREFIX):
        text = text.lstrip()  # It sees a command only at the very first character.
    elif text.startswith("/") and "@" in text:
        text = f" {text}"  # The mark below would also keep it from inlining an @path.
    elif text.startswith("/"):
        message["client_composed"] = True  # It delivers such a message as it is written.
    return {**message, "message": {"role": "user", "content": _content(prompt, text)}}


def _command_name(text: str) -> str:
    """Unlike `Prompt.command`, this takes any name that a file can have, such as "c++"."""
    words = text.split(maxsplit=1)
    return words[0][1:] if words and words[0].startswith("/") else ""


def _content(prompt: Prompt, text: str) -> list[Json]:
    """The text comes last, because only there does Claude Code look for a command or a mention."""
    blocks: list[Json] = [{"type": "text", "text": prompt.context}] if prompt.context else []
    for image in prompt.images:
        source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
        blocks.append({"type": "image", "source": source})
    return [*blocks, {"type": "text", "text": text}] if text else blocks

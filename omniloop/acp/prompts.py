"""Turns an editor's prompt into text and images."""

import base64
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from acp import schema

from omniloop.content.text import quoted_file
from omniloop.errors import OmniloopError


def read_prompt(blocks: Iterable[object]) -> tuple[str, list[bytes]]:
    """A linked file becomes a mention. Text that the editor has embedded follows the words."""
    words, quoted, images = [], [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock(text=text):
                words.append(text)
            case schema.ResourceContentBlock(uri=uri):
                name = _name_of(uri)
                words.append(f' @"{name}" ' if name != uri and '"' not in name else f" {name} ")
            case schema.EmbeddedResourceContentBlock(
                resource=schema.TextResourceContents(uri=uri, text=text)
            ):
                words.append(f" {_name_of(uri)} ")
                quoted.append(quoted_file(_name_of(uri), text))
            case schema.EmbeddedResourceContentBlock(
                resource=schema.BlobResourceContents(uri=uri, mime_type=media_type)
            ) if not (media_type or "").lower().startswith("image/"):
                words.append(f" {_name_of(uri)} ")  # The agent can open what it cannot be shown.
            case (
                schema.ImageContentBlock(data=data)
                | schema.EmbeddedResourceContentBlock(
                    resource=schema.BlobResourceContents(blob=data)
                )
            ):
                images.append(_decoded(data))
            case _:
                raise OmniloopError("A prompt can hold text, files and images, but no audio.")
    return "\n\n".join(["".join(words).strip(), *quoted]).strip(), images


def _name_of(uri: str) -> str:
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    return unquote(parts.path) + (parts.fragment and f"#{parts.fragment}")


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError:
        raise OmniloopError("An image in the prompt is not valid base64.") from None

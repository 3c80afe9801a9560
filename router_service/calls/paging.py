"""Cuts lists into pages."""

from collections.abc import Iterable
from typing import TypeVar

from google.protobuf.message import Message

from omniloop.limits import MAX_BATCH_BYTES, MAX_PAGE_SIZE
from router_service.policy.validation import check_size, invalid

M = TypeVar("M", bound=Message)

_DEFAULT_PAGE_SIZE = 100
_MAX_TOKEN_DIGITS = 18


def read_token(token: str, most_digits: int = _MAX_TOKEN_DIGITS) -> int:
    """Returns the position that a page token stands for, or 0 for none."""
    if token and not (token.isascii() and token.isdigit() and len(token) <= most_digits):
        raise invalid("page_token is not one that this router gave.")
    return int(token or 0)


def take_page(items: Iterable[tuple[int, M]], page_size: int) -> tuple[list[M], str]:
    """Takes a page from items with their positions. Returns it, and the next page's token."""
    check_size("page_size", page_size, MAX_PAGE_SIZE, "entries")
    page: list[M] = []
    size = last_position = 0
    for position, item in items:
        if len(page) == (page_size or _DEFAULT_PAGE_SIZE) or size >= MAX_BATCH_BYTES:
            return page, str(last_position)
        page.append(item)
        size += item.ByteSize()
        last_position = position
    return page, ""

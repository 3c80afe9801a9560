"""Holds one call's request from try to try, and repairs it after an error. It is pure."""

from collections.abc import Mapping
from dataclasses import replace

from omniloop.failures import Code
from omniloop.kit.relay import repairs
from omniloop.kit.relay.caller import Caller
from omniloop.kit.relay.errors import ProviderError
from omniloop.kit.relay.formats.neutral import SEAL_MARK
from omniloop.kit.relay.outgoing import Outgoing, outgoing
from omniloop.vocabulary import Api

_IMAGE_MARKS = (b'"image"', b'"image_url"')
_MAX_SHORTENINGS = 4
_PLAIN_TOOLS = "The provider refused the agent's own kinds of tool, so they go as plain functions."


class Draft:
    """`body` is in the agent's API. What a repair teaches for later calls is kept by the caller."""

    def __init__(self, caller: Caller, path: str, headers: Mapping[str, str], body: bytes) -> None:
        self.body = body
        self._caller = caller
        self._path = path
        self._headers = headers
        self._shortenings = 0
        if SEAL_MARK.encode() in body and not caller.target.is_translated:
            self._apply(repairs.WITHOUT_SEALS)
        if not caller.target.model.images and self._has_images():
            self._apply(repairs.TEXT_ONLY)
        elif caller.refused_images and self._has_images():
            self._apply(repairs.without_images(caller.refused_images))

    def request(self) -> Outgoing:
        """Returns what to send to the provider."""
        request = outgoing(self._caller.target, self._path, self._headers, self.body)
        for repair in self._caller.lasting_repairs:
            request = replace(request, body=repair.applied_to(request.body))
        return request

    def repair_after(self, error: ProviderError, has_overflowed: bool) -> bool:
        """Changes the request if that might answer the error, and tells whether it did."""
        if error.code is Code.CONTEXT_WINDOW_EXCEEDED:
            return self._make_room(error.words, has_overflowed)
        if error.code not in (Code.INVALID_REQUEST, Code.SERVER):  # llama.cpp refuses with a 500.
            return False
        words = error.words
        return (
            self._change_settings(words)
            or self._leave_out_images(words)
            or any(
                self._apply(fix) for sign, fix in repairs.OF_HISTORY.items() if sign.search(words)
            )
        )

    def _make_room(self, words: str, has_overflowed: bool) -> bool:
        """The first overflow is left to the agent, which can write a summary."""
        if repairs.ABOUT_OUTPUT_LIMIT.search(words) and self._apply(repairs.LOWER_OUTPUT_LIMIT):
            return True
        self._shortenings += 1
        may_shorten = has_overflowed and self._shortenings <= _MAX_SHORTENINGS
        return may_shorten and self._apply(repairs.SHORTENED)

    def _change_settings(self, words: str) -> bool:
        caller = self._caller
        for sign, repair in repairs.OF_SETTINGS.items():
            if sign.search(words) and repair not in caller.lasting_repairs:
                caller.lasting_repairs.append(repair)
                caller.warn(repair.notice)
                return True
        is_direct = (
            caller.target.engine_api == Api.OPENAI_RESPONSES and not caller.target.is_translated
        )
        if is_direct and repairs.ABOUT_TOOL_KINDS.search(words):
            caller.target = replace(caller.target, is_plain=True)
            caller.warn(_PLAIN_TOOLS)
            return True
        return False

    def _leave_out_images(self, words: str) -> bool:
        if not repairs.ABOUT_IMAGES.search(words):
            return False
        self._caller.refused_images |= repairs.image_digests(self.body)
        return self._apply(repairs.without_images(self._caller.refused_images))

    def _has_images(self) -> bool:
        return any(mark in self.body for mark in _IMAGE_MARKS)

    def _apply(self, repair: repairs.Repair) -> bool:
        before, self.body = self.body, repair.applied_to(self.body)
        if self.body is not before:
            self._caller.warn(repair.notice)
        return self.body is not before

"""Reads each RPC's HTTP routes from its `google.api.http` option."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from google.api import annotations_pb2
from google.protobuf.descriptor import Descriptor, FieldDescriptor, MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from omniloop.v1 import router_pb2

SERVICE = router_pb2.DESCRIPTOR.services_by_name["RouterService"]


@dataclass(frozen=True)
class Route:
    """One way to call an RPC."""

    rpc: MethodDescriptor
    verb: str
    path: str
    """A name in braces stands for that field of the request."""
    has_body: bool
    is_first: bool
    """An RPC may have more routes than its first."""

    @cached_property
    def request_type(self) -> type[Message]:
        """The class of the RPC's request."""
        return GetMessageClass(self.rpc.input_type)

    @cached_property
    def path_fields(self) -> list[str]:
        """The fields that the path holds."""
        return re.findall(r"{(\w+)}", self.path)

    @cached_property
    def upload(self) -> str:
        """The request's field of bytes, which a body may hold as it is."""
        return _field_of_bytes(self.rpc.input_type)

    @cached_property
    def download(self) -> str:
        """The response's field of bytes. The RPC streams only to keep its messages small."""
        return _field_of_bytes(self.rpc.output_type)

    @cached_property
    def sends_events(self) -> bool:
        """Whether it answers with Server-Sent Events."""
        return self.rpc.server_streaming and not self.download

    @cached_property
    def sends_one_log(self) -> bool:
        """Whether each of those is an `Event` of one session."""
        return self.sends_events and "after_seq" in self.rpc.input_type.fields_by_name


def routes() -> list[Route]:
    """Returns every route. An RPC that has none is a fault in the protos."""
    found = []
    for rpc in SERVICE.methods:
        options: Any = rpc.GetOptions()
        first = options.Extensions[annotations_pb2.http]
        for rule in (first, *first.additional_bindings):
            verb = rule.WhichOneof("pattern")
            assert verb, f"The RPC {rpc.name} needs the option google.api.http."
            path = getattr(rule, verb)
            found.append(Route(rpc, verb.upper(), path, bool(rule.body), is_first=rule is first))
    return found


def _field_of_bytes(message: Descriptor) -> str:
    return next((it.name for it in message.fields if it.type == FieldDescriptor.TYPE_BYTES), "")

"""`RouterService`, a group of calls to a module."""

from omniloop.v1.router_pb2_grpc import RouterServiceServicer
from router_service.calls.catalogue import CatalogueCalls
from router_service.calls.copies import CopyCalls
from router_service.calls.imports import ImportCalls
from router_service.calls.log import LogCalls
from router_service.calls.sessions import SessionCalls
from router_service.calls.turns import TurnCalls


class Servicer(
    CatalogueCalls, SessionCalls, CopyCalls, ImportCalls, TurnCalls, LogCalls, RouterServiceServicer
):
    """All of the calls."""

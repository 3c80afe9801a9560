"""Gives a refused call its HTTP status and its JSON body."""

import grpc
import msgspec
from aiohttp import web

from omniloop.service.status import CallError

# As google/rpc/code.proto maps them.
_STATUSES = {
    grpc.StatusCode.INVALID_ARGUMENT: 400,
    grpc.StatusCode.FAILED_PRECONDITION: 400,
    grpc.StatusCode.OUT_OF_RANGE: 400,
    grpc.StatusCode.UNAUTHENTICATED: 401,
    grpc.StatusCode.PERMISSION_DENIED: 403,
    grpc.StatusCode.NOT_FOUND: 404,
    grpc.StatusCode.ALREADY_EXISTS: 409,
    grpc.StatusCode.RESOURCE_EXHAUSTED: 429,
    grpc.StatusCode.UNIMPLEMENTED: 501,
    grpc.StatusCode.UNAVAILABLE: 503,
    grpc.StatusCode.DEADLINE_EXCEEDED: 504,
}


def refusal_json(error: CallError) -> bytes:
    """Returns the body of a refusal, which is also the data of a stream's `error` event."""
    fields = {"code": error.code.name, "reason": error.reason, "message": str(error)}
    return msgspec.json.encode(fields)


def refusal(error: CallError, status: int = 0) -> web.Response:
    """Returns the whole response."""
    status = status or _STATUSES.get(error.code, 500)
    return web.Response(
        status=status,
        body=refusal_json(error),
        content_type="application/json",
        headers={"WWW-Authenticate": "Bearer"} if status == 401 else None,
    )
